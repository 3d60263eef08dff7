package repl

import (
	"errors"
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"regexp"
	"strconv"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/repl/cell"
	"github.com/tinyrepl/tinyrepl/internal/repl/host"
)

// scope is what a step can name. Each step has its own copy, which becomes the session's if it runs.
type scope struct {
	objects  map[string]types.Object
	imports  map[string]string           // paths by name; that of a dot import is "." and its path
	decls    map[string]*declaration     // by each of their keys
	closures map[string]map[*symbol]bool // by variable: what the function literals of its statement use
}

func newScope() scope {
	return scope{map[string]types.Object{}, map[string]string{}, map[string]*declaration{}, map[string]map[*symbol]bool{}}
}

func (sc scope) clone() scope {
	return scope{maps.Clone(sc.objects), maps.Clone(sc.imports), maps.Clone(sc.decls), maps.Clone(sc.closures)}
}

func (sc scope) define(obj types.Object) {
	sc.objects[obj.Name()] = obj
	delete(sc.imports, obj.Name())
}

// importPath returns the package that a name stands for, whether a cell imported it or not.
func (sc scope) importPath(name string) string {
	switch {
	case sc.objects[name] != nil:
		return ""
	case sc.imports[name] != "":
		return sc.imports[name]
	case name == cell.TensorImport:
		return cell.TensorPath
	}
	return host.Paths()[name]
}

// addImports records the imports of a file, which have been loaded.
func (sc scope) addImports(file *ast.File, importer types.Importer) {
	for _, spec := range file.Imports {
		path, _ := strconv.Unquote(spec.Path.Value)
		pkg, _ := importer.Import(path)
		name := pkg.Name()
		if spec.Name != nil {
			name = spec.Name.Name
		}
		if name == "." {
			name += path
		}
		sc.imports[name] = path
		delete(sc.objects, name)
		delete(sc.decls, name)
	}
}

// Every step is a package of this name and path, so all see each other's unexported names.
func newPackage() *types.Package { return types.NewPackage("main", "main") }

// yield is the function through which a step hands values to the session.
var yield = func() *types.Func {
	pkg := newPackage()
	values := types.NewParam(token.NoPos, pkg, "values", types.NewSlice(types.Universe.Lookup("any").Type()))
	fn := types.NewFunc(token.NoPos, pkg, "_yield", types.NewSignatureType(nil, nil, nil, types.NewTuple(values), nil, true))
	pkg.Scope().Insert(fn)
	return fn
}()

// mentions returns the names that occur in node.
func mentions(node ast.Node) map[string]bool {
	names := map[string]bool{}
	for n := range ast.Preorder(node) {
		if id, ok := n.(*ast.Ident); ok {
			names[id.Name] = true
		}
	}
	return names
}

// check type-checks the files of a step, after turning their tensor operators into calls.
func (s *Session) check(sc scope, files []*ast.File) (*host.Source, []types.Error) {
	for {
		source, errs := s.checkOnce(sc, files, false)
		if len(errs) == 0 {
			return source, nil
		}
		changed := false
		for _, file := range files {
			keyed, rewritten := cell.KeyFields(file, source.Info, source.Types), cell.Operators(file, source.Info)
			changed = changed || keyed || rewritten
		}
		if !changed {
			return source, errs
		}
	}
}

// earlierStep matches the qualifier that the checker gives the names of other steps.
var earlierStep = regexp.MustCompile(`(^|[ (\]*])"?main"?\.`)

func (s *Session) checkOnce(sc scope, files []*ast.File, headersOnly bool) (source *host.Source, errs []types.Error) {
	source = &host.Source{Types: newPackage(), Files: files, Info: host.NewInfo()}
	own := map[string]bool{}
	for _, file := range files {
		for _, key := range keysOf(content(file)) {
			own[key] = true
		}
	}
	// What earlier steps defined lies between the package and the universe.
	earlier := types.NewScope(types.Universe, token.NoPos, token.NoPos, "earlier steps")
	*source.Types.Scope() = *types.NewScope(earlier, token.NoPos, token.NoPos, "package main")
	earlier.Insert(yield)
	for _, file := range files {
		for name := range mentions(content(file)) {
			if name == cell.Assignable {
				earlier.Insert(s.assignable())
			} else if obj := sc.objects[name]; obj != nil {
				earlier.Insert(obj)
			}
		}
		errs = append(errs, s.missingBodies(file)...)
		file.Decls = []ast.Decl{sc.importsFor(content(file), own), content(file)}
	}
	config := types.Config{Importer: s.packages, IgnoreFuncBodies: headersOnly, DisableUnusedImportCheck: true, Error: func(err error) {
		e := typeError(err)
		e.Msg = strings.Replace(earlierStep.ReplaceAllString(e.Msg, "$1"), " in argument to "+yield.Name(), "", 1)
		if e.Msg == "undefined: "+cell.Subscripts {
			e.Msg = "invalid subscripts: only a tensor takes a list of them, or a step"
		}
		if !strings.Contains(e.Msg, "declared and not used") {
			errs = append(errs, e)
		}
	}}
	_ = types.NewChecker(&config, s.importer.Fset, source.Types, source.Info).Files(files) // errs has them all
	return source, errs
}

func (s *Session) missingBodies(file *ast.File) (errs []types.Error) {
	for _, decl := range file.Decls {
		if fn, ok := decl.(*ast.FuncDecl); ok && fn.Body == nil {
			errs = append(errs, types.Error{Fset: s.importer.Fset, Pos: fn.Name.Pos(), Msg: "missing function body"})
		}
	}
	return errs
}

// content returns the declaration that a chunk's file was made for.
func content(file *ast.File) ast.Decl { return file.Decls[len(file.Decls)-1] }

// importsFor returns the imports that decl may need. own holds the names that its step declares.
func (sc scope) importsFor(decl ast.Decl, own map[string]bool) *ast.GenDecl {
	imports := &ast.GenDecl{Tok: token.IMPORT}
	done := maps.Clone(own)
	add := func(name, path string) {
		spec := &ast.ImportSpec{Name: ast.NewIdent(name), Path: &ast.BasicLit{Kind: token.STRING, Value: strconv.Quote(path)}}
		spec.Name.NamePos, spec.Path.ValuePos = decl.Pos(), decl.Pos()
		imports.Specs = append(imports.Specs, spec)
	}
	for node := range ast.Preorder(decl) {
		if selector, ok := node.(*ast.SelectorExpr); ok {
			if id, ok := selector.X.(*ast.Ident); ok && !done[id.Name] && sc.importPath(id.Name) != "" {
				done[id.Name] = true
				add(id.Name, sc.importPath(id.Name))
			}
		}
	}
	for name, path := range sc.imports {
		if strings.HasPrefix(name, ".") {
			add(".", path)
		}
	}
	return imports
}

func typeError(err error) types.Error {
	e, _ := errors.AsType[types.Error](err) // the checker reports nothing else
	return e
}

func joinErrors(errs []types.Error) error {
	var all []error
	for _, err := range errs {
		all = append(all, err)
	}
	return errors.Join(all...)
}
