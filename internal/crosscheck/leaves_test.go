package crosscheck

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/quant"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func (p *program) leaf(name string, draw func(data, sizes *rand.Rand) T) *value {
	return p.add(&value{T: draw(random(0), random(0)), name: name, draw: draw})
}

// noise is drawn once, since that takes longer than most programs do.
var noise = func() []float32 {
	r, all := random(0), make([]float32, 5*maxSize)
	for i := range all {
		all[i] = float32(r.NormFloat64())
	}
	return all
}()

func normal(r *rand.Rand, deviation float64, shape ...int) T {
	count := graph.Count(shape)
	if count > 4*maxSize {
		panic(graph.Errorf("normal", "too large"))
	}
	elements := slices.Clone(noise[r.IntN(maxSize):][:count])
	for i := range elements {
		elements[i] *= float32(deviation)
	}
	return tensor.New(elements).Reshape(shape...)
}

func (p *program) normal(deviation float64, shape ...int) *value {
	return p.leaf("normal", func(data, _ *rand.Rand) T { return normal(data, deviation, shape...) })
}

// integers are from low to high. They may be lengths, so they stay the same when a program is tried on other data.
func (p *program) integers(low, high int, shape ...int) *value {
	return p.leaf(fmt.Sprint("integers ", low, high), func(_, sizes *rand.Rand) T {
		elements := make([]int, graph.Count(shape))
		for i := range elements {
			elements[i] = low + sizes.IntN(high-low+1)
		}
		return tensor.New(elements).Reshape(shape...)
	})
}

// weight returns a factor for a sum of so many terms. It may be stored transposed, or narrow.
func (p *program) weight(terms int, shape ...int) *value {
	deviation, last := 1/math.Sqrt(float64(terms)), len(shape)-1
	switch kind := p.IntN(12); {
	case kind < 3 && last > 0:
		axis := p.IntN(last)
		shape = slices.Clone(shape)
		shape[axis], shape[last] = shape[last], shape[axis]
		return p.unary(p.normal(deviation, shape...), func(w T) T { return w.Transpose(axis, last) }, "transpose", axis)
	case kind == 3 && !p.gradients:
		return p.halfWeight(deviation, shape...)
	case kind == 4 && shape[last]%32 == 0:
		blocks := graph.Count(shape) / 32
		levels := p.leaf("levels", func(data, _ *rand.Rand) T { return normal(data, 16, blocks, 32).Cast(tensor.Int8) })
		return p.binary(levels, p.normal(deviation/16, blocks, 1), func(q, scale T) T { return q.Mul(scale).Reshape(shape...) }, "dequantise")
	}
	return p.normal(deviation, shape...)
}

func (p *program) halfWeight(deviation float64, shape ...int) *value {
	half := pick(p, tensor.Float16, tensor.BFloat16)
	narrow := p.leaf("half", func(data, _ *rand.Rand) T { return normal(data, deviation, shape...).Cast(half) })
	return p.binary(narrow, p.trunk[0], func(w, like T) T { return w.Cast(like.DType()) }, "widen")
}

// packedWeight returns a matrix that is stored as nn.Quantize leaves it. If exact is set its scales are powers of two,
// so that a GPU loses nothing by rounding it to BFloat16, as it does for many rows.
func (p *program) packedWeight(rows, terms int, exact bool) *value {
	bits := pick(p, 4, 8)
	packed := p.leaf("packed", func(data, _ *rand.Rand) T {
		blocks := quant.Pack(normal(data, 1/math.Sqrt(float64(terms)), rows, terms), bits)
		if !exact {
			return blocks
		}
		return tensor.Cat(2, blocks.Narrow(2, 0, 1).And(0), blocks.Narrow(2, 1, 1).And(0xfc), blocks.Narrow(2, 2, blocks.Dim(2)-2))
	})
	return p.binary(packed, p.trunk[0], func(w, like T) T { return quant.Unpack(w).Cast(like.DType()) }, "unpack", bits)
}
