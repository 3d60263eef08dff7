package export

import (
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
)

// A sample is what is kept of a trace. Those of one class differ only in their numbers.
type sample struct {
	refusal error // if there is no trace; its class is then 0
	class   uint64
	numbers []uint64 // of each node: the sized ints, the shape, the value, and the summary of the function's own data

	tables uint64 // a hash of what the function has made that is no ramp
	reading

	nodes, steps int
	ownElements  int // of the data that the function has made
	largest      int // the elements of the largest tensor that running it would store
	longest      int // axis
}

var seed = maphash.MakeSeed()

// sample traces the function, unless it has been traced at these shapes.
func (f *function) sample(shapes [][]int) *sample {
	key := fmt.Sprint(shapes)
	if f.samples[key] == nil {
		f.samples[key] = f.newSample(shapes)
	}
	return f.samples[key]
}

func (f *function) newSample(shapes [][]int) (s *sample) {
	t, err := f.trace(shapes)
	if err == nil {
		err = attempt(func() { s = sampleOf(t) })
	}
	if err != nil {
		return &sample{refusal: err}
	}
	return s
}

func sampleOf(t *trace) *sample {
	s, places := &sample{nodes: len(t.nodes), steps: t.steps, reading: t.reading}, make(map[*node]int, len(t.nodes))
	key := fmt.Appendf(nil, "%q", t.names)
	note := func(x int) { key = binary.AppendVarint(key, int64(x)) }
	for place, n := range t.nodes {
		places[n] = place
		key = append(key, byte(n.op), byte(n.fn), byte(n.dtype), byte(len(n.shape)), byte(len(n.ints)), byte(graph.BoolBits(n.isWeight)))
		if r := n.resampling; r != nil {
			key = fmt.Append(key, r.Axes, r.Mode, r.AlignCorners, r.Antialias)
		}
		note(len(n.src))
		for _, other := range slices.Concat(n.src, n.results) {
			note(places[other])
		}
		for i, x := range n.ints {
			if n.isSized(i) {
				s.numbers = append(s.numbers, uint64(x))
			} else {
				note(x)
			}
		}
		for _, length := range n.shape {
			note(min(length, 2)) // axes of no or one element are special to every op
			s.numbers, s.longest = append(s.numbers, uint64(length)), max(s.longest, length)
		}
		switch {
		case n.hasValue():
			s.numbers = append(s.numbers, n.bits)
		case n.op == graph.Data && !n.isWeight:
			own := summary(n.data)
			s.numbers, s.ownElements = append(s.numbers, own...), s.ownElements+n.data.Size()
			if hash, isRamp := own[0], own[1] == 1; !isRamp {
				s.tables += hash
			}
		default:
			note(int(n.bits))
		}
		s.largest = max(s.largest, n.stored())
	}
	for _, n := range t.outputs {
		note(places[n])
		s.largest = max(s.largest, graph.Count(n.shape))
	}
	s.class = maphash.Bytes(seed, key) | 1
	return s
}

// stored estimates how many elements running n stores.
func (n *node) stored() int {
	switch {
	case n.op == graph.Attend:
		keys := n.src[1].shape
		return graph.Count(n.shape[:len(n.shape)-1]) * keys[len(keys)-2]
	case n.op.IsView(), n.op.IsElementwise(), n.op == graph.Const, n.op == graph.Data:
		return 0
	}
	return graph.Count(n.shape)
}

// summary returns a hash of some data, whether it is a ramp, and as Float64 bits its first element and its step along each axis.
// A ramp rises evenly along each axis, as positions and Linspace do.
func summary(data *graph.Node) (numbers []uint64) {
	numbers = make([]uint64, 3+len(data.Shape))
	if data.Size() == 0 {
		return numbers
	}
	read(data, func(bytes []byte) {
		d, strides := data.DType, graph.Strides(data.Shape)
		at := func(i int) float64 { return d.Float(d.Get(bytes, i)) }
		ramp, reach := []float64{at(0)}, math.Abs(at(0))
		for axis, length := range data.Shape {
			rise := at((length-1)*strides[axis]) - at(0)
			ramp, reach = append(ramp, rise/float64(max(length-1, 1))), reach+math.Abs(rise)
		}
		isRamp := reach < 1<<53
		for i := 0; i < data.Size() && isRamp; i++ {
			isRamp = math.Abs(at(i)-rampAt(ramp, data.Shape, i)) <= reach*epsilon(d)
		}
		numbers = append([]uint64{maphash.Bytes(seed, bytes), graph.BoolBits(isRamp)}, mapped(ramp, math.Float64bits)...)
	})
	return numbers
}

// rampAt returns element i of a ramp.
func rampAt(ramp []float64, shape []int, i int) float64 {
	x := ramp[0]
	for axis, length := range slices.Backward(shape) {
		x, i = x+float64(i%length)*ramp[1+axis], i/length
	}
	return x
}

// epsilon is twice the greatest relative error of rounding to a type.
func epsilon(d graph.DType) float64 {
	if !d.IsFloat() {
		return 0
	}
	return d.Float(d.FromInt(1)+1) - 1
}

func read(g *graph.Node, use func(bytes []byte)) {
	if err := handle.Read("Export", g, func(bytes []byte) error { use(bytes); return nil }); err != nil {
		panic(failure{err})
	}
}
