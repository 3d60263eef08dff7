package module

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/repl/host"
	"github.com/tinyrepl/tinyrepl/internal/repl/host/symbols"
)

func unsupported(what string) error {
	return errors.New(what + " is not supported in the interpreter: do without it, or build the program with `go run`")
}

var errCgo = unsupported("cgo")

// obstacle returns what keeps a package from being interpreted, as far as its listing tells.
func obstacle(path string, l *listing) error {
	_, err := symbols.Stub(path)
	partlyCompiled := err == nil // the command's packages use some of its types
	switch {
	case strings.HasPrefix(path, symbols.Module):
		return unsupported("this package of tinyrepl") // a second copy would have tensors of its own
	case path == "embed":
		return unsupported("embed.FS")
	case partlyCompiled || l != nil && l.Standard && isRuntime(path):
		return unsupported("this package of the standard library")
	case l == nil:
		return errors.New("`go list` does not know it")
	case len(l.CgoFiles) > 0:
		return fmt.Errorf("%w. If the package also has plain Go, start tinyrepl with CGO_ENABLED=0", errCgo)
	case l.Error != nil && usesCgo(l):
		return errCgo
	case l.Error != nil && len(l.GoFiles) == 0: // the checker tells of a mistake in a file, with its line
		return errors.New(l.Error.Err)
	}
	return nil
}

// isRuntime reports whether a standard package works only as a part of the runtime.
func isRuntime(path string) bool {
	return strings.HasPrefix(path, "runtime/") || strings.HasPrefix(path, "internal/runtime/") ||
		slices.Contains([]string{"internal/abi", "internal/cpu", "internal/godebug", "internal/reflectlite", "plugin", "unique", "weak"}, path)
}

func usesCgo(l *listing) bool {
	return slices.ContainsFunc(l.IgnoredGoFiles, func(name string) bool {
		file, err := parser.ParseFile(token.NewFileSet(), l.path(name), nil, parser.ImportsOnly)
		return err == nil && slices.ContainsFunc(file.Imports, func(spec *ast.ImportSpec) bool { return spec.Path.Value == `"C"` })
	})
}

// misread returns an error for what would run, but with another meaning than in a compiled program.
func (r *reader) misread(source *host.Source) error {
	at := func(pos token.Pos, what string) error {
		return fmt.Errorf("%s: %w", r.host.Fset.Position(pos), unsupported(what))
	}
	for _, file := range source.Files {
		for c, names := range directives(file, "//go:linkname") {
			if _, isVariable := source.Types.Scope().Lookup(strings.Fields(names)[0]).(*types.Var); isVariable {
				return at(c.Pos(), "go:linkname")
			}
		}
		if !slices.Contains(source.Types.Imports(), types.Unsafe) {
			continue
		}
		for node := range ast.Preorder(file) {
			if t := measured(node, source.Info); t != nil && r.hasHiddenFields(t) {
				return at(node.Pos(), "measuring "+t.String())
			}
		}
	}
	return nil
}

// measured returns the type whose layout node asks package unsafe for, or nil.
func measured(node ast.Node, info *types.Info) types.Type {
	call, ok := node.(*ast.CallExpr)
	if !ok || !info.Types[call.Fun].IsBuiltin() {
		return nil
	}
	switch name := types.ExprString(call.Fun); {
	case strings.HasSuffix(name, "Offsetof"):
		t := info.TypeOf(ast.Unparen(call.Args[0]).(*ast.SelectorExpr).X)
		if pointer, ok := t.Underlying().(*types.Pointer); ok {
			return pointer.Elem()
		}
		return t
	case strings.HasSuffix(name, "Sizeof"), strings.HasSuffix(name, "Alignof"):
		return info.TypeOf(call.Args[0])
	}
	return nil
}

// hasHiddenFields reports whether t holds a compiled struct, of which the checker knows only the exported fields.
func (r *reader) hasHiddenFields(t types.Type) bool {
	switch t := t.Underlying().(type) {
	case *types.Array:
		return r.hasHiddenFields(t.Elem())
	case *types.Struct:
		return slices.ContainsFunc(slices.Collect(t.Fields()), func(f *types.Var) bool {
			return r.host.Owns(f.Pkg()) && !f.Exported() || r.hasHiddenFields(f.Type())
		})
	}
	return false
}
