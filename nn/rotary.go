package nn

import (
	"math"
	"slices"
	"sync"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// Rotary encodes positions by turning pairs of features, as in RoFormer and Llama.
type Rotary struct {
	// Frequencies holds the angle a position by which each pair turns. A model may rescale them before it runs.
	Frequencies []float64
	// Gain multiplies the features that are turned, unless it is 0.
	Gain float64

	opts  options
	hooks Hooks
	made  sync.Map // the madeRates of each ratesKey; the JIT does not look inside a sync.Map for changes
}

// NewRotary returns a Rotary for the first dim features of a head, in which pair i has the frequency
// base^(-2i/dim). The usual base is 10000. It takes Interleaved.
func NewRotary(dim int, base float64, opts ...Option) *Rotary {
	if dim < 2 || dim%2 != 0 || !(base > 0) {
		panic(tensor.Errorf("NewRotary", "needs an even number of features and a positive base, not %d and %v", dim, base))
	}
	l := &Rotary{opts: accept("NewRotary", opts, "Interleaved")}
	for i := 0; i < dim; i += 2 {
		l.Frequencies = append(l.Frequencies, math.Pow(base, -float64(i)/float64(dim)))
	}
	return l
}

// Forward turns x, which is (..., time, features), for the positions 0, 1, 2 and so on.
func (l *Rotary) Forward(x *tensor.Tensor) *tensor.Tensor {
	return l.At(x, tensor.Arange(x.Dim(-2)).To(x.Device()))
}

// At turns x, which is (..., time, features), for positions that broadcast against (..., time).
func (l *Rotary) At(x, positions *tensor.Tensor) *tensor.Tensor {
	type rotation struct {
		rates *tensor.Tensor
		gain  float64
	}
	return l.hooks.Call(x, func(x *tensor.Tensor) *tensor.Tensor {
		rates := l.rates(max(x.DType(), tensor.Float32), x.Device())
		return memoized(rotation{rates, l.Gain}, func() *tensor.Tensor { return l.turn(x, positions, rates) }, x, positions, rates)
	})
}

func (l *Rotary) turn(x, positions, rates *tensor.Tensor) *tensor.Tensor {
	pairs := len(l.Frequencies)
	if x.Dim(-1) < 2*pairs {
		panic(tensor.Errorf("Rotary", "input %s has fewer than %d features", shapeOf(x), 2*pairs))
	}
	if !x.DType().IsFloat() {
		panic(tensor.Errorf("Rotary", "needs floats, not %v", x.DType()))
	}
	wide := rates.DType()
	angles := positions.Cast(wide).Unsqueeze(-1).Mul(rates)

	axis, split := -2, []int{2, pairs}
	if l.opts.has("Interleaved") {
		axis, split = -1, []int{pairs, 2}
	}
	features := x.Narrow(-1, 0, 2*pairs).Cast(wide)
	partners := features.Unflatten(-1, split...).Flip(axis).Reshape(features.Shape()...)
	cos, sin := angles.Cos(), angles.Sin()
	if l.Gain != 0 && l.Gain != 1 {
		cos, sin = cos.Mul(l.Gain), sin.Mul(l.Gain)
	}
	turned := features.Mul(cos).Add(partners.Mul(sin)).Reshape(features.Shape()...).Cast(x.DType())
	if rest := x.Dim(-1) - 2*pairs; rest > 0 {
		return tensor.Cat(-1, turned, x.Narrow(-1, 2*pairs, rest))
	}
	return turned
}

// rates returns the frequency of each feature, negated for the first of a pair. It gives the same
// tensor as last time if it can, so that layers which share a Rotary and positions share the sines too.
func (l *Rotary) rates(dtype tensor.DType, device string) *tensor.Tensor {
	key := ratesKey{dtype, device}
	if last, ok := l.made.Load(key); ok && slices.Equal(last.(madeRates).frequencies, l.Frequencies) {
		return last.(madeRates).rates
	}
	pairs := len(l.Frequencies)
	rates := make([]float64, 2*pairs)
	for i, f := range l.Frequencies {
		if l.opts.has("Interleaved") {
			rates[2*i], rates[2*i+1] = -f, f
		} else {
			rates[i], rates[pairs+i] = -f, f
		}
	}
	// Another goroutine is outside any trace, so a jitted function's first call reads the tensor as its later ones do.
	made, err := madeRates{frequencies: slices.Clone(l.Frequencies)}, make(chan error)
	go func() { err <- tensor.Try(func() { made.rates = tensor.NewAs(dtype, rates).To(device) }) }()
	if err := <-err; err != nil {
		panic(err)
	}
	l.made.Store(key, made)
	return made.rates
}

type ratesKey struct {
	dtype  tensor.DType
	device string
}

type madeRates struct {
	frequencies []float64
	rates       *tensor.Tensor
}
