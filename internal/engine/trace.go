package engine

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/graph"
)

// A trace records one run of a jitted function. The function reads placeholders in place of the
// values of outside handles, and its writes go no further than the trace, so nothing changes
// until the capture is replayed.
type trace struct {
	origin *graph.Origin
	args   []*Var
	slots  []*slot
	slotOf map[*Var]*slot
	keys   []*graph.Node // placeholders for random keys, in the order drawn

	switchesRead, switchesSet map[*Switch]bool
	passes                    map[*Var]*pass

	forced   []*graph.Node
	searched map[*graph.Node]bool // for effects

	collectives []*graph.Node // in the order written
}

// A slot is the trace's copy of an outside handle.
type slot struct {
	place
	read        bool        // before it was written
	placeholder *graph.Node // nil if nothing was read, or an absent gradient was
	history     history
	written     bool
	node        *graph.Node // what it holds now
}

// A place says how a call finds a handle.
type place struct {
	captured *Var // nil for an argument
	arg      int
	grad     bool // it is the gradient of that handle
}

func (p place) find(args []*Var) *Var {
	v := p.captured
	if v == nil {
		v = args[p.arg]
	}
	if p.grad {
		return v.gradVar()
	}
	return v
}

// A history says how gradients treat a handle's value.
type history uint8

const (
	noHistory history = iota
	isLeaf
	hasHistory
)

func historyOf(v *Var, n *graph.Node) history {
	switch {
	case n == nil || !n.Tracked:
		return noHistory
	case n.Op == graph.Leaf && n.Ref == v:
		return isLeaf
	}
	return hasHistory
}

func newTrace(args []*Var) *trace {
	return &trace{
		origin: new(graph.Origin), args: args, slotOf: map[*Var]*slot{}, passes: map[*Var]*pass{},
		switchesRead: map[*Switch]bool{}, switchesSet: map[*Switch]bool{}, searched: map[*graph.Node]bool{},
	}
}

func (t *trace) slot(v *Var) *slot {
	if s := t.slotOf[v]; s != nil {
		return s
	}
	s := &slot{place: place{captured: v}}
	if v.owner != nil {
		s.captured, s.grad = v.owner, true
	}
	if arg := slices.Index(t.args, s.captured); arg >= 0 {
		s.captured, s.arg = nil, arg
	}
	t.slots, t.slotOf[v] = append(t.slots, s), s
	return s
}

func (t *trace) read(v *Var) *graph.Node {
	s := t.slot(v)
	if s.read || s.written {
		return s.node
	}
	s.read = true
	n := v.glance()
	if n == nil {
		return nil
	}
	if n.Origin != nil {
		panic(leaked())
	}
	s.placeholder, s.history = n.Blank(graph.Input), historyOf(v, n)
	s.placeholder.Origin = t.origin
	s.node = v.holding(s.placeholder, s.history == isLeaf)
	if s.history == hasHistory {
		s.node = s.placeholder.Barrier("cannot differentiate from inside a jitted function to what was computed outside it; Detach that tensor, or compute it inside")
		s.node.Set(graph.Named)
	}
	return s.node
}

func (t *trace) write(v *Var, n *graph.Node) {
	s := t.slot(v)
	s.written, s.node = true, n
}

func (t *trace) readSwitch(s *Switch) bool {
	if on, ok := t.switchesSet[s]; ok {
		return on
	}
	if _, ok := t.switchesRead[s]; !ok {
		t.switchesRead[s] = s.current()
	}
	return t.switchesRead[s]
}

func (t *trace) randomKey(device string) *graph.Node {
	key := &graph.Node{Op: graph.Input, DType: graph.Uint64, Device: device, Ref: scalarInput{}, Origin: t.origin}
	t.keys = append(t.keys, key)
	return key
}

// force stands in for realizing the nodes: each call will compute them, and the effects under them happen now.
func (t *trace) force(nodes []*graph.Node) {
	t.forced = append(t.forced, nodes...)
	var effects []*effect
	graph.Hold(func() {
		graph.PostOrder(nodes, func(n *graph.Node) []*graph.Node {
			if t.searched[n] || !isPending(n) {
				return nil
			}
			if t.searched[n] = true; n.Op == graph.After {
				effects = append(effects, n.Ref.(*effect))
			}
			return needs(n)
		}, func(*graph.Node) {})
	})
	sortEffects(effects)
	for _, e := range effects {
		if !e.done.Swap(true) {
			e.state.store(e.apply(e.state.Peek()), e.state.IsLeaf())
		}
	}
}
