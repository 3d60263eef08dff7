package lower

import (
	"go/ast"
	"go/types"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
	"golang.org/x/tools/go/ssa"
)

// Each compilation makes its own instances of generic functions, and with them new types for those that their bodies declare.
// Such a type must be one for the whole program, so such an instance is lowered once.

// An instance is a generic function with its type arguments.
type instance struct {
	origin  types.Object
	args    *types.Tuple
	closure *rt.Closure
}

// sharedInstance returns what identifies fn, if it is an instance that declares a type.
func sharedInstance(fn *ssa.Function) (_ instance, ok bool) {
	if fn.Parent() != nil || fn.Origin() == nil || fn.Syntax() == nil {
		return instance{}, false
	}
	for node := range ast.Preorder(fn.Syntax()) {
		_, isType := node.(*ast.TypeSpec)
		ok = ok || isType
	}
	var args []*types.Var
	for _, t := range fn.TypeArgs() {
		args = append(args, types.NewParam(0, nil, "", t))
	}
	return instance{origin: fn.Origin().Object(), args: types.NewTuple(args...)}, ok
}

// share returns the closure of an instance that has been lowered before, or else notes the new one.
func (l *Linker) share(fn *ssa.Function, closure *rt.Closure) *rt.Closure {
	wanted, ok := sharedInstance(fn)
	if !ok {
		return closure
	}
	for _, known := range l.instances {
		if known.origin == wanted.origin && types.Identical(known.args, wanted.args) {
			return known.closure
		}
	}
	wanted.closure = closure
	l.instances = append(l.instances, wanted)
	return closure
}
