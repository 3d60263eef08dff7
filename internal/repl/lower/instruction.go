package lower

import (
	"go/token"
	"go/types"
	"reflect"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
	"golang.org/x/tools/go/ssa"
)

// instruction prints one instruction. It may leave its expression to be folded into the next.
func (f *function) instruction(instr, next ssa.Instruction) {
	switch in := instr.(type) {
	case *ssa.Phi, *ssa.Extract:

	case *ssa.Jump:
		f.jump(in.Block(), 0)
	case *ssa.If:
		f.line("if %s {", f.variable(in.Cond))
		f.jump(in.Block(), 0)
		f.line("}")
		f.jump(in.Block(), 1)
	case *ssa.Return:
		if len(in.Results) == 0 {
			f.line("{}") // yaegi loops for ever when two paths lead straight to one bare return
		}
		f.line("return %s", f.operands(in.Results))
	case *ssa.Panic:
		f.apply(nil, f.located(rt.Panic), in.X)

	case *ssa.Call:
		f.call(in)
	case *ssa.Go:
		op, args := f.callOp(&in.Call)
		f.apply(nil, rt.Go(op), args...)
	case *ssa.Defer:
		f.deferCall(in)
		if !f.beforeDefer {
			f.poll()
		}
	case *ssa.RunDefers: // see link
	case *ssa.MakeClosure:
		f.apply(in, rt.Closure(f.reflectType(in.Type()), f.callee(in.Fn.(*ssa.Function))), in.Bindings...)

	case *ssa.BinOp:
		f.binary(in, next)
	case *ssa.UnOp:
		f.unary(in)

	case *ssa.Alloc:
		if !slices.Contains(f.results, in) {
			f.assign(in, "new(%s)", f.typeName(f.valueType(in).Elem()))
		}
	case *ssa.Store:
		f.store(in)
	case *ssa.FieldAddr:
		f.fieldAddress(in, next)
	case *ssa.Field:
		f.assign(in, "%s.%s", f.variable(in.X), f.field(in.X.Type(), in.Field))
	case *ssa.IndexAddr:
		f.addressOf(in, f.element(in.X, in.Index), next)
	case *ssa.Index:
		f.assign(in, "%s", f.element(in.X, in.Index))

	default:
		if !f.conversion(instr) && !f.container(instr) {
			refuse("%s", instr)
		}
	}
}

func (f *function) assign(v ssa.Value, format string, args ...any) {
	f.line("%s = "+format, append([]any{f.regs.of(v)}, args...)...)
}

func (f *function) operands(values []ssa.Value) string {
	names := make([]string, len(values))
	for i, v := range values {
		names[i] = f.operand(v)
	}
	return strings.Join(names, ", ")
}

// located marks an operation that can panic with the current position.
func (f *function) located(op rt.Op) rt.Op { return rt.At(f.site(), op, !f.beforeDefer) }

// apply prints a call of op. Its results go to dest, which may be nil.
func (f *function) apply(dest ssa.Value, op rt.Op, args ...ssa.Value) {
	var in, out []reflect.Type
	for _, arg := range args {
		in = append(in, f.valueType(arg))
	}
	if dest != nil {
		out = f.valueTypes(dest)
	}
	f.emitCall(dest, f.helper(in, out, op), f.operands(args))
}

func (f *function) helper(in, out []reflect.Type, op rt.Op) string {
	return f.export(reflect.MakeFunc(reflect.FuncOf(in, out, false), op))
}

func (f *function) emitCall(dest ssa.Value, callee, args string) {
	if dest == nil {
		f.assignCall(nil, nil, callee, args)
	} else {
		f.assignCall(f.regs.all(dest), f.valueTypes(dest), callee, args)
	}
}

func (f *function) assignCall(names []string, results []reflect.Type, callee, args string) {
	switch {
	case len(names) == 0:
		f.line("%s(%s)", callee, args)
	case len(names) == 1 && results[0].Kind() == reflect.Func:
		f.line("%s = (%s(%s))", names[0], callee, args) // without parentheses, yaegi leaves the variable read-only
	default:
		f.line("%s = %s(%s)", strings.Join(names, ", "), callee, args)
	}
}

// pick returns op with only some of its results.
func pick(op rt.Op, indices ...int) rt.Op {
	return func(args []reflect.Value) (picked []reflect.Value) {
		results := op(args)
		for _, i := range indices {
			picked = append(picked, results[i])
		}
		return picked
	}
}

// failIf prints a check. yaegi's own panics have neither Go's text nor a position.
func (f *function) failIf(condition string, fail rt.Op) {
	f.line("if %s { %s() }", condition, f.helper(nil, nil, f.located(fail)))
}

// onlyUser reports whether next is the only instruction that uses v.
func onlyUser(v ssa.Value, next ssa.Instruction) bool {
	return slices.Equal(*v.Referrers(), []ssa.Instruction{next})
}

func isNil(v ssa.Value) bool {
	c, ok := v.(*ssa.Const)
	return ok && c.IsNil()
}

