package handle

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/plan"
)

// An Exchange is collectives that run in one plan, in the order in which they were added.
//
// Every process must run each collective once, whichever of its results it reads. So none stays
// pending: Run computes them at once or, in a trace, has each call compute them.
type Exchange struct{ nodes []*graph.Node }

// Add returns what c makes of src. Neither may be empty, or on a group of devices.
func (x *Exchange) Add(c plan.Collective, src *graph.Node, shape []int) *graph.Node {
	t, before := currentTrace(), x.nodes
	if t != nil {
		t.tracer.SideEffect()
		before, src = t.collectives, t.Lift(src)
	}
	n := src.Detach().Collect(plan.NumberOf(c), shape, before[max(len(before)-1, 0):]...)
	if x.nodes = append(x.nodes, n); t != nil {
		t.collectives = append(t.collectives, n)
	}
	return n
}

// Run computes the collectives, and the other nodes with them.
func (x *Exchange) Run(others ...*graph.Node) {
	if currentTrace() != nil {
		for i, n := range x.nodes {
			x.nodes[i] = n.Reshape([]int{n.Size()}).Slice(0, 0, 1, 1) // so that the whole may stay in the arena
		}
	}
	Commit(nil, nil, slices.Concat(x.nodes, others)...)
}
