package schedule

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

const (
	cheap     = 12  // a cost that is less than that of storing a value and loading it again
	maxInline = 200 // the most that one expression may cost before it is stored
	maxReads  = 12  // the most buffers that it may read
)

// A note holds what the choice of stored nodes knows of one node.
type note struct {
	*graph.Node
	stored reason // why it has a buffer, or "" if it is computed wherever it is used

	// From its users:
	uses     int
	repeated bool // one needs each element more than once
	tiled    bool // it is a Contract that is worth a register tile
	isFactor bool // of such a one, which can compute it a piece at a time
	isMask   bool // it is padding that such a one applies as it reads
	isTerm   bool // of a Reduce that has a fixed order

	order nest.Order // see fixOrders

	// Of the expression that computes it from stored nodes:
	cost     int
	reads    []*graph.Node // all that it loads
	streams  []*graph.Node // those of them that it does not broadcast
	epilogue bool          // it is all that becomes of a reduction, so storing it in that one's place is free
}

// A reason is the name of a rule by which a node is stored.
type reason string

// The reasons that lie with a node's users.
const (
	isOutput     reason = "an output"
	isWhole      reason = "read as a whole buffer"
	isPlain      reason = "a factor that a tile reads many times"
	isOneTooMany reason = "the condition of a select that would read too many buffers"
)

// rules lists the reasons that lie with the node itself, in the order in which they are tried.
// They err toward storing, since fusion drops a store whose readers all join its nest.
var rules = []struct {
	reason
	applies func(n *note) bool
}{
	{"no expression of its sources", func(n *note) bool {
		return slices.Contains([]graph.Op{graph.Input, graph.Concat, graph.Scan, graph.Scatter, graph.ArgSort, graph.Transfer, graph.Collective, graph.Host, graph.IntegerProduct, graph.Loop, graph.Result, graph.Stream, graph.Streamed}, n.Op)
	}},
	{"a reduction with a loop of its own", func(n *note) bool { return n.reduces() && !n.isUnrolled() }},
	{"a factor that is no wider than what it is made of", func(n *note) bool { return n.isFactor && !n.widens() }},
	{"a costly term of a sum that may have no vectors", func(n *note) bool { return n.isTerm && n.isWork() && n.cost > cheap }},
	{"too long an expression", func(n *note) bool { return n.isWork() && (n.cost > maxInline || len(n.reads) > maxReads) }},
	{"work on an array, or costly work, that is broadcast", func(n *note) bool {
		return n.isWork() && n.repeated && (n.cost > cheap || slices.ContainsFunc(n.reads, func(r *graph.Node) bool { return r.Size() > 1 }))
	}},
	{"work that several users would do again", func(n *note) bool {
		return n.isWork() && n.uses > 1 && (n.cost > cheap || len(n.streams) > 1 || n.epilogue) && (len(n.streams) > 0 || n.cost > 4*cheap)
	}},
}

// notes has one for each node of a graph.
type notes map[*graph.Node]*note

// chooseStored decides which nodes get a buffer.
func chooseStored(order, outputs []*graph.Node, target func(device string) ir.Target) notes {
	all := make(notes, len(order))
	for _, n := range order {
		all[n] = &note{Node: n}
	}
	for _, n := range outputs {
		all[n].store(isOutput)
	}
	all.fixOrders(order, target)
	for _, n := range slices.Backward(order) {
		all.noteUses(all[n], target(n.Device))
	}
	for _, n := range order {
		own := all[n]
		all.noteCost(own)
		for _, rule := range rules {
			if !own.isStored() && rule.applies(own) {
				own.store(rule.reason)
			}
		}
		own.epilogue = own.reduces() || n.Op == graph.IntegerProduct || own.epilogue && !own.isFactor && (n.Op.IsView() || !own.isStored())
	}
	return all
}

func (n *note) store(why reason) {
	if n.stored == "" {
		n.stored = why
	}
}

