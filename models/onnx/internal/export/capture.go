package export

import (
	"maps"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A trace is the ops of one call.
type trace struct {
	nodes   []*node // sources first; the body of a loop comes just before it
	names   []string
	outputs []*node
	steps   int // how many nodes the function built
	reading
}

// A node is an op of a trace. A Scalar is a Const. The only marks are Assert, whose second source is true where it fails,
// and Alias, which stands for Interpolate.
type node struct {
	op, fn graph.Op
	dtype  graph.DType
	shape  []int
	ints   []int
	bits   uint64 // of an Input or a weight, its number
	src    []*node
	device string

	data       *graph.Node       // of Data
	isWeight   bool              // the data is not the function's own
	call       graph.Call        // of Host; of an Assert only the name
	resampling *graph.Resampling // of an Alias, whose source is what that is of
	params     []*node           // of a Loop: what stands for each source in the body
	results    []*node           // and what the body gives

	// What fit makes of the numbers.
	dims, args []*size   // the shape and the ints
	value      *number   // the bits of a Const or a Pad
	hash       uint64    // of the function's own data, if that depends on no size
	ramp       []*number // of data that depends on a size: its first element, and its step along each axis
}

// isSized reports whether one of the ints of n may depend on a size.
func (n *node) isSized(i int) bool {
	return i > 0 && (n.op == graph.Slice || n.op == graph.Pad || n.op == graph.Window)
}

func (n *node) hasValue() bool { return n.op == graph.Const || n.op == graph.Pad }

// slides returns those of a convolution.
func (n *node) slides() []graph.Slide { return (&graph.Node{Ints: n.ints}).Slides() }

// A capturer lists the nodes of a run.
type capturer struct {
	*trace
	leaves map[*graph.Node]*node
	done   map[*graph.Node]*node
}

func (t *tracer) capture(outputs map[string]*graph.Node, r reading) *trace {
	c := capturer{&trace{names: slices.Sorted(maps.Keys(outputs)), steps: int(t.Now()), reading: r}, t.leaves, map[*graph.Node]*node{}}
	c.outputs = mapped(c.names, func(name string) *node { return c.node(outputs[name]) })
	return c.trace
}

func (c capturer) node(g *graph.Node) *node {
	if c.done[g] == nil {
		c.done[g] = c.convert(g)
	}
	return c.done[g]
}

func (c capturer) convert(g *graph.Node) *node {
	n, src := &node{op: g.Op, fn: g.Fn, ints: g.Ints}, g.Src
	n.resampling, _ = g.Ref.(*graph.Resampling)
	switch {
	case n.resampling != nil && n.resampling.Axes <= maxResized[n.resampling.Mode] && (g.DType != graph.Float64 || isNearest(n.resampling)):
		src = []*graph.Node{n.resampling.Of}
	case g.Op == graph.Assert && violations(g) != nil:
		src = []*graph.Node{src[0], violations(g)}
		n.call.Name, _, _ = strings.Cut(g.Ref.(graph.Failure)(0).Error(), ":")
	case g.Op.IsMark(), g.Op == graph.Transfer:
		return c.node(src[0])
	case g.Op.IsView() && c.node(src[0]).op == graph.Const:
		n, src = &node{op: graph.Const, bits: c.node(src[0]).bits}, nil
	case lacksOperator(g):
		return c.node(g.Decompose())
	case g.Op == graph.Contract:
		src = src[:2]
	case c.leaves[g] != nil:
		n = c.leaves[g]
	case g.Op == graph.Input:
		n.op, n.data = graph.Data, g.Ref.(*graph.Node)
	case g.Op == graph.Const, g.Op == graph.Scalar:
		n.op, n.bits = graph.Const, g.Bits
	case g.Op == graph.Pad:
		n.bits = g.Bits
	case g.Op == graph.Host:
		n.call, n.bits = g.Call(), g.Bits
	case g.Op == graph.Collective:
		fail("an exchange between processes has no ONNX form")
	}
	if n.src = mapped(src, c.node); g.Op == graph.Loop {
		for _, param := range g.Body().Nodes[:len(src)] {
			c.done[param] = c.add(&node{op: graph.Param}, param)
			n.params = append(n.params, c.done[param])
		}
		n.results = mapped(g.Body().Results, c.node)
	}
	return c.add(n, g)
}

func (c capturer) add(n *node, like *graph.Node) *node {
	n.dtype, n.shape, n.device = like.DType, like.Shape, like.Device
	c.nodes = append(c.nodes, n)
	return n
}

// violations returns the Bool that is true where an Assert fails.
func violations(assert *graph.Node) *graph.Node {
	g := assert.Src[1]
	for g.Op == graph.Reshape || g.Op == graph.Reduce {
		g = g.Src[0]
	}
	if g.Op != graph.Where {
		return nil
	}
	return g.Src[0]
}

// lacksOperator reports whether g is a composite op that ONNX Runtime can only run as its decomposition.
func lacksOperator(g *graph.Node) bool {
	switch g.Op {
	case graph.ConvWeight, graph.AttendGrad:
		return true
	case graph.Contract: // the mask of a sparse one hides only zeros
		return len(g.Src) > 2+int(g.Bits)
	case graph.Conv, graph.ConvTranspose:
		cuts := func(s graph.Slide) bool { return s.Before < 0 || s.After < 0 && g.Op == graph.Conv }
		return g.DType != graph.Float32 || slices.ContainsFunc(g.Slides(), cuts) || g.Size() == 0 || g.Src[0].Size() == 0
	}
	return false
}
