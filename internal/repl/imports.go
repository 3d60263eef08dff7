package repl

import (
	"context"
	"errors"
	"fmt"
	"go/ast"
	"go/types"
	"maps"
	"slices"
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
			step.notes = append(step.notes, fmt.Sprintf("loaded %s anew, with new variables and types; values and packages from before keep the earlier ones",
				strings.Join(loaded.Changed, ", ")))
		}
	}
	return nil
}

// importPart compiles an import declaration. If that gives a name another meaning, the declarations that use it are compiled again.
func (p *plan) importPart(ctx context.Context, next part) error {
	objects, packages := p.scope.objects, map[string]*types.Package{}
	for name, path := range p.scope.imports {
		packages[name], _ = p.packages.Import(path) // it has been loaded
	}
	step := p.newStep(next.Text)
	if err := p.loadImports(ctx, next.file, step); err != nil {
		return err
	}
	step.scope.addImports(next.file, p.packages)
	broken := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(step.scope.imports)) {
		if now, _ := p.packages.Import(step.scope.imports[name]); packages[name] != nil && packages[name] != now {
			broken[name] = true
		} else if objects[name] != nil {
			step.notes = append(step.notes, fmt.Sprintf("%s now names the package, and no longer what it did", name))
		}
	}
	if step.stales = len(broken) > 0; !step.stales {
		return nil
	}
	return p.declare(nil, broken)
}

// failedImport says of an error in a step's initialisers that it ends the import.
func (s *step) failedImport(err error) error {
	var paths []string
	for _, loaded := range s.imports {
		if loaded.Path != "" {
			paths = append(paths, loaded.Path)
		}
	}
	if _, exited := ExitCode(err); paths == nil || exited || errors.Is(err, ErrInterrupted) {
		return err
	}
	return explained{fmt.Sprintf("could not import %s, since an initialiser failed:\n%v", strings.Join(paths, ", "), err), err}
}

// isOwn reports whether cells have declared pkg, as against imported it.
func isOwn(pkg *types.Package) bool { return pkg != nil && pkg.Path() == "main" }
