package distributions

import (
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Gamma has a density in proportion to x^(concentration-1) exp(-rate x).
func Gamma(concentration, rate any) *Distribution {
	return family("Gamma", func(p []*tensor.Tensor) law { return gamma{p[0], p[1]} },
		argument{"concentration", concentration, positive}, argument{"rate", rate, positive})
}

type gamma struct{ a, rate *tensor.Tensor }

func (g gamma) draw(shape []int, dtype tensor.DType) *tensor.Tensor {
	tiny, _ := limits(dtype)
	return drawGamma(repeated(g.a, shape...)).value().Div(g.rate).Clamp(tiny, nil)
}

func (g gamma) logProb(x *tensor.Tensor) *tensor.Tensor {
	x = nonNegative.value("Gamma", x)
	return xlogy(g.a.Sub(1), x).Sub(g.rate.Mul(x)).Sub(g.logNormalizer())
}

func (g gamma) logNormalizer() *tensor.Tensor { return g.a.Lgamma().Sub(g.a.Mul(g.rate.Log())) }

func (g gamma) entropy() *tensor.Tensor {
	return g.a.Sub(g.rate.Log()).Add(g.a.Lgamma()).Add(g.a.RSub(1).Mul(g.a.Digamma()))
}

func (g gamma) mean() *tensor.Tensor     { return g.a.Div(g.rate) }
func (g gamma) variance() *tensor.Tensor { return g.mean().Div(g.rate) }

// Beta has a density in proportion to x^(concentration1-1) (1-x)^(concentration0-1).
// A sample is made of two of [Gamma], and so is its gradient, which is unbiased but not sample for sample PyTorch's.
func Beta(concentration1, concentration0 any) *Distribution {
	return family("Beta", func(p []*tensor.Tensor) law { return beta{p[0], p[1]} },
		argument{"concentration1", concentration1, positive}, argument{"concentration0", concentration0, positive})
}

type beta struct{ a, b *tensor.Tensor }

func (b beta) total() *tensor.Tensor { return b.a.Add(b.b) }

func (b beta) draw(shape []int, dtype tensor.DType) *tensor.Tensor {
	x, y := drawGamma(repeated(b.a, shape...)), drawGamma(repeated(b.b, shape...))
	return withinUnit(x.centre.Div(y.centre).Log().Add(x.logRatio).Sub(y.logRatio).Sigmoid(), dtype)
}

// withinUnit keeps x from rounding to 0 or 1 as a dtype, where a density may be infinite.
func withinUnit(x *tensor.Tensor, dtype tensor.DType) *tensor.Tensor {
	tiny, eps := limits(dtype)
	return x.Clamp(tiny, 1-eps/2)
}

func (b beta) logProb(x *tensor.Tensor) *tensor.Tensor {
	x = unitInterval.value("Beta", x)
	return xlogy(b.a.Sub(1), x).Add(xlogy(b.b.Sub(1), x.RSub(1))).Sub(b.logNormalizer())
}

func (b beta) logNormalizer() *tensor.Tensor {
	return b.a.Lgamma().Add(b.b.Lgamma()).Sub(b.total().Lgamma())
}

func (b beta) entropy() *tensor.Tensor { return b.crossEntropy(b.meanLog(), b.mirrored().meanLog()) }
func (b beta) mean() *tensor.Tensor    { return b.a.Div(b.total()) }

func (b beta) variance() *tensor.Tensor {
	return b.mean().Mul(b.mirrored().mean()).Div(b.total().Add(1))
}

// mirrored is the law of 1 - x.
func (b beta) mirrored() beta { return beta{b.b, b.a} }

// crossEntropy returns the mean of -logProb(x), given those of log x and of log(1 - x).
func (b beta) crossEntropy(meanLog, meanLogRest *tensor.Tensor) *tensor.Tensor {
	return b.logNormalizer().Sub(b.a.Sub(1).Mul(meanLog)).Sub(b.b.Sub(1).Mul(meanLogRest))
}

// Dirichlet is over vectors that add up to 1, of the length of the last axis of concentration. Gradients of samples are as for [Beta].
func Dirichlet(concentration any) *Distribution {
	var d *Distribution
	d = family("Dirichlet", func(p []*tensor.Tensor) law { return dirichlet{p[0], d.dtype} },
		argument{"concentration", concentration, positive.vector()})
	d.event = []int{d.parameters[0].tensor.Dim(-1)}
	return d
}

type dirichlet struct {
	a     *tensor.Tensor
	dtype tensor.DType // whose rounding a value's sum is allowed
}

func (d dirichlet) draw(shape []int, dtype tensor.DType) *tensor.Tensor {
	x := drawGamma(repeated(d.a, shape...))
	return withinUnit(x.centre.Div(x.centre.MaxKeep(-1)).Log().Add(x.logRatio).Softmax(-1), dtype)
}

func (d dirichlet) logProb(x *tensor.Tensor) *tensor.Tensor {
	_, eps := limits(d.dtype)
	onSimplex := x.Ge(0).And(x.SumKeep(-1).Sub(1).Abs().Lt(max(2e-6, 2*eps)))
	x = x.Assert(onSimplex, "Dirichlet", "the elements of a value must be 0 or more, and add up to 1")
	return xlogy(d.a.Sub(1), x).Sum(-1).Sub(d.logNormalizer())
}

func (d dirichlet) logNormalizer() *tensor.Tensor {
	return d.a.Lgamma().Sum(-1).Sub(d.a.Sum(-1).Lgamma())
}
func (d dirichlet) meanLogs() *tensor.Tensor { return d.a.Digamma().Sub(d.a.SumKeep(-1).Digamma()) }

func (d dirichlet) entropy() *tensor.Tensor {
	return d.logNormalizer().Sub(d.a.Sub(1).Mul(d.meanLogs()).Sum(-1))
}

func (d dirichlet) mean() *tensor.Tensor { return d.a.Div(d.a.SumKeep(-1)) }

func (d dirichlet) variance() *tensor.Tensor {
	return d.mean().Mul(d.mean().RSub(1)).Div(d.a.SumKeep(-1).Add(1))
}
