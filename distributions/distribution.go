// Package distributions has probability distributions over tensors, as torch.distributions does: samples, log densities,
// entropies and KL divergences, with gradients, on any device and in jitted functions.
//
// A parameter or a value is a tensor, a Go number, or what [tensor.New] takes. Parameters broadcast to a batch of distributions.
// A distribution holds the tensors that it is given, so it follows one that an optimizer updates.
//
// A wrong shape, or a Go number that is no valid parameter, panics at the call with a [*tensor.Error]. An invalid element
// of a tensor, or a value outside the support, is such an error when a result that depends on it is computed.
package distributions

import (
	"fmt"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Distribution is a batch of distributions of one family. It is safe for concurrent use.
type Distribution struct {
	name         string
	batch, event []int
	dtype        tensor.DType // of results
	device       string
	parameters   []parameter
	of           func(p []*tensor.Tensor) law // of the checked parameters

	key              any  // tells of from others, or is nil if that depends on more than the parameters
	discrete, labels bool // labels are values that stay integers
}

// A law is the formulas of a family, at parameters that are checked, in Float32 or Float64, and of one batch shape.
type law interface {
	// draw returns samples of (shape, batch, event) that will still be in the support when they are cast to dtype.
	draw(shape []int, dtype tensor.DType) *tensor.Tensor
	logProb(x *tensor.Tensor) *tensor.Tensor
	entropy() *tensor.Tensor
	mean() *tensor.Tensor
	variance() *tensor.Tensor
}

// BatchShape returns the shape of the batch, which is that of [Distribution.Entropy].
func (d *Distribution) BatchShape() []int { return append([]int{}, d.batch...) }

// EventShape returns the shape of one value of one distribution, which is empty if that is a number.
func (d *Distribution) EventShape() []int { return append([]int{}, d.event...) }

// String returns the name of the family, and the shapes.
func (d *Distribution) String() string {
	return fmt.Sprintf("%s(batch %v, event %v)", d.name, tensor.Shape(d.batch), tensor.Shape(d.event))
}

// Sample draws values without history. Their shape is the given one, then the batch's, then an event's.
func (d *Distribution) Sample(shape ...int) *tensor.Tensor {
	return d.compute(d.drawing("Sample", shape), func(l law) *tensor.Tensor { return l.draw(shape, d.dtype).Detach() }).Retain()
}

// RSample is [Distribution.Sample] with gradients for the parameters. It panics if the distribution is discrete.
func (d *Distribution) RSample(shape ...int) *tensor.Tensor {
	d.needRSample("RSample")
	return d.compute(d.drawing("RSample", shape), func(l law) *tensor.Tensor { return l.draw(shape, d.dtype) }).Retain()
}

// RSampleWithLogProb returns [Distribution.RSample] and its [Distribution.LogProb]. It inverts no [Transform],
// so the density is right even where [Tanh] has rounded a sample to 1.
func (d *Distribution) RSampleWithLogProb(shape ...int) (sample, logProb *tensor.Tensor) {
	d.needRSample("RSampleWithLogProb")
	d.drawing("RSampleWithLogProb", shape)
	sample, logProb = drawWithLogProb(d.law(), shape, d.dtype)
	return rounded(sample, d.dtype).Retain(), rounded(logProb, d.dtype)
}

// HasRSample reports whether gradients can pass through samples.
func (d *Distribution) HasRSample() bool { return !d.discrete }

func (d *Distribution) needRSample(method string) {
	if d.discrete {
		panic(tensor.Errorf(method, "no gradient passes through samples of %s, which is discrete; use Sample and LogProb", d.name))
	}
}

// drawing checks the shape of a draw, and returns a name for that draw.
func (d *Distribution) drawing(method string, shape []int) string {
	if len(shape) == 0 {
		return method
	}
	if slices.Min(shape) < 0 {
		panic(tensor.Errorf(method, "cannot draw a shape of %v from %s", tensor.Shape(shape), d.name))
	}
	return method + tensor.Shape(shape).String()
}

// LogProb returns the logarithm of the density, or of the probability, of each event in value.
// The shape of value ends in that of an event, and the rest broadcasts with the batch's.
func (d *Distribution) LogProb(value any) *tensor.Tensor {
	const op = "LogProb"
	x, isTensor := value.(*tensor.Tensor)
	switch {
	case value == nil, isTensor && x == nil:
		panic(tensor.Errorf(op, "the value is nil"))
	case isTensor:
	case d.labels:
		x = constant(value, d.device)
	default:
		x = constantAs(working(d.dtype), value, d.device)
	}
	shape, split := x.Shape(), max(x.Rank()-len(d.event), 0)
	if _, ok := broadcast(shape[:split], d.batch); !ok || !slices.Equal(shape[split:], d.event) {
		panic(tensor.Errorf(op, "a value of shape %v does not fit %v", tensor.Shape(shape), d))
	}
	results := *d
	if isTensor {
		results.dtype = wider(d.dtype, x.DType())
	}
	return results.compute(op, func(l law) *tensor.Tensor {
		if d.labels {
			return l.logProb(x)
		}
		return l.logProb(x.Cast(working(results.dtype)))
	}, x)
}

// Entropy returns the entropy of each distribution of the batch, in nats. It panics for one that is [Transformed].
func (d *Distribution) Entropy() *tensor.Tensor { return d.summary("Entropy", law.entropy) }

// Mean returns the mean, which is NaN where there is none. It panics for a distribution that is [Transformed].
func (d *Distribution) Mean() *tensor.Tensor { return d.summary("Mean", law.mean) }

// Variance returns the variance of each element of an event. It panics for a distribution that is [Transformed].
func (d *Distribution) Variance() *tensor.Tensor { return d.summary("Variance", law.variance) }

// Stddev returns the square root of [Distribution.Variance].
func (d *Distribution) Stddev() *tensor.Tensor {
	return d.summary("Stddev", func(l law) *tensor.Tensor { return l.variance().Sqrt() })
}

func (d *Distribution) summary(method string, formula func(law) *tensor.Tensor) *tensor.Tensor {
	return d.compute(method, func(l law) *tensor.Tensor { return d.vouched(formula(l)) })
}

// vouched returns y with the checks of all the parameters, for a formula that may not use them all.
func (d *Distribution) vouched(y *tensor.Tensor) *tensor.Tensor {
	for _, p := range d.parameters {
		y = p.check(y, p.tensor.Cast(working(d.dtype)))
	}
	return y
}

// A call is the key under which a jitted function memoizes a method.
type call struct {
	family any
	method string
}

// compute returns a formula of the parameters' present values and of the further inputs.
func (d *Distribution) compute(method string, formula func(law) *tensor.Tensor, inputs ...*tensor.Tensor) *tensor.Tensor {
	build := func() []*tensor.Tensor { return []*tensor.Tensor{rounded(formula(d.law()), d.dtype)} }
	if d.key == nil {
		return build()[0]
	}
	for _, p := range d.parameters {
		inputs = append(inputs, p.tensor)
	}
	return tensor.Memoize(call{d.key, method}, build, inputs...)[0]
}

func (d *Distribution) law() law {
	values := make([]*tensor.Tensor, len(d.parameters))
	for i, p := range d.parameters {
		x := cast(p.tensor, working(d.dtype))
		if values[i] = p.check(x, x); p.shape != nil {
			values[i] = values[i].Expand(p.shape...)
		}
	}
	return d.of(values)
}
