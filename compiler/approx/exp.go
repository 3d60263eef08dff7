package approx

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// ln2 returns log(2) in two parts, the first short enough that its product with an exponent is exact.
func (c calc) ln2() (high, low float64) {
	const single, double = 0x1.62ep-1, 0x1.62e42feep-1
	return pick(c, single, double), pick(c, math.Ln2-single, math.Ln2-double)
}

// underflow is a number whose exponential rounds to 0.
func (c calc) underflow() float64 { return pick(c, -104.0, -746) }

// reduceExp returns an integer n, and high + low = x - n*log(2), which is at most log(2)/2 in magnitude.
func (c calc) reduceExp(x value, floor float64) (n, high, low value) {
	x = c.clamp(x, floor, pick(c, 89.0, 710))
	whole, n := c.nearest(x, math.Log2E)
	ln2High, ln2Low := c.ln2()
	return n, c.fma(whole, c.num(-ln2High), x), c.mul(whole, c.num(-ln2Low))
}

// expRest returns (exp(r) - 1 - r) / r², for a reduced r.
func (c calc) expRest(r value) value {
	return c.series(r, pick(c, 6, 13), func(i int) float64 { return 1 / factorial(i+2) })
}

// Exp returns e^x.
func Exp(b *ir.Builder, x value) value {
	c := calcFor(b, x.Kind)
	if b.Target.Exp2 && x.Kind == ir.F32 {
		return c.expByExp2(x)
	}
	n, high, low := c.reduceExp(x, c.underflow())
	r, one := c.add(high, low), c.num(1)
	reduced := c.fma(c.fma(c.expRest(r), r, one), r, one)
	// A masked softmax is full of zeros, and Intel's processors are slow to reach one by underflow.
	return c.scale(c.when(c.less(x, c.num(c.underflow())), c.num(0), reduced), n)
}

// expByExp2 returns e^x by the target's instruction, and makes up for the rounding of its exponent and for its lack of subnormals.
func (c calc) expByExp2(x value) value {
	const ln2High = float64(float32(math.Ln2))
	t := c.mul(x, c.num(math.Log2E))
	tiny := c.less(t, c.num(-125))
	y := c.Do(ir.Exp2, c.when(tiny, c.add(t, c.num(64)), t))
	rest := c.fma(t, c.num(ln2High-math.Ln2), c.fma(t, c.num(-ln2High), x))
	y = c.when(c.less(c.abs(x), c.num(128)), c.mul(y, c.add(rest, c.num(1))), y)
	return c.when(tiny, c.mul(y, c.num(0x1p-64)), y)
}

// Expm1 returns e^x - 1.
func Expm1(b *ir.Builder, x value) value {
	c := calcFor(b, x.Kind)
	n, high, low := c.reduceExp(x, -40)
	r := c.add(high, low)
	small := c.mul(r, c.fma(c.expRest(r), r, c.num(1)))
	half := c.power(c.sub(n, c.int(1))) // 2^n itself could overflow before the result does
	halved := c.fma(half, small, c.sub(half, c.num(0.5)))
	return c.when(c.equal(n, c.int(0)), small, c.add(halved, halved))
}

// Tanh returns the hyperbolic tangent.
func Tanh(b *ir.Builder, x value) value {
	c := calcFor(b, x.Kind)
	a := c.Do(ir.Min, c.num(20), c.abs(x))
	t := Expm1(b, c.add(a, a))
	return c.flip(c.div(t, c.add(t, c.num(2))), c.sign(x))
}

// reduceLog returns e, f and s such that the positive x is (1+f) * 2^e, and log(1+f) is 2*atanh(s).
func (c calc) reduceLog(x value) (e, f, s value) {
	m, e := c.split(x, math.Sqrt2/2)
	f = c.sub(m, c.num(1))
	return c.Convert(c.Convert(e, ir.I32), c.kind), f, c.div(f, c.add(f, c.num(2)))
}

// logRest returns 2*atanh(s) - 2*s, for a reduced s.
func (c calc) logRest(s value) value {
	square := c.mul(s, s)
	return c.mul(c.mul(s, square), c.series(square, pick(c, 5, 11), func(i int) float64 { return 2 / float64(2*i+3) }))
}

// logEdges returns y where x is positive and finite, and log(x) elsewhere.
func (c calc) logEdges(x, y value) value {
	y = c.when(c.less(x, c.infinity()), y, x)
	return c.when(c.less(c.num(0), x), y, c.when(c.equal(x, c.num(0)), c.num(math.Inf(-1)), c.num(math.NaN())))
}

// Log returns the natural logarithm.
func Log(b *ir.Builder, x value) value {
	c := calcFor(b, x.Kind)
	e, f, s := c.reduceLog(x)
	ln2High, ln2Low := c.ln2()
	rest := c.fma(c.neg(s), f, c.fma(e, c.num(ln2Low), c.logRest(s))) // 2*s is f - s*f, and f is exact
	return c.logEdges(x, c.fma(e, c.num(ln2High), c.add(f, rest)))
}

// Log1p returns log(1 + x).
func Log1p(b *ir.Builder, x value) value {
	c := calcFor(b, x.Kind)
	u := c.add(x, c.num(1))
	lost := c.div(c.sub(x, c.sub(u, c.num(1))), u)
	return c.add(Log(b, u), c.when(c.equal(lost, lost), lost, c.num(0)))
}

// Pow returns x^y. It carries the logarithm in two floats, so that a result which has an exact form gets it.
func Pow(b *ir.Builder, x, y value) value {
	c, kind := widest(b), x.Kind
	x, y = b.Convert(x, c.kind), b.Convert(y, c.kind)
	a, zero, one := c.abs(x), c.num(0), c.num(1)

	e, f, s := c.reduceLog(a)
	ln2High, ln2Low := c.ln2()
	twice := c.add(s, s)
	residue := c.fma(c.neg(s), f, c.sub(f, twice)) // f - s*(2+f), which is what the division lost
	lost := c.div(residue, c.add(one, s))          // over 2+f, times the slope of 2*atanh(s)
	high, low := c.twoSum(c.mul(e, c.num(ln2High)), twice)
	high, low = c.twoSum(high, c.add(c.logRest(s), c.add(low, c.fma(e, c.num(ln2Low), lost))))
	high = c.logEdges(a, high)

	product := c.mul(y, high)
	low = c.when(c.less(c.abs(product), c.num(-c.underflow())), c.fma(y, low, c.fma(y, high, c.neg(product))), zero)
	n, r, rLow := c.reduceExp(product, c.underflow())
	r, rLow = c.twoSum(r, c.add(rLow, low))
	sum, sumLow := c.twoSum(one, r)
	result := c.scale(c.add(sum, c.fma(c.mul(r, r), c.expRest(r), c.fma(rLow, sum, sumLow))), n)

	isWhole := func(v value) value { return c.equal(c.Do(ir.Floor, v), v) }
	result = c.when(c.Do(ir.Or, c.equal(y, zero), c.Do(ir.And, c.equal(a, one), isWhole(y))), one, result)
	signed := c.when(isWhole(c.mul(y, c.num(0.5))), result, c.flip(result, c.sign(x)))
	unreal := c.Do(ir.And, c.less(x, zero), c.less(a, c.infinity()))
	result = c.when(isWhole(y), signed, c.when(unreal, c.num(math.NaN()), result))
	return b.Convert(c.when(c.equal(x, one), one, result), kind)
}
