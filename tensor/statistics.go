package tensor

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// Var returns the unbiased variance over the given axes.
func (t *Tensor) Var(axes ...int) *Tensor { return t.reduce("Var", reals, axes, dropAxes, variance) }

// VarKeep is [Tensor.Var], keeping the axes.
func (t *Tensor) VarKeep(axes ...int) *Tensor {
	return t.reduce("VarKeep", reals, axes, keepAxes, variance)
}

func variance(x *graph.Node, axes []int) *graph.Node { return meanSquare(centered(x, axes), axes) }

func centered(x *graph.Node, axes []int) *graph.Node { return x.Sub(meanKeep(x, axes).Expand(x.Shape)) }

// meanSquare divides by one less than the count.
func meanSquare(x *graph.Node, axes []int) *graph.Node {
	squares := sum(square(x), axes)
	count := x.Size() / max(squares.Size(), 1)
	return squares.Div(squares.Like(float64(max(count-1, 0))))
}

// Std returns the square root of [Tensor.Var].
func (t *Tensor) Std(axes ...int) *Tensor { return t.reduce("Std", reals, axes, dropAxes, deviation) }

// StdKeep is [Tensor.Std], keeping the axes.
func (t *Tensor) StdKeep(axes ...int) *Tensor {
	return t.reduce("StdKeep", reals, axes, keepAxes, deviation)
}

// deviation scales by a power of two where the squares would leave the range of Float32.
func deviation(x *graph.Node, axes []int) *graph.Node {
	if x = centered(x, axes); x.DType != graph.Float32 {
		return rootOf(meanSquare(x, axes))
	}
	plain := meanSquare(x.Detach(), axes)
	scale := isInf(plain).Where(plain.Like(0x1p-80), below(plain, 0x1p-80).Where(plain.Like(0x1p80), plain.Like(1)))
	return rootOf(meanSquare(x.Mul(scale.Expand(x.Shape)), axes)).Div(scale)
}

// rootOf returns the square root of a sum of squares. At 0, where it has no gradient, it takes 0.
func rootOf(squares *graph.Node) *graph.Node {
	return withGradient(sqrt(squares), squares, func(g, y *graph.Node) *graph.Node {
		return equals(y, 0).Where(g.Like(0), g.Div(equals(y, 0).Where(y.Like(1), y.Add(y))))
	})
}

// LogSumExp returns log(sum(exp(t))) over the given axes, without overflow.
func (t *Tensor) LogSumExp(axes ...int) *Tensor {
	return t.reduce("LogSumExp", reals, axes, dropAxes, logSumExp)
}

// LogSumExpKeep is [Tensor.LogSumExp], keeping the axes.
func (t *Tensor) LogSumExpKeep(axes ...int) *Tensor {
	return t.reduce("LogSumExpKeep", reals, axes, keepAxes, logSumExp)
}

func logSumExp(x *graph.Node, axes []int) *graph.Node {
	peak := x.Reduce(graph.Max, axes)
	peak = isInf(peak).Where(peak.Like(0), peak)
	y := log(sum(exp(x.Sub(peak.Expand(x.Shape))), axes)).Add(peak)
	return withGradient(y, x, func(g, y *graph.Node) *graph.Node { return g.Expand(x.Shape).Mul(exp(x.Sub(y.Expand(x.Shape)))) })
}

// Norm returns the p-norm of the elements over the given axes. p may be infinite; 0 counts those that are not zero.
func (t *Tensor) Norm(p float64, axes ...int) *Tensor {
	return t.reduce("Norm", reals, axes, dropAxes, norm("Norm", p))
}

// NormKeep is [Tensor.Norm], keeping the axes.
func (t *Tensor) NormKeep(p float64, axes ...int) *Tensor {
	return t.reduce("NormKeep", reals, axes, keepAxes, norm("NormKeep", p))
}

func norm(op string, p float64) reducer {
	return func(x *graph.Node, axes []int) *graph.Node {
		switch p {
		case 0:
			return sum(x.Cast(graph.Bool).Cast(x.DType), axes)
		case 1:
			return sum(abs(x), axes)
		case 2:
			return rootOf(sum(square(x), axes))
		case math.Inf(1):
			return extreme(op, graph.Max)(abs(x), axes)
		case math.Inf(-1):
			return extreme(op, graph.Min)(abs(x), axes)
		}
		powers := sum(power(abs(x), x.Like(p)), axes)
		return withGradient(power(powers, powers.Like(1/p)), x, func(g, y *graph.Node) *graph.Node {
			level := or(equals(x, 0), equals(y, 0).Expand(x.Shape))
			share := level.Where(x.Like(1), abs(x)).Div(level.Where(x.Like(1), y.Expand(x.Shape)))
			return level.Where(x.Like(0), g.Expand(x.Shape).Mul(copySign(power(share, x.Like(p-1)), x)))
		})
	}
}