func (n *note) isStored() bool { return n.stored != "" }

func (n *note) reduces() bool { return n.Op == graph.Reduce || n.Op == graph.Contract }

// isWork reports whether n computes something that is not left to a contraction's tasks.
func (n *note) isWork() bool { return !n.isFactor && !n.isMask && !n.Op.IsView() && len(n.Src) > 0 }

// terms is how many elements of its sources, broadcast together, n needs.
func (n *note) terms() int {
	if n.reduces() {
		return size.Product(n.TermSizes()).Typical()
	}
	return n.Size()
}

func (n *note) repeats(src *graph.Node) bool {
	return (n.Op.IsView() || n.Op == graph.Gather || n.Op == graph.Random || n.Op == graph.Contract) && n.terms() > src.Size()
}

// noteUses passes on to its sources what the users of n need, looking through views.
func (all notes) noteUses(n *note, target ir.Target) {
	switch n.Op {
	case graph.Transfer, graph.Collective:
		all[n.Src[0]].store(isWhole)
	case graph.Loop, graph.Host, graph.IntegerProduct:
		for _, src := range n.Src {
			all[src].store(isWhole)
		}
	case graph.Contract:
		all.noteFactors(n, target)
	case graph.Stream:
		all.noteStreamed(n.StreamedAttention())
	}
	for i, src := range n.Src {
		if i > 0 && (src == n.Src[i-1] || n.Op == graph.Transfer) { // which only waits for its other sources
			continue
		}
		uses, repeated := 1, n.Op == graph.ArgSort
		if n.Op.IsView() && !n.isStored() {
			uses, repeated = n.uses, n.repeated
		}
		all[src].uses += uses
		all[src].repeated = all[src].repeated || repeated || n.repeats(src)
	}
}

// noteCost sums up the expression of n.
func (all notes) noteCost(n *note) {
	if n.Op == graph.Where && all.readsOf(n.Src) >= nest.MaxBuffers { // only an op of three sources can read so many
		all[n.Src[0]].store(isOneTooMany)
	}
	for i, src := range n.Src {
		from := *all[src]
		if from.isStored() {
			from.cost, from.reads, from.streams = 0, []*graph.Node{src}, []*graph.Node{src}
		}
		if i == 0 || src != n.Src[i-1] {
			n.cost += from.cost
		}
		if n.reads = merged(n.reads, from.reads); !n.repeats(src) {
			n.streams = merged(n.streams, from.streams)
			n.epilogue = n.epilogue || from.epilogue && from.uses == 1 && n.Size() == src.Size()
		}
	}
	if n.reduces() {
		n.cost = (n.cost + len(n.Src)) * (n.terms() / n.Size())
	} else if !n.Op.IsView() {
		n.cost += nest.Cost(n.Op, n.DType)
	}
}

// readsOf returns at most how many buffers it takes to compute some nodes.
func (all notes) readsOf(nodes []*graph.Node) (count int) {
	for _, n := range nodes {
		if all[n].isStored() {
			count++
		} else {
			count += len(all[n].reads)
		}
	}
	return count
}

// widens reports whether n is made from much less memory than it would take, as half or quantised weights are.
func (n *note) widens() bool {
	bytes := 0
	for _, read := range n.reads {
		bytes += read.Bytes()
	}
	return n.Op.IsElementwise() && n.cost <= maxInline && len(n.reads) <= maxReads && 0 < bytes && bytes < n.Bytes()*3/4
}

// isUnrolled reports whether a reduction is small enough to be written out as an elementwise expression.
// One with a sparse factor waits for the tile pass, which takes its mask off first.
func (n *note) isUnrolled() bool {
	shape := n.TermSizes()
	return !n.tiled && n.Bits == 0 && n.order == nest.AnyOrder && !slices.ContainsFunc(n.Ints, func(axis int) bool { return shape[axis].IsOpen() }) &&
		n.terms() <= nest.MaxUnrolled*n.Size() && n.cost <= maxInline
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
