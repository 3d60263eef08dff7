package amd64

import (
	"github.com/tinyrepl/tinyrepl/accel/internal/native"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

var generalNames = map[ir.Op]string{ir.Add: "add", ir.Sub: "sub", ir.Mul: "imul", ir.And: "and", ir.Or: "or", ir.Xor: "xor"}

func isImmediate(v value) bool { return v.Op == ir.Const && v.Int() == int64(int32(v.Int())) }

// general selects an operation on scalar integers.
func (s selector) general(v value) reg {
	x, y := v.Args[0], v.Args[1]
	switch v.Op {
	case native.Compare:
		s.Emit(s.compare(x, y))
		return 0
	case ir.Less, ir.LessEq, ir.Equal:
		return s.op("movzx 1", v.Type, s.op("set"+s.comparison(v), v.Type))
	case ir.Select:
		return s.op("cmov"+s.condition(x), v.Type, s.Reg(v.Args[2]), s.Reg(y))
	case ir.Shl, ir.Shr:
		name := native.Either(v.Op == ir.Shl, "shl", native.Either(v.Kind.IsSigned(), "sar", "shr"))
		if y.Op == ir.Const {
			return s.opImm(name+" imm", v.Type, y.Int(), s.Reg(x))
		}
		return s.op(name+"x", v.Type, s.Reg(x), s.Reg(y))
	case ir.Div, ir.Rem, native.MulHigh:
		name := native.Either(v.Op == native.MulHigh, "mul", native.Either(v.Kind.IsSigned(), "idiv", "div"))
		in := inst(name, v.Bytes(), s.Reg(x), s.Reg(y))
		in.Clobbers, in.Imm = 1<<rax|1<<rdx, native.Either[int64](v.Op == ir.Div, rax, rdx)
		return s.Give(v.Type, in)
	}
	if v.Op != ir.Sub && !isImmediate(y) && (isImmediate(x) || s.Dies(y) && !s.Dies(x)) {
		x, y = y, x
	}
	switch name := generalNames[v.Op]; {
	case v.Op == ir.Add && !s.Dies(x) && (isImmediate(y) || y.Op != ir.Const):
		return s.Give(v.Type, s.sum(x, y))
	case isImmediate(y):
		return s.opImm(name+" imm", v.Type, y.Int(), s.Reg(x))
	default:
		return s.Give(v.Type, s.on(name, x, y))
	}
}

// sum returns an addition that overwrites neither operand.
func (s selector) sum(x, y value) native.Inst {
	in := inst("lea", x.Bytes())
	if in.Space, in.Regs[native.Base] = native.Addressed, s.Reg(x); isImmediate(y) {
		in.Offset = int32(y.Int())
	} else {
		in.Regs[native.Index], in.Scale = s.Reg(y), 1
	}
	return in
}

func (s selector) compare(x, y value) native.Inst {
	if isImmediate(y) {
		return withImm(inst("cmp imm", x.Bytes(), s.Reg(x)), y.Int())
	}
	return inst("cmp", x.Bytes(), s.Reg(x), s.Reg(y))
}

// comparison sets the flags for the next instruction, and returns the name of the condition that v is.
func (s selector) comparison(v value) string {
	s.Feed(s.compare(v.Args[0], v.Args[1]))
	if v.Op == ir.Equal {
		return "e"
	}
	return native.Either(v.Args[0].Kind.IsSigned(), "l", "b") + native.Either(v.Op == ir.LessEq, "e", "")
}

// condition is comparison for any value that is 0 or 1.
func (s selector) condition(v value) string {
	if s.Near(v) && v.IsComparison() {
		return s.comparison(v)
	}
	s.Feed(inst("cmp imm", 4, s.Reg(v)))
	return "ne"
}
