package export

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A program is a trace whose numbers are formulas of the open axes.
type program struct {
	*trace
	*table
	inputs []input
	axes   []axis
	grids  []grid // of the sizes that are served, where those have gaps
}

// A point is a size for each open axis, and what the function does there.
type point struct {
	sizes []int
	*sample
}

// A fitter reads the numbers of some samples of one class, in the order in which sampleOf has listed them.
type fitter struct {
	*table
	points []point
	next   int
	later  []func() // fits of scalars, which may use sizes that come after them
}

// fit returns the program that gives the numbers of each of some points of one class.
func (f *function) fit(axes []axis, points []point) *program {
	t, err := f.trace(f.shapes(axes, points[0].sizes))
	if err != nil || sampleOf(t).class != points[0].class {
		fail("the function does not do the same each time that it is given the same sizes")
	}
	r := &fitter{table: &table{samples: len(points), numbers: map[int]*size{}, open: map[string]*size{}}, points: points}
	for i := range axes {
		r.intern(&size{op: "axis", n: i, values: mapped(points, func(p point) int { return p.sizes[i] })})
	}
	for _, n := range t.nodes {
		r.node(n)
	}
	for _, fit := range r.later {
		fit()
	}
	return &program{trace: t, table: r.table, inputs: f.inputs, axes: axes}
}

// extend gives the formulas their values at further sizes, so that whatever the translation sees to be equal is so there too.
func (p *program) extend(points []point) {
	clear(p.open)
	p.samples += len(points)
	for _, s := range slices.AppendSeq(slices.Clone(p.known), maps.Values(p.numbers)) {
		if s.values = slices.Concat(s.values, mapped(points, func(at point) int { return s.at(at.sizes) })); !s.isFixed() {
			p.open[keyOf(s.values)] = s
		}
	}
	for _, n := range p.nodes {
		if x := n.value; x != nil {
			x.bits = slices.Concat(x.bits, mapped(points, func(at point) uint64 { return x.at(at.sizes) }))
		}
	}
}

func (r *fitter) take() []uint64 {
	r.next++
	return mapped(r.points, func(p point) uint64 { return p.numbers[r.next-1] })
}

func (r *fitter) node(n *node) {
	n.args = mapped(n.ints, r.fixed)
	for i := range n.args {
		if n.isSized(i) {
			n.args[i] = r.size(n, nil)
		}
	}
	for axis := range n.shape {
		n.dims = append(n.dims, r.size(n, r.implied(n, axis)))
	}
	switch {
	case n.hasValue():
		bits := r.take()
		r.later = append(r.later, func() {
			n.value = r.number(n.dtype, bits, mapped(bits, func(bits uint64) float64 { return rounding(n.dtype, bits) }))
		})
	case n.op == graph.Data && !n.isWeight:
		r.data(n)
	}
}

// implied returns the length of an axis of n where the op itself says what that is, and a search might not find it.
func (r *fitter) implied(n *node, axis int) *size {
	windows := func(length *size, span, stride int) *size {
		return combine("Div", r.affine(1, length, stride-span), r.fixed(stride))
	}
	switch {
	case n.op == graph.Conv && axis >= 2:
		s := n.slides()[axis-2]
		return windows(n.src[0].dims[axis], s.Span()-s.Before-s.After, s.Stride)
	case n.op == graph.Window && axis == n.ints[0]:
		return windows(n.src[0].dims[axis], (n.shape[len(n.shape)-1]-1)*n.ints[2]+1, n.ints[1])
	case n.op == graph.Concat && axis == n.ints[0]:
		sum := r.fixed(0)
		for _, part := range n.src {
			sum = combine("Add", sum, part.dims[axis])
		}
		return sum
	}
	return nil
}

// size fits the next number, of which there may be a hint.
func (r *fitter) size(n *node, hint *size) *size {
	want := mapped(r.take(), func(x uint64) int { return int(x) })
	has := func(s *size) bool { return s != nil && slices.Equal(s.values, want) }
	s := r.find(want)
	if s == nil && has(hint) {
		s = r.intern(hint)
	} else if s == nil {
		s = r.guess(want, has)
	}
	if s == nil {
		fail("a size or an offset of a %v, whose shape is %s, follows no formula that was found", n.op, graph.Tuple(n.shape))
	}
	return s
}

