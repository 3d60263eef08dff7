package tensor

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// Neg returns -t.
func (t *Tensor) Neg() *Tensor { return t.apply("Neg", numbers, neg) }

// Abs returns the absolute value.
func (t *Tensor) Abs() *Tensor { return t.apply("Abs", numbers, abs) }

// Square returns t * t.
func (t *Tensor) Square() *Tensor { return t.apply("Square", numbers, square) }

// Sqrt returns the square root. Like the other functions of real numbers, it takes integers as Float32.
func (t *Tensor) Sqrt() *Tensor { return t.apply("Sqrt", reals, sqrt) }

// Rsqrt returns 1 / sqrt(t).
func (t *Tensor) Rsqrt() *Tensor { return t.apply("Rsqrt", reals, rsqrt) }

// Reciprocal returns 1 / t.
func (t *Tensor) Reciprocal() *Tensor { return t.apply("Reciprocal", reals, reciprocal) }

// Exp returns e to the power of t.
func (t *Tensor) Exp() *Tensor { return t.apply("Exp", reals, exp) }

// Log returns the natural logarithm.
func (t *Tensor) Log() *Tensor { return t.apply("Log", reals, log) }

// Exp2 returns 2 to the power of t.
func (t *Tensor) Exp2() *Tensor {
	return t.apply("Exp2", reals, func(x *graph.Node) *graph.Node { return power(x.Like(2), x) })
}

// Expm1 returns exp(t) - 1, which stays accurate near 0.
func (t *Tensor) Expm1() *Tensor { return t.apply("Expm1", reals, expm1) }

// Log1p returns log(1 + t), which stays accurate near 0.
func (t *Tensor) Log1p() *Tensor { return t.apply("Log1p", reals, log1p) }

// Log2 returns the logarithm to base 2.
func (t *Tensor) Log2() *Tensor { return t.logarithm("Log2", 2) }

// Log10 returns the logarithm to base 10.
func (t *Tensor) Log10() *Tensor { return t.logarithm("Log10", 10) }

// logarithm is exact at the whole powers of base, so that Floor of the result can be trusted. Near one
// of them, it adds the exponent to the logarithm of what is left.
func (t *Tensor) logarithm(op string, base float64) *Tensor {
	return t.apply(op, reals, func(x *graph.Node) *graph.Node {
		y := times(log(x), 1/math.Log(base))
		whole := y.Unary(graph.Round)
		rest := times(log(x.Div(power(x.Like(base), whole))), 1/math.Log(base))
		return withGradient(and(below(abs(rest), 1e-4), below(abs(y.Sub(whole)), 1e-4)).Where(whole.Add(rest), y), x, func(g, _ *graph.Node) *graph.Node {
			return g.Div(times(x, math.Log(base)))
		})
	})
}

// LogAddExp returns log(exp(t) + exp(other)), without overflow.
func (t *Tensor) LogAddExp(other any) *Tensor {
	return combine("LogAddExp", reals, t, other, logAddExp)
}

func logAddExp(a, b *graph.Node) *graph.Node {
	gap := and(a.Equal(b), isInf(a)).Where(a.Like(0), a.Sub(b)) // equal infinities have no difference
	return bivariate(maximum(a, b).Add(log1p(exp(neg(abs(gap))))), a, b,
		func(g *graph.Node) *graph.Node { return g.Mul(sigmoid(gap)) },
		func(g *graph.Node) *graph.Node { return g.Mul(sigmoid(neg(gap))) })
}

// Erf returns the error function.
func (t *Tensor) Erf() *Tensor { return t.apply("Erf", reals, primitive(graph.Erf)) }

// Sign returns 1 for what is above 0, -1 for what is below, and else 0.
func (t *Tensor) Sign() *Tensor {
	return t.apply("Sign", numbers, func(x *graph.Node) *graph.Node {
		y := above(x, 0).Cast(x.DType).Sub(below(x, 0).Cast(x.DType))
		return withGradient(y, x, func(g, _ *graph.Node) *graph.Node { return g.Like(0) })
	})
}

// Floor rounds down.
func (t *Tensor) Floor() *Tensor { return t.apply("Floor", numbers, floor) }

// Ceil rounds up.
func (t *Tensor) Ceil() *Tensor { return t.apply("Ceil", numbers, ceil) }

// Trunc rounds toward zero.
func (t *Tensor) Trunc() *Tensor { return t.apply("Trunc", numbers, trunc) }

// Round rounds to the nearest integer, and halves to the even one.
func (t *Tensor) Round() *Tensor {
	return t.apply("Round", numbers, func(x *graph.Node) *graph.Node { return rounded(x, graph.Round) })
}

func rounded(x *graph.Node, how graph.Op) *graph.Node {
	if !x.DType.IsFloat() {
		return x
	}
	return x.Unary(how)
}

func floor(x *graph.Node) *graph.Node { return rounded(x, graph.Floor) }
func ceil(x *graph.Node) *graph.Node  { return neg(floor(neg(x))) }
func trunc(x *graph.Node) *graph.Node { return below(x, 0).Where(ceil(x), floor(x)) }
