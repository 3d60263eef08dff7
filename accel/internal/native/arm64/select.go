package arm64

import (
	"math"
	"strconv"

	"github.com/tinyrepl/tinyrepl/accel/internal/native"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

type (
	value = *native.Value
	reg   = native.Reg
)

type selector struct{ *native.Selector }

// Has implements native.ISA.
func (isa ISA) Has(o native.Operation) bool {
	switch o.Op {
	case ir.Load, ir.Store:
		return o.Args[native.IndexArg] == nil && o.Args[native.MaskArg] == nil && o.Elem.Size()*o.Lanes >= 4 && (o.Elem == o.Kind || o.Lanes == 4)
	case ir.Select, ir.MulAdd, ir.Shl, ir.Shr, ir.Widen:
		return true
	case ir.Convert:
		from := o.Args[0]
		return o.Lanes == 1 || from.Wide() == o.Wide() || from.Kind.IsFloat() == o.Kind.IsFloat()
	case ir.Dot:
		return isa.DotProduct && o.Bits <= math.MaxInt8 && o.Lanes > 1
	case native.Pairs:
		return false
	case native.MulHigh:
		return o.Lanes == 1 || !o.Wide()
	}
	if o.General() {
		return o.Op != ir.Min && o.Op != ir.Max && o.Op != ir.Rem
	}
	f := forms().named[vectorName(&o)]
	return f != nil && f.opcodes[native.Either(o.Wide(), 1, 0)] != 0
}

// Select implements native.ISA.
func (ISA) Select(base *native.Selector, v value) reg {
	s := selector{base}
	switch v.Op {
	case ir.Load:
		return s.load(v)
	case ir.Store:
		s.store(v)
		return 0
	case ir.Splat, ir.Extract, ir.Zip, ir.Bitcast, native.Concat, native.Insert, native.Unzip, native.Reverse:
		return s.rearrange(v)
	case ir.Widen:
		x := v.Args[0]
		return s.op("fcvtl halves", v.Type, s.op(native.Either(x.General(), "fmov", "xtn 2"), v.Type, s.Reg(x)))
	case ir.Convert:
		return s.convert(v.Args[0], v.Type)
	}
	if v.General() {
		return s.general(v)
	}
	return s.vector(v)
}

// inst returns an instruction for the size of a kind, with the given operands after its result.
func inst(name string, kind ir.Kind, imm int64, operands ...reg) native.Inst {
	f := forms().named[name]
	in := native.Inst{Form: f.number, Bytes: uint8(kind.Size()), Imm: imm, Tied: f.tied}
	copy(in.Regs[native.A:], operands)
	return in
}

func (s selector) op(name string, t native.Type, operands ...reg) reg {
	return s.opImm(name, t, 0, operands...)
}

func (s selector) opImm(name string, t native.Type, imm int64, operands ...reg) reg {
	return s.Give(t, inst(name, t.Kind, imm, operands...))
}

// accessName returns the ending of the name of a load or store.
func accessName(v value) string {
	switch bytes := v.Elem.Size() * v.Lanes; {
	case !v.General():
		return " v" + strconv.Itoa(bytes)
	case bytes >= 4:
		return " " + strconv.Itoa(bytes)
	}
	return native.Either(v.Op == ir.Load && v.Elem.IsSigned(), "s", "") + native.Either(v.Elem.Size() == 1, "b", "h")
}

func (s selector) load(v value) reg {
	r := s.Give(v.Type, s.At(inst("ldr"+accessName(v), v.Kind, 0), v))
	for size := v.Elem.Size(); size < 4 && v.Lanes > 1; size *= 2 {
		r = s.op(native.Either(v.Elem.IsSigned(), "sshll ", "ushll ")+strconv.Itoa(size), v.Type, r)
	}
	return r
}

func (s selector) store(v value) {
	r := s.Reg(v.Args[native.ValueArg])
	for size := 2; size >= v.Elem.Size() && v.Lanes > 1; size /= 2 {
		r = s.op("xtn "+strconv.Itoa(size), v.Type, r)
	}
	s.Emit(s.At(inst("str"+accessName(v), v.Kind, 0, r), v))
}

func (s selector) convert(v value, to native.Type) reg {
	x, from := s.Reg(v), v.Type
	letter := func(t native.Type) string {
		return native.Either(t.Lanes > 1, " v", native.Either(t.Wide(), " d", " s"))
	}
	switch {
	case from.Kind.IsFloat() && to.Kind.IsFloat():
		return s.op(native.Either(to.Wide(), "fcvtl v", "fcvtn v"), to, x)
	case from.Kind.IsFloat():
		return s.op(native.Either(to.Kind.IsSigned(), "fcvtzs", "fcvtzu")+letter(from), to, x)
	case to.Kind.IsFloat():
		return s.Give(to, inst(native.Either(from.Kind.IsSigned(), "scvtf", "ucvtf")+letter(to), from.Kind, 0, x))
	case from.Wide() == to.Wide(), to.General() && from.Wide():
		return x
	case to.General():
		return s.Give(to, inst(native.Either(from.Kind.IsSigned(), "sxtw", "mov"), from.Kind, 0, x))
	case to.Wide():
		return s.op(native.Either(from.Kind.IsSigned(), "sshll 4", "ushll 4"), to, x)
	}
	return s.op("xtn 4", to, x)
}

// rearrange selects an operation that only moves bits.
func (s selector) rearrange(v value) reg {
	from, lane := v.Args[0], int64(v.Bits)
	x := s.Reg(from)
	switch {
	case v.Op == ir.Splat:
		return s.op(native.Either(from.General(), "dup v", "dup lane"), v.Type, x)
	case v.Op == ir.Zip:
		return s.op(native.Either(lane == 0, "zip1 v", "zip2 v"), v.Type, x, s.Reg(v.Args[1]))
	case v.Op == native.Unzip:
		y := s.Reg(v.Args[1])
		return s.op("uzp1 v", v.Type, x, s.opImm("ext v", v.Type, 4, y, y))
	case v.Op == native.Reverse:
		pairs := s.op("rev64 v", v.Type, x)
		return s.opImm("ext v", v.Type, 8, pairs, pairs)
	case v.Op == native.Concat:
		return s.Give(v.Type, inst("zip1 v", ir.I64, 0, x, s.Reg(v.Args[1])))
	case v.Op == native.Insert && lane > 0:
		return s.opImm(native.Either(from.General(), "mov in", "mov lane"), v.Type, lane, s.Reg(v.Args[1]), x)
	case v.General() && !from.General():
		return s.opImm("mov out", v.Type, lane, x)
	case from.General() && !v.General():
		return s.op("fmov", v.Type, x)
	case lane == 0:
		return x
	}
	return s.Give(v.Type, inst("dup lane", native.Either(v.Bytes() == 8, ir.I64, ir.I32), lane/int64(v.Lanes), x))
}
