package native

import (
	"math/bits"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// folds has the ops that an unrolled loop's counter most often meets.
var folds = map[ir.Op]func(x, y int64) int64{
	ir.Add: func(x, y int64) int64 { return x + y },
	ir.Mul: func(x, y int64) int64 { return x * y },
	ir.Min: func(x, y int64) int64 { return min(x, y) },
}

// cheapen returns a cheaper way to the same bits, or nil.
func (b *builder) cheapen(o Operation) *Value {
	x, y := o.Args[0], o.Args[1]
	switch {
	case (o.Op == ir.Convert || o.Op == ir.Bitcast) && x.Type == o.Type:
		return x
	case o.Op == ir.Bitcast && x.Op == ir.Const:
		return b.constant(o.Type, x.Bits)
	case o.Op == ir.Convert && x.Op == ir.Const && x.Kind.IsSigned() && !o.Kind.IsFloat():
		return b.constant(o.Type, uint64(x.Int()))
	case o.Op == ir.Convert && o.Kind.IsFloat() && isBit(x):
		return b.do(ir.Select, b.asCondition(x.Args[0], o.condition()), b.float(o.Type, 1), b.float(o.Type, 0))
	case o.Op == ir.Bitcast:
		return b.pure(o)
	case o.Op == ir.Select && o.Mask:
		return b.do(ir.Xor, o.Args[2], b.do(ir.And, x, b.do(ir.Xor, y, o.Args[2])))
	case (o.Op == ir.And || o.Op == ir.Or) && x == y:
		return x
	case x.Kind.IsFloat() || o.Mask || y == nil:
		return nil
	case o.Op == ir.Add && x.is(0), o.Op == ir.Mul && y.is(0):
		return y
	case o.Op == ir.Mul && x.is(0):
		return x
	case y.Op != ir.Const:
		return nil
	case x.Op == ir.Const && folds[o.Op] != nil && (o.Kind.IsSigned() || o.Op != ir.Min):
		return b.constant(o.Type, uint64(folds[o.Op](x.Int(), y.Int())))
	}
	power := bits.OnesCount64(y.Bits) == 1
	switch {
	case (o.Op == ir.Shl || o.Op == ir.Shr) && y.Bits >= uint64(8*o.Kind.Size()):
		return x // the result is unspecified, and the count would not fit its field
	case y.Bits == 0 && (o.Op == ir.Add || o.Op == ir.Shl || o.Op == ir.Shr):
		return x
	case o.Op == ir.Mul && power:
		return b.with(ir.Shl, x, int64(bits.TrailingZeros64(y.Bits)))
	case o.Kind.IsSigned() || y.Bits == 0:
		return nil
	case o.Op == ir.Rem && power:
		return b.with(ir.And, x, int64(y.Bits-1))
	case o.Op == ir.Rem:
		return b.do(ir.Sub, x, b.do(ir.Mul, b.do(ir.Div, x, y), y))
	case o.Op == ir.Div && power:
		return b.with(ir.Shr, x, int64(bits.TrailingZeros64(y.Bits)))
	case o.Op == ir.Div:
		return b.divide(x, y.Bits)
	}
	return nil
}

// isBit reports whether x is a vector of integers that are 1 where a mask is on and 0 elsewhere.
func isBit(x *Value) bool {
	return x.Op == ir.Select && x.Lanes > 1 && !x.Kind.IsFloat() && x.Args[1].is(1) && x.Args[2].is(0)
}

// divide divides by a constant that is no power of two, as Granlund and Montgomery do: it multiplies by
// 2^(width+shift)/c, rounded up. Where that is too coarse, it uses one more bit, which takes an addition.
func (b *builder) divide(x *Value, c uint64) *Value {
	shift := bits.Len64(c) - 1
	factor, rest := bits.Div64(Either[uint64](x.Wide(), 1<<shift, 0), Either[uint64](x.Wide(), 0, 1<<(32+shift)), c)
	if c-rest <= 1<<shift {
		return b.with(ir.Shr, b.with(MulHigh, x, int64(factor+1)), int64(shift))
	}
	high := b.with(MulHigh, x, int64(2*factor+Either[uint64](rest >= c-rest, 2, 1)))
	return b.with(ir.Shr, b.do(ir.Add, b.with(ir.Shr, b.do(ir.Sub, x, high), 1), high), int64(shift))
}
