package distributions

import (
	"slices"
	"sync"

	"gonum.org/v1/gonum/integrate/quad"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// A gammaDraw is a sample of rate 1, as centre × exp(logRatio). That neither underflows for a small concentration nor loses the
// digits of the spread for a large one. The centre has no history.
type gammaDraw struct{ centre, logRatio *tensor.Tensor }

func (g gammaDraw) value() *tensor.Tensor { return g.logRatio.Exp().Mul(g.centre) }
func (g gammaDraw) log() *tensor.Tensor   { return g.logRatio.Add(g.centre.Log()) }

// drawGamma draws for a concentration of a + 1 by Marsaglia and Tsang's method, and comes down to a by a factor of u^(1/a).
func drawGamma(concentration *tensor.Tensor) gammaDraw {
	a := concentration.Detach()
	centre := a.Add(2. / 3)
	d := repeated(centre, rounds(0.049, a.DType()))
	t := tensor.RandnLike(d).Div(d.Sqrt().Mul(3)) // a candidate is d (1 + t)³, and its logarithm is NaN if that is negative
	log := t.Log1p()
	accepted := openUnit(d).Log().Lt(log.Sub(series(t, 1, -1./2, 1./3).Mul(t)).Mul(d).Mul(3))
	logRatio := firstAccepted(log, accepted).Mul(3).Add(openUnit(a).Log().Div(a))
	if !concentration.RequiresGrad() {
		return gammaDraw{centre, logRatio}
	}
	return gammaDraw{centre, logRatio.Retain().WithGradient(func(grad, logRatio *tensor.Tensor, in []*tensor.Tensor) []*tensor.Tensor {
		return []*tensor.Tensor{grad.Mul(gammaDraw{in[1], logRatio}.logSlope(in[0])), nil}
	}, concentration, centre)}
}

// logSlope returns how the logarithm of a sample z moves with its concentration a, while its quantile stays: implicit
// reparameterisation. With the distribution function F and the density f, that is -(∂F/∂a) / (z f), or
//
//	∫ (log z - ψ(a) + s) exp(a s - z expm1(s)) ds
//
// from 0 to either infinity. The side that leads away from the mode decays at once, and Gauss-Legendre quadrature gives it
// to rounding. The lower side is taken for a + 1, where it is short, and brought back by parts.
func (g gammaDraw) logSlope(a *tensor.Tensor) *tensor.Tensor {
	z := g.value()
	lower := z.Lt(a.Add(1))
	b := tensor.Where(lower, a.Add(1), a)
	excess := g.logRatio.Add(g.centre.Div(b).Log()).Add(logLessDigamma(b)) // log z - ψ(b)

	end := tailEnd(b.Detach(), z.Detach(), lower)
	along := func(v []float64) *tensor.Tensor {
		return constantAs(a.DType(), v, a.Device()).Reshape(slices.Concat([]int{len(v)}, slices.Repeat([]int{1}, a.Rank()))...)
	}
	nodes, weights := legendre()
	s := along(nodes).Mul(end)
	integral := excess.Add(s).Mul(b.Mul(s).Sub(z.Mul(s.Expm1())).Exp()).Mul(along(weights)).Sum(0).Mul(end)
	return tensor.Where(lower, z.Mul(integral).Sub(excess).Div(a), integral)
}

// legendre returns the nodes and weights of a quadrature from 0 to 1.
var legendre = sync.OnceValues(func() (nodes, weights []float64) {
	nodes, weights = make([]float64, 32), make([]float64, 32)
	quad.Legendre{}.FixedLocations(nodes, weights, 0, 1)
	return nodes, weights
})

// tailEnd returns an s, below 0 if lower and else above, beyond which exp(a s - z expm1(s)) is negligible.
func tailEnd(a, z, lower *tensor.Tensor) *tensor.Tensor {
	const depth = 36
	gap := z.Sub(a).Abs()
	// Below, the exponent is at most -gap u - z u² / (2 + u) for u = -s. Above, it is at most -gap s - z s² / 2, and one step of a fixed point tightens that.
	m := gap.Mul(2).Sub(depth)
	below := m.Add(m.Square().Add(a.Mul(8 * depth)).Sqrt()).RDiv(-4 * depth)
	above := gap.Add(gap.Square().Add(z.Mul(2 * depth)).Sqrt()).RDiv(2 * depth)
	return tensor.Where(lower, below, above.Mul(a).Add(depth).Div(z).Log1p())
}

// logLessDigamma returns log a - ψ(a), by its asymptotic series from where the two would cancel.
func logLessDigamma(a *tensor.Tensor) *tensor.Tensor {
	const far = 20
	r := a.Clamp(far, nil).Reciprocal()
	return tensor.Where(a.Lt(far), a.Log().Sub(a.Digamma()), series(r.Square(), 1./12, -1./120, 1./252, -1./240).Mul(r).Add(0.5).Mul(r))
}
