// Package simplify rewrites a graph by small local rules, none of which changes a bit of any result,
// and merges the nodes that compute the same thing. It also adapts a graph to what a GPU can do well.
package simplify

import (
	"encoding/binary"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// Graph returns nodes with the values of the outputs. Input nodes stay as they are.
func Graph(outputs []*graph.Node) []*graph.Node {
	s := simplifier{known: map[string]*graph.Node{}, number: map[*graph.Node]int{}}
	return mapGraph(outputs, func(n *graph.Node) *graph.Node {
		if n.Op == graph.Input {
			s.number[n] = len(s.number)
		}
		return s.merge(rewrite(n))
	})
}

// mapGraph returns what becomes of the outputs when each node, over what became of its sources, is passed through change.
func mapGraph(outputs []*graph.Node, change func(*graph.Node) *graph.Node) []*graph.Node {
	changed := map[*graph.Node]*graph.Node{}
	all := func(nodes []*graph.Node) []*graph.Node {
		results := make([]*graph.Node, len(nodes))
		for i, n := range nodes {
			results[i] = changed[n]
		}
		return results
	}
	for _, n := range graph.Sorted(outputs) {
		if src := all(n.Src); slices.Equal(src, n.Src) {
			changed[n] = change(n)
		} else {
			changed[n] = change(n.With(src...))
		}
	}
	return all(outputs)
}

type simplifier struct {
	known  map[string]*graph.Node
	number map[*graph.Node]int
}

// merge returns the first node that was met of those that are the same as n.
func (s *simplifier) merge(n *graph.Node) *graph.Node {
	if _, met := s.number[n]; met {
		return n
	}
	key := binary.AppendUvarint([]byte{byte(n.Op), byte(n.Fn), byte(n.DType), byte(len(n.Shape)), byte(len(n.Ints))}, n.Bits)
	for _, i := range slices.Concat(n.Shape, n.Ints, []int{len(n.Src)}) {
		key = binary.AppendVarint(key, int64(i))
	}
	if n.Open != nil {
		for i, s := range slices.Concat(n.Open.Shape, n.Open.Ints) {
			if s.IsOpen() {
				key = s.AppendKey(append(key, byte(i)))
			}
		}
	}
	key = append(key, 0xff)
	for _, src := range n.Src {
		key = binary.AppendVarint(key, int64(s.number[src]))
	}
	key = append(key, n.Device...)
	if s.known[string(key)] == nil {
		s.known[string(key)], s.number[n] = n, len(s.number)
	}
	return s.known[string(key)]
}

// rewrite returns n, one of the nodes under it, or a new node over such nodes.
func rewrite(n *graph.Node) *graph.Node {
	constant := func(bits uint64) *graph.Node {
		return &graph.Node{Op: graph.Const, DType: n.DType, Shape: n.Shape, Device: n.Device, Bits: bits, Open: n.Open}
	}
	if n.Size() == 0 && n.Op != graph.Input {
		return constant(0)
	}
	if len(n.Src) == 0 {
		return n
	}
	x, last := n.Src[0], n.Src[len(n.Src)-1]
	switch {
	case n.Op == graph.Reduce && x.Size() == 0:
		return constant(n.Fn.Identity(n.DType))
	case (n.Op == graph.Pad || n.Op == graph.Gather) && x.Size() == 0:
		return constant(n.Bits)
	case n.Op == graph.Scatter && last.Size() == 0:
		return x
	case x.Op == graph.Const && (n.Op.IsView() || n.Op == graph.Cast):
		return constant(x.DType.Convert(x.Bits, n.DType))
	case (n.Op == graph.Reshape || n.Op == graph.Expand) && x.Op == n.Op:
		if sameSizes(n, x.Src[0]) {
			return x.Src[0]
		}
		return n.With(x.Src[0])
	case n.Op == graph.Pad && n.Int(1).Is(0) && sameSizes(n, x):
		return x
	case n.Op == graph.Pad && n.Int(1).Most() <= 0 && n.Sizes()[n.Ints[0]].Sub(n.Int(1)).AtMost(x.Sizes()[n.Ints[0]]):
		cut := n.With(x).Sized(n.Sizes(), n.Int(0), n.Int(1).Times(-1), size.Of(1))
		cut.Op, cut.Bits = graph.Slice, 0
		return rewrite(cut)
	case (n.Op == graph.Mul || n.Op == graph.Div) && isOne(last):
		return x
	case n.Op == graph.Mul && isOne(x):
		return last
	}
	return n
}

func sameSizes(a, b *graph.Node) bool { return slices.EqualFunc(a.Sizes(), b.Sizes(), size.Size.Equal) }

func isOne(n *graph.Node) bool { return n.Op == graph.Const && n.Bits == n.DType.FromInt(1) }
