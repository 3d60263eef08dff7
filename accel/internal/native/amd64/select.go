package amd64

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/accel/internal/native"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

type (
	value = *native.Value
	reg   = native.Reg
)

type selector struct {
	*native.Selector
	ISA
}

// Has implements native.ISA.
func (isa ISA) Has(o native.Operation) bool {
	switch {
	case o.Op == ir.Load || o.Op == ir.Store:
		return isa.hasAccess(&o)
	case o.Op == ir.Select, o.Op == ir.MulAdd, o.Op == ir.Widen, o.Op == ir.PairMulAdd:
		return true
	case o.Op == ir.Convert:
		return isa.hasConversion(o.Args[0].Type, o.Type)
	case o.Op == native.MulHigh:
		return o.Lanes == 1 || !o.Wide()
	case o.Op == ir.Dot:
		return isa.VNNI && o.Bits != 0 && o.Lanes > 1
	case onShorts[o.Op] != "":
		return o.Lanes > 1
	case o.General():
		return o.Op != ir.Min && o.Op != ir.Max
	}
	return isa.has(isa.nameOf(&o))
}

func (isa ISA) has(name string) bool {
	f := forms().named[name]
	return f != nil && (isa.AVX512 || f.flags&evexOnly == 0)
}

// Select implements native.ISA.
func (isa ISA) Select(base *native.Selector, v value) reg {
	s := selector{base, isa}
	switch v.Op {
	case ir.Load:
		return s.load(v)
	case ir.Store:
		s.store(v)
		return 0
	case ir.Prefetch:
		s.Emit(s.At(inst("prefetcht1", 8), v))
		return 0
	case ir.Splat, ir.Extract, ir.Zip, ir.Bitcast, native.Concat, native.Insert, native.Unzip, native.Reverse:
		return s.rearrange(v)
	case ir.Widen:
		return s.widen(v.Args[0], v.Type)
	case ir.Convert:
		return s.convert(v.Args[0], v.Type)
	}
	if v.General() {
		return s.general(v)
	}
	return s.vector(v)
}

// inst returns an instruction with the given operands after its result.
func inst(name string, bytes int, operands ...reg) native.Inst {
	f := forms().named[name]
	in := native.Inst{Form: f.number, Bytes: uint8(bytes), Tied: f.flags&tied != 0, Commutes: f.flags&commutes != 0}
	copy(in.Regs[native.A:], operands)
	if i := slices.IndexFunc(f.operands, func(operand string) bool { return operand[0] == 'm' }); i > 0 {
		in.Fold = uint8(native.A + i - native.Either(in.Tied || name == "cmp", 0, 1))
	}
	return in
}

func (s selector) op(name string, t native.Type, operands ...reg) reg {
	return s.Give(t, inst(name, t.Bytes(), operands...))
}

func (s selector) opImm(name string, t native.Type, imm int64, operands ...reg) reg {
	return s.Give(t, withImm(inst(name, t.Bytes(), operands...), imm))
}

func withImm(in native.Inst, imm int64) native.Inst {
	in.Imm = imm
	return in
}

// on returns an instruction on values that have its own size. It reads the last straight from memory, if that is a load which folds.
func (s selector) on(name string, operands ...value) native.Inst {
	last := len(operands) - 1
	in := inst(name, operands[last].Bytes())
	if in.Commutes && s.source(operands[last-1]) != nil {
		operands[last-1], operands[last] = operands[last], operands[last-1]
	}
	for i, v := range operands {
		in.Regs[native.A+i] = s.Reg(v)
	}
	if load := s.source(operands[last]); load != nil && int(in.Fold) == native.A+last {
		in.Regs[in.Fold], in.Broadcast = 0, load != operands[last]
		return s.At(in, load)
	}
	return in
}

// source returns the load that can stand for v as a memory operand, or nil.
func (s selector) source(v value) value {
	switch {
	case v.Lanes > 1 && v.Bytes() < 16:
		return nil
	case s.Folds(v, v.Kind):
		return v
	case s.AVX512 && v.Op == ir.Splat && s.Sole(v) && s.Folds(v.Args[0], v.Kind):
		return v.Args[0]
	}
	return nil
}

// packed and whole return the endings of names for vectors of floats and of integers.
func packed(t native.Type) string { return native.Either(t.Wide(), "pd", "ps") }
func whole(t native.Type) string  { return native.Either(t.Wide(), "q", "d") }

// floating returns the ending for a vector or scalar of floats.
func floating(t native.Type) string {
	if t.Lanes == 1 {
		return native.Either(t.Wide(), "sd", "ss")
	}
	return packed(t)
}

func (s selector) uniform(t native.Type, bits uint64) reg {
	return s.Constant(t, func(int) uint64 { return bits })
}
