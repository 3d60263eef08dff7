// Package lower turns type-checked Go into functions that yaegi runs.
//
// yaegi alone departs from Go in many places, so it never sees the user's source. go/ssa first
// makes everything explicit: order of evaluation, conversions, closures, instances of generics,
// range over functions. Each SSA function is then printed in a small subset that yaegi gets right:
// top-level functions whose statements are a single assignment, call or goto, over types and
// constants that reflect made. The rest is left to package rt.
//
// Each compilation has an interpreter of its own, so code that nothing refers to is collected.
package lower

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"io"
	"reflect"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/repl/host"
	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
	"github.com/traefik/yaegi/interp"
	"golang.org/x/tools/go/ssa"
	"golang.org/x/tools/go/types/typeutil"
)

// Linker holds what the packages of one program or session share: types, variables and functions.
type Linker struct {
	host      *host.Importer
	reflected typeutil.Map // to reflect.Type
	described typeutil.Map // to *rt.Type
	boxed     typeutil.Map // the set of types that have been put in an interface
	variables map[types.Object]reflect.Value
	slots     map[slotName][]slot
	provided  []types.Object
	generics  []*host.Source // their bodies are needed for later instances
}

// A slot is the variable through which a declared function or method is called. A new
// declaration with the same name and type takes over the slot, and so the callers.
type slot struct {
	signature *types.Signature
	fn        reflect.Value
}

type slotName struct {
	receiver *types.TypeName
	name     string
}

// NewLinker returns a Linker for packages that were checked with this importer.
func NewLinker(importer *host.Importer) *Linker {
	return &Linker{host: importer, variables: map[types.Object]reflect.Value{}, slots: map[slotName][]slot{}}
}

// Options adapt a compilation to a session, whose packages build on each other.
type Options struct {
	Redefinable bool                        // later packages may redefine the functions of this one
	Methods     map[*types.Func]*types.Func // the functions that implement methods of earlier types
	Defers      *rt.Defers                  // if set, what an init function defers goes here
}

// Package is a compiled package.
type Package struct {
	install    []func()
	init, main reflect.Value
}

// Install puts the package's functions and methods in place.
func (p *Package) Install() {
	for _, step := range p.install {
		step()
	}
}

// Run initializes the package's variables, and calls its init functions and, if asked, main.
func (p *Package) Run(main bool) {
	p.init.Call(nil)
	if main {
		p.main.Call(nil)
	}
}

// Declare gives a package-level variable its storage, if it has none, and returns it.
// Its type must be one that compiled code has used.
func (l *Linker) Declare(v types.Object) reflect.Value {
	if !l.variables[v].IsValid() {
		l.variables[v] = reflect.New(l.reflectType(v.Type()))
	}
	return l.variables[v].Elem()
}

// Forget lets go of a variable. Its value lives as long as code that uses it.
func (l *Linker) Forget(v types.Object) { delete(l.variables, v) }

// Provide implements a function that has no body. It takes variadic arguments as a slice.
func (l *Linker) Provide(obj *types.Func, fn any) {
	l.provided = append(l.provided, obj)
	l.slot(obj).Set(reflect.ValueOf(fn))
}

func (l *Linker) slot(obj *types.Func) reflect.Value {
	name, signature := slotName{name: obj.Name()}, Flatten(obj.Signature())
	if recv := obj.Signature().Recv(); recv != nil {
		name.receiver = BaseType(recv.Type()).Obj()
	}
	for _, s := range l.slots[name] {
		if types.Identical(s.signature, signature) {
			return s.fn
		}
	}
	fn := reflect.New(l.reflectType(signature)).Elem()
	l.slots[name] = append(l.slots[name], slot{signature, fn})
	return fn
}

// Flatten returns a signature with its receiver as the first parameter, and with a slice for
// its variadic one.
func Flatten(sig *types.Signature) *types.Signature {
	params := slices.Collect(sig.Params().Variables())
	if sig.Recv() != nil {
		params = slices.Insert(params, 0, sig.Recv())
	}
	return types.NewSignatureType(nil, nil, nil, types.NewTuple(params...), sig.Results(), false)
}

// BaseType returns the declared type that t is or points to, or nil.
func BaseType(t types.Type) *types.Named {
	if pointer, ok := types.Unalias(t).(*types.Pointer); ok {
		t = pointer.Elem()
	}
	named, _ := types.Unalias(t).(*types.Named)
	return named
}

// A refusal is panicked with when the program needs something that cannot be run faithfully.
type refusal string

func refuse(format string, args ...any) {
	panic(refusal(fmt.Sprintf(format, args...) + " is not supported"))
}

func (l *Linker) catchRefusal(err *error, pos func() token.Pos) {
	switch r := recover().(type) {
	case nil:
	case refusal:
		*err = types.Error{Fset: l.host.Fset, Pos: pos(), Msg: string(r)}
	default: // a fault of the libraries below must not end the session
		*err = types.Error{Fset: l.host.Fset, Pos: pos(), Msg: fmt.Sprintf("this code is not supported: %v", r)}
	}
}

// compiler is the state of one compilation.
type compiler struct {
	*Linker
	Options
	prog    *ssa.Program
	pkg     *ssa.Package
	out     *Package
	pos     token.Pos // of what is being lowered
	funcs   map[*ssa.Function]*function
	queue   []*function
	tabled  map[*rt.Type]bool
	checks  []func()                 // to make once the method sets are known
	symbols map[string]reflect.Value // package h of the printed source
	types   map[reflect.Type]string
}

