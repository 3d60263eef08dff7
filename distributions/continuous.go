package distributions

import (
	"math"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// Normal has the mean loc and the standard deviation scale.
func Normal(loc, scale any) *Distribution {
	return family("Normal", func(p []*tensor.Tensor) law { return normal{p[0], p[1]} },
		argument{"loc", loc, anyReal}, argument{"scale", scale, positive})
}

type normal struct{ loc, scale *tensor.Tensor }

func (n normal) draw(shape []int, _ tensor.DType) *tensor.Tensor {
	return tensor.RandnLike(repeated(n.loc, shape...)).Mul(n.scale).Add(n.loc)
}

func (n normal) logProb(x *tensor.Tensor) *tensor.Tensor {
	z := anyReal.value("Normal", x).Sub(n.loc).Div(n.scale)
	return z.Square().Mul(-0.5).Sub(n.scale.Log()).Sub(logSqrt2Pi)
}

func (n normal) entropy() *tensor.Tensor  { return n.scale.Log().Add(0.5 + logSqrt2Pi) }
func (n normal) mean() *tensor.Tensor     { return n.loc }
func (n normal) variance() *tensor.Tensor { return n.scale.Square() }

// LogNormal is the distribution of the exponential of a [Normal] with these parameters.
func LogNormal(loc, scale any) *Distribution {
	return family("LogNormal", func(p []*tensor.Tensor) law { return logNormal{normal{p[0], p[1]}} },
		argument{"loc", loc, anyReal}, argument{"scale", scale, positive})
}

type logNormal struct{ log normal }

func (n logNormal) draw(shape []int, dtype tensor.DType) *tensor.Tensor {
	tiny, _ := limits(dtype)
	return n.log.draw(shape, dtype).Exp().Clamp(tiny, nil)
}

func (n logNormal) logProb(x *tensor.Tensor) *tensor.Tensor {
	log := positive.value("LogNormal", x).Log()
	return n.log.logProb(log).Sub(log)
}

func (n logNormal) entropy() *tensor.Tensor { return n.log.entropy().Add(n.log.loc) }
func (n logNormal) mean() *tensor.Tensor    { return n.log.variance().Div(2).Add(n.log.loc).Exp() }

func (n logNormal) variance() *tensor.Tensor {
	return n.log.variance().Expm1().Mul(n.mean().Square())
}

// Uniform is even from low up to but not including high.
func Uniform(low, high any) *Distribution {
	const name, complaint = "Uniform", "low must be below high"
	a, isNumber := number(low)
	if b, ok := number(high); ok && isNumber && a >= b {
		panic(tensor.Errorf(name, "%s, but they are %v and %v", complaint, low, high))
	}
	return family(name, func(p []*tensor.Tensor) law {
		ordered := p[0].Lt(p[1])
		return uniform{p[0].Assert(ordered, name, complaint), p[1].Assert(ordered, name, complaint)}
	}, argument{"low", low, anyReal}, argument{"high", high, anyReal})
}

type uniform struct{ low, high *tensor.Tensor }

func (u uniform) width() *tensor.Tensor { return u.high.Sub(u.low) }

func (u uniform) draw(shape []int, dtype tensor.DType) *tensor.Tensor {
	x := tensor.RandLike(repeated(u.low, shape...)).Mul(u.width()).Add(u.low)
	return tensor.Where(x.Cast(dtype).Lt(u.high), x, u.low) // what rounds up to high wraps around
}

func (u uniform) logProb(x *tensor.Tensor) *tensor.Tensor {
	width := u.width().Assert(x.Ge(u.low).And(x.Le(u.high)), "Uniform", "a value must be from low to high")
	return cast(x.Lt(u.high), x.DType()).Log().Sub(width.Log())
}

func (u uniform) entropy() *tensor.Tensor  { return u.width().Log() }
func (u uniform) mean() *tensor.Tensor     { return u.low.Add(u.high).Div(2) }
func (u uniform) variance() *tensor.Tensor { return u.width().Square().Div(12) }

// Exponential has the mean 1 / rate.
func Exponential(rate any) *Distribution {
	return family("Exponential", func(p []*tensor.Tensor) law { return exponential{p[0]} }, argument{"rate", rate, positive})
}

type exponential struct{ rate *tensor.Tensor }

func (e exponential) draw(shape []int, _ tensor.DType) *tensor.Tensor {
	return openUnit(repeated(e.rate, shape...)).Log().Neg().Div(e.rate)
}

func (e exponential) logProb(x *tensor.Tensor) *tensor.Tensor {
	return e.rate.Log().Sub(e.rate.Mul(nonNegative.value("Exponential", x)))
}

func (e exponential) entropy() *tensor.Tensor  { return e.rate.Log().RSub(1) }
func (e exponential) mean() *tensor.Tensor     { return e.rate.Reciprocal() }
func (e exponential) variance() *tensor.Tensor { return e.mean().Square() }

// Laplace has a density in proportion to exp(-|x - loc| / scale).
func Laplace(loc, scale any) *Distribution {
	return family("Laplace", func(p []*tensor.Tensor) law { return laplace{p[0], p[1]} },
		argument{"loc", loc, anyReal}, argument{"scale", scale, positive})
}

type laplace struct{ loc, scale *tensor.Tensor }

func (l laplace) draw(shape []int, _ tensor.DType) *tensor.Tensor {
	_, eps := limits(l.loc.DType())
	u := tensor.RandLike(repeated(l.loc, shape...)).Mul(2).Sub(1 - eps/2) // even about 0, and never -1 or 1
	return u.Abs().Neg().Log1p().CopySign(u).Mul(l.scale).Add(l.loc)
}

func (l laplace) logProb(x *tensor.Tensor) *tensor.Tensor {
	return anyReal.value("Laplace", x).Sub(l.loc).Abs().Div(l.scale).Add(l.scale.Mul(2).Log()).Neg()
}

func (l laplace) entropy() *tensor.Tensor  { return l.scale.Mul(2).Log().Add(1) }
func (l laplace) mean() *tensor.Tensor     { return l.loc }
func (l laplace) variance() *tensor.Tensor { return l.scale.Square().Mul(2) }

// StudentT is Student's t distribution with df degrees of freedom, times scale, plus loc.
func StudentT(df, loc, scale any) *Distribution {
	return family("StudentT", func(p []*tensor.Tensor) law { return studentT{p[0], p[1], p[2]} },
		argument{"df", df, positive}, argument{"loc", loc, anyReal}, argument{"scale", scale, positive})
}

type studentT struct{ df, loc, scale *tensor.Tensor }

func (s studentT) draw(shape []int, _ tensor.DType) *tensor.Tensor {
	half := repeated(s.df.Div(2), shape...)
	logVariance := half.Log().Sub(drawGamma(half).log())
	return tensor.RandnLike(half).Mul(logVariance.Div(2).Exp()).Mul(s.scale).Add(s.loc)
}

// logNormalizer returns the logarithm of scale √df B(df/2, 1/2). From where its gamma functions would cancel, it is their asymptotic series.
func (s studentT) logNormalizer() *tensor.Tensor {
	const far = 40
	near, r := s.df.Clamp(nil, far).Div(2), s.df.Clamp(far, nil).Reciprocal()
	exact := near.Lgamma().Sub(near.Add(0.5).Lgamma()).Add(near.Log().Div(2))
	asymptotic := series(r.Square(), 1./4, -1./24, 1./20, -17./112).Mul(r)
	return tensor.Where(s.df.Lt(far), exact, asymptotic).Add(s.scale.Log()).Add(logSqrt2Pi)
}

func (s studentT) logProb(x *tensor.Tensor) *tensor.Tensor {
	z := anyReal.value("StudentT", x).Sub(s.loc).Div(s.scale)
	return z.Square().Div(s.df).Log1p().Mul(s.df.Add(1)).Div(-2).Sub(s.logNormalizer())
}

func (s studentT) entropy() *tensor.Tensor {
	low, high := s.df.Div(2), s.df.Add(1).Div(2)
	gap := s.df.Reciprocal().Log1p().Sub(logLessDigamma(high)).Add(logLessDigamma(low)) // ψ(high) - ψ(low)
	return high.Mul(gap).Add(s.logNormalizer())
}

func (s studentT) mean() *tensor.Tensor { return tensor.Where(s.df.Gt(1), s.loc, math.NaN()) }

func (s studentT) variance() *tensor.Tensor {
	df := tensor.Where(s.df.Gt(2), s.df, 3)
	return s.scale.Square().Mul(df).Div(df.Sub(2)).MaskedFill(s.df.Le(2), inf).MaskedFill(s.df.Le(1), math.NaN())
}
