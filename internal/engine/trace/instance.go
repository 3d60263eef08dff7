package trace

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/engine/plan"
)

// An instance is a capture at the sizes of one trace, ready to be replayed. Nothing in it changes but its constants and its frame.
type instance struct {
	*capture
	sizes     string
	plan      *plan.Plan // nil if there is nothing to compute
	constants *plan.Constants
	frame     *plan.Frame
	failures  []graph.Failure
	made      []*graph.Node // of each input that is the function's own; on the tape, so it has the latest run's value
	values    []value       // of each target
}

// A value is what a replay hands out, but for its buffer.
type value struct {
	form   *graph.Node // its shape, type and device
	leaves *leaves     // nil if it has no history, or is a parameter
}

// leaves is a handle.Reach by the slots of its parameters.
type leaves struct {
	slots   []int
	unknown bool
}

// instantiate binds the run that has just returned the given nodes to its capture, which an earlier run at other sizes may have made.
func (t *tracer) instantiate(returned []*graph.Node, args []*handle.Var) *instance {
	nodes := slices.Clone(returned)
	for i := range t.slots {
		if s := &t.slots[i]; s.written && s.node != nil {
			nodes = append(nodes, s.node)
		}
	}
	g := plan.Extract(append(nodes, t.forced...), plan.KeepNone)
	c := t.newCapture(g, len(returned))
	in := &instance{sizes: g.Sizes(), failures: g.Failures, made: make([]*graph.Node, len(g.Inputs)), values: make([]value, len(nodes))}
	for i, src := range c.sources {
		if src.slot < 0 && src.draw < 0 {
			in.made[i] = g.Inputs[i].Node
		}
	}
	for i, n := range nodes {
		if in.values[i].form = n.Blank(graph.Data); n.Tracked && (i < len(returned) || n.Op != graph.Leaf) {
			in.values[i].leaves = t.leavesOf(n)
		}
	}
	g.MarkConstant(t.constantInputs(c.sources, in.made, args))
	for _, w := range c.writes {
		if w.exclusive && w.oldInput >= 0 {
			g.MarkReplacing(c.targets[w.target].output, w.oldInput)
		}
	}
	g.MarkReplayed()
	in.capture, in.plan = t.captures.intern(c), g.Plan()
	in.constants = in.plan.Constants(in.latest.Load())
	in.latest.Store(in.constants)
	in.frame = in.plan.Frame(in.latestFrame.Load())
	in.latestFrame.Store(in.frame)
	return in
}

// constantInputs says which inputs are likely to be the same in the next call: the handles that the function captures and does not
// write, and its numbers. A buffer that a replay has read through a handle is never overwritten, as constant folding requires.
func (t *tracer) constantInputs(sources []source, made []*graph.Node, args []*handle.Var) []bool {
	constant := make([]bool, len(sources))
	for i, src := range sources {
		if src.slot >= 0 {
			constant[i] = !t.slots[src.slot].written && placeOf(t.slots[src.slot].v, args).captured != nil
		} else if made[i] != nil {
			constant[i] = t.frozen || made[i].Op == graph.Scalar
		}
	}
	return constant
}

func (t *tracer) leavesOf(n *graph.Node) *leaves {
	reach := t.ReachOf(n)
	l := &leaves{unknown: reach.Unknown}
	for _, p := range reach.Parameters {
		if slot, known := t.find(p); known {
			l.slots = append(l.slots, slot)
		} else if t.IsOutside(p) {
			l.unknown = true
		}
	}
	return l
}

// reach returns the reach of l, which may be nil, in a replay.
func (l *leaves) reach(varOf func(slot int) *handle.Var) handle.Reach {
	if l == nil {
		return handle.Reach{}
	}
	r := handle.Reach{Parameters: make([]*handle.Var, len(l.slots)), Unknown: l.unknown}
	for i, slot := range l.slots {
		r.Parameters[i] = varOf(slot)
	}
	return r
}

// dropStaleConstants frees what was folded from weights that are gone.
func (in *instance) dropStaleConstants() {
	in.constants.DropStale()
	in.latest.Load().DropStale()
}

// sameAs reports whether two instances compute the same of their slots.
func (in *instance) sameAs(other *instance) bool {
	return in.capture == other.capture && in.sizes == other.sizes &&
		slices.EqualFunc(in.values, other.values, func(a, b value) bool { return (a.leaves == nil) == (b.leaves == nil) && sameForm(a.form, b.form) })
}

func sameForm(a, b *graph.Node) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.DType == b.DType && a.Device == b.Device && a.Layout == b.Layout && slices.Equal(a.Shape, b.Shape)
}
