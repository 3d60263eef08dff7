package distributions

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// Independent takes the last axes of the batch of base as part of one event, so that log densities and entropies are added up over them.
// Independent(Normal(loc, scale), 1) is a multivariate normal with a diagonal covariance.
func Independent(base *Distribution, axes int) *Distribution {
	d := derived("Independent", base)
	split := len(base.batch) - axes
	if axes < 0 || split < 0 {
		panic(tensor.Errorf("Independent", "cannot take %d axes from the batch of %v", axes, base))
	}
	d.batch, d.event = base.batch[:split], slices.Concat(base.batch[split:], base.event)
	d.of = func(p []*tensor.Tensor) law { return independent{base.of(p), axes} }
	if base.key != nil {
		d.key = [2]any{base.key, axes}
	}
	return d
}

// derived returns a copy of base to build another distribution on.
func derived(name string, base *Distribution) *Distribution {
	if base == nil || base.of == nil {
		panic(tensor.Errorf(name, "needs a distribution"))
	}
	d := *base
	d.name = name + " " + base.name
	return &d
}

type independent struct {
	law
	axes int
}

func (i independent) logProb(x *tensor.Tensor) *tensor.Tensor {
	return sumLast(i.law.logProb(x), i.axes)
}
func (i independent) entropy() *tensor.Tensor { return sumLast(i.law.entropy(), i.axes) }
