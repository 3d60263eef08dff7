package tensor

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// across computes fn of t over one axis, for a result of the same shape. fn may depend on the number.
func (t *Tensor) across(op string, axis int, number float64, fn func(x *graph.Node, axes []int) *graph.Node) *Tensor {
	return t.formula(op, reals, func(x *graph.Node) *graph.Node { return fn(x, axesOf(op, x.Shape, []int{axis})) }, float64(axis), number)
}

// total returns, for each element of x, the sum over the axes on which it lies.
func total(x *graph.Node, axes []int) *graph.Node { return x.Reduce(graph.Add, axes).Expand(x.Shape) }

// belowPeak shifts x so that its greatest element over the axes is 0, which keeps Exp finite.
func belowPeak(x *graph.Node, axes []int) *graph.Node {
	return x.Sub(x.Reduce(graph.Max, axes).Expand(x.Shape))
}

// Softmax scales exp(t) to sum to 1 along axis.
func (t *Tensor) Softmax(axis int) *Tensor { return t.across("Softmax", axis, 0, softmax) }

func softmax(x *graph.Node, axes []int) *graph.Node {
	e := exp(belowPeak(x, axes))
	return asSoftmax(e.Div(total(e, axes)), x, axes)
}

// asSoftmax gives y the gradient of a softmax of x.
func asSoftmax(y, x *graph.Node, axes []int) *graph.Node {
	return withGradient(y, x, func(g, y *graph.Node) *graph.Node { return y.Mul(g.Sub(total(g.Mul(y), axes))) })
}

// LogSoftmax returns the logarithm of [Tensor.Softmax], which stays accurate where that is tiny.
func (t *Tensor) LogSoftmax(axis int) *Tensor { return t.across("LogSoftmax", axis, 0, logSoftmax) }

func logSoftmax(x *graph.Node, axes []int) *graph.Node {
	shifted := belowPeak(x, axes)
	y := shifted.Sub(log(exp(shifted).Reduce(graph.Add, axes)).Expand(x.Shape))
	return withGradient(y, x, func(g, y *graph.Node) *graph.Node { return g.Sub(exp(y).Mul(total(g, axes))) })
}

// Standardize returns (t - mean) / sqrt(variance + eps), and the mean and the biased variance over the axes, which those two keep with size 1.
func (t *Tensor) Standardize(eps float64, axes ...int) (y, mean, variance *Tensor) {
	const op = "Standardize"
	x := t.node(op)
	floats(op, x.DType)
	xhat, m, v := standardize(x.Cast(working(x.DType)), axesOf(op, x.Shape, axes), eps)
	return wrap(xhat.Cast(x.DType)), wrap(m.Cast(x.DType)), wrap(v.Cast(x.DType))
}

// meanKeep averages the given axes of a Float32 or a Float64, leaving them with size 1.
func meanKeep(x *graph.Node, axes []int) *graph.Node {
	count := 1
	for _, axis := range axes {
		count *= x.Shape[axis]
	}
	sum := x.Reduce(graph.Add, axes)
	return sum.Div(sum.Like(float64(count)))
}

// standardize returns (x - mean) / sqrt(variance + eps), with the mean and the biased variance over
// the given axes, which those two keep with size 1. x is a Float32 or a Float64.
func standardize(x *graph.Node, axes []int, eps float64) (xhat, mean, variance *graph.Node) {
	average := func(n *graph.Node) *graph.Node { return meanKeep(n, axes).Expand(x.Shape) }
	mean = meanKeep(x, axes)
	centered := x.Sub(mean.Expand(x.Shape))
	variance = meanKeep(centered.Mul(centered), axes)
	rstd := variance.Like(1).Div(variance.Add(variance.Like(eps)).Unary(graph.Sqrt)).Expand(x.Shape)
	xhat = centered.Mul(rstd).Custom(func(g, xhat *graph.Node) []*graph.Node {
		return []*graph.Node{rstd.Mul(g.Sub(average(g)).Sub(xhat.Mul(average(g.Mul(xhat)))))}
	}, x)
	return xhat, mean, variance
}

// LayerNorm gives the last axis a mean of 0 and a variance of 1. eps is added to the variance.
func (t *Tensor) LayerNorm(eps float64) *Tensor {
	return t.across("LayerNorm", -1, eps, func(x *graph.Node, axes []int) *graph.Node {
		xhat, _, _ := standardize(x, axes, eps)
		return xhat
	})
}

// RMSNorm divides the last axis by its root mean square. eps is added to the mean square.
func (t *Tensor) RMSNorm(eps float64) *Tensor {
	return t.across("RMSNorm", -1, eps, func(x *graph.Node, axes []int) *graph.Node {
		return x.Mul(rsqrt(plus(meanKeep(square(x), axes), eps)).Expand(x.Shape))
	})
}

// Softmin returns [Tensor.Softmax] of -t.
func (t *Tensor) Softmin(axis int) *Tensor {
	return t.across("Softmin", axis, 0, func(x *graph.Node, axes []int) *graph.Node { return softmax(neg(x), axes) })
}

// Normalize divides t by its p-norm along axis, or by 1e-12 if that is greater.
func (t *Tensor) Normalize(p float64, axis int) *Tensor {
	return t.across("Normalize", axis, p, func(x *graph.Node, axes []int) *graph.Node {
		size := norm("Normalize", p)(x, axes)
		return x.Div(maximum(size, size.Like(1e-12)).Expand(x.Shape))
	})
}

// BatchNorm returns (t - mean) / sqrt(variance + eps) * weight + bias, where each of the four has an
// element for each channel, which is axis 1. weight and bias may be nil. The layer in package nn finds the statistics.
func (t *Tensor) BatchNorm(mean, variance, weight, bias *Tensor, eps float64) *Tensor {
	return composed(graph.KeyOf("BatchNorm", eps), func() *Tensor { return t.batchNorm(mean, variance, weight, bias, eps) }, t, mean, variance, weight, bias)
}

func (t *Tensor) batchNorm(mean, variance, weight, bias *Tensor, eps float64) *Tensor {
	const op = "BatchNorm"
	return t.apply(op, floats, func(x *graph.Node) *graph.Node {
		needRank(op, x, 2)
		perChannel := func(what string, t *Tensor) *graph.Node {
			v := t.node(op)
			sameDevice(op, x, v)
			if !slices.Equal(v.Shape, x.Shape[1:2]) {
				panic(graph.Errorf(op, "a %s of shape %s does not fit the channels of shape %s",
					what, graph.Tuple(v.Shape), graph.Tuple(x.Shape)))
			}
			return v.Cast(x.DType)
		}
		scale := rsqrt(plus(perChannel("variance", variance), eps))
		if weight != nil {
			scale = scale.Mul(perChannel("weight", weight))
		}
		y := x.Sub(spread(perChannel("mean", mean), x.Shape, 1)).Mul(spread(scale, x.Shape, 1))
		if bias != nil {
			y = addBias(op, y, perChannel("bias", bias), 1)
		}
		return y
	})
}
