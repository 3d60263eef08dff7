package export

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A builder makes the graph of a program at some sizes. It leaves out checks, and ops that have nothing to do.
type builder struct {
	sizes  []int
	inputs []*graph.Node
	built  map[*node]*graph.Node
}

// build returns the outputs of p, or false if its ops do not fit together at these sizes.
func (p *program) build(sizes []int, inputs []*graph.Node) (outputs []*graph.Node, ok bool) {
	b := builder{sizes, inputs, map[*node]*graph.Node{}}
	err := attempt(func() { outputs = mapped(p.outputs, b.node) })
	return outputs, err == nil
}

func (b builder) at(s *size) int { return s.at(b.sizes) }

func need(fits bool) {
	if !fits {
		fail("the shapes do not fit")
	}
}

func (b builder) node(n *node) *graph.Node {
	if b.built[n] == nil {
		shape := mapped(n.dims, b.at)
		need(!slices.ContainsFunc(shape, func(length int) bool { return length < 0 }))
		b.built[n] = b.op(n, shape, mapped(n.args, b.at))
		need(slices.Equal(b.built[n].Shape, shape))
	}
	return b.built[n]
}

func (b builder) op(n *node, shape, ints []int) *graph.Node {
	switch n.op {
	case graph.Input:
		return b.inputs[n.bits]
	case graph.Data:
		return b.data(n, shape)
	case graph.Const:
		return graph.NewConst(n.dtype, shape, n.device, n.value.at(b.sizes))
	case graph.Iota:
		return graph.NewIota(n.dtype, shape[0], n.device)
	case graph.Assert:
		return b.node(n.src[0])
	}
	src := mapped(n.src, func(s *node) *graph.Node { return b.node(s).To(n.device) })
	x := src[0]
	switch n.op {
	case graph.Alias:
		return n.resampling.Apply(x, shape[len(shape)-n.resampling.Axes:])
	case graph.Reshape:
		need(x.Size() == graph.Count(shape))
		return reshaped(x, shape)
	case graph.Permute:
		return x.Permute(ints)
	case graph.Expand:
		need(broadcasts(x.Shape, shape))
		if x.Size() == graph.Count(shape) {
			return reshaped(x, shape)
		}
		return x.Expand(shape)
	case graph.Slice:
		count, length := shape[ints[0]], x.Shape[ints[0]]
		last := ints[1] + (count-1)*ints[2]
		need(count == 0 || min(ints[1], last) >= 0 && max(ints[1], last) < length)
		return x.Slice(ints[0], ints[1], count, ints[2])
	case graph.Pad:
		return x.Pad(ints[0], ints[1], shape[ints[0]]-ints[1]-x.Shape[ints[0]], n.value.at(b.sizes))
	case graph.Window:
		width := shape[len(shape)-1]
		need(ints[1] > 0 && (width-1)*ints[2] < x.Shape[ints[0]])
		return x.Window(ints[0], width, ints[1], ints[2])
	case graph.Reduce:
		return x.Reduce(n.fn, ints)
	case graph.Scan:
		return x.Scan(n.fn, ints[0])
	case graph.Concat:
		return graph.Join(ints[0], src...)
	case graph.Contract:
		return graph.NewContract(x, src[1], ints)
	case graph.Loop:
		return b.loop(n, shape[0], src)
	}
	if n.op.IsElementwise() {
		need(!slices.ContainsFunc(src, func(s *graph.Node) bool { return !slices.Equal(s.Shape, shape) }))
	}
	return (&graph.Node{Op: n.op, Fn: n.fn, DType: n.dtype, Shape: shape, Device: n.device, Ints: ints, Bits: n.bits}).With(src...)
}

func broadcasts(from, to []int) bool {
	return slices.EqualFunc(from, to[len(to)-len(from):], func(a, b int) bool { return a == b || a == 1 })
}

// reshaped makes one Reshape of several.
func reshaped(x *graph.Node, shape []int) *graph.Node {
	graph.Hold(func() {
		if x.Op == graph.Reshape && x.Src != nil {
			x = x.Src[0]
		}
	})
	return x.Reshape(shape)
}

func (b builder) data(n *node, shape []int) *graph.Node {
	if n.ramp == nil {
		return n.data
	}
	ramp := mapped(n.ramp, func(term *number) float64 { return math.Float64frombits(term.at(b.sizes)) })
	return graph.NewData(n.dtype, shape, n.device, func(dst []byte) error {
		for i := range graph.Count(shape) {
			n.dtype.Put(dst, i, n.dtype.FromFloat(rampAt(ramp, shape, i)))
		}
		return nil
	})
}

// loopParts returns how many of the sources of a Loop are states, and how many sequences follow those.
func (n *node) loopParts() (states, sequences int, reverse bool) {
	initial, over, _, reverse := (&graph.Node{Ints: n.ints, Src: make([]*graph.Node, len(n.src))}).Parts()
	return len(initial), len(over), reverse
}

func (b builder) loop(n *node, steps int, src []*graph.Node) *graph.Node {
	states, sequences, reverse := n.loopParts()
	var step graph.Step
	for i, param := range n.params {
		switch b.built[param] = src[i]; {
		case i < states:
			b.built[param] = src[i].Param(src[i].Shape)
			step.States = append(step.States, b.built[param])
		case i < states+sequences:
			b.built[param] = src[i].Param(src[i].Shape[1:])
			step.Elements = append(step.Elements, b.built[param])
		}
	}
	step.Results = mapped(n.results, b.node)
	loop := graph.NewLoop(step, steps, src[:states], src[states:states+sequences], reverse)
	need(loop != nil)
	return loop
}