// Compile lowers a package. It refuses, with a types.Error, what it cannot run as Go would.
func (l *Linker) Compile(source *host.Source, options Options) (_ *Package, err error) {
	c := &compiler{
		Linker: l, Options: options, out: &Package{},
		funcs: map[*ssa.Function]*function{}, tabled: map[*rt.Type]bool{},
		symbols: map[string]reflect.Value{}, types: map[reflect.Type]string{},
	}
	defer l.catchRefusal(&err, func() token.Pos { return c.pos })
	c.build(source)
	c.addRoots(source)
	var texts []string
	for i := 0; i < len(c.queue); i++ {
		texts = append(texts, c.queue[i].print())
	}
	for _, check := range c.checks {
		check()
	}
	if err := c.load(texts); err != nil {
		panic(err)
	}
	if slices.ContainsFunc(source.Files, declaresGenerics) {
		l.generics = append(l.generics, source)
	}
	return c.out, nil
}

func declaresGenerics(file *ast.File) bool {
	for node := range ast.Preorder(file) {
		if f, ok := node.(*ast.FuncType); ok && f.TypeParams != nil {
			return true
		} else if t, ok := node.(*ast.TypeSpec); ok && t.TypeParams != nil {
			return true
		}
	}
	return false
}

// build makes the SSA form of source. Other packages lend their syntax only for generics.
func (c *compiler) build(source *host.Source) {
	c.prog = ssa.NewProgram(c.host.Fset, ssa.InstantiateGenerics|ssa.BareInits)
	sources := append([]*host.Source{source}, c.generics...)
	for _, s := range sources {
		c.prog.CreatePackage(s.Types, s.Files, s.Info, false)
	}
	for i := 0; i < len(sources); i++ {
		for _, obj := range sources[i].Info.Uses {
			if pkg := obj.Pkg(); pkg == nil || c.prog.Package(pkg) != nil {
				continue
			} else if twins := c.host.Twins(pkg); twins != nil {
				c.prog.CreatePackage(pkg, twins.Files, twins.Info, false)
				sources = append(sources, twins)
			} else {
				c.prog.CreatePackage(pkg, nil, nil, false)
			}
		}
	}
	c.pkg = c.prog.Package(source.Types)
	c.pkg.Build()
}

// addRoots queues what the package declares. The rest is queued as these mention it.
func (c *compiler) addRoots(source *host.Source) {
	c.out.init = c.function(c.pkg.Func("init")).value
	if main := c.pkg.Func("main"); main != nil {
		c.out.main = c.function(main).value
	}
	for _, file := range source.Files {
		for _, decl := range file.Decls {
			decl, ok := decl.(*ast.FuncDecl)
			if !ok || !c.Redefinable {
				continue
			}
			obj := source.Info.Defs[decl.Name].(*types.Func)
			if fn := c.prog.FuncValue(obj); isDeclared(fn) && fn.TypeParams().Len() == 0 {
				c.pos = obj.Pos()
				if method := c.Methods[obj]; method != nil {
					obj = method
				}
				slot, value := c.slot(obj), c.function(fn).value
				c.out.install = append(c.out.install, func() { slot.Set(value) })
			}
		}
	}
	for _, method := range c.Methods { // values that are already in interfaces gain the method too
		for _, t := range c.boxed.Keys() {
			if types.NewMethodSet(t).Lookup(method.Pkg(), method.Name()) != nil {
				c.dynamicType(t)
			}
		}
	}
}

// isDeclared reports whether fn has a name by which other packages of a session can call it.
func isDeclared(fn *ssa.Function) bool {
	return fn.Object() != nil && fn.Origin() == nil && fn.Name() != "_" && !strings.HasPrefix(fn.Name(), "init#") &&
		(fn.Synthetic == "" || fn.Blocks == nil)
}

// load compiles the printed functions with yaegi, last first. Each is a file of its own, since
// a panic makes yaegi search the whole file of each frame that it passes.
func (c *compiler) load(texts []string) error {
	i := interp.New(interp.Options{Stderr: io.Discard}) // it reports every panic there, also recovered ones
	if err := i.Use(interp.Exports{"h/h": c.symbols}); err != nil {
		return err
	}
	for _, text := range slices.Backward(append(texts, `import "h"`)) {
		if _, err := i.Eval("package main\n" + text); err != nil {
			return fmt.Errorf("yaegi rejects its lowered form: %w", err)
		}
	}
	compiled := i.Symbols("main")["main"]
	for _, f := range c.queue {
		f.link(compiled[f.name()])
	}
	return nil
}

// export returns the expression by which printed code refers to v.
func (c *compiler) export(v reflect.Value) string {
	name := fmt.Sprint("V", len(c.symbols))
	c.symbols[name] = v
	return "h." + name
}

// typeName returns the expression by which printed code refers to t.
func (c *compiler) typeName(t reflect.Type) string {
	if t.Name() != "" && t.PkgPath() == "" && t.Kind() != reflect.Interface {
		return t.Name()
	}
	if c.types[t] == "" {
		c.types[t] = c.export(reflect.Zero(reflect.PointerTo(t)))
	}
	return c.types[t]
}
