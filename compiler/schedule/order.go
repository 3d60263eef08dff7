package schedule

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// fixOrders gives sums a fixed [nest.Order] if a CPU rounds activations to bytes anywhere in the graph. That rounding can magnify a sum's
// last bit to a hundredth, so a row's results would otherwise depend on the other rows of its batch, or on the capacity of a cache.
// These are the sums of floats along one axis that are products or lead to one, so not a loss or the norm of a gradient.
// They go term after term, in blocks of 256 fused multiply-adds or 32 plain terms, and then block after block.
func (all notes) fixOrders(sorted []*graph.Node, target func(device string) ir.Target) {
	isCPU := func(n *graph.Node) bool { return target(n.Device).Threads == 0 }
	if !slices.ContainsFunc(sorted, func(n *graph.Node) bool { return isQuantized(n) && isCPU(n) }) {
		return
	}
	leads := map[*graph.Node]bool{}
	for _, n := range slices.Backward(sorted) {
		if !leads[n] && !isQuantized(n) && n.Op != graph.Contract {
			continue
		}
		for _, src := range n.Src {
			leads[src] = true
		}
		switch own := all[n]; {
		case !own.reduces() || combiner(n) != graph.Add || !n.DType.IsFloat() || len(n.Ints) != 1 || n.ConvAxes() != nil || !isCPU(n):
		case n.Op == graph.Contract:
			own.order = nest.FixedProducts
		default:
			own.order, all[unmasked(n.Src[0])].isTerm = nest.FixedTerms, true
		}
	}
}

// isQuantized reports whether a node is a product in integers, or a loop with quantised weights, whose body is yet to be decomposed.
func isQuantized(n *graph.Node) bool {
	return n.Op == graph.IntegerProduct ||
		n.Op == graph.Loop && slices.ContainsFunc(n.Body().Nodes, func(m *graph.Node) bool { return m.Op == graph.QuantizedProduct })
}

// unmasked returns what lies under the masks of a node, one of which may become the bound of a loop.
func unmasked(n *graph.Node) *graph.Node {
	for n.Op == graph.Where && n.Src[2].Op == graph.Const {
		n = n.Src[1]
	}
	return n
}