func (r *fitter) number(dtype graph.DType, bits []uint64, slack []float64) *number {
	x := r.guessNumber(dtype, bits, slack)
	if x == nil {
		other := slices.IndexFunc(bits, func(b uint64) bool { return b != bits[0] })
		fail("a Go number, which is %v at one size and %v at another, follows no formula that was found", dtype.Float(bits[0]), dtype.Float(bits[other]))
	}
	return x
}

// data fits what the function has made of Go values.
func (r *fitter) data(n *node) {
	hashes, areRamps, terms := r.take(), r.take(), make([][]uint64, 1+len(n.shape))
	for i := range terms {
		terms[i] = r.take()
	}
	if isUniform(hashes) && !slices.ContainsFunc(n.dims, func(s *size) bool { return !s.isFixed() }) {
		n.hash = hashes[0]
		return
	}
	if slices.Contains(areRamps, 0) {
		fail("a table that is computed in Go depends on the size: %v %s; compute it with tensor ops, as from Arange",
			n.dtype, graph.Tuple(n.shape))
	}
	// Each term is as exact as the elements from which it was found.
	spans := append([][]int{r.fixed(1).values}, mapped(n.dims, func(s *size) []int { return mapped(s.values, func(x int) int { return max(x-1, 1) }) })...)
	reach := make([]float64, r.samples)
	for i, term := range terms {
		for j, bits := range term {
			reach[j] += math.Abs(math.Float64frombits(bits)) * float64(spans[i][j])
		}
	}
	for i, term := range terms {
		slack, best, isSteady := make([]float64, r.samples), slices.Index(spans[i], slices.Max(spans[i])), true
		for j, bits := range term {
			slack[j] = rampError(n.dtype) * reach[j] / float64(spans[i][j])
			isSteady = isSteady && (bits == term[best] || i > 0 && math.Abs(math.Float64frombits(bits)-math.Float64frombits(term[best])) <= slack[j])
		}
		if isSteady {
			term = slices.Repeat(term[best:best+1], r.samples)
		}
		n.ramp = append(n.ramp, r.number(graph.Float64, term, slack))
	}
}

// rounding is how far a formula may be from a Go number.
func rounding(d graph.DType, bits uint64) float64 { return 4 * epsilon(d) * math.Abs(d.Float(bits)) }

// rampError is how far a formula may be from an element of a ramp, as a share of the greatest.
func rampError(d graph.DType) float64 { return 4 * cmp.Or(epsilon(d), epsilon(graph.Float64)) }

// predicts reports whether p has the numbers of a point of its class.
func (p *program) predicts(at point) bool {
	values, rest := make(map[*size]int, len(p.known)), at.numbers
	take := func(count int) (taken []uint64) {
		taken, rest = rest[:count], rest[count:]
		return taken
	}
	for _, s := range p.known {
		values[s] = s.at(at.sizes)
	}
	has := func(s *size, x uint64) bool { return s.is(int(x)) || !s.isFixed() && values[s] == int(x) }
	for _, n := range p.nodes {
		for i, arg := range n.args {
			if n.isSized(i) && !has(arg, take(1)[0]) {
				return false
			}
		}
		shape := take(len(n.dims))
		switch {
		case !slices.EqualFunc(n.dims, shape, has):
			return false
		case n.hasValue() && !n.value.predicts(at.sizes, take(1)[0]):
			return false
		case n.op == graph.Data && !n.isWeight && !n.predictsData(at.sizes, shape, take(3+len(shape))):
			return false
		}
	}
	return true
}

func (n *number) predicts(axes []int, bits uint64) bool {
	own := n.at(axes)
	return own == bits || n.of != nil && !n.isSize() && math.Abs(n.dtype.Float(own)-n.dtype.Float(bits)) <= rounding(n.dtype, bits)
}

// predictsData reports whether n has the data of a summary.
func (n *node) predictsData(axes []int, shape, summary []uint64) bool {
	if n.ramp == nil {
		return n.hash == summary[0]
	}
	var miss, reach float64
	for i, bits := range summary[2:] {
		term, span := math.Float64frombits(bits), 1.0
		if i > 0 {
			span = max(float64(shape[i-1])-1, 0)
		}
		miss, reach = max(miss, math.Abs(term-math.Float64frombits(n.ramp[i].at(axes)))*span), reach+math.Abs(term)*span
	}
	return summary[1] == 1 && miss <= rampError(n.dtype)*reach
}
