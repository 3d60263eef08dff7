package approx

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// Erf returns the error function: by its series below 1, and above as 1 - exp(-x²) * g(1/x), where g is smooth.
func Erf(b *ir.Builder, x value) value {
	c := calcFor(b, x.Kind)
	top := pick(c, 4.0, 6) // from here on the result rounds to 1
	a := c.Do(ir.Min, c.num(top), c.abs(x))
	square := c.mul(a, a)
	near := c.mul(a, c.series(square, pick(c, 10, 18), func(i int) float64 {
		return 2 / math.SqrtPi * alternating(i) / (factorial(i) * float64(2*i+1))
	}))
	g := c.chebyshev(c.div(c.num(1), a), 1/top, 1, pick(c, 9, 26), func(u float64) float64 { return math.Erfc(1/u) * math.Exp(1/(u*u)) })
	far := c.fma(c.neg(Exp(b, c.neg(square))), g, c.num(1))
	return c.flip(c.when(c.less(a, c.num(1)), near, far), c.sign(x))
}

// chebyshev returns the polynomial in x that equals f at count Chebyshev points of [lo, hi].
func (c calc) chebyshev(x value, lo, hi float64, count int, f func(float64) float64) value {
	coefficient := func(k int) float64 {
		sum := 0.0
		for j := range count {
			cos := func(times int) float64 {
				return math.Cos(math.Pi * float64(times*(2*j+1)%(4*count)) / float64(2*count))
			}
			sum += f((lo+hi)/2+cos(1)*(hi-lo)/2) * cos(k)
		}
		return 2 * sum / float64(count)
	}
	t := c.fma(x, c.num(2/(hi-lo)), c.num((lo+hi)/(lo-hi)))
	next, after := c.num(0), c.num(0) // Clenshaw's recurrence
	for k := count - 1; k > 0; k-- {
		next, after = c.fma(c.add(t, t), next, c.sub(c.num(coefficient(k)), after)), next
	}
	return c.fma(t, next, c.sub(c.num(coefficient(0)/2), after))
}
