package approx

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// Erf returns the error function: by its series below 1, and above as 1 - exp(-x²) * g(1/x), where g is smooth.
func Erf(b *ir.Builder, x value) value {
	c := calcFor(b, x.Kind)
	a := c.Do(ir.Min, c.num(pick(c, singleTop, 6)), c.abs(x))
	return c.flip(pick(c, calc.erfSingle, calc.erfDouble)(c, a), c.sign(x))
}

// singleTop is where the error function of an F32 rounds to 1.
const singleTop = 4.0

// Below 1, erf(a)/a is a polynomial in a². From there on, erfc(a) is 2 to the power of a polynomial in a-1.
var (
	nearErf  = fitted(0, 1, 7, func(square float64) float64 { return math.Erf(math.Sqrt(square)) / math.Sqrt(square) })
	logErfc  = fitted(0, singleTop-1, 9, func(u float64) float64 { return math.Log2(math.Erfc(1 + u)) })
	nearExp2 = fitted(-0.5, 0.5, 6, math.Exp2)
)

func (c calc) erfSingle(a value) value {
	of := func(x value, coefficients []float64) value {
		return c.series(x, len(coefficients), func(i int) float64 { return coefficients[i] })
	}
	one := c.num(1)
	exponent := of(c.sub(a, one), logErfc)
	whole, n := c.nearest(exponent, 1)
	far := c.fma(of(c.sub(exponent, whole), nearExp2), c.neg(c.power(n)), one)
	return c.when(c.Do(ir.LessEq, one, a), far, c.mul(a, of(c.mul(a, a), nearErf)))
}

func (c calc) erfDouble(a value) value {
	square := c.mul(a, a)
	near := c.mul(a, c.series(square, 18, func(i int) float64 {
		return 2 / math.SqrtPi * alternating(i) / (factorial(i) * float64(2*i+1))
	}))
	g := c.chebyshev(c.div(c.num(1), a), 1.0/6, 1, 26, func(u float64) float64 { return math.Erfc(1/u) * math.Exp(1/(u*u)) })
	far := c.fma(c.neg(Exp(c.Builder, c.neg(square))), g, c.num(1))
	return c.when(c.less(a, c.num(1)), near, far)
}

// fitted returns the coefficients of the short polynomial that equals f at count Chebyshev points of [lo, hi], by Newton's divided differences.
func fitted(lo, hi float64, count int, f func(float64) float64) []float64 {
	points, coefficients := make([]float64, count), make([]float64, count)
	for i := range points {
		points[i] = (lo+hi)/2 + math.Cos(math.Pi*(float64(i)+0.5)/float64(count))*(hi-lo)/2
		coefficients[i] = f(points[i])
	}
	for order := 1; order < count; order++ {
		for i := count - 1; i >= order; i-- {
			coefficients[i] = (coefficients[i] - coefficients[i-1]) / (points[i] - points[i-order])
		}
	}
	for k := count - 2; k >= 0; k-- {
		for i := k; i < count-1; i++ {
			coefficients[i] -= points[k] * coefficients[i+1]
		}
	}
	return coefficients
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
