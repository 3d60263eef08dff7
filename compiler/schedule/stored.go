package schedule

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

const (
	cheap       = 12  // a cost that is less than that of storing a value and loading it again
	maxInline   = 200 // the most that one expression may cost before it is stored
	maxReads    = 12  // the most buffers that it may read
	minContract = 512 // the fewest products that are worth a register tile
)

// A note holds what the choice of stored nodes knows of one node.
type note struct {
	stored, contract bool
	mayWiden         bool // it is a factor of a contraction, which can compute it a piece at a time

	uses     int
	repeated bool // some user needs each element more than once

	// Of the expression that computes it from stored nodes:
	cost    int
	reads   []*graph.Node // all that it loads
	streams []*graph.Node // those of them that it does not broadcast
	tail    bool          // it is all that becomes of a Reduce, so storing it in that one's place is free
}

// chooseStored decides which nodes get a buffer. The rest are computed wherever they are used.
// It errs toward storing, since fusion drops a store whose readers all join its nest.
func chooseStored(order, outputs []*graph.Node, target func(device string) ir.Target) map[*graph.Node]*note {
	notes := make(map[*graph.Node]*note, len(order))
	for _, n := range order {
		notes[n] = &note{}
	}
	for _, n := range outputs {
		notes[n].stored = true
	}
	for _, n := range slices.Backward(order) {
		noteUses(n, notes, target(n.Device))
	}
	for _, n := range order {
		noteCost(n, notes)
	}
	return notes
}

// noteUses passes on to its sources what the users of n need, looking through views.
func noteUses(n *graph.Node, notes map[*graph.Node]*note, target ir.Target) {
	own := notes[n]
	switch n.Op {
	case graph.Input, graph.Concat, graph.Scan, graph.Scatter, graph.ArgSort:
		own.stored = true
	case graph.Transfer, graph.Collective:
		own.stored, notes[n.Src[0]].stored = true, true
	case graph.Reduce:
		operands := contractionOperands(n, notes)
		for i, operand := range operands {
			switch own.contract = true; {
			case target.Threads > 0 && operand.Op == graph.Cast && operand.Src[0].DType.IsSmallFloat():
				// A GPU widens on the way to shared memory, and a matrix unit not at all.
				half := operand.Src[0]
				for half.Op.IsView() {
					half = half.Src[0]
				}
				notes[operand].mayWiden, notes[half].stored = true, true
			case operand.Size() > operands[1-i].Size() && !overlaps(productOf(n).Src[i]):
				notes[operand].mayWiden = true
			default:
				notes[operand].stored = true
			}
		}
	}
	for i, src := range n.Src {
		if i > 0 && src == n.Src[i-1] {
			continue
		}
		uses, repeated := 1, n.Op == graph.ArgSort
		if n.Op.IsView() && !own.stored {
			uses, repeated = own.uses, own.repeated
		}
		notes[src].uses += uses
		notes[src].repeated = notes[src].repeated || repeated || repeats(n, src)
	}
}

func repeats(n, src *graph.Node) bool {
	return (n.Op.IsView() || n.Op == graph.Gather || n.Op == graph.Random) && n.Size() > src.Size()
}

// productOf returns what a Reduce combines, but for the masks of a masked sum, or one that may turn out to be a limit.
func productOf(n *graph.Node) *graph.Node {
	term := n.Src[0]
	for range max(n.Bits, 1) {
		if term.Op == graph.Where && term.Src[2].Op == graph.Const {
			term = term.Src[1]
		}
	}
	return term
}

// overlaps reports whether a view has windows in it.
func overlaps(n *graph.Node) bool { return n.Op == graph.Window || n.Op.IsView() && overlaps(n.Src[0]) }

