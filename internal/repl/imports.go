package repl

import (
	"context"
	"errors"
	"fmt"
	"go/ast"
	"go/types"
	"strconv"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/repl/module"
)

// loadImports reads the packages that a file imports, for a step to initialise or to take back.
func (s *Session) loadImports(ctx context.Context, file *ast.File, step *step) error {
	for _, spec := range file.Imports {
		path, _ := strconv.Unquote(spec.Path.Value)
		loaded, err := s.packages.Load(ctx, path)
		if err != nil && ctx.Err() != nil {
			return ErrInterrupted
		} else if err != nil {
			errs := []types.Error{{Fset: s.importer.Fset, Pos: spec.Path.Pos(), Msg: fmt.Sprintf("could not import %s: %v", path, err)}}
			if source, ok := errors.AsType[*module.SourceError](err); ok {
				errs = append(errs, source.Errors...)
			}
			return joinErrors(errs)
		}
		step.imports, step.undo = append(step.imports, loaded), append(step.undo, loaded.Undo)
		if loaded.Changed != nil {
			step.notes = append(step.notes, fmt.Sprintf("loaded %s anew; the values, functions and other packages from before keep the earlier code",
				strings.Join(loaded.Changed, ", ")))
		}
	}
	return nil
}

func (s *step) initialise() {
	for _, loaded := range s.imports {
		loaded.Run()
	}
}

// isOwn reports whether cells have declared pkg, as against imported it.
func isOwn(pkg *types.Package) bool { return pkg != nil && pkg.Path() == "main" }
