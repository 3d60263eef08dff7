package tensor

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// Sin returns the sine.
func (t *Tensor) Sin() *Tensor { return t.apply("Sin", reals, primitive(graph.Sin)) }

// Cos returns the cosine.
func (t *Tensor) Cos() *Tensor { return t.apply("Cos", reals, primitive(graph.Cos)) }

// Tan returns the tangent.
func (t *Tensor) Tan() *Tensor {
	return t.apply("Tan", reals, func(x *graph.Node) *graph.Node {
		y := x.Unary(graph.Sin).Div(x.Unary(graph.Cos))
		return withGradient(y, x, func(g, y *graph.Node) *graph.Node { return g.Mul(plus(square(y), 1)) })
	})
}

// withSlope returns y, a function of x whose derivative is given.
func withSlope(y, x *graph.Node, slope func(x *graph.Node) *graph.Node) *graph.Node {
	return withGradient(y, x, func(g, _ *graph.Node) *graph.Node { return g.Mul(slope(x)) })
}

// oneMinusSquare returns 1 - x², which stays accurate near 1.
func oneMinusSquare(x *graph.Node) *graph.Node { return oneMinus(x).Mul(plus(x, 1)) }

func atan(x *graph.Node) *graph.Node { return x.Unary(graph.Atan) }

// Asin returns the inverse sine.
func (t *Tensor) Asin() *Tensor {
	return t.apply("Asin", reals, func(x *graph.Node) *graph.Node {
		return withSlope(atan(x.Div(sqrt(oneMinusSquare(x)))), x, func(x *graph.Node) *graph.Node { return rsqrt(oneMinusSquare(x)) })
	})
}

// Acos returns the inverse cosine.
func (t *Tensor) Acos() *Tensor {
	return t.apply("Acos", reals, func(x *graph.Node) *graph.Node {
		y := times(atan(sqrt(oneMinus(x).Div(plus(x, 1)))), 2)
		return withSlope(y, x, func(x *graph.Node) *graph.Node { return neg(rsqrt(oneMinusSquare(x))) })
	})
}

// Atan returns the inverse tangent.
func (t *Tensor) Atan() *Tensor { return t.apply("Atan", reals, atan) }

// Atan2 returns the angle, from -π to π, of the point (x, t).
func (t *Tensor) Atan2(x any) *Tensor {
	return combine("Atan2", reals, t, x, func(y, x *graph.Node) *graph.Node {
		ratio := abs(y).Equal(abs(x)).Where(above(abs(y), 0).Cast(y.DType), abs(y.Div(x))) // 0/0 is 0, and ∞/∞ is 1
		angle := signBit(x).Where(x.Like(math.Pi).Sub(atan(ratio)), atan(ratio))
		radius2 := square(x).Add(square(y))
		over := func(n *graph.Node) *graph.Node { return equals(radius2, 0).Where(n.Like(0), n.Div(radius2)) }
		return bivariate(copySign(angle, y), y, x,
			func(g *graph.Node) *graph.Node { return g.Mul(over(x)) },
			func(g *graph.Node) *graph.Node { return g.Mul(over(neg(y))) })
	})
}

// Sinh returns the hyperbolic sine.
func (t *Tensor) Sinh() *Tensor { return t.apply("Sinh", reals, sinh) }

// Cosh returns the hyperbolic cosine.
func (t *Tensor) Cosh() *Tensor { return t.apply("Cosh", reals, cosh) }

// Tanh returns the hyperbolic tangent.
func (t *Tensor) Tanh() *Tensor { return t.apply("Tanh", reals, tanh) }

// halfExp returns exp(x)/2, even where exp(x) overflows.
func halfExp(x *graph.Node) *graph.Node {
	root := exp(times(x, 0.5))
	return times(root, 0.5).Mul(root)
}

func sinh(x *graph.Node) *graph.Node {
	e := expm1(abs(x))
	y := below(abs(x), 20).Where(times(e.Add(e.Div(plus(e, 1))), 0.5), halfExp(abs(x)))
	return withSlope(copySign(y, x), x, cosh)
}

func cosh(x *graph.Node) *graph.Node {
	h := halfExp(abs(x))
	return withSlope(h.Add(x.Like(0.25).Div(h)), x, sinh)
}

// logOrLarge returns near, or else log(2x) where x is so large that the two agree and x² might overflow.
func logOrLarge(near, x *graph.Node) *graph.Node {
	return above(x, 1<<28).Where(plus(log(x), math.Ln2), near)
}

// Asinh returns the inverse hyperbolic sine.
func (t *Tensor) Asinh() *Tensor {
	return t.apply("Asinh", reals, func(x *graph.Node) *graph.Node {
		a, x2 := abs(x), square(x)
		y := logOrLarge(log1p(a.Add(x2.Div(plus(sqrt(plus(x2, 1)), 1)))), a)
		return withSlope(copySign(y, x), x, func(x *graph.Node) *graph.Node { return rsqrt(plus(square(x), 1)) })
	})
}

// Acosh returns the inverse hyperbolic cosine.
func (t *Tensor) Acosh() *Tensor {
	return t.apply("Acosh", reals, func(x *graph.Node) *graph.Node {
		excess := plus(x, -1)
		y := logOrLarge(log1p(excess.Add(sqrt(excess).Mul(sqrt(plus(x, 1))))), x)
		return withSlope(y, x, func(x *graph.Node) *graph.Node { return rsqrt(plus(square(x), -1)) })
	})
}

// Atanh returns the inverse hyperbolic tangent.
func (t *Tensor) Atanh() *Tensor {
	return t.apply("Atanh", reals, func(x *graph.Node) *graph.Node {
		y := times(log1p(x).Sub(log1p(neg(x))), 0.5)
		return withSlope(y, x, func(x *graph.Node) *graph.Node { return reciprocal(oneMinusSquare(x)) })
	})
}
