package loop

import (
	"math/bits"

	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// Cost is roughly how many instructions a CPU takes to run a node.
func (n *Node) Cost() int {
	switch op := n.Op.(type) {
	case *For:
		if op.Kind != Vector {
			return op.TypicalSteps() * n.StepCost()
		}
	case *Term:
		if n.Stage.Kind == nest.Contract {
			return 1 // the loads are shared by a whole tile
		}
		terms := n.Stage.Terms()
		return nest.CostOf(terms...) + len(terms)
	case *Store:
		return n.Stage.storeCost(op)
	}
	return n.StepCost()
}

// TypicalSteps is about how many steps the loop takes.
func (f *For) TypicalSteps() int { return min(f.Steps.Typical(), f.Var.Size.Typical()) }

// StepCost is the Cost of a node's body.
func (n *Node) StepCost() (cost int) {
	for _, child := range n.Body {
		cost += child.Cost()
	}
	return cost
}

func (s *Stage) storeCost(store *Store) int {
	const compareCost = 20
	cost := nest.CostOf(s.Roots()...) + len(s.Stores)
	switch length := nest.Typical(s.Over); {
	case s.Kind == nest.Sort:
		return length * bits.Len(uint(length-1)) * compareCost
	case store.Transposed != nil:
		return cost * store.Side
	}
	return cost
}
