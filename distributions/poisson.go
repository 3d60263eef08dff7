package distributions

import (
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Poisson counts events that come independently, rate of them on average. Samples are floats.
func Poisson(rate any) *Distribution {
	d := family("Poisson", func(p []*tensor.Tensor) law { return poisson{p[0]} }, argument{"rate", rate, nonNegative})
	d.discrete = true
	return d
}

type poisson struct{ rate *tensor.Tensor }

func (p poisson) draw(shape []int, _ tensor.DType) *tensor.Tensor {
	const large = 10
	rate := p.rate.Detach()
	return tensor.Where(rate.Lt(large), poisson{rate.Minimum(large)}.drawByInversion(shape), poisson{rate.Maximum(large)}.drawByRejection(shape))
}

// logTable returns the log probabilities of a range of counts, along a new last axis.
func (p poisson) logTable(start, stop, step int) *tensor.Tensor {
	k := tensor.Arange(start, stop, step).To(p.rate.Device()).Cast(p.rate.DType())
	return poisson{p.rate.Unsqueeze(-1)}.logMass(k)
}

// drawByInversion counts the k from 1 up for which the chance of k or more passes a uniform number. The rate is at most 10.
func (p poisson) drawByInversion(shape []int) *tensor.Tensor {
	tails := p.logTable(52, 0, -1).Exp().CumSum(-1) // from the far end, so that the rare counts keep their digits
	return tails.Gt(openUnit(repeated(p.rate, shape...)).Unsqueeze(-1)).Cast(p.rate.DType()).Sum(-1)
}

// drawByRejection is Hörmann's transformed rejection, for a rate of 10 or more.
func (p poisson) drawByRejection(shape []int) *tensor.Tensor {
	b := p.rate.Sqrt().Mul(2.53).Add(0.931)
	a, inverseAlpha := b.Mul(0.02483).Sub(0.059), b.Sub(3.4).RDiv(1.1328).Add(1.1239)

	like := repeated(repeated(p.rate, shape...), rounds(0.25, p.rate.DType()))
	u, v := tensor.RandLike(like).Sub(0.5), openUnit(like)
	margin, whole := u.Abs().RSub(0.5), p.rate.Floor()
	offset := a.Mul(2).Div(margin).Add(b).Mul(u).Add(p.rate.Sub(whole)).Add(0.43).Floor()
	k := whole.Add(offset)
	height := v.Mul(inverseAlpha).Div(a.Div(margin.Square()).Add(b))
	return firstAccepted(offset, k.Ge(0).And(height.Log().Le(p.logMassNearRate(k)))).Add(whole)
}

func (p poisson) logMass(k *tensor.Tensor) *tensor.Tensor {
	return xlogy(k, p.rate).Sub(p.rate).Sub(k.Add(1).Lgamma())
}

// logMassNearRate is logMass by Stirling's series, in which the large terms have cancelled, where both k and the rate are large.
func (p poisson) logMassNearRate(k *tensor.Tensor) *tensor.Tensor {
	const far = 16
	n, rate := k.Clamp(far, nil), p.rate.Clamp(1, nil)
	gap, r := n.Sub(rate), n.Reciprocal()
	stirling := series(r.Square(), 1./12, -1./360, 1./1260, -1./1680).Mul(r).Add(n.Log().Div(2)).Add(logSqrt2Pi)
	near := k.Ge(far).And(gap.Abs().Lt(rate.Div(2)))
	return tensor.Where(near, gap.Sub(n.Mul(tensor.Where(near, gap, 0).Div(rate).Log1p())).Sub(stirling), p.logMass(k))
}

func (p poisson) logProb(k *tensor.Tensor) *tensor.Tensor {
	return p.logMassNearRate(k.Assert(k.Ge(0).And(k.Sub(k.Floor()).Eq(0)), "Poisson", "a value must be a whole number from 0 up"))
}

// entropy is a sum over the counts for a small rate, and an asymptotic series for a large one.
func (p poisson) entropy() *tensor.Tensor {
	const large = 50
	logs, r := poisson{p.rate.Clamp(nil, large)}.logTable(0, 128, 1), p.rate.Clamp(large, nil).Reciprocal()
	asymptotic := series(r, 0.5+logSqrt2Pi, -1./12, -1./24, -19./360, -9./80, -863./2520).Sub(r.Log().Div(2))
	return tensor.Where(p.rate.Lt(large), weighted(logs.Exp(), logs).Sum(-1).Neg(), asymptotic)
}

func (p poisson) mean() *tensor.Tensor     { return p.rate }
func (p poisson) variance() *tensor.Tensor { return p.rate }
