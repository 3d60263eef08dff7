package repl

import (
	"fmt"
	"go/ast"
	"go/types"
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/repl/lower"
)

// symbol is one meaning of a name in a session, and so one name in an exported program. A function
// that is declared again with the same signature stays one symbol, with several bodies.
type symbol struct {
	types.Object
	versions int // the bodies that have run; exportNames counts them
}

// receiver returns the type whose method the symbol is, or nil.
func (s *symbol) receiver() types.Object {
	if fn, ok := s.Object.(*types.Func); ok && fn.Signature().Recv() != nil {
		return lower.BaseType(fn.Signature().Recv().Type()).Obj()
	}
	return nil
}

// symbolOf returns the symbol of an object that the session has defined, or nil.
func (s *Session) symbolOf(obj types.Object) *symbol {
	if v, ok := obj.(*types.Var); ok && v.Embedded() && lower.BaseType(v.Type()) != nil && lower.BaseType(v.Type()).Obj().Name() == v.Name() {
		obj = lower.BaseType(v.Type()).Obj() // the field goes by the name of its type
	}
	if obj == nil || !isOwn(obj.Pkg()) || keyOf(obj) == "" || obj == yield || obj == s.guard {
		return nil
	}
	sym, key := &symbol{Object: obj}, any(obj)
	fn, isFunc := obj.(*types.Func)
	if isFunc && fn.Signature().Recv() != nil && (types.IsInterface(fn.Signature().Recv().Type()) || fn.Origin().Signature().RecvTypeParams() != nil) {
		return nil // these keep their names
	}
	if isFunc = isFunc && fn.Signature().TypeParams() == nil; isFunc {
		snapshot := *fn // attach overwrites methods
		sym.Object, key = &snapshot, [2]any{sym.receiver(), fn.Name()}
	}
	for _, known := range s.symbols[key] {
		if !isFunc || types.Identical(lower.Flatten(known.Type().(*types.Signature)), lower.Flatten(fn.Signature())) {
			return known
		}
	}
	s.symbols[key] = append(s.symbols[key], sym)
	return sym
}

// record notes which symbol each name in a step stands for. defined holds its new variables.
func (s *Session) record(step *step, defined []*ast.Ident) {
	step.symbols = map[*ast.Ident]*symbol{}
	for _, objects := range []map[*ast.Ident]types.Object{step.source.Info.Defs, step.source.Info.Uses} {
		for id, obj := range objects {
			if fn, ok := obj.(*types.Func); ok && step.methods[fn] != nil {
				obj = step.methods[fn]
			}
			if sym := s.symbolOf(obj); sym != nil && id.Name != "init" && id.Name != "_" {
				step.symbols[id] = sym
			}
		}
	}
	for i, id := range defined {
		step.symbols[id] = s.symbolOf(step.defines[i])
	}
}

// exportNames gives each symbol of the history a name of its own. The latest meaning of a name
// keeps it. It also returns the names that a package cannot be imported under.
func (s *Session) exportNames() (names map[*symbol]string, taken map[string]bool) {
	var all []*symbol
	spelled := map[string]bool{}
	for _, step := range slices.Backward(s.history) {
		if step.source == nil {
			continue
		}
		for _, file := range step.source.Files {
			for node := range ast.Preorder(content(file)) {
				id, ok := node.(*ast.Ident)
				if !ok {
					continue
				}
				if spelled[id.Name] = true; step.symbols[id] != nil && step.source.Info.Defs[id] != nil {
					all = append(all, step.symbols[id])
				}
			}
		}
	}
	names, taken = map[*symbol]string{}, map[string]bool{"main": true, "init": true}
	methods := map[[2]any]bool{}
	for _, sym := range all {
		if sym.versions++; names[sym] != "" {
			continue
		}
		name, receiver := sym.Name(), sym.receiver()
		isTaken := func() bool {
			return receiver == nil && (taken[name] || types.Universe.Lookup(name) != nil) || methods[[2]any{receiver, name}] || name != sym.Name() && spelled[name]
		}
		for i := 1; isTaken(); i++ {
			name = fmt.Sprint(sym.Name(), "_", i)
		}
		sym.versions, names[sym], methods[[2]any{receiver, name}] = 1, name, true
		taken[name] = taken[name] || receiver == nil
	}
	return names, taken
}
