package distributions

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// Bernoulli is 1 with the probability probs, and else 0. Samples are floats.
// As in PyTorch, its logarithms take a probability of 0 or 1 as one rounding step away from that.
func Bernoulli(probs any) *Distribution {
	d := family("Bernoulli", func(p []*tensor.Tensor) law { return bernoulli{given: p[0]} }, argument{"probs", probs, unitInterval})
	d.discrete = true
	return d
}

// BernoulliLogits is [Bernoulli] of the sigmoid of logits.
func BernoulliLogits(logits any) *Distribution {
	d := family("Bernoulli", func(p []*tensor.Tensor) law { return bernoulli{p[0], true} }, argument{"logits", logits, anyReal})
	d.discrete = true
	return d
}

type bernoulli struct {
	given    *tensor.Tensor
	isLogits bool
}

// chances returns the probabilities of 1 and of 0.
func (b bernoulli) chances() (one, zero *tensor.Tensor) {
	if b.isLogits {
		return b.given.Sigmoid(), b.given.Neg().Sigmoid()
	}
	return b.given, b.given.RSub(1)
}

// logs returns the logarithms of the chances.
func (b bernoulli) logs() (one, zero *tensor.Tensor) {
	if b.isLogits {
		return b.given.LogSigmoid(), b.given.Neg().LogSigmoid()
	}
	p := clamped(b.given)
	return p.Log(), p.Neg().Log1p()
}

// clamped keeps the logarithms of p and of 1 - p finite.
func clamped(p *tensor.Tensor) *tensor.Tensor {
	_, eps := limits(p.DType())
	return p.Clamp(eps, 1-eps)
}

func (b bernoulli) draw(shape []int, _ tensor.DType) *tensor.Tensor {
	return tensor.RandLike(repeated(b.given, shape...)).Lt(b.mean()).Cast(b.given.DType())
}

func (b bernoulli) logProb(x *tensor.Tensor) *tensor.Tensor {
	x = x.Assert(x.Eq(0).Or(x.Eq(1)), "Bernoulli", "a value must be 0 or 1")
	return b.meanLogProb(x, x.RSub(1))
}

// meanLogProb returns the mean of logProb, given the chances of 1 and of 0.
func (b bernoulli) meanLogProb(one, zero *tensor.Tensor) *tensor.Tensor {
	logOne, logZero := b.logs()
	return weighted(one, logOne).Add(weighted(zero, logZero))
}

func (b bernoulli) entropy() *tensor.Tensor { return b.meanLogProb(b.chances()).Neg() }

func (b bernoulli) mean() *tensor.Tensor {
	one, _ := b.chances()
	return one
}

func (b bernoulli) variance() *tensor.Tensor {
	one, zero := b.chances()
	return one.Mul(zero)
}

// Categorical picks an Int64 position along the last axis of probs, with chances in proportion to the elements there.
// Its logarithms are as for [Bernoulli], and its mean and variance are NaN.
func Categorical(probs any) *Distribution {
	return categories(false, argument{"probs", probs, constraint{words: "be finite and 0 or more, and not all 0", axes: 1,
		holds: func(p *tensor.Tensor) *tensor.Tensor {
			total := p.SumKeep(-1)
			return p.Ge(0).And(total.Gt(0).And(total.Lt(inf)))
		}}})
}

// CategoricalLogits is [Categorical] of the softmax of logits. A logit of -Inf rules its position out.
func CategoricalLogits(logits any) *Distribution {
	return categories(true, argument{"logits", logits, constraint{words: "not be NaN or +Inf, nor all -Inf", axes: 1,
		holds: func(logits *tensor.Tensor) *tensor.Tensor { return logits.Max(-1).IsFinite() }}})
}

func categories(isLogits bool, a argument) *Distribution {
	d := family("Categorical", func(p []*tensor.Tensor) law { return categorical{p[0], isLogits} }, a)
	d.discrete, d.labels = true, true
	return d
}

type categorical struct {
	given    *tensor.Tensor
	isLogits bool
}

func (c categorical) chances() *tensor.Tensor {
	if c.isLogits {
		return c.given.Softmax(-1)
	}
	return c.given.Div(c.given.SumKeep(-1))
}

func (c categorical) logs() *tensor.Tensor {
	if c.isLogits {
		return c.given.LogSoftmax(-1)
	}
	return clamped(c.chances()).Log()
}

// draw takes one sample as the first of exponential clocks to ring, and more by a search of the running total.
func (c categorical) draw(shape []int, _ tensor.DType) *tensor.Tensor {
	c.given = c.given.Detach()
	if count := tensor.Shape(shape).Size(); len(shape) > 0 {
		drawn := c.chances().Multinomial(max(count, 1), true).Narrow(-1, 0, count).MoveAxis(-1, 0)
		return drawn.Reshape(slices.Concat(shape, drawn.Shape()[1:])...)
	}
	return c.chances().Div(openUnit(c.given).Log()).ArgMin(-1)
}

func (c categorical) logProb(x *tensor.Tensor) *tensor.Tensor {
	logs, count := c.logs(), c.given.Dim(-1)
	batch := logs.Shape()[:logs.Rank()-1]
	if dtype := x.DType(); dtype != tensor.Bool && !dtype.IsFloat() && slices.Equal(x.Shape(), batch) {
		return logs.Gather(-1, x.Unsqueeze(-1)).Squeeze(-1) // which checks the range
	}
	at := x.Cast(tensor.Int64)
	at = at.Assert(at.Cast(x.DType()).Eq(x).And(at.Ge(0)).And(at.Lt(count)), "Categorical", "a value must be a whole number from 0 up to the number of categories")
	starts := tensor.Arange(tensor.Shape(batch).Size()).To(x.Device()).Mul(count).Reshape(batch...)
	return logs.Flatten().Index(starts.Add(at))
}

func (c categorical) entropy() *tensor.Tensor  { return weighted(c.chances(), c.logs()).Sum(-1).Neg() }
func (c categorical) mean() *tensor.Tensor     { return tensor.FullLike(c.given.Sum(-1), math.NaN()) }
func (c categorical) variance() *tensor.Tensor { return c.mean() }
