package distributions

import (
	"math"
	"reflect"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// KL returns the Kullback-Leibler divergence KL(p ‖ q), the mean under p of log p - log q, for batches that broadcast.
// It is +Inf where p has values that q rules out. It panics unless the pair is one of those that PyTorch has:
//
//   - two of one family other than StudentT, also if both are [Independent] over as many axes, or [Transformed] by equal transforms;
//   - any two of Normal, Uniform, Exponential, Gamma and Beta;
//   - Laplace and one of those, or Normal and Laplace;
//   - Bernoulli and Poisson, in either order.
func KL(p, q *Distribution) *tensor.Tensor {
	if p == nil || q == nil {
		panic(tensor.Errorf("KL", "a distribution is nil"))
	}
	batch, ok := broadcast(p.batch, q.batch)
	if !ok || !slices.Equal(p.event, q.event) {
		panic(tensor.Errorf("KL", "the shapes of %v and %v do not fit", p, q))
	}
	y := divergence(p.law(), q.law())
	if y == nil {
		panic(tensor.Errorf("KL", "there is no formula for %s and %s; estimate it from samples", p.name, q.name))
	}
	return rounded(p.vouched(q.vouched(y)), wider(p.dtype, q.dtype)).Expand(batch...)
}

// divergence returns nil for a pair that has no formula.
func divergence(p, q law) *tensor.Tensor {
	if p, q = asTransformed(p), asTransformed(q); reflect.TypeOf(p) == reflect.TypeOf(q) {
		return withinFamily(p, q)
	}
	switch p := p.(type) {
	case bernoulli:
		if q, ok := q.(poisson); ok {
			return q.rate.Sub(xlogy(p.mean(), q.rate)).Sub(p.entropy())
		}
	case poisson:
		if _, ok := q.(bernoulli); ok {
			return tensor.FullLike(p.rate, inf)
		}
	case normal, laplace, uniform, exponential, gamma, beta:
		return acrossFamilies(p, q)
	}
	return nil
}

// asTransformed returns a log-normal law as the transformed one that it is, and any other unchanged.
func asTransformed(l law) law {
	if l, ok := l.(logNormal); ok {
		return transformed{base: l.log, transform: exp{}}
	}
	return l
}

// withinFamily is divergence for two laws of one type.
func withinFamily(p, other law) *tensor.Tensor {
	switch p := p.(type) {
	case normal:
		q := other.(normal)
		ratio := p.scale.Div(q.scale)
		return ratio.Square().Add(p.loc.Sub(q.loc).Div(q.scale).Square()).Sub(1).Div(2).Sub(ratio.Log())
	case uniform:
		q := other.(uniform)
		return tensor.Where(q.low.Gt(p.low).Or(q.high.Lt(p.high)), inf, q.width().Div(p.width()).Log())
	case exponential:
		ratio := other.(exponential).rate.Div(p.rate)
		return ratio.Sub(1).Sub(ratio.Log())
	case laplace:
		q := other.(laplace)
		ratio, gap := p.scale.Div(q.scale), p.loc.Sub(q.loc).Abs()
		return ratio.Mul(gap.Div(p.scale).Neg().Exp()).Sub(1).Add(gap.Div(q.scale)).Sub(ratio.Log())
	case gamma:
		q := other.(gamma)
		return q.logNormalizer().Sub(p.logNormalizer()).Add(p.a.Sub(q.a).Mul(p.meanLog())).Add(q.rate.Sub(p.rate).Mul(p.mean()))
	case beta:
		q := other.(beta)
		return q.logNormalizer().Sub(p.logNormalizer()).Add(p.a.Sub(q.a).Mul(p.meanLog())).Add(p.b.Sub(q.b).Mul(p.mirrored().meanLog()))
	case dirichlet:
		q := other.(dirichlet)
		return q.logNormalizer().Sub(p.logNormalizer()).Add(p.a.Sub(q.a).Mul(p.meanLogs()).Sum(-1))
	case poisson:
		q := other.(poisson)
		return xlogy(p.rate, p.rate).Sub(xlogy(p.rate, q.rate)).Sub(p.rate.Sub(q.rate))
	case bernoulli:
		return p.divergence(other.(bernoulli))
	case categorical:
		return p.divergence(other.(categorical))
	case multivariateNormal:
		return p.divergence(other.(multivariateNormal))
	case independent:
		if q := other.(independent); p.axes == q.axes {
			if y := divergence(p.law, q.law); y != nil {
				return sumLast(y, p.axes)
			}
		}
	case transformed:
		if q := other.(transformed); reflect.ValueOf(p.transform).Comparable() && p.transform == q.transform {
			return divergence(p.base, q.base)
		}
	}
	return nil
}

func (b bernoulli) divergence(q bernoulli) *tensor.Tensor {
	one, zero := b.chances()
	logOne, logZero := b.logs()
	qOne, qZero := q.logs()
	if !q.isLogits {
		qOne, qZero = qOne.MaskedFill(q.given.Eq(0), -inf), qZero.MaskedFill(q.given.Eq(1), -inf)
	}
	return term(one, logOne.Sub(qOne)).Add(term(zero, logZero.Sub(qZero)))
}

func (c categorical) divergence(q categorical) *tensor.Tensor {
	if c.given.Dim(-1) != q.given.Dim(-1) {
		panic(tensor.Errorf("KL", "one distribution has %d categories, and the other %d", c.given.Dim(-1), q.given.Dim(-1)))
	}
	logs := q.logs()
	if !q.isLogits {
		logs = logs.MaskedFill(q.given.Eq(0), -inf)
	}
	return term(c.chances(), c.logs().Sub(logs)).Sum(-1)
}

// term returns p log(p/q) from its factors. Where p is 0, so are that and its gradient.
func term(p, logRatio *tensor.Tensor) *tensor.Tensor { return p.Mul(logRatio.MaskedFill(p.Eq(0), 0)) }

// acrossFamilies is divergence for a p whose support is an interval. It is the mean under p of -log q, less the entropy of p.
func acrossFamilies(p, q law) *tensor.Tensor {
	cross := tensor.FullLike(p.mean(), inf) // unless q covers the support of p
	bounded, isBounded := p.(interface{ meanLog() *tensor.Tensor })
	switch q := q.(type) {
	case normal:
		cross = p.variance().Add(p.mean().Sub(q.loc).Square()).Div(q.variance().Mul(2)).Add(q.scale.Log()).Add(logSqrt2Pi)
	case laplace:
		n, ok := p.(normal)
		if !ok {
			return nil
		}
		cross = n.meanDistance(q.loc).Div(q.scale).Add(q.scale.Mul(2).Log())
	case exponential:
		if isBounded {
			cross = upTo(inf, p, q.rate.Mul(p.mean()).Sub(q.rate.Log()))
		}
	case gamma:
		if isBounded {
			cross = upTo(inf, p, q.rate.Mul(p.mean()).Sub(q.a.Sub(1).Mul(bounded.meanLog())).Add(q.logNormalizer()))
		}
	case beta:
		if u, ok := p.(uniform); ok {
			cross = upTo(1, p, q.crossEntropy(u.meanLog(), uniform{u.high.RSub(1), u.low.RSub(1)}.meanLog()))
		}
	case uniform:
		if _, ok := p.(beta); ok {
			cross = tensor.Where(q.low.Gt(0).Or(q.high.Lt(1)), inf, q.entropy())
		}
	default:
		return nil
	}
	return cross.Sub(p.entropy())
}

// upTo returns y, but +Inf where p is uniform and reaches below 0 or above high.
func upTo(high float64, p law, y *tensor.Tensor) *tensor.Tensor {
	if u, ok := p.(uniform); ok {
		return tensor.Where(u.low.Lt(0).Or(u.high.Gt(high)), inf, y)
	}
	return y
}

// meanDistance returns the mean of |x - point|.
func (n normal) meanDistance(point *tensor.Tensor) *tensor.Tensor {
	gap := n.loc.Sub(point)
	z := gap.Div(n.scale).Div(math.Sqrt2)
	return z.Square().Neg().Exp().Mul(n.scale).Mul(math.Sqrt(2 / math.Pi)).Add(gap.Mul(z.Erf()))
}

// meanLog returns the mean of log x. The laws that have it are those that can lie above 0.
func (u uniform) meanLog() *tensor.Tensor {
	return xlogy(u.high, u.high).Sub(xlogy(u.low, u.low)).Div(u.width()).Sub(1)
}

func (e exponential) meanLog() *tensor.Tensor {
	const eulerGamma = 0.57721566490153286061
	return e.rate.Log().RSub(-eulerGamma)
}

func (g gamma) meanLog() *tensor.Tensor { return g.a.Digamma().Sub(g.rate.Log()) }
func (b beta) meanLog() *tensor.Tensor  { return b.a.Digamma().Sub(b.total().Digamma()) }
