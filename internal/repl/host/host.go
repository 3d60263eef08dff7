// Package host gives scripts the packages that are compiled into the command: their types for the
// type checker, their values for the interpreter, and their documentation. It needs no Go toolchain.
package host

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/tinyrepl/tinyrepl/internal/repl/host/comments"
	"github.com/tinyrepl/tinyrepl/internal/repl/host/symbols"
)

// Source is a type-checked package.
type Source struct {
	Types *types.Package
	Files []*ast.File
	Info  *types.Info
}

// NewInfo returns an Info that records all that lowering needs.
func NewInfo() *types.Info {
	return &types.Info{
		Types:        map[ast.Expr]types.TypeAndValue{},
		Instances:    map[*ast.Ident]types.Instance{},
		Defs:         map[*ast.Ident]types.Object{},
		Uses:         map[*ast.Ident]types.Object{},
		Implicits:    map[ast.Node]types.Object{},
		Selections:   map[*ast.SelectorExpr]*types.Selection{},
		Scopes:       map[ast.Node]*types.Scope{},
		FileVersions: map[*ast.File]string{},
	}
}

// A generic function or type has no compiled form, so scripts interpret its twin.
//
//go:embed twins
var twins embed.FS

// Importer loads packages as they are first needed. It is a types.Importer.
type Importer struct {
	Fset   *token.FileSet
	loaded map[string]*Source
	index  typeIndex
}

// NewImporter returns an Importer with a new file set.
func NewImporter() *Importer {
	return &Importer{Fset: token.NewFileSet(), loaded: map[string]*Source{}}
}

// Has reports whether scripts may import the compiled package at path.
func Has(path string) bool {
	_, ok := symbols.Packages[path]
	return ok
}

// Import returns a package that is compiled in.
func (im *Importer) Import(path string) (*types.Package, error) { return im.load(path) }

// Twins returns pkg with its syntax if some of its functions are interpreted, and nil otherwise.
func (im *Importer) Twins(pkg *types.Package) *Source {
	if source := im.loaded[pkg.Path()]; source != nil && source.Info != nil {
		return source
	}
	return nil
}

// Owns reports whether pkg is a compiled package, as against a script's.
func (im *Importer) Owns(pkg *types.Package) bool {
	return pkg == nil || im.loaded[pkg.Path()] != nil
}

// ImporterFunc is a types.Importer.
type ImporterFunc func(path string) (*types.Package, error)

// Import calls f.
func (f ImporterFunc) Import(path string) (*types.Package, error) { return f(path) }

func (im *Importer) load(path string) (*types.Package, error) {
	if path == "unsafe" {
		return types.Unsafe, nil
	}
	if source := im.loaded[path]; source != nil {
		return source.Types, nil
	}
	source, err := im.parse(path)
	if err != nil {
		return nil, err
	}
	config := types.Config{Importer: ImporterFunc(im.load), IgnoreFuncBodies: source.Info == nil, Error: func(e error) {
		if known, _ := errors.AsType[types.Error](e); !known.Soft && err == nil { // a missing body is a soft error
			err = e
		}
	}}
	source.Types, _ = config.Check(path, im.Fset, source.Files, source.Info)
	if err != nil {
		return nil, err
	}
	im.loaded[path] = source
	return source.Types, nil
}

func (im *Importer) parse(path string) (*Source, error) {
	text, err := symbols.Stub(path)
	if err != nil {
		return nil, err
	}
	stub, err := parser.ParseFile(im.Fset, path, text, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	fillConstants(stub, path)
	if text, err = twins.ReadFile("twins/" + strings.ReplaceAll(path, "/", "-") + ".go"); err != nil {
		return &Source{Files: []*ast.File{stub}}, nil
	}
	twin, err := parser.ParseFile(im.Fset, path, text, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	stub.Decls = slices.DeleteFunc(stub.Decls, func(decl ast.Decl) bool {
		return subject(decl) != "" && slices.ContainsFunc(twin.Decls, func(d ast.Decl) bool { return subject(d) == subject(decl) })
	})
	return &Source{Files: []*ast.File{stub, twin}, Info: NewInfo()}, nil
}

// subject returns the name of the function or the type that decl declares, or whose method it is.
func subject(decl ast.Decl) string {
	switch decl := decl.(type) {
	case *ast.FuncDecl:
		return cmp.Or(comments.Receiver(decl), decl.Name.Name)
	case *ast.GenDecl:
		if decl.Tok == token.TYPE {
			return decl.Specs[0].(*ast.TypeSpec).Name.Name
		}
	}
	return ""
}

// fillConstants gives the constants that vary by platform the values that they have on this one.
func fillConstants(stub *ast.File, path string) {
	for _, decl := range stub.Decls {
		if decl, ok := decl.(*ast.GenDecl); ok && decl.Tok == token.CONST {
			spec := decl.Specs[0].(*ast.ValueSpec)
			if id, ok := spec.Values[0].(*ast.Ident); ok && id.Name == "platform" {
				value := reflect.ValueOf(symbols.Packages[path].Symbols()[spec.Names[0].Name])
				literal := &ast.BasicLit{Kind: token.INT, Value: fmt.Sprintf("%d", value.Interface())}
				if kind, ok := map[reflect.Kind]token.Token{reflect.String: token.STRING, reflect.Int32: token.CHAR}[value.Kind()]; ok {
					literal = &ast.BasicLit{Kind: kind, Value: fmt.Sprintf("%q", value.Interface())}
				}
				spec.Values[0] = literal
			}
		}
	}
}

// Doc returns the comment of a package (key ""), a declaration ("Name") or a member ("Type.Name").
func Doc(path, key string) string {
	text, err := symbols.Stub(path)
	if err != nil {
		return ""
	}
	stub, err := parser.ParseFile(token.NewFileSet(), path, text, parser.ParseComments|parser.SkipObjectResolution)
	if err != nil {
		return ""
	}
	return comments.Index(stub)[key]
}

// Paths returns the path that each package name stands for in a cell that does not import it.
var Paths = sync.OnceValue(func() map[string]string {
	paths := map[string]string{}
	for _, path := range slices.Sorted(maps.Keys(symbols.Packages)) { // so rand is math/rand/v2
		if name := symbols.Packages[path].Name; !strings.HasPrefix(paths[name], symbols.Module) {
			paths[name] = path
		}
	}
	return paths
})
