package crosscheck

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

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
	key  string // the same for a value of the same shape in the same place, in the programs of a series
	draw func(data, sizes *rand.Rand) T
	op   func(in ...T) T
	in   []*value

	output bool
	early  bool   // it is realized before the rest is written
	next   *value // what is assigned to a leaf at the end of each call
}

// A manner is how a program is run.
type manner struct {
	halves, gradients, descends, jitted bool
	frozen                              bool // if it is jitted, it is with jit.Frozen
	piecemeal                           bool // each result has a plan of its own
	spoilt                              bool // some leaves have a NaN
}

// A design is all that decides a program but for its sizes. Each layer has a seed of its own and fits any input, so any may be left out.
type design struct {
	manner
	aimed  bool // it is made of the layers that aim at a fast path
	family []layer
	shape  []int // of the input
	layers []uint64
}

func newDesign(seed uint64) design {
	p := &program{Rand: random(seed), memory: map[choice]int{}}
	d := design{aimed: seed%2 == 1}
	d.halves, d.gradients, d.descends, d.jitted = p.oneIn(6), p.oneIn(2), p.oneIn(2), p.oneIn(3)
	d.frozen, d.piecemeal, d.spoilt = p.oneIn(4), p.oneIn(4), p.oneIn(4)
	d.family, d.shape, d.layers = pick(p, families...), p.inputShape(), make([]uint64, 2+p.IntN(8))
	if d.aimed { // weights are packed once only if they are jitted and not trained
		d.jitted, d.gradients, d.descends = p.oneIn(2), p.oneIn(3), p.oneIn(3)
		d.family, d.shape, d.layers = aimedLayers, p.aimedShape(), make([]uint64, 3+p.IntN(4))
	}
	for i := range d.layers {
		d.layers[i] = p.Uint64()
	}
	return d
}

// A program is a design at certain sizes, grown a layer at a time.
type program struct {
	manner
	values []*value
	trunk  []*value // the input, and the result of each layer
	fitted []uint64 // the layers that it has

	*rand.Rand
	shift  int // of its slices
	at     choice
	memory map[choice]int
}

// build returns the program for an input. It adds to the memory of sizes, which the programs of a series share.
func (d design) build(shape []int, shift int, memory map[choice]int) *program {
	p := &program{manner: d.manner, shift: shift, memory: memory}
	p.trunk = []*value{p.normal(1, shape...)}
	for _, seed := range d.layers {
		p.Rand, p.at = random(seed), choice{layer: seed}
		x, layers := p.trunk[len(p.trunk)-1], d.family
		if p.oneIn(7) {
			x.output, x = true, pick(p, p.trunk...)
		}
		if p.oneIn(2) && (!d.aimed || p.oneIn(4)) {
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
		p.trunk, p.fitted = append(p.trunk, y), append(p.fitted, seed)
	}
	p.trunk[len(p.trunk)-1].output = true
	return p
}

func (p *program) add(v *value) *value {
	p.at.nth++
	v.key = fmt.Sprint(p.at, v.name, v.DType(), v.Shape())
	p.values = append(p.values, v)
	return v
}

func (p *program) apply(in []*value, op func(in ...T) T, name ...any) *value {
	v := &value{name: strings.TrimSpace(fmt.Sprintln(name...)), op: op, in: in}
	v.T = v.on(func(x *value) T { return x.T })
	return p.add(v)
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

func (p *program) learns(v *value) bool {
	return p.gradients && v.draw != nil && v.next == nil && v.DType() == tensor.Float32
}

func (p *program) String() string {
	text := fmt.Sprintf("%+v\n", p.manner)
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
