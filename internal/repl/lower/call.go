package lower

import (
	"go/types"
	"reflect"
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
	"golang.org/x/tools/go/ssa"
)

// target returns the closure by which a function of the script is called when it may be called often.
func (c *compiler) target(fn *ssa.Function) *rt.Closure {
	if c.inSlot(fn) {
		return c.slot(fn.Object().(*types.Func))
	}
	return c.hot(fn)
}

func (c *compiler) inSlot(fn *ssa.Function) bool {
	return isDeclared(fn) && !c.isTwin(fn) && (c.Redefinable || fn.Blocks == nil)
}

// once returns the Op that calls a function of the script from code that runs once. If fn then runs once too, yaegi runs it.
func (c *compiler) once(fn *ssa.Function) rt.Op {
	if _, shared := sharedInstance(fn); shared || c.inSlot(fn) || c.imported[owner(fn)] || c.isTwin(fn) || c.colds[fn] == nil && repeats(fn) {
		return c.target(fn).Call
	}
	return c.cold(fn).value.Call
}

// callOp returns the Op of a call, and the values that it takes.
func (b *body) callOp(call *ssa.CallCommon) (op rt.Op, args []ssa.Value) {
	args = call.Args
	switch callee := call.Value.(type) {
	case *ssa.Builtin:
		var result reflect.Type
		if results := b.reflectTypes(call.Signature().Results()); len(results) > 0 {
			result = results[0]
		}
		if op = rt.Builtin(callee.Name(), result); op == nil {
			refuse("%s", callee)
		}
	case *ssa.Function:
		if b.isCompiledFunc(callee) {
			op = b.compiled(callee).op
			b.checkCrossing(callee, args)
		} else {
			op = b.target(callee).Call
		}
	default:
		if args = slices.Insert(slices.Clone(args), 0, callee); call.IsInvoke() {
			op = rt.Invoke(call.Method.Id())
		} else {
			op = rt.CallValue(b.reflectType(callee.Type().Underlying()))
		}
	}
	return b.located(op), args
}

// builtinName returns the name of the built-in function that is called, if it is one.
func builtinName(call *ssa.Call) string {
	if builtin, ok := call.Call.Value.(*ssa.Builtin); ok {
		return builtin.Name()
	}
	return ""
}

// scriptCallee returns the function that a call names, if it is one of the script's.
func (c *compiler) scriptCallee(call *ssa.Call) *ssa.Function {
	if fn, ok := call.Call.Value.(*ssa.Function); ok && !c.isCompiledFunc(fn) {
		return fn
	}
	return nil
}
