package tensor

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// ReLU returns max(t, 0).
func (t *Tensor) ReLU() *Tensor { return t.apply("ReLU", numbers, relu) }

func relu(x *graph.Node) *graph.Node {
	return withGradient(maximum(x, x.Like(0)), x, func(g, y *graph.Node) *graph.Node {
		return equals(y, 0).Where(g.Like(0), g)
	})
}

// Sigmoid returns 1 / (1 + exp(-t)).
func (t *Tensor) Sigmoid() *Tensor { return t.formula("Sigmoid", reals, sigmoid) }

func sigmoid(x *graph.Node) *graph.Node {
	return withGradient(reciprocal(plus(exp(neg(x)), 1)), x, func(g, y *graph.Node) *graph.Node {
		return g.Mul(oneMinus(y).Mul(y))
	})
}

// SiLU returns t * sigmoid(t), which is also called swish.
func (t *Tensor) SiLU() *Tensor {
	return t.formula("SiLU", reals, func(x *graph.Node) *graph.Node { return x.Mul(sigmoid(x)) })
}

// GELU returns t times the chance that a standard normal variable is below t.
func (t *Tensor) GELU() *Tensor {
	return t.formula("GELU", reals, func(x *graph.Node) *graph.Node {
		return times(x, 0.5).Mul(plus(times(x, 1/math.Sqrt2).Unary(graph.Erf), 1))
	})
}

// GELUTanh returns the tanh approximation of [Tensor.GELU].
func (t *Tensor) GELUTanh() *Tensor {
	return t.formula("GELUTanh", reals, func(x *graph.Node) *graph.Node {
		const slope = 2 * math.Sqrt2 / math.SqrtPi // twice the usual, as (1 + tanh(u)) / 2 is sigmoid(2u)
		return x.Mul(sigmoid(x.Mul(plus(times(square(x), 0.044715*slope), slope))))
	})
}

// QuickGELU returns t * sigmoid(1.702 t), a coarser approximation of [Tensor.GELU].
func (t *Tensor) QuickGELU() *Tensor {
	return t.formula("QuickGELU", reals, func(x *graph.Node) *graph.Node { return x.Mul(sigmoid(times(x, 1.702))) })
}

// LeakyReLU returns t where it is above 0, and slope * t elsewhere.
func (t *Tensor) LeakyReLU(slope float64) *Tensor {
	return t.apply("LeakyReLU", reals, func(x *graph.Node) *graph.Node { return above(x, 0).Where(x, x.Mul(argument(x, slope))) })
}

// ELU returns t where it is above 0, and alpha * (exp(t) - 1) elsewhere.
func (t *Tensor) ELU(alpha float64) *Tensor {
	return t.apply("ELU", reals, func(x *graph.Node) *graph.Node { return elu(x, alpha, 1) })
}

// CELU returns t where it is above 0, and alpha * (exp(t/alpha) - 1) elsewhere.
func (t *Tensor) CELU(alpha float64) *Tensor {
	if alpha == 0 {
		panic(graph.Errorf("CELU", "alpha cannot be 0"))
	}
	return t.apply("CELU", reals, func(x *graph.Node) *graph.Node { return elu(x, alpha, 1/alpha) })
}

// SELU returns the multiple of [Tensor.ELU] that keeps a mean of 0 and a variance of 1.
func (t *Tensor) SELU() *Tensor {
	return t.apply("SELU", reals, func(x *graph.Node) *graph.Node { return times(elu(x, 1.6732632423543772, 1), 1.0507009873554805) })
}

func elu(x *graph.Node, alpha, rate float64) *graph.Node {
	linear := above(x, 0)
	exponent := linear.Where(x.Like(0), x).Mul(argument(x, rate)) // or its overflow would spoil the gradient
	return linear.Where(x, withSlope(expm1(exponent), exponent, exp).Mul(argument(x, alpha)))
}

// HardTanh clamps t between low and high. Unlike that of [Tensor.Clamp], its gradient is 0 at the bounds.
func (t *Tensor) HardTanh(low, high float64) *Tensor {
	if !(low <= high) {
		panic(graph.Errorf("HardTanh", "low %v is not at or below high %v", low, high))
	}
	return t.apply("HardTanh", reals, func(x *graph.Node) *graph.Node { return clamp(x, argument(x, low), argument(x, high)) })
}

// clamp has a gradient only strictly between the bounds.
func clamp(x, low, high *graph.Node) *graph.Node {
	return atMost(x, low).Where(low, atMost(high, x).Where(high, x))
}

// ReLU6 clamps t between 0 and 6.
func (t *Tensor) ReLU6() *Tensor { return t.apply("ReLU6", numbers, relu6) }

func relu6(x *graph.Node) *graph.Node { return clamp(x, x.Like(0), x.Like(6)) }

// HardSigmoid returns relu6(t + 3) / 6.
func (t *Tensor) HardSigmoid() *Tensor { return t.apply("HardSigmoid", reals, hardSigmoid) }

func hardSigmoid(x *graph.Node) *graph.Node { return relu6(plus(x, 3)).Div(x.Like(6)) }

// HardSwish returns t * hardsigmoid(t).
func (t *Tensor) HardSwish() *Tensor {
	return t.formula("HardSwish", reals, func(x *graph.Node) *graph.Node { return x.Mul(hardSigmoid(x)) })
}

// Softplus returns log(1 + exp(t)), without overflow.
func (t *Tensor) Softplus() *Tensor { return t.formula("Softplus", reals, softplus) }

func softplus(x *graph.Node) *graph.Node {
	return withSlope(maximum(x, x.Like(0)).Add(log1p(exp(neg(abs(x))))), x, sigmoid)
}

// LogSigmoid returns log(sigmoid(t)), which stays accurate where that is tiny.
func (t *Tensor) LogSigmoid() *Tensor {
	return t.apply("LogSigmoid", reals, func(x *graph.Node) *graph.Node { return neg(softplus(neg(x))) })
}

// Mish returns t * tanh(softplus(t)).
func (t *Tensor) Mish() *Tensor {
	return t.formula("Mish", reals, func(x *graph.Node) *graph.Node { return x.Mul(tanh(softplus(x))) })
}

// Softsign returns t / (1 + |t|).
func (t *Tensor) Softsign() *Tensor {
	return t.apply("Softsign", reals, func(x *graph.Node) *graph.Node { return x.Div(plus(abs(x), 1)) })
}