func (f *function) binary(in *ssa.BinOp, next ssa.Instruction) {
	x, y := in.X, in.Y
	if isNil(x) {
		x, y = y, x
	}
	basic, isBasic := x.Type().Underlying().(*types.Basic)
	if !isBasic && !isNil(y) {
		f.apply(in, f.located(rt.Compare(in.Op == token.EQL)), x, y)
		return
	}
	left, right := f.variable(x), "nil"
	if !isNil(y) {
		right = f.operand(y)
	}
	c, isConstant := y.(*ssa.Const)
	switch in.Op {
	case token.QUO, token.REM:
		if !isConstant || c.Complex128() == 0 {
			if right = f.variable(y); basic.Info()&types.IsInteger != 0 {
				f.failIf(right+" == 0", rt.FailDivide)
			}
		}
	case token.SHL, token.SHR:
		if reflect.Zero(f.valueType(y)).CanInt() && (!isConstant || c.Int64() < 0) {
			right = f.variable(y)
			f.failIf(right+" < 0", rt.FailShift)
		}
	}
	expression := left + " " + in.Op.String() + " " + right
	if _, branches := next.(*ssa.If); branches && onlyUser(in, next) {
		f.regs.names[in] = expression
	} else {
		f.assign(in, "%s", expression)
	}
}

func (f *function) unary(in *ssa.UnOp) {
	switch zero := reflect.Zero(f.valueType(in.X)); {
	case in.Op == token.MUL:
		f.assign(in, "%s", f.pointee(in.X))
	case in.Op == token.ARROW && in.CommaOk:
		f.apply(in, pick(rt.Select([]reflect.SelectDir{reflect.SelectRecv}, true), 2, 1), in.X)
	case in.Op == token.ARROW:
		f.apply(in, pick(rt.Select([]reflect.SelectDir{reflect.SelectRecv}, true), 2), in.X)
	case in.Op == token.SUB && zero.CanUint():
		f.assign(in, "%s - %s", f.regs.zero(zero.Type()), f.variable(in.X))
	default:
		f.assign(in, "%s%s", in.Op, f.variable(in.X))
	}
}

// conversion prints an instruction that changes a value's type, and reports whether it is one.
func (f *function) conversion(instr ssa.Instruction) bool {
	switch in := instr.(type) {
	case *ssa.Convert:
		from, to := f.valueType(in.X), f.valueType(in)
		if isNumber := func(t reflect.Type) bool { return t.Kind() <= reflect.Complex128 }; isNumber(from) && isNumber(to) &&
			(to.Kind() != reflect.Float32 || reflect.Zero(from).CanFloat()) {
			f.assign(in, "%s(%s)", f.typeName(to), f.variable(in.X))
		} else {
			f.apply(in, rt.Convert(to), in.X)
		}
	case *ssa.SliceToArrayPointer:
		f.apply(in, f.located(rt.Convert(f.valueType(in))), in.X)
	case *ssa.ChangeType:
		f.change(in, in.X)
	case *ssa.ChangeInterface:
		f.change(in, in.X)
	case *ssa.MakeInterface:
		from, to := f.dynamicType(in.X.Type()), f.describe(in.Type())
		switch {
		case from.Exact:
			f.assign(in, "%s", f.variable(in.X))
		case to.Proxy == nil && to.Reflect.NumMethod() > 0 && to.Name != "error":
			refuse("implementing %s", to.Name)
		default:
			f.apply(in, rt.MakeInterface(from, to), in.X)
		}
	case *ssa.TypeAssert:
		f.apply(in, f.located(rt.Assert(f.describe(in.X.Type()), f.describe(in.AssertedType), in.CommaOk)), in.X)
	default:
		return false
	}
	return true
}

func (f *function) change(dest, x ssa.Value) {
	switch to := f.valueType(dest); {
	case to == f.valueType(x):
		f.assign(dest, "%s", f.operand(x))
	case to.Kind() == reflect.Interface:
		f.apply(dest, rt.ChangeInterface(f.describe(dest.Type())), x)
	default:
		f.apply(dest, rt.Reinterpret(to), x)
	}
}

// container prints an operation on a slice, a map or a channel, and reports whether instr is one.
func (f *function) container(instr ssa.Instruction) bool {
	switch in := instr.(type) {
	case *ssa.MakeSlice:
		f.apply(in, f.located(rt.MakeSlice(f.valueType(in))), in.Len, in.Cap)
	case *ssa.Slice:
		args := slices.DeleteFunc([]ssa.Value{in.X, in.Low, in.High, in.Max}, func(v ssa.Value) bool { return v == nil })
		f.apply(in, f.located(rt.Slice([3]bool{in.Low != nil, in.High != nil, in.Max != nil})), args...)
	case *ssa.MakeMap:
		f.apply(in, rt.MakeMap(f.valueType(in)))
	case *ssa.MapUpdate:
		f.apply(nil, f.located(rt.Update), in.Map, in.Key, in.Value)
	case *ssa.Lookup:
		f.apply(in, f.located(pick(rt.Lookup, []int{0, 1}[:len(f.valueTypes(in))]...)), in.X, in.Index)
	case *ssa.Range:
		f.apply(in, rt.Range, in.X)
	case *ssa.Next:
		f.apply(in, rt.Next(f.valueTypes(in)[1], f.valueTypes(in)[2]), in.Iter)
	case *ssa.MakeChan:
		f.apply(in, f.located(rt.MakeChan(f.valueType(in))), in.Size)
	case *ssa.Send:
		f.apply(nil, f.located(pick(rt.Select([]reflect.SelectDir{reflect.SelectSend}, true))), in.Chan, in.X)
	case *ssa.Select:
		var dirs []reflect.SelectDir
		var args []ssa.Value
		for _, state := range in.States {
			if state.Dir == types.SendOnly {
				dirs, args = append(dirs, reflect.SelectSend), append(args, state.Chan, state.Send)
			} else {
				dirs, args = append(dirs, reflect.SelectRecv), append(args, state.Chan)
			}
		}
		f.apply(in, f.located(rt.Select(dirs, in.Blocking)), args...)
	default:
		return false
	}
	return true
}
