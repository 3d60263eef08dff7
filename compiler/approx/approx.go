// Package approx writes exp, log, sin and their kin as kernel instructions, so that they run on
// vectors and give the same bits on every back end. Each takes an F32 or F64, is good to a few units
// in the last place, and treats zeros, infinities and NaN as C does.
package approx

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

type value = *ir.Instr

// A calc writes arithmetic on one kind of float.
type calc struct {
	*ir.Builder
	kind, bitsKind ir.Kind
	mantissa, bias int
}

func calcFor(b *ir.Builder, kind ir.Kind) calc {
	if kind == ir.F32 {
		return calc{b, kind, ir.I32, 23, 127}
	}
	return calc{b, kind, ir.I64, 52, 1023}
}

// widest returns the calc for the functions that gain from more precision than their operands have.
func widest(b *ir.Builder) calc {
	if b.Target.NoFloat64 {
		return calcFor(b, ir.F32)
	}
	return calcFor(b, ir.F64)
}

// pick returns the first argument for F32 and the second for F64.
func pick[T any](c calc, single, double T) T {
	if c.kind == ir.F32 {
		return single
	}
	return double
}

func (c calc) num(x float64) value       { return c.Float(c.kind, x) }
func (c calc) int(x int) value           { return c.Int(c.bitsKind, x) }
func (c calc) add(x, y value) value      { return c.Do(ir.Add, x, y) }
func (c calc) sub(x, y value) value      { return c.Do(ir.Sub, x, y) }
func (c calc) mul(x, y value) value      { return c.Do(ir.Mul, x, y) }
func (c calc) div(x, y value) value      { return c.Do(ir.Div, x, y) }
func (c calc) fma(x, y, z value) value   { return c.Do(ir.MulAdd, x, y, z) }
func (c calc) less(x, y value) value     { return c.Do(ir.Less, x, y) }
func (c calc) equal(x, y value) value    { return c.Do(ir.Equal, x, y) }
func (c calc) when(is, x, y value) value { return c.Do(ir.Select, is, x, y) }
func (c calc) bits(x value) value        { return c.Bitcast(x, c.bitsKind) }
func (c calc) fromBits(x value) value    { return c.Bitcast(x, c.kind) }
func (c calc) signBit() value            { return c.int(-1 << (8*c.kind.Size() - 1)) }
func (c calc) sign(x value) value        { return c.Do(ir.And, c.bits(x), c.signBit()) }
func (c calc) flip(x, sign value) value  { return c.fromBits(c.Do(ir.Xor, c.bits(x), sign)) }
func (c calc) neg(x value) value         { return c.flip(x, c.signBit()) }
func (c calc) abs(x value) value         { return c.flip(x, c.sign(x)) }
func (c calc) infinity() value           { return c.num(math.Inf(1)) }

// Neg returns -x.
func Neg(b *ir.Builder, x value) value { return calcFor(b, x.Kind).neg(x) }

// Abs returns |x|.
func Abs(b *ir.Builder, x value) value { return calcFor(b, x.Kind).abs(x) }

// clamp lets NaN through.
func (c calc) clamp(x value, lo, hi float64) value {
	return c.Do(ir.Min, c.num(hi), c.Do(ir.Max, c.num(lo), x))
}

// power returns 2^n, for an integer n that is the exponent of a normal number.
func (c calc) power(n value) value {
	return c.fromBits(c.Do(ir.Shl, c.add(n, c.int(c.bias)), c.int(c.mantissa)))
}

// scale returns x * 2^n, for n up to twice what power takes.
func (c calc) scale(x, n value) value {
	half := c.Do(ir.Shr, n, c.int(1))
	return c.mul(c.mul(x, c.power(half)), c.power(c.sub(n, half)))
}

// nearest returns the whole number nearest to x*factor, as a float and as an integer. Adding a
// large number rounds away the fraction and leaves the result in the low bits.
func (c calc) nearest(x value, factor float64) (float, integer value) {
	large := c.num(math.Ldexp(1.5, c.mantissa))
	sum := c.fma(x, c.num(factor), large)
	return c.sub(sum, large), c.sub(c.bits(sum), c.bits(large))
}

// split returns m in [least, 2*least) and an integer e such that the positive x is m * 2^e.
func (c calc) split(x value, least float64) (m, e value) {
	subnormal := c.less(x, c.num(math.Ldexp(1, 1-c.bias)))
	bits := c.bits(c.when(subnormal, c.mul(x, c.num(0x1p60)), x))
	e = c.Do(ir.Shr, c.sub(bits, c.bits(c.num(least))), c.int(c.mantissa))
	m = c.fromBits(c.sub(bits, c.Do(ir.Shl, e, c.int(c.mantissa))))
	return m, c.sub(e, c.when(subnormal, c.int(60), c.int(0)))
}

// series returns the sum of coefficient(i) * x^i for i below count.
func (c calc) series(x value, count int, coefficient func(i int) float64) value {
	sum := c.num(coefficient(count - 1))
	for i := count - 2; i >= 0; i-- {
		sum = c.fma(sum, x, c.num(coefficient(i)))
	}
	return sum
}

// twoSum returns x + y and its rounding error. x must be 0 or the larger in magnitude.
func (c calc) twoSum(x, y value) (sum, lost value) {
	sum = c.add(x, y)
	return sum, c.sub(y, c.sub(sum, x))
}

func factorial(n int) float64 {
	product := 1.0
	for i := 2; i <= n; i++ {
		product *= float64(i)
	}
	return product
}

// alternating returns (-1)^i.
func alternating(i int) float64 { return float64(1 - i%2*2) }
