// Package lower turns type-checked Go into functions that run.
//
// go/ssa first makes everything explicit: order of evaluation, conversions, closures, instances of generics,
// range over functions. Each SSA function then goes one of two ways, which leave the same work to package rt.
//
// Cold code runs once: a statement of a cell, or main, that has no loop, and what it calls by name that has none either.
// yaegi runs it. That departs from Go in many places, so the function is printed in a small subset that yaegi gets right:
// statements that are a single assignment, call or goto, over types and constants that reflect made.
// Each compilation has an interpreter of its own, so code that nothing refers to is collected.
//
// Hot code can repeat: loops and recursion, all that those call, function values, methods of interfaces,
// libraries, and the functions that later cells may call. Package typed builds it of closures.
package lower

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/internal/repl/host"
	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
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
	provided  map[types.Object]reflect.Value
	imported  map[*types.Package]bool     // see Options
	withheld  map[types.Object]types.Type // see withholdTypes
	instances []instance
	generics  []*host.Source // their bodies are needed for later instances
}

// A slot is the closure through which a declared function or method is called. A new
// declaration with the same name and type takes over the slot, and so the callers.
type slot struct {
	signature *types.Signature
	fn        *rt.Closure
}

type slotName struct {
	imported *types.Package
	receiver *types.TypeName
	name     string
}

// NewLinker returns a Linker for packages that were checked with this importer.
func NewLinker(importer *host.Importer) *Linker {
	return &Linker{
		host: importer, variables: map[types.Object]reflect.Value{}, slots: map[slotName][]slot{},
		provided: map[types.Object]reflect.Value{}, imported: map[*types.Package]bool{}, withheld: map[types.Object]types.Type{},
	}
}

// Options adapt a compilation to a session, whose packages build on each other.
type Options struct {
	Redefinable bool                        // later packages may redefine the functions of this one
	Methods     map[*types.Func]*types.Func // the functions that implement methods of earlier types
	Defers      *rt.Defers                  // if set, what an init function defers goes here

	Imported bool                     // it is a package that cells import, so all of it is hot, and it is refused only where it is run
	Routines map[types.Object]Routine // the machine code of its functions that have no body
}

// A Routine runs a function that is machine code. record has its arguments and then, from the offset results on, room for those.
type Routine = func(record unsafe.Pointer, results, size uintptr)

// Package is a compiled package.
type Package struct {
	install    []func()
	init, main rt.Op
}

// Install puts the package's functions and methods in place.
func (p *Package) Install() {
	for _, step := range p.install {
		step()
	}
}

// Run initializes the package's variables, and calls its init functions and, if asked, main.
func (p *Package) Run(main bool) {
	p.init(nil)
	if main {
		p.main(nil)
	}
}

// Provide implements a function that has no body.
func (l *Linker) Provide(obj *types.Func, fn any) { l.provided[obj] = reflect.ValueOf(fn) }

func (l *Linker) slot(obj *types.Func) *rt.Closure {
	name, signature := slotName{name: obj.Name()}, Flatten(obj.Signature())
	if recv := obj.Signature().Recv(); recv != nil {
		name.receiver = BaseType(recv.Type()).Obj()
	}
	if l.imported[obj.Pkg()] {
		name.imported = obj.Pkg()
	}
	for _, s := range l.slots[name] {
		if types.Identical(s.signature, signature) {
			return s.fn
		}
	}
	fn := new(rt.Closure)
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

// attempt calls lower, and returns its refusal if it has one.
func attempt(lower func()) (message string) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case refusal:
			message = string(r)
		default:
			panic(r)
		}
	}()
	lower()
	return ""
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
	prog      *ssa.Program
	pkg       *ssa.Package
	out       *Package
	pos       token.Pos // of what is being lowered
	colds     map[*ssa.Function]*cold
	hots      map[*ssa.Function]*rt.Closure
	compileds map[*ssa.Function]*compiledFunc
	queue     []func() // lowers them
	tabled    map[*rt.Type]bool
	checks    []func() // to make once the method sets are known

	texts   []string                 // for yaegi
	symbols map[string]reflect.Value // their package h
	types   map[reflect.Type]string
}

// Compile lowers a package. It refuses, with a types.Error, what it cannot run as Go would.
func (l *Linker) Compile(source *host.Source, options Options) (_ *Package, err error) {
	c := &compiler{
		Linker: l, Options: options, out: &Package{},
		colds: map[*ssa.Function]*cold{}, hots: map[*ssa.Function]*rt.Closure{}, compileds: map[*ssa.Function]*compiledFunc{},
		tabled:  map[*rt.Type]bool{},
		symbols: map[string]reflect.Value{}, types: map[reflect.Type]string{},
	}
	defer func(before int) {
		if err != nil { // they have not all been built
			l.instances = l.instances[:before]
		}
	}(len(l.instances))
	defer l.catchRefusal(&err, func() token.Pos { return c.pos })
	if options.Imported {
		l.imported[source.Types] = true
		l.withholdTypes(source.Info)
	}
	c.build(source)
	c.addRoots(source)
	for i := 0; i < len(c.queue); i++ {
		c.queue[i]()
	}
	for _, check := range c.checks {
		check()
	}
	if err := c.load(); err != nil {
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
	c.out.init = c.once(c.pkg.Func("init"))
	if main := c.pkg.Func("main"); main != nil && !c.Imported {
		c.out.main = c.once(main)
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
				slot, closure := c.slot(obj), c.hot(fn)
				c.out.install = append(c.out.install, func() { slot.Become(closure) })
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
