package crosscheck

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// A layer keeps its results near 1 in size. If it does not fit x, it returns nil or panics as an op does.
type layer = func(p *program, x *value) *value

// A program takes most of its layers from one family.
var families = [][]layer{
	{convolution, convolution, convolution, convolution, window, pool, norm, activation, residual, resize},
	{attention, attention, linear, linear, quantised, norm, activation, residual, softmax, cache, recurrence},
	{linear, einsum, einsum, sandwich, sandwich, reshape, softmax, softmax, mask, limitedSum, reduce, residual, activation, gram},
	{move, move, crop, reshape, cat, index, route, window, outer, typed, typed, reduce, linear, convolution, mask, residual},
}

// withRank merges or splits axes until x has so many.
func (p *program) withRank(x *value, rank int) *value {
	shape := x.Shape()
	for len(shape) > rank {
		i := p.IntN(len(shape) - 1)
		shape = slices.Replace(shape, i, i+2, shape[i]*shape[i+1])
	}
	for len(shape) < rank {
		i := min(p.remembered(1+slices.Index(shape, slices.Max(shape))), len(shape)) - 1
		d := p.divisor(shape[i])
		shape = slices.Replace(shape, i, i+1, d, shape[i]/d)
	}
	return p.unary(x, func(x T) T { return x.Reshape(shape...) }, "reshape")
}

func (p *program) permuted(x *value) *value {
	order := p.Perm(x.Rank())
	return p.unary(x, func(x T) T { return x.Permute(order...) }, "permute", order)
}

// broadcast returns a shape that broadcasts to the given one.
func (p *program) broadcast(shape []int) []int {
	for i := range shape {
		shape[i] = pick(p, 1, shape[i])
	}
	return shape
}

// width returns how many results to make of each run of so many terms of x.
func (p *program) width(x *value, terms, most int) int {
	return p.size(min(most, maxProducts/x.Size(), maxSize/2*terms/x.Size()))
}

// rounded does an op on halves, in some programs. The oracle only rounds to them.
func (p *program) rounded(op func(in ...T) T) func(in ...T) T {
	half := pick(p, tensor.Float16, tensor.BFloat16)
	if p.oneIn(2) || !p.halves {
		return op
	}
	return func(in ...T) T {
		wide := in[0].DType()
		for i, x := range in {
			if x.DType() == wide {
				if in[i] = x.Cast(half); wide == tensor.Float64 {
					in[i] = in[i].Cast(wide).Realize()
				}
			}
		}
		return op(in...).Cast(half).Cast(wide)
	}
}

// untied adds noise where equal elements would leave the gradient of a maximum to rounding.
func (p *program) untied(x *value) *value {
	if !p.gradients || x.draw != nil {
		return x
	}
	return p.binary(x, p.normal(1, x.Shape()...), func(x, y T) T { return x.Add(y) }, "add")
}
