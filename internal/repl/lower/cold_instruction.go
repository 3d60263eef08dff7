package lower

import (
	"fmt"
	"go/token"
	"go/types"
	"reflect"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/repl/rt"
	"golang.org/x/tools/go/ssa"
)

// instruction prints one instruction. It may leave its expression to be folded into the next.
func (f *cold) instruction(instr, next ssa.Instruction) {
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

	case *ssa.Call:
		f.call(in)
	case *ssa.Defer:
		f.deferCall(in)
	case *ssa.RunDefers: // see link

	case *ssa.BinOp:
		f.binary(in, next)
	case *ssa.UnOp:
		f.unary(in)

	case *ssa.Alloc:
		if !slices.Contains(f.results, in) && madeCapacity(in) == nil {
			f.assign(in, "new(%s)", f.typeName(f.valueType(in).Elem()))
		}
	case *ssa.Store:
		f.store(in)
	case *ssa.FieldAddr:
		f.fieldAddress(in, next)
	case *ssa.Field:
		f.assign(in, "%s.%s", f.variable(in.X), f.storedField(in.X.Type(), in.Field).Name)
	case *ssa.IndexAddr:
		f.addressOf(in, f.element(in.X, in.Index), next)
	case *ssa.Index:
		f.assign(in, "%s", f.element(in.X, in.Index))

	default:
		if !f.conversion(instr) {
			f.reflected(instr)
		}
	}
}

func (f *cold) assign(v ssa.Value, format string, args ...any) {
	f.line("%s = "+format, append([]any{f.regs.of(v)}, args...)...)
}

func (f *cold) operands(values []ssa.Value) string {
	names := make([]string, len(values))
	for i, v := range values {
		names[i] = f.operand(v)
	}
	return strings.Join(names, ", ")
}

// reflected prints a call of the instruction's Op.
func (f *cold) reflected(instr ssa.Instruction) {
	dest, _ := instr.(ssa.Value)
	op, args := f.operation(instr)
	f.apply(dest, op, args...)
}

// apply prints a call of op. Its results go to dest, which may be nil.
func (f *cold) apply(dest ssa.Value, op rt.Op, args ...ssa.Value) {
	var in, out []reflect.Type
	for _, arg := range args {
		in = append(in, f.valueType(arg))
	}
	var names []string
	if dest != nil {
		out, names = f.valueTypes(dest), f.regs.all(dest)
	}
	switch call := fmt.Sprintf("%s(%s)", f.helper(in, out, op), f.operands(args)); {
	case len(names) == 0:
		f.line("%s", call)
	case len(names) == 1 && out[0].Kind() == reflect.Func:
		f.line("%s = (%s)", names[0], call) // without parentheses, yaegi leaves the variable read-only
	default:
		f.line("%s = %s", strings.Join(names, ", "), call)
	}
}

func (f *cold) helper(in, out []reflect.Type, op rt.Op) string {
	return f.export(reflect.MakeFunc(reflect.FuncOf(in, out, false), op))
}

func (f *cold) call(in *ssa.Call) {
	switch name, fn := builtinName(in), f.scriptCallee(in); {
	case name == "recover":
		f.assign(in, "%s", f.regs.zero(anyType))
	case name == "ssa:deferstack":
		f.assign(in, "%s", f.deferStack())
	case fn != nil:
		f.apply(in, f.located(f.once(fn)), in.Call.Args...)
	default:
		f.reflected(in)
	}
}

func (f *cold) deferStack() string {
	switch {
	case f.sharesDefers():
		return f.export(reflect.ValueOf(f.Defers))
	case f.protected():
		return "defers"
	}
	return f.regs.zero(defersType)
}

func (f *cold) deferCall(in *ssa.Defer) {
	op, args := f.deferOp(in)
	stack, params := f.deferStack(), []reflect.Type{defersType}
	if in.DeferStack != nil {
		stack = f.operand(in.DeferStack)
	}
	for _, arg := range args {
		params = append(params, f.valueType(arg))
	}
	if f.line("%s(%s, %s)", f.helper(params, nil, op), stack, f.operands(args)); !f.beforeDefer {
		f.line("%s()", f.export(reflect.ValueOf(rt.Poll)))
	}
}

// failIf prints a check. yaegi's own panics have neither Go's text nor a position.
func (f *cold) failIf(condition string, fail rt.Op) {
	f.line("if %s { %s() }", condition, f.helper(nil, nil, f.located(fail)))
}

func (f *cold) binary(in *ssa.BinOp, next ssa.Instruction) {
	x, y := in.X, in.Y
	if isNil(x) {
		x, y = y, x
	}
	basic, isBasic := x.Type().Underlying().(*types.Basic)
	if !isBasic && !isNil(y) {
		f.reflected(in)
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

func (f *cold) unary(in *ssa.UnOp) {
	switch zero := reflect.Zero(f.valueType(in.X)); {
	case in.Op == token.MUL:
		f.assign(in, "%s", f.pointee(in.X))
	case in.Op == token.ARROW:
		f.reflected(in)
	case in.Op == token.SUB && zero.CanUint():
		f.assign(in, "%s - %s", f.regs.zero(zero.Type()), f.variable(in.X))
	default:
		f.assign(in, "%s%s", in.Op, f.variable(in.X))
	}
}

// conversion prints a change of type that yaegi gets right, and reports whether instr is one.
func (f *cold) conversion(instr ssa.Instruction) bool {
	switch in := instr.(type) {
	case *ssa.Convert:
		from, to := f.valueType(in.X), f.valueType(in)
		if max(from.Kind(), to.Kind()) <= reflect.Complex128 && (to.Kind() != reflect.Float32 || reflect.Zero(from).CanFloat()) {
			f.assign(in, "%s(%s)", f.typeName(to), f.variable(in.X))
			return true
		}
	case *ssa.ChangeType, *ssa.ChangeInterface:
		if dest, x := in.(ssa.Value), *in.Operands(nil)[0]; f.valueType(dest) == f.valueType(x) {
			f.assign(dest, "%s", f.operand(x))
			return true
		}
	}
	return false
}
