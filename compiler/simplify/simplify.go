// Package simplify holds the passes from graph to graph. [Stream] has a GPU's attention store no scores, [Decompose] takes
// composite ops apart, [Adapt] suits a graph to what a GPU does well, and [Graph] applies small local rules
// and merges the nodes that compute the same thing.
package simplify

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// Graph returns nodes with the values of the outputs. Input nodes stay as they are.
//
//	a = Reshape(Reshape(x))                   a = Reshape(x)
//	b = Mul(Reshape(x), Const 1)   becomes    y = Add(a, a)
//	y = Add(a, b)
func Graph(outputs []*graph.Node) []*graph.Node {
	s := simplifier{known: map[string]*graph.Node{}, number: map[*graph.Node]int{}}
	return mapGraph(outputs, func(n *graph.Node) *graph.Node {
		if n.Op == graph.Input {
			s.number[n] = len(s.number)
		}
		return s.mergeNew(rewrite(n))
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

// mergeNew is merge for a node that a rule may have built on other new ones.
func (s *simplifier) mergeNew(n *graph.Node) *graph.Node {
	for i, src := range n.Src {
		if _, met := s.number[src]; !met {
			n.Src[i] = s.mergeNew(src)
		}
	}
	return s.merge(n)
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
	if key = append(key, n.Device...); n.Op == graph.Loop {
		key = fmt.Appendf(key, "%p", n.Body())
	}
	if s.known[string(key)] == nil {
		s.known[string(key)], s.number[n] = n, len(s.number)
	}
	return s.known[string(key)]
}
