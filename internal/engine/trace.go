package engine

import (
	"slices"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A trace follows the runs of a jitted function, one at a time. The function reads placeholders in place of the
// values of outside handles, and its writes go no further than the trace, so nothing changes until a capture is replayed.
type trace struct {
	graph.Tape
	run uint64 // tells this run from every other, of any trace

	slots  []slot
	slotOf map[*Var]int

	switchesRead, switchesSet map[*Switch]bool

	forced      []*graph.Node
	effects     int           // that have been written and not yet applied
	collectives []*graph.Node // in the order written
	roots       []*graph.Node // scratch
}

// A slot is the trace's copy of an outside handle.
type slot struct {
	handle *Var

	read        bool        // before it was written
	placeholder *graph.Node // nil if nothing was read, or an absent gradient was
	history     history

	written bool
	node    *graph.Node // what it holds now
	becomes history     // at the end of the run
	updates uint32
	pass    *pass
}

var runCount atomic.Uint64

func newTrace() *trace {
	return &trace{slotOf: map[*Var]int{}, switchesRead: map[*Switch]bool{}, switchesSet: map[*Switch]bool{}}
}

// follow runs a function, and returns the capture of what it did.
func (t *trace) follow(fn func() (returned []*Var), kind captureKind) (c *capture) {
	t.forget()
	t.run = runCount.Add(1)
	t.Begin()
	within(func(s *scope) { s.trace = t }, func() { c = t.end(fn(), kind) })
	return c
}

// forget lets go of the last run's handles.
func (t *trace) forget() {
	clear(t.slots)
	clear(t.slotOf)
	clear(t.switchesRead)
	clear(t.switchesSet)
	t.slots, t.forced, t.collectives, t.effects = t.slots[:0], t.forced[:0], t.collectives[:0], 0
}

// isOutside reports whether there is a trace, and v was not made in its run.
func (t *trace) isOutside(v *Var) bool { return t != nil && v.born != t.run }

// owns reports whether there is a trace, and n is on its tape.
func (t *trace) owns(n *graph.Node) bool { return t != nil && n.Origin == &t.Tape }

// slot returns the slot of v, which is valid until the next is made.
func (t *trace) slot(v *Var) *slot {
	i, known := t.slotOf[v]
	if !known {
		t.Spoil()
		i = len(t.slots)
		t.slots, t.slotOf[v] = append(t.slots, slot{handle: v}), i
	}
	return &t.slots[i]
}

// The numbers of placeholders. Those of lifted data are 0.
func slotNumber(slot int) uint64 { return uint64(2*slot + 1) }
func drawNumber(draw int) uint64 { return uint64(2*draw + 2) }

const historyIsOutside = "cannot differentiate from inside a jitted function to what was computed outside it; Detach that tensor, or compute it inside"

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
	s.placeholder, s.history = t.Placeholder(n, slotNumber(t.slotOf[v]), nil), historyOf(v, n)
	s.node = v.holding(s.placeholder, s.history == isLeaf, 0)
	if s.history == hasHistory {
		s.node = s.placeholder.Barrier(historyIsOutside)
		s.node.Set(graph.Named)
	}
	return s.node
}

func (t *trace) write(v *Var, n *graph.Node) {
	t.Spoil()
	s := t.slot(v)
	s.written, s.node = true, t.Lift(n)
}

func (t *trace) readSwitch(s *Switch) bool {
	t.Spoil()
	on, known := t.switchesSet[s]
	if !known {
		if on, known = t.switchesRead[s]; !known {
			on = s.current()
			t.switchesRead[s] = on
		}
	}
	return on
}

func (t *trace) setSwitch(s *Switch, on bool) {
	t.Spoil()
	t.switchesSet[s] = on
}

func (t *trace) randomKey(device string) *graph.Node {
	t.Draws++
	return t.Placeholder(&graph.Node{DType: graph.Uint64, Device: device}, drawNumber(t.Draws-1), scalarInput{})
}

// force stands in for realizing the nodes: the replay will compute them, and the effects under them happen now.
func (t *trace) force(nodes []*graph.Node) {
	t.Spoil()
	first := len(t.forced)
	for _, n := range nodes {
		t.forced = append(t.forced, t.Lift(n))
	}
	t.applyEffects(t.forced[first:])
}

func (t *trace) applyEffects(under []*graph.Node) {
	if t.effects == 0 {
		return
	}
	var effects []*effect
	for _, n := range t.Repeat(graph.KeyOf("effects"), under, true, func() (marks []*graph.Node) {
		graph.PostOrder(under, needs, func(n *graph.Node) {
			if n.Op == graph.After {
				marks = append(marks, n)
			}
		})
		return marks
	}) {
		effects = append(effects, n.Ref.(*effect))
	}
	sortEffects(effects)
	for _, e := range effects {
		if !e.done.Swap(true) {
			t.effects--
			e.state.store(e.apply(e.state.Peek()), e.state.IsLeaf())
		}
	}
}

// unwritten stands among the nodes that end a run for the value of a slot that was only read.
var unwritten = &graph.Node{Origin: new(graph.Tape)}

// end ends the run of a function that returned the given handles.
func (t *trace) end(returned []*Var, kind captureKind) *capture {
	roots := t.roots[:0]
	for _, v := range returned {
		roots = append(roots, t.Lift(v.Load()))
	}
	if t.effects > 0 {
		pending := slices.Clone(roots)
		for _, s := range t.slots {
			if s.written && s.node != nil {
				pending = append(pending, s.node)
			}
		}
		t.applyEffects(pending) // which may write more slots
	}
	for i := range t.slots {
		if s := &t.slots[i]; s.written {
			roots, s.becomes = append(roots, s.node), historyOf(s.handle, s.node)
		} else {
			roots = append(roots, unwritten)
		}
	}
	t.roots = append(roots, t.forced...)
	route := t.End(graph.KeyOf("return", float64(len(returned)), float64(len(t.slots))), t.roots)
	if route.Value == nil {
		route.Value = t.capture(t.roots[:len(returned)], kind)
	}
	return route.Value.(*capture)
}

// Tracing reports whether the caller is inside a jitted function.
func Tracing() bool { return currentTrace() != nil }
