package distributions

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Transform is a differentiable map that has an inverse and keeps the shape.
type Transform interface {
	Forward(x *tensor.Tensor) *tensor.Tensor
	Inverse(y *tensor.Tensor) *tensor.Tensor
	// LogAbsDetJacobian returns log |dy/dx|, where y is Forward(x), in the shape of x.
	// A transform that mixes the elements of an event returns the log determinant, without the axes that it mixes.
	LogAbsDetJacobian(x, y *tensor.Tensor) *tensor.Tensor
}

// Transformed is the distribution of samples of base that have passed through the transforms in turn.
// It has no entropy, mean or variance. It panics if base is discrete.
func Transformed(base *Distribution, transforms ...Transform) *Distribution {
	d := derived("Transformed", base)
	if base.discrete {
		panic(tensor.Errorf("Transformed", "needs a density, but %s is discrete", base.name))
	}
	if slices.Contains(transforms, nil) {
		panic(tensor.Errorf("Transformed", "a transform is nil"))
	}
	transforms, d.key = slices.Clone(transforms), nil
	d.of = func(p []*tensor.Tensor) law {
		l := base.of(p)
		for _, t := range transforms {
			l = transformed{l, t, base.batch, base.event}
		}
		return l
	}
	return d
}

type transformed struct {
	base         law
	transform    Transform
	batch, event []int
}

func (t transformed) draw(shape []int, dtype tensor.DType) *tensor.Tensor {
	return t.forward(t.base.draw(shape, dtype))
}

func (t transformed) forward(x *tensor.Tensor) *tensor.Tensor {
	return sameShape(x, t.transform.Forward(x))
}

func sameShape(x, y *tensor.Tensor) *tensor.Tensor {
	if !slices.Equal(x.Shape(), y.Shape()) {
		panic(tensor.Errorf("Transformed", "a transform makes shape %v of %v; give the base's parameters the whole shape", tensor.Shape(y.Shape()), tensor.Shape(x.Shape())))
	}
	return y
}

func (t transformed) logProb(y *tensor.Tensor) *tensor.Tensor {
	shape, _ := broadcast(y.Shape(), slices.Concat(t.batch, t.event))
	y = y.Expand(shape...)
	x := sameShape(y, t.transform.Inverse(y))
	return t.base.logProb(x).Sub(t.logDet(x, y))
}

// logDet returns the logarithm of the factor by which the volume of each event grows.
func (t transformed) logDet(x, y *tensor.Tensor) *tensor.Tensor {
	log := t.transform.LogAbsDetJacobian(x, y)
	mixed := x.Rank() - log.Rank()
	if mixed < 0 || mixed > len(t.event) || !slices.Equal(log.Shape(), x.Shape()[:log.Rank()]) {
		panic(tensor.Errorf("Transformed", "LogAbsDetJacobian has shape %v for values of %v and events of %v; to mix more axes, use Independent on the base",
			tensor.Shape(log.Shape()), tensor.Shape(x.Shape()), tensor.Shape(t.event)))
	}
	return sumLast(log, len(t.event)-mixed)
}

func (transformed) entropy() *tensor.Tensor  { panic(noClosedForm("Entropy")) }
func (transformed) mean() *tensor.Tensor     { panic(noClosedForm("Mean")) }
func (transformed) variance() *tensor.Tensor { panic(noClosedForm("Variance")) }

func noClosedForm(method string) error {
	return tensor.Errorf(method, "a transformed distribution has no formula for it; estimate it from samples")
}

// drawWithLogProb finds the density of a sample on the way through the transforms.
func drawWithLogProb(l law, shape []int, dtype tensor.DType) (sample, logProb *tensor.Tensor) {
	switch l := l.(type) {
	case independent:
		sample, logProb = drawWithLogProb(l.law, shape, dtype)
		return sample, sumLast(logProb, l.axes)
	case transformed:
		x, logProb := drawWithLogProb(l.base, shape, dtype)
		sample = l.forward(x)
		return sample, logProb.Sub(l.logDet(x, sample))
	}
	sample = l.draw(shape, dtype)
	return sample, l.logProb(sample)
}

// Tanh squashes to between -1 and 1. Those two have no inverse, and are errors in [Distribution.LogProb].
// Since a sample may round to one of them, take its density from [Distribution.RSampleWithLogProb].
func Tanh() Transform { return tanh{} }

type tanh struct{}

func (tanh) Forward(x *tensor.Tensor) *tensor.Tensor { return x.Tanh() }

func (tanh) Inverse(y *tensor.Tensor) *tensor.Tensor {
	return y.Assert(y.Abs().Lt(1), "Tanh", "a value must be strictly between -1 and 1; for the density of a sample, use RSampleWithLogProb").Atanh()
}

func (tanh) LogAbsDetJacobian(x, _ *tensor.Tensor) *tensor.Tensor {
	return x.Add(x.Mul(-2).Softplus()).RSub(math.Ln2).Mul(2)
}

// Sigmoid squashes to between 0 and 1. As in PyTorch, its inverse takes those two as the nearest numbers inside.
func Sigmoid() Transform { return sigmoid{} }

type sigmoid struct{}

func (sigmoid) Forward(x *tensor.Tensor) *tensor.Tensor { return x.Sigmoid() }

func (sigmoid) Inverse(y *tensor.Tensor) *tensor.Tensor {
	tiny, eps := limits(y.DType())
	y = unitInterval.value("Sigmoid", y).Clamp(tiny, 1-eps)
	return y.Log().Sub(y.Neg().Log1p())
}

func (sigmoid) LogAbsDetJacobian(x, _ *tensor.Tensor) *tensor.Tensor {
	return x.LogSigmoid().Add(x.Neg().LogSigmoid())
}

// Exp is the exponential function.
func Exp() Transform { return exp{} }

type exp struct{}

func (exp) Forward(x *tensor.Tensor) *tensor.Tensor              { return x.Exp() }
func (exp) Inverse(y *tensor.Tensor) *tensor.Tensor              { return positive.value("Exp", y).Log() }
func (exp) LogAbsDetJacobian(x, _ *tensor.Tensor) *tensor.Tensor { return x }

// Affine maps x to loc + scale × x. Each is a Go number, or a tensor that broadcasts to the shape of x.
func Affine(loc, scale any) Transform { return affine{loc, scale} }

type affine struct{ loc, scale any }

func (a affine) Forward(x *tensor.Tensor) *tensor.Tensor { return x.Mul(a.scale).Add(a.loc) }
func (a affine) Inverse(y *tensor.Tensor) *tensor.Tensor { return y.Sub(a.loc).Div(a.scale) }

func (a affine) LogAbsDetJacobian(x, _ *tensor.Tensor) *tensor.Tensor {
	scale := tensor.OnesLike(x).Mul(a.scale).Abs()
	return scale.Assert(scale.Gt(0), "Affine", "scale must not be 0 or NaN").Log()
}
