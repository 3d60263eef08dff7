package native

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// An access is a load or store, and its operands.
type access struct {
	*translator
	in, index, mask *ir.Instr
}

func (t *translator) access(in *ir.Instr) access {
	operands := in.Args[Either(in.Op == ir.Store, 1, 0):]
	a := access{translator: t, in: in, index: operands[0]}
	if len(operands) > 1 {
		a.mask = operands[1]
	}
	return a
}

// lanes writes the lanes from first on.
func (a access) lanes(first int, typ Type) *Value {
	o, stride := Operation{Op: a.in.Op, Type: typ, Elem: a.in.Elem()}, a.in.Stride
	if typ.Lanes == 1 {
		return a.whole(o, first, first*stride)
	}
	byLane := a.mask != nil && a.mask.Lanes > 1
	if a.in.Op == ir.Load && a.index.Lanes == 1 && !byLane {
		// These read only between the first and last elements that are wanted.
		switch permutes := !typ.Wide() && !a.in.Words && typ.Bytes() >= laneBytes; {
		case stride == 0:
			return a.splat(a.lanes(first, typ.withLanes(1)), typ.Lanes)
		case stride == -1 && permutes:
			return a.pure(operation(Reverse, typ, a.whole(o, first, 1-first-typ.Lanes)))
		case stride == 2 && permutes:
			return a.pure(operation(Unzip, typ, a.whole(o, first, 2*first), a.whole(o, first, 2*first+typ.Lanes-1)))
		}
	}
	switch {
	case a.index.Lanes > 1:
		o.Args[IndexArg] = a.part(a.index, first, typ.Lanes)
	case stride == a.in.Span():
	case !byLane || max(stride, -stride) > math.MaxInt32/typ.Lanes:
		return a.oneByOne(first, typ) // which is faster than a gather
	default:
		o.Args[IndexArg] = a.with(ir.Mul, a.ramp(0, typ.Lanes), int64(stride))
	}
	if byLane || a.mask != nil && o.Args[IndexArg] != nil {
		o.Args[MaskArg] = a.operand(a.mask, first, typ)
	}
	if !a.isa.Has(o) {
		return a.oneByOne(first, typ)
	}
	return a.whole(o, first, first*stride)
}

func (a access) oneByOne(first int, typ Type) *Value {
	scalar := func(lane int) *Value { return a.lanes(lane, typ.withLanes(1)) }
	if a.in.Op == ir.Load {
		return a.join(typ, first, scalar)
	}
	for lane := range typ.Lanes {
		scalar(first + lane)
	}
	return nil
}

// whole completes an operation that has its vector operands, for the lanes from first on. It starts so many elements past a scalar index.
func (a access) whole(o Operation, first, past int) *Value {
	gathers := o.Args[IndexArg] != nil
	element := linear{constant: int64(past)}
	if !gathers || a.index.Lanes == 1 {
		element.add(a.convert(a.part(a.index, first, 1), ir.I64), 1)
	}
	a.address(&o, a.in.Buffer, element, gathers)
	if a.mask != nil && o.Args[MaskArg] == nil {
		a.divert(&o, a.operand(a.mask, first, flagType))
	}
	if o.Op == ir.Store {
		o.Args[ValueArg] = a.part(a.in.Args[0], first, o.Lanes)
	}
	return a.at(a.depth(), o)
}

// divert sends an access to the scratch memory unless a scalar condition holds.
func (t *translator) divert(o *Operation, condition *Value) {
	address := o.Args[BaseArg]
	if index := o.Args[IndexArg]; index != nil {
		address = t.do(ir.Add, address, t.with(ir.Mul, index, int64(o.Scale)))
	}
	elsewhere := t.with(ir.Add, t.argument(scratchArgument), Either[int64](o.Op == ir.Load, zerosOffset, dumpOffset))
	o.Args[BaseArg] = t.do(ir.Select, condition, t.with(ir.Add, address, int64(o.Bits)), elsewhere)
	o.Args[IndexArg], o.Bits = nil, 0
}
