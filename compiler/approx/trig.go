package approx

import (
	"math"
	"math/big"
	"sync"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// Sin returns the sine.
func Sin(b *ir.Builder, x value) value {
	c := calcFor(b, x.Kind)
	return c.when(c.equal(x, c.num(0)), x, c.sine(x, 0))
}

// Cos returns the cosine.
func Cos(b *ir.Builder, x value) value { return calcFor(b, x.Kind).sine(x, 1) }

// sine returns the sine of x plus some quarter turns.
func (c calc) sine(x value, turns int) value {
	quarters, r := c.reduceAngle(x)
	quarters, r = c.add(c.Convert(quarters, c.bitsKind), c.int(turns)), c.Convert(r, c.kind)
	square, terms := c.mul(r, r), pick(c, 5, 9)
	sin := c.mul(r, c.series(square, terms, func(i int) float64 { return alternating(i) / factorial(2*i+1) }))
	cos := c.series(square, terms+1, func(i int) float64 { return alternating(i) / factorial(2*i) })
	even := c.equal(c.Do(ir.And, quarters, c.int(1)), c.int(0))
	secondHalf := c.Do(ir.And, c.Do(ir.Shl, quarters, c.int(8*c.kind.Size()-2)), c.signBit())
	return c.flip(c.when(even, sin, cos), secondHalf)
}

// reduceAngle returns an integer n and a float r, at most π/4 in magnitude, such that x is n*π/2 + r but for whole turns.
func (c calc) reduceAngle(x value) (n, r value) {
	const single1, single2, double1, double2 = 0x1.921fb6p0, -0x1.777a5cp-25, 0x1.921fb54442d18p0, 0x1.1a62633145c07p-54
	d := widest(c.Builder)
	x = c.Convert(x, d.kind)
	whole, n := d.nearest(x, 2/math.Pi)
	r = x
	for _, part := range pick(d, []float64{single1, single2, math.Pi/2 - single1 - single2}, []float64{double1, double2, math.Pi/2 - double1 - double2}) {
		r = d.fma(whole, d.num(-part), r)
	}

	// The way for huge angles is a loop that runs once if any lane has one.
	huge := d.less(d.num(pick(d, 0x1p17, 0x1p30)), d.abs(x))
	angle, quarters, rest := d.Var(x), d.Var(n), d.Var(r)
	d.Loop(d.int(0), d.Greatest(d.when(huge, d.int(1), d.int(0))), func(value) {
		turns := d.quarterTurns(d.Get(angle), c.bias)
		whole, hugeN := d.nearest(turns, 1)
		d.Set(quarters, d.when(huge, hugeN, n))
		d.Set(rest, d.when(huge, d.mul(d.sub(turns, whole), d.num(math.Pi/2)), r))
	})
	return d.Get(quarters), d.Get(rest)
}

// quarterTurns returns x * 2/π, less a multiple of 4, for an x below 2^(maxExponent+1). The digits of
// 2/π whose products with x are multiples of 4 can be left out, and the next four are enough.
func (c calc) quarterTurns(x value, maxExponent int) value {
	var digits [4]value
	scale, digitBits := c.num(1), c.mantissa-2
	from := func(skipped int) int { return skipped*digitBits + c.mantissa + 2 }
	for skipped := 0; skipped == 0 || from(skipped) <= maxExponent; skipped++ {
		reaches := c.Do(ir.LessEq, c.num(math.Ldexp(1, from(skipped))), c.abs(x))
		scale = c.when(reaches, c.num(math.Ldexp(1, -skipped*digitBits)), scale)
		for i := range digits {
			digit := c.num(math.Ldexp(digitOfTwoOverPi(skipped+i, digitBits), -(i+1)*digitBits))
			if skipped > 0 {
				digit = c.when(reaches, digit, digits[i])
			}
			digits[i] = digit
		}
	}
	wrap := func(v value) value { return c.fma(c.Do(ir.Round, c.mul(v, c.num(0.25))), c.num(-4), v) }
	x = c.mul(x, scale)
	sum := c.num(0)
	for _, digit := range digits {
		high := c.mul(x, digit)
		sum = wrap(c.add(sum, c.add(wrap(high), wrap(c.fma(x, digit, c.neg(high))))))
	}
	return sum
}

// digitOfTwoOverPi returns a digit after the point of 2/π, in base 2^bits.
func digitOfTwoOverPi(place, bits int) float64 {
	digit := new(big.Int).Rsh(twoOverPi(), uint(precision-(place+1)*bits))
	return float64(digit.And(digit, big.NewInt(1<<bits-1)).Int64())
}

const precision = 1300

// twoOverPi returns 2/π * 2^precision, from Machin's π/4 = 4 acot(5) - acot(239).
var twoOverPi = sync.OnceValue(func() *big.Int {
	acot := func(x int64) *big.Int {
		sum, power := new(big.Int), new(big.Int).Lsh(big.NewInt(x), precision)
		for i := int64(0); power.Quo(power, big.NewInt(x*x)).Sign() > 0; i++ {
			sum.Add(sum, new(big.Int).Quo(power, big.NewInt((1-i%2*2)*(2*i+1))))
		}
		return sum
	}
	quarterPi := new(big.Int).Sub(new(big.Int).Lsh(acot(5), 2), acot(239))
	return new(big.Int).Quo(new(big.Int).Lsh(big.NewInt(1), 2*precision-1), quarterPi)
})

// Atan returns the arc tangent.
func Atan(b *ir.Builder, x value) value {
	c := calcFor(b, x.Kind)
	a, one := c.abs(x), c.num(1)
	// Turn the angle back by a quarter or an eighth of a turn, to within π/8 of 0.
	steep, middling := c.less(c.num(math.Sqrt2+1), a), c.less(c.num(math.Sqrt2-1), a)
	choose := func(ifSteep, ifMiddling, otherwise value) value {
		return c.when(steep, ifSteep, c.when(middling, ifMiddling, otherwise))
	}
	t := c.div(choose(c.num(-1), c.sub(a, one), a), choose(a, c.add(a, one), one))
	rest := c.series(c.mul(t, t), pick(c, 9, 20), func(i int) float64 { return alternating(i) / float64(2*i+1) })
	return c.flip(c.fma(t, rest, choose(c.num(math.Pi/2), c.num(math.Pi/4), c.num(0))), c.sign(x))
}
