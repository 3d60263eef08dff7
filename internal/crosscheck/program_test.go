package crosscheck

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/tensor"
)

type T = *tensor.Tensor

const (
	maxSize     = 1 << 20 // elements in a value
	maxProducts = 1 << 27 // in a contraction
)

// A value is a leaf, which is drawn, or an op on earlier values.
type value struct {
	T    // never computed: it gives the shape
	name string
	draw func(data, sizes *rand.Rand) T
	op   func(in ...T) T
	in   []*value

	output bool
	early  bool   // it is realized before the rest is written
	next   *value // what is assigned to a leaf at the end of each call
}

// A program is grown a layer at a time. Each layer has a seed of its own and fits any input, so any may be left out.
type program struct {
	*rand.Rand
	values []*value
	trunk  []*value // the input, and the result of each layer

	halves, gradients, descends, jitted bool
	piecemeal                           bool // each result has a plan of its own
	spoilt                              bool // some leaves have a NaN
}

func newProgram(seed uint64, layerSeeds []uint64) *program {
	p := &program{Rand: random(seed)}
	p.halves, p.gradients, p.descends, p.jitted = p.oneIn(6), p.oneIn(2), p.oneIn(2), p.oneIn(3)
	p.trunk = []*value{p.normal(1, p.inputShape()...)}
	family := pick(p, families...)
	p.piecemeal, p.spoilt = p.oneIn(4), p.oneIn(4)
	for _, seed := range layerSeeds {
		p.Rand = random(seed)
		x, layers := p.trunk[len(p.trunk)-1], family
		if p.oneIn(7) {
			x.output, x = true, pick(p, p.trunk...)
		}
		if p.oneIn(2) {
			layers = pick(p, families...)
		}
		count, isOutput := len(p.values), p.oneIn(10)
		var y *value
		if tensor.Try(func() { y = pick(p, layers...)(p, x) }) != nil || y == nil || y.Size() < 2 || y.Size() > maxSize ||
			slices.ContainsFunc(p.values[count:], func(v *value) bool { return v.Size() > 4*maxSize }) {
			p.values = p.values[:count] // the layer does not fit
			continue
		}
		if isOutput {
			pick(p, p.values[count-1:]...).output = true
		}
		y.early = y.early || p.oneIn(12)
		p.trunk = append(p.trunk, y)
	}
	p.trunk[len(p.trunk)-1].output = true
	return p
}

func random(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func pick[E any](p *program, from ...E) E { return from[p.IntN(len(from))] }

func (p *program) oneIn(n int) bool { return p.IntN(n) == 0 }

// size returns a length of up to most: round, next to round, or any.
func (p *program) size(most int) int {
	most = max(most, 1)
	n := most/4 + 1 + p.IntN(most-most/4)
	if unit := pick(p, 1, 1, 8, 16, 16, 32, 64); n > unit {
		n = n/unit*unit + pick(p, 0, 0, 0, 0, 1, -1)
	}
	if p.oneIn(12) {
		n = 1 + p.IntN(9)
	}
	return min(max(n, 1), most)
}

func (p *program) inputShape() []int {
	if p.oneIn(25) { // so many tiles that a gradient by Winograd's method takes them in turns
		return []int{3 + p.IntN(2), pick(p, 16, 24, 32), 88 + p.IntN(3), 88 + p.IntN(3)}
	}
	switch p.IntN(6) {
	case 0:
		return []int{p.size(pick(p, 4, 100, 1500)), p.size(pick(p, 64, 600))}
	case 1:
		return []int{p.size(pick(p, 2, 40)), p.size(9000)}
	case 2:
		return []int{p.size(6), p.size(400), p.size(128)}
	case 3:
		return []int{p.size(3), p.size(8), p.size(260), p.size(64)}
	case 4:
		return []int{p.size(3), p.size(32), p.size(9), p.size(14), p.size(20)}
	}
	return []int{p.size(6), p.size(96), p.size(36), p.size(36)}
}

func (p *program) leaf(name string, draw func(data, sizes *rand.Rand) T) *value {
	p.values = append(p.values, &value{T: draw(random(0), random(0)), name: name, draw: draw})
	return p.values[len(p.values)-1]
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
		half := pick(p, tensor.Float16, tensor.BFloat16)
		narrow := p.leaf("half", func(data, _ *rand.Rand) T { return normal(data, deviation, shape...).Cast(half) })
		return p.binary(narrow, p.trunk[0], func(w, like T) T { return w.Cast(like.DType()) }, "widen")
	case kind == 4 && shape[last]%32 == 0:
		blocks := graph.Count(shape) / 32
		levels := p.leaf("levels", func(data, _ *rand.Rand) T { return normal(data, 16, blocks, 32).Cast(tensor.Int8) })
		return p.binary(levels, p.normal(deviation/16, blocks, 1), func(q, scale T) T { return q.Mul(scale).Reshape(shape...) }, "dequantise")
	}
	return p.normal(deviation, shape...)
}

func (p *program) apply(in []*value, op func(in ...T) T, name ...any) *value {
	v := &value{name: strings.TrimSpace(fmt.Sprintln(name...)), op: op, in: in}
	v.T = v.on(func(x *value) T { return x.T })
	p.values = append(p.values, v)
	return v
}

func (p *program) unary(x *value, op func(T) T, name ...any) *value {
	return p.apply([]*value{x}, func(in ...T) T { return op(in[0]) }, name...)
}

func (p *program) binary(x, y *value, op func(x, y T) T, name ...any) *value {
	return p.apply([]*value{x, y}, func(in ...T) T { return op(in[0], in[1]) }, name...)
}

// on does the op of v on what stands for its inputs.
func (v *value) on(standIn func(*value) T) T {
	var in []T
	for _, x := range v.in {
		in = append(in, standIn(x))
	}
	return v.op(in...)
}

func (p *program) String() string {
	text := fmt.Sprintf("gradients %v, descends %v, jitted %v, piecemeal %v, spoilt %v\n", p.gradients, p.descends, p.jitted, p.piecemeal, p.spoilt)
	for i, v := range p.values {
		text += fmt.Sprintf("v%d %v = %s", i, v.Shape(), v.name)
		for _, x := range v.in {
			text += fmt.Sprintf(" v%d", slices.Index(p.values, x))
		}
		if v.output {
			text += ", an output"
		}
		if v.early {
			text += ", early"
		}
		text += "\n"
	}
	return text
}