// contractionOperands returns the two nodes under the views that a Reduce multiplies, if each
// of their elements goes into several results. Otherwise it returns nil.
func contractionOperands(n *graph.Node, notes map[*graph.Node]*note) []*graph.Node {
	product := productOf(n)
	if n.Fn != graph.Add || product.Op != graph.Mul || !n.DType.IsFloat() || product.Size() < minContract || notes[product].stored {
		return nil
	}
	vars := index.NewVars(product.Sizes())
	var operands []*graph.Node
	var positions []index.Expr
	for _, operand := range product.Src {
		at := index.Exprs(vars)
		for ; operand.Op.IsView() && !notes[operand].stored; operand = operand.Src[0] {
			at = through(operand, at)
		}
		if operand.Op == graph.Const {
			return nil
		}
		operands, positions = append(operands, operand), append(positions, index.Dot(at, size.Strides(operand.Sizes())))
	}
	_, axes := partition(vars, n.Ints)
	hasOwnAxis := func(i int) bool {
		return slices.ContainsFunc(axes, func(v *index.Var) bool { return positions[i].Mentions(v) && !positions[1-i].Mentions(v) })
	}
	if !hasOwnAxis(0) || !hasOwnAxis(1) {
		return nil
	}
	return operands
}

// noteCost sums up the expression of n, and stores n if that is cheaper than computing it for each use.
func noteCost(n *graph.Node, notes map[*graph.Node]*note) {
	own := notes[n]
	if n.Op == graph.Where && readsOf(n.Src, notes) >= nest.MaxBuffers { // only an op of three sources can read so many
		notes[n.Src[0]].stored = true
	}
	for i, src := range n.Src {
		from := *notes[src]
		if from.stored {
			from.cost, from.reads, from.streams = 0, []*graph.Node{src}, []*graph.Node{src}
		}
		if i == 0 || src != n.Src[i-1] {
			own.cost += from.cost
		}
		if own.reads = merged(own.reads, from.reads); !repeats(n, src) {
			own.streams = merged(own.streams, from.streams)
			own.tail = own.tail || from.tail && from.uses == 1 && n.Size() == src.Size()
		}
	}
	if n.Op == graph.Reduce {
		own.cost = (own.cost + 1) * (n.Src[0].Size() / n.Size())
		own.stored = own.stored || !unrolled(n, own)
		own.tail = true
	} else if !n.Op.IsView() {
		own.cost += nest.Cost(n.Op, n.DType)
	}
	if own.mayWiden {
		own.stored, own.tail = own.stored || !widens(n, own), n.Op == graph.Reduce
		return
	}
	if n.Op.IsView() || len(n.Src) == 0 {
		return
	}
	readsArray := slices.ContainsFunc(own.reads, func(r *graph.Node) bool { return r.Size() > 1 })
	own.stored = own.stored || own.cost > maxInline || len(own.reads) > maxReads ||
		own.repeated && (readsArray || own.cost > cheap) ||
		own.uses > 1 && (own.cost > cheap || len(own.streams) > 1 || own.tail) && (len(own.streams) > 0 || own.cost > 4*cheap)
	own.tail = own.tail && (n.Op == graph.Reduce || !own.stored)
}

// readsOf returns at most how many buffers it takes to compute some nodes.
func readsOf(nodes []*graph.Node, notes map[*graph.Node]*note) (count int) {
	for _, n := range nodes {
		if notes[n].stored {
			count++
		} else {
			count += len(notes[n].reads)
		}
	}
	return count
}

// widens reports whether n is made from much less memory than it would take, as half or quantised weights are.
func widens(n *graph.Node, own *note) bool {
	bytes := 0
	for _, read := range own.reads {
		bytes += read.Bytes()
	}
	return n.Op.IsElementwise() && own.cost <= maxInline && len(own.reads) <= maxReads && 0 < bytes && bytes < n.Bytes()*3/4
}

// unrolled reports whether a Reduce is small enough to be written out as an elementwise expression.
// A masked sum waits for the tile pass, which takes its mask off first.
func unrolled(n *graph.Node, own *note) bool {
	isOpen := n.Src[0].Open != nil && slices.ContainsFunc(n.Ints, func(axis int) bool { return n.Src[0].Open.Shape[axis].IsOpen() })
	return !own.contract && n.Bits == 0 && !isOpen && n.Src[0].Size() <= nest.MaxUnrolled*n.Size() && own.cost <= maxInline
}

// merged returns the union of two sets, though no more of it than it takes to exceed maxReads.
func merged(set, more []*graph.Node) []*graph.Node {
	for _, n := range more {
		if len(set) <= maxReads && !slices.Contains(set, n) {
			set = append(set, n)
		}
	}
	return set
}
