package arm64

import (
	"github.com/tinyrepl/tinyrepl/accel/internal/native"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// names gives the mnemonic of an op for signed integers, unsigned ones and floats. An inequality's takes its operands the other way round.
var names = map[ir.Op][3]string{
	ir.Add: {"add", "add", "fadd"}, ir.Sub: {"sub", "sub", "fsub"}, ir.Mul: {"mul", "mul", "fmul"}, ir.Div: {"sdiv", "udiv", "fdiv"},
	ir.And: {"and", "and"}, ir.Or: {"orr", "orr"}, ir.Xor: {"eor", "eor"}, ir.Shl: {"lsl", "lsl"}, ir.Shr: {"asr", "lsr"},
	ir.Min: {"smin", "umin"}, ir.Max: {"smax", "umax"}, // fmin and fmax differ from the IR's on zeros and NaN
	ir.Less: {"cmgt", "cmhi", "fcmgt"}, ir.LessEq: {"cmge", "cmhs", "fcmge"}, ir.Equal: {"cmeq", "cmeq", "fcmeq"},
	ir.Sqrt: {2: "fsqrt"}, ir.Floor: {2: "frintm"}, ir.Round: {2: "frintn"},
}

func nameOf(o *native.Operation) string {
	kind := o.Args[0].Kind
	return names[o.Op][native.Either(kind.IsFloat(), 2, native.Either(kind.IsSigned(), 0, 1))]
}

func vectorName(o *native.Operation) string { return nameOf(o) + " v" }

func isImmediate(v value) bool { return v.Op == ir.Const && v.Int() >= 0 && v.Int() <= maxImmediate }

// general selects an operation on scalar integers.
func (s selector) general(v value) reg {
	x, y := v.Args[0], v.Args[1]
	switch name := nameOf(&v.Operation); {
	case v.Op == native.Compare:
		s.Emit(s.compare(x, y))
		return 0
	case v.IsComparison():
		return s.op("cset "+s.comparison(v), v.Type)
	case v.Op == ir.Select:
		return s.op("csel "+s.condition(x), v.Type, s.Reg(y), s.Reg(v.Args[2]))
	case v.Op == native.MulHigh && v.Wide():
		return s.op("umulh", v.Type, s.Reg(x), s.Reg(y))
	case v.Op == native.MulHigh:
		return s.Give(v.Type, inst("lsr imm", ir.U64, 32, s.op("umull", v.Type, s.Reg(x), s.Reg(y))))
	case (v.Op == ir.Shl || v.Op == ir.Shr) && y.Op == ir.Const, (v.Op == ir.Add || v.Op == ir.Sub) && isImmediate(y):
		return s.opImm(name+" imm", v.Type, y.Int(), s.Reg(x))
	case v.Op == ir.Add && y.Op == ir.Shl && y.Args[1].Op == ir.Const && s.Near(y):
		return s.opImm("add shifted", v.Type, y.Args[1].Int(), s.Reg(x), s.Reg(y.Args[0]))
	default:
		return s.op(name, v.Type, s.Reg(x), s.Reg(y))
	}
}

func (s selector) compare(x, y value) native.Inst {
	if isImmediate(y) {
		return inst("cmp imm", x.Kind, y.Int(), s.Reg(x))
	}
	return inst("cmp", x.Kind, 0, s.Reg(x), s.Reg(y))
}

// comparison sets the flags for the next instruction, and returns the name of the condition that v is.
func (s selector) comparison(v value) string {
	s.Feed(s.compare(v.Args[0], v.Args[1]))
	switch signed := v.Args[0].Kind.IsSigned(); v.Op {
	case ir.Less:
		return native.Either(signed, "lt", "lo")
	case ir.LessEq:
		return native.Either(signed, "le", "ls")
	}
	return "eq"
}

// condition is comparison for any value that is 0 or 1.
func (s selector) condition(v value) string {
	if s.Near(v) && v.IsComparison() {
		return s.comparison(v)
	}
	s.Feed(inst("cmp imm", ir.I32, 0, s.Reg(v)))
	return "ne"
}

// vector selects an operation on floats, vectors or masks. It works on the whole register, even for a scalar.
func (s selector) vector(v value) reg {
	x, y, z := v.Args[0], v.Args[1], v.Args[2]
	switch name := vectorName(&v.Operation); v.Op {
	case ir.Sqrt, ir.Floor, ir.Round:
		return s.op(name, v.Type, s.Reg(x))
	case ir.Less, ir.LessEq:
		return s.op(name, v.Type, s.Reg(y), s.Reg(x))
	case ir.Shl, ir.Shr:
		return s.shift(v)
	case ir.MulAdd:
		if x.Op == ir.Splat && s.Near(x) {
			x, y = y, x
		}
		if y.Op == ir.Splat && s.Near(y) {
			return s.op("fmla lane", v.Type, s.Reg(z), s.Reg(x), s.Reg(y.Args[0]))
		}
		return s.op("fmla v", v.Type, s.Reg(z), s.Reg(x), s.Reg(y))
	case ir.Dot:
		if y.Op == ir.Splat && s.Near(y) {
			return s.op("sdot lane", v.Type, s.Reg(z), s.Reg(x), s.inVector(y.Args[0]))
		}
		return s.op("sdot v", v.Type, s.Reg(z), s.Reg(x), s.Reg(y))
	case ir.Select:
		switch {
		case s.Dies(z):
			return s.op("bit v", v.Type, s.Reg(z), s.Reg(y), s.Reg(x))
		case s.Dies(y):
			return s.op("bif v", v.Type, s.Reg(y), s.Reg(z), s.Reg(x))
		}
		return s.op("bsl v", v.Type, s.Reg(x), s.Reg(y), s.Reg(z))
	case native.MulHigh:
		return s.op("uzp2 v", v.Type, s.op("umull v", v.Type, s.Reg(x), s.Reg(y)), s.op("umull2 v", v.Type, s.Reg(x), s.Reg(y)))
	default:
		return s.op(name, v.Type, s.Reg(x), s.Reg(y))
	}
}

// inVector returns a vector register with an integer in its first lane.
func (s selector) inVector(x value) reg {
	t := native.Type{Kind: x.Kind, Lanes: 2}
	if s.Folds(x, x.Kind) {
		return s.Give(t, s.At(inst("ldr v4", x.Kind, 0), x))
	}
	return s.op("fmov", t, s.Reg(x))
}

func (s selector) shift(v value) reg {
	x, count, sign := s.Reg(v.Args[0]), v.Args[1], native.Either(v.Kind.IsSigned(), "s", "u")
	switch {
	case count.Op == ir.Const:
		return s.opImm(native.Either(v.Op == ir.Shl, "shl v", sign+"shr v"), v.Type, count.Int(), x)
	case v.Op == ir.Shl:
		return s.op("ushl v", v.Type, x, s.Reg(count))
	}
	return s.op(sign+"shl v", v.Type, x, s.op("neg v", v.Type, s.Reg(count)))
}
