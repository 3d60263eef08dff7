package native

import "github.com/tinyrepl/tinyrepl/compiler/ir"

// laneBytes is the most that a lane can be put into or taken from in one step.
const laneBytes = 16

func (b *builder) ramp(first, lanes int) *Value {
	return b.pure(Operation{Op: Either(lanes > 1, ir.Ramp, ir.Const), Type: flagType.withLanes(lanes), Bits: uint64(first)})
}

func (b *builder) splat(x *Value, lanes int) *Value {
	switch {
	case lanes == 1:
		return x
	case x.Op == ir.Const:
		return b.constant(x.withLanes(lanes), x.Bits)
	}
	return b.pure(operation(ir.Splat, x.withLanes(lanes), x))
}

func (b *builder) concat(low, high *Value) *Value {
	return b.pure(operation(Concat, low.withLanes(2*low.Lanes), low, high))
}

// extract returns some lanes of v, from a multiple of their number on.
func (b *builder) extract(v *Value, first, lanes int) *Value {
	half := v.Lanes / 2
	switch {
	case lanes == v.Lanes:
		return v
	case v.Op == ir.Const:
		return b.constant(v.withLanes(lanes), v.Bits)
	case v.Op == ir.Ramp:
		return b.ramp(int(v.Bits)+first, lanes)
	case v.Op == ir.Splat:
		return b.splat(v.Args[0], lanes)
	case v.Op == Concat:
		return b.extract(v.Args[first/half], first%half, lanes)
	case lanes == half, lanes == 1 && v.Bytes() <= laneBytes:
		return b.pure(Operation{Op: ir.Extract, Type: v.withLanes(lanes), Args: [4]*Value{v}, Bits: uint64(first)})
	}
	return b.extract(b.extract(v, first-first%half, half), first%half, lanes)
}

// join returns a value of type t whose lanes are the scalars with the numbers from first on.
func (b *builder) join(t Type, first int, scalar func(number int) *Value) (v *Value) {
	if t.Lanes == 1 {
		return scalar(first)
	}
	if half := t.withLanes(t.Lanes / 2); t.Bytes() > laneBytes {
		return b.concat(b.join(half, first, scalar), b.join(half, first+half.Lanes, scalar))
	}
	for lane := range t.Lanes {
		v = b.pure(Operation{Op: Insert, Type: t, Args: [4]*Value{scalar(first + lane), v}, Bits: uint64(lane)})
	}
	return v
}

func (b *builder) zip(x, y *Value, first int) *Value {
	switch {
	case x.Mask:
		return b.with(ir.Equal, b.zip(b.numbers(x), b.numbers(y), first), 1)
	case x.Bytes() < laneBytes:
		return b.join(x.Type, 0, func(lane int) *Value { return b.extract(Either(lane%2 == 0, x, y), first+lane/2, 1) })
	}
	return b.pure(Operation{Op: ir.Zip, Type: x.Type, Args: [4]*Value{x, y}, Bits: uint64(first)})
}

// numbers returns 1 for each lane of a mask that is on, and 0 for the others.
func (b *builder) numbers(mask *Value) *Value {
	t := mask.withKind(mask.float()) // since a scalar integer is not selected by a mask
	return b.bitcast(b.do(ir.Select, mask, b.constant(t, 1), b.constant(t, 0)), mask.Kind)
}

// flag returns a lane of a condition as a scalar I32.
func (b *builder) flag(v *Value, lane int) *Value {
	if !v.Mask {
		return v
	}
	return b.convert(b.extract(b.numbers(v), lane, 1), ir.I32)
}

// asCondition returns a condition in another form, which has the same lanes unless the condition is a scalar.
func (b *builder) asCondition(v *Value, t Type) *Value {
	switch {
	case v.Type == t:
		return v
	case v.Op == ir.Const:
		return b.constant(t, min(v.Bits, 1))
	case v.Lanes > 1:
		return b.pure(operation(ir.Convert, t, v))
	case !t.Mask:
		return b.flag(v, 0)
	case t.Lanes > 1:
		return b.with(ir.Equal, b.splat(b.convert(b.flag(v, 0), t.Kind), t.Lanes), 1)
	}
	number := b.convert(b.flag(v, 0), t.float())
	return b.do(ir.Less, b.constant(number.Type, 0), number)
}
