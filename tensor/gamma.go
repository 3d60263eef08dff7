package tensor

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/mathext"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// Lgamma returns the logarithm of the absolute value of the gamma function.
func (t *Tensor) Lgamma() *Tensor { return t.formula("Lgamma", reals, lgamma) }

// Digamma returns the derivative of [Tensor.Lgamma]. It is NaN at the negative integers.
func (t *Tensor) Digamma() *Tensor {
	return t.formula("Digamma", reals, func(x *graph.Node) *graph.Node { return polygamma(0, x) })
}

// Polygamma returns derivative n of [Tensor.Digamma]. It panics unless n is from 0 to 20.
// At the negative integers the first derivative is infinite, where PyTorch's is only large; at +Inf each after it is 0, where PyTorch's is NaN.
func (t *Tensor) Polygamma(n int) *Tensor {
	return t.formula("Polygamma", reals, func(x *graph.Node) *graph.Node { return polygamma(n, x) }, float64(n))
}

// bernoulliNumbers holds B₂, B₄ and so on.
var bernoulliNumbers = []float64{1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730, 7. / 6, -3617. / 510, 43867. / 798, -174611. / 330}

// stirlingFrom is where the asymptotic series reach the precision of a Float64.
const stirlingFrom = 8

// lgammaAtTwo is the Taylor series of lgamma(2 + z) / z.
var lgammaAtTwo = func() []float64 {
	const eulerGamma = 0.57721566490153286061
	series := []float64{1 - eulerGamma}
	for k := 2.0; k <= 26; k++ {
		series = append(series, math.Pow(-1, k)*mathext.Zeta(k, 2)/k)
	}
	return series
}()

// enoughTerms returns as much of a series for Float64 as the type of x needs.
func enoughTerms(x *graph.Node, series []float64) []float64 {
	if x.DType == graph.Float64 {
		return series
	}
	return series[:len(series)/2]
}

// horner evaluates a polynomial, whose constant comes first.
func horner(x *graph.Node, coefficients []float64) *graph.Node {
	y := x.Like(coefficients[len(coefficients)-1])
	for _, c := range slices.Backward(coefficients[:len(coefficients)-1]) {
		y = plus(y.Mul(x), c)
	}
	return y
}

// offInteger returns x less the nearest integer, which is exact.
func offInteger(x *graph.Node) *graph.Node { return x.Sub(x.Unary(graph.Round)) }

func sinOfPiTimes(x *graph.Node) *graph.Node { return times(x, math.Pi).Unary(graph.Sin) }

func lgamma(tracked *graph.Node) *graph.Node {
	x := tracked.Detach()
	a := abs(x)
	y := below(a, stirlingFrom).Where(lgammaByRecurrence(a), lgammaByStirling(a))
	// Γ(x) Γ(-x) = -π / (x sin πx)
	reflected := neg(log(times(abs(sinOfPiTimes(offInteger(x))), 1/math.Pi))).Sub(log(a)).Sub(y)
	y = isInf(x).Where(a, below(x, 0).Where(reflected, y))
	return withGradient(y, tracked, func(g, _ *graph.Node) *graph.Node { return g.Mul(polygamma(0, tracked)) })
}

// lgammaByRecurrence steps by Γ(x+1) = x Γ(x) to within a half of 2, which keeps the digits near the zeros at 1 and 2.
func lgammaByRecurrence(x *graph.Node) *graph.Node {
	whole := x.Unary(graph.Round)
	z, steps := x.Sub(whole), x.Like(1)
	for k := 2.0; k < stirlingFrom; k++ {
		steps = steps.Mul(masked(above(whole, k), plus(z, k), 1))
	}
	low := below(whole, 2)
	logSteps := log(low.Where(x.Mul(masked(below(whole, 1), plus(x, 1), 1)), steps))
	return z.Mul(horner(z, enoughTerms(x, lgammaAtTwo))).Add(low.Where(neg(logSteps), logSteps))
}

func lgammaByStirling(x *graph.Node) *graph.Node {
	var series []float64
	for i, b := range enoughTerms(x, bernoulliNumbers) {
		series = append(series, b/float64((2*i+2)*(2*i+1)))
	}
	r := reciprocal(x)
	return plus(x, -0.5).Mul(plus(log(x), -1)).Add(plus(r.Mul(horner(square(r), series)), (math.Log(2*math.Pi)-1)/2))
}

func polygamma(n int, tracked *graph.Node) *graph.Node {
	const highest = 20 // after which the coefficients soon pass the range of Float32
	if n < 0 || n > highest {
		panic(graph.Errorf("Polygamma", "the order must be from 0 to %d, not %d", highest, n))
	}
	x := tracked.Detach()
	negative := below(x, 0)
	y := polygammaOfPositive(n, negative.Where(oneMinus(x), abs(x)))
	// ψ(x) = ψ(1-x) - π cot πx, differentiated n times.
	off := offInteger(x)
	y = negative.Where(times(y, math.Pow(-1, float64(n))).Sub(cotangentDerivative(n, off)), y)
	if n == 0 { // its poles have a sign on each side, and only a zero tells which side it is on
		y = equals(off, 0).Where(negative.Where(x.Like(math.NaN()), equals(x, 0).Where(neg(reciprocal(x)), y)), y)
	}
	return withGradient(y, tracked, func(g, _ *graph.Node) *graph.Node { return g.Mul(polygamma(n+1, tracked)) })
}

// polygammaOfPositive sums the first terms of -(-1)ⁿ n! Σ 1/(x+k)ⁿ⁺¹, and takes the rest by the Euler-Maclaurin formula.
func polygammaOfPositive(n int, x *graph.Node) *graph.Node {
	order, far := float64(n), plus(x, stirlingFrom)
	var series []float64
	for i, b := range enoughTerms(x, bernoulliNumbers) {
		k := float64(2*i + 2)
		series = append(series, b*math.Gamma(k+order)/math.Gamma(k+1))
	}
	r, factorial := reciprocal(far), math.Gamma(order+1)
	rest := r.Mul(plus(r.Mul(horner(square(r), series)), factorial/2))
	if n == 0 {
		rest = rest.Sub(log(far))
	} else {
		rest = wholePower(r, uint64(n)).Mul(plus(rest, factorial/order))
	}
	first := x.Like(0)
	for k := stirlingFrom - 1.0; k >= 0; k-- {
		first = first.Add(wholePower(reciprocal(plus(x, k)), uint64(n+1)))
	}
	return times(times(first, factorial).Add(rest), -math.Pow(-1, order))
}

// cotangentDerivative returns derivative n of π cot πx, for x within a half of 0. It is a polynomial in c = cot πx, as c' = -π (1 + c²).
func cotangentDerivative(n int, x *graph.Node) *graph.Node {
	p := []float64{0, math.Pi}
	for range n {
		next := make([]float64, len(p)+1)
		for k := 1; k < len(p); k++ {
			next[k-1] -= math.Pi * float64(k) * p[k]
			next[k+1] -= math.Pi * float64(k) * p[k]
		}
		p = next
	}
	var everyOther []float64 // the others are zeros, which an infinite c would make NaN
	for k := (n + 1) % 2; k < len(p); k += 2 {
		everyOther = append(everyOther, p[k])
	}
	c := sinOfPiTimes(x.Like(0.5).Sub(abs(x))).Div(sinOfPiTimes(x))
	if n%2 == 0 {
		return c.Mul(horner(square(c), everyOther))
	}
	return horner(square(c), everyOther)
}
