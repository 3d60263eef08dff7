package native

import (
	"fmt"
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// put writes an operation that computes, in terms of those that the processor has.
func (b *builder) put(o Operation) *Value {
	if v := b.cheapen(o); v != nil {
		return v
	}
	if b.isa.Has(o) {
		return b.pure(o)
	}
	if v := b.expand(o); v != nil {
		return v
	}
	if o.Lanes == 1 || o.Mask {
		panic(fmt.Sprintf("native: no %v of %v", o.Op, o.Type))
	}
	return b.join(o.Type, 0, func(lane int) *Value {
		scalar := o
		scalar.Lanes = 1
		for i, arg := range o.Args {
			if arg != nil {
				scalar.Args[i] = b.extract(arg, lane, 1)
			}
		}
		return b.put(scalar)
	})
}

func (b *builder) do(op ir.Op, args ...*Value) *Value {
	o := operation(op, args[len(args)-1].Type, args...)
	if o.IsComparison() {
		o.Type = o.condition()
	}
	return b.put(o)
}

// with applies an op to x and an integer constant.
func (b *builder) with(op ir.Op, x *Value, c int64) *Value {
	return b.do(op, x, b.constant(x.Type, uint64(c)))
}

func (b *builder) convert(x *Value, to ir.Kind) *Value {
	return b.put(operation(ir.Convert, x.withKind(to), x))
}

func (b *builder) bitcast(x *Value, to ir.Kind) *Value {
	return b.put(operation(ir.Bitcast, x.withKind(to), x))
}

func (b *builder) float(t Type, x float64) *Value {
	return b.constant(t, Either(t.Wide(), math.Float64bits(x), uint64(math.Float32bits(float32(x)))))
}

// expand returns an operation that the processor lacks in terms of others, or nil if it is best done a lane at a time.
func (b *builder) expand(o Operation) *Value {
	x, y := o.Args[0], o.Args[1]
	signBit := int64(-1) << (8*x.Kind.Size() - 1)
	switch o.Op {
	case ir.Min:
		return b.do(ir.Select, b.do(ir.Less, x, y), x, y)
	case ir.Max:
		return b.do(ir.Select, b.do(ir.Less, y, x), x, y)
	case ir.LessEq: // of integers
		return b.with(ir.Xor, b.do(ir.Less, y, x), 1)
	case ir.Less: // of unsigned ones
		return b.do(ir.Less, b.with(ir.Xor, b.bitcast(x, x.signed()), signBit), b.with(ir.Xor, b.bitcast(y, x.signed()), signBit))
	case ir.Shr: // of a signed one: shifting its complement brings in the right bits
		sign := b.do(ir.Select, b.with(ir.Less, x, 0), b.constant(x.Type, math.MaxUint64), b.constant(x.Type, 0))
		shifted := b.do(ir.Shr, b.bitcast(b.do(ir.Xor, x, sign), x.unsigned()), b.bitcast(y, x.unsigned()))
		return b.do(ir.Xor, b.bitcast(shifted, x.Kind), sign)
	case ir.Rem:
		if o.Lanes == 1 {
			return b.do(ir.Sub, x, b.do(ir.Mul, b.do(ir.Div, x, y), y))
		}
	case ir.Convert:
		return b.expandConversion(x, o.Type)
	case ir.Dot:
		return b.expandDot(o)
	}
	return nil
}

// expandDot goes through sums of 16 bits if the processor has them, and stays in those from one Dot to the next while they cannot overflow.
func (b *builder) expandDot(o Operation) *Value {
	x, y, sum := o.Args[0], o.Args[1], o.Args[2]
	pairs := operation(Pairs, o.Type, x, y)
	if pairs.Bits = 2 * o.Bits * -math.MinInt8; 0 < o.Bits && o.Bits <= math.MaxInt8 && b.isa.Has(pairs) {
		shorts := b.pure(pairs)
		rest, last := b.constant(o.Type, 0), sum
		if sum.Op == ir.Add {
			rest, last = sum.Args[0], sum.Args[1]
		}
		if last.Op == SumHalves && last.Args[0].Bits+pairs.Bits <= math.MaxInt16 {
			both := operation(AddShorts, o.Type, last.Args[0], shorts)
			both.Bits = last.Args[0].Bits + pairs.Bits
			sum, shorts = rest, b.pure(both)
		}
		return b.do(ir.Add, sum, b.with(SumHalves, shorts, 1<<16|1))
	}
	byteOf := func(word *Value, i int64, kind ir.Kind) *Value {
		return b.bitcast(b.with(ir.Shr, b.bitcast(b.with(ir.Shl, word, 8*i), kind), 24), ir.I32)
	}
	for i := range int64(4) {
		sum = b.do(ir.Add, sum, b.do(ir.Mul, byteOf(x, i, Either(o.Bits == 0, ir.I32, ir.U32)), byteOf(y, i, ir.I32)))
	}
	return sum
}

// expandConversion converts between an integer and a float, in steps of which only one rounds.
func (b *builder) expandConversion(x *Value, to Type) *Value {
	signed := func(x *Value) *Value { return b.convert(b.bitcast(x, x.signed()), to.Kind) }
	switch scalar := to.Lanes == 1; {
	case x.Kind == ir.U32 && isBelowSignBit(x):
		return signed(x)
	case x.Kind == ir.U32 && !scalar:
		return b.do(ir.MulAdd, signed(b.with(ir.Shr, x, 16)), b.float(to, 1<<16), signed(b.with(ir.And, x, 1<<16-1)))
	case x.Kind == ir.U32, x.Kind == ir.I32 && to.Wide(), !to.Kind.IsFloat() && !to.Wide() && (scalar || x.Wide()):
		return b.convert(b.convert(x, ir.I64), to.Kind)
	case !scalar:
		return nil
	case x.Kind == ir.U64: // the bit that halving drops must still count in the rounding
		half := signed(b.do(ir.Or, b.with(ir.Shr, x, 1), b.with(ir.And, x, 1)))
		large := b.asCondition(b.with(ir.Less, b.bitcast(x, ir.I64), 0), to.condition())
		return b.do(ir.Select, large, b.do(ir.Add, half, half), signed(x))
	}
	limit := b.float(x.Type, 1<<63) // what is left is a float to a U64
	upper := b.with(ir.Xor, b.convert(b.do(ir.Sub, x, limit), ir.I64), math.MinInt64)
	return b.bitcast(b.do(ir.Select, b.flag(b.do(ir.Less, x, limit), 0), b.convert(x, ir.I64), upper), ir.U64)
}

// isBelowSignBit reports whether a U32 plainly fits an I32.
func isBelowSignBit(x *Value) bool {
	switch y := x.Args[1]; x.Op {
	case ir.Load:
		return x.Elem.Size() < 4
	case ir.And:
		return y.Op == ir.Const && y.Int() >= 0
	case ir.Shr:
		return y.Op == ir.Const // which is not 0
	}
	return false
}
