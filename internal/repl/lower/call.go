package lower

import (
	"go/types"
	"reflect"
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
	"golang.org/x/tools/go/ssa"
)

func (f *function) call(in *ssa.Call) {
	switch callee := in.Call.Value.(type) {
	case *ssa.Builtin:
		if f.inlineBuiltin(in, callee.Name()) {
			return
		}
	case *ssa.Function:
		if direct := f.directCallee(callee); direct != "" {
			f.emitCall(in, direct, f.operands(in.Call.Args))
			return
		}
	}
	op, args := f.callOp(&in.Call)
	f.apply(in, op, args...)
}

func (f *function) inlineBuiltin(in *ssa.Call, name string) bool {
	switch name {
	case "recover":
		f.assign(in, "%s(claimed)", f.export(reflect.ValueOf((*rt.Defers).Recover)))
	case "ssa:deferstack":
		f.assign(in, "%s", f.deferStack())
	case "len", "cap":
		if f.valueType(in.Call.Args[0]).Kind() == reflect.Pointer {
			return false
		}
		f.assign(in, "%s(%s)", name, f.variable(in.Call.Args[0]))
	default:
		return false
	}
	return true
}

// directCallee returns the expression that calls fn with no Op in between, if there is one.
func (f *function) directCallee(fn *ssa.Function) string {
	if f.isCompiledFunc(fn) {
		if path := fn.Object().Pkg().Path(); path == "math" || path == "math/cmplx" { // these never panic, and loops call them a lot
			return f.export(f.compiledFunc(fn))
		}
		return ""
	}
	if f.isTwin(fn) || slices.Contains(f.provided, fn.Object()) { // it has no positions of its own
		return ""
	}
	target := f.target(fn)
	// yaegi's own calls reach only what it has loaded. They do not pass an argument that equals zero, which loses the sign of a float.
	if g := f.funcs[fn]; g != nil && g.index >= f.index && target == g.value && !g.protected() &&
		!slices.ContainsFunc(slices.Collect(target.Type().Ins()), holdsFloat) {
		return g.name()
	}
	return f.export(target)
}

func holdsFloat(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return holdsFloat(t.Elem())
	case reflect.Struct:
		return slices.ContainsFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool { return holdsFloat(f.Type) })
	}
	return reflect.Float32 <= t.Kind() && t.Kind() <= reflect.Complex128
}

// target returns the variable that holds an interpreted function.
func (c *compiler) target(fn *ssa.Function) reflect.Value {
	if isDeclared(fn) && (c.Redefinable || fn.Blocks == nil) {
		return c.slot(fn.Object().(*types.Func))
	}
	return c.function(fn).value
}

// callee returns the Op that calls fn, compiled or not.
func (c *compiler) callee(fn *ssa.Function) rt.Op {
	if c.isCompiledFunc(fn) {
		return c.compiledOp(fn)
	}
	return rt.Apply(c.target(fn))
}

// callOp returns the Op of a call, and the values that it takes.
func (f *function) callOp(call *ssa.CallCommon) (op rt.Op, args []ssa.Value) {
	args = call.Args
	switch callee := call.Value.(type) {
	case *ssa.Builtin:
		var result reflect.Type
		if results := f.reflectTypes(call.Signature().Results()); len(results) > 0 {
			result = results[0]
		}
		if op = rt.Builtin(callee.Name(), result); op == nil {
			refuse("%s", callee)
		}
	case *ssa.Function:
		if op = f.callee(callee); f.isCompiledFunc(callee) {
			f.checkCrossing(callee, args)
		}
	default:
		if args = slices.Insert(slices.Clone(args), 0, callee); call.IsInvoke() {
			op = rt.Invoke(call.Method.Name())
		} else {
			op = rt.CallValue(f.reflectType(callee.Type().Underlying()))
		}
	}
	return f.located(op), args
}

func (f *function) deferStack() string {
	switch {
	case f.sharesDefers():
		return f.export(reflect.ValueOf(f.Defers))
	case f.protected():
		return "defers"
	}
	return f.regs.zero(reflect.TypeFor[*rt.Defers]())
}

func (f *function) deferCall(in *ssa.Defer) {
	op, args := f.callOp(&in.Call)
	stack := f.deferStack()
	if in.DeferStack != nil {
		stack = f.operand(in.DeferStack)
	}
	if in.Call.IsInvoke() {
		f.failIf(f.variable(in.Call.Value)+" == nil", rt.FailNil)
	}
	params := []reflect.Type{reflect.TypeFor[*rt.Defers]()}
	for _, arg := range args {
		params = append(params, f.valueType(arg))
	}
	callee := in.Call.StaticCallee()
	f.line("%s(%s, %s)", f.helper(params, nil, rt.Defer(op, callee == nil || !f.isCompiledFunc(callee))), stack, f.operands(args))
}
