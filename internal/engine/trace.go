package engine

import (
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A trace follows the runs of a jitted function, one at a time. The function reads placeholders in place of the
// values of outside handles, and its writes go no further than the trace, so nothing changes until a capture is replayed.
type trace struct {
	graph.Tape
	run uint64 // tells this run from every other, of any trace

	slots  []slot
	slotOf map[*Var]int // of the first slots; see find

	switchesRead, switchesSet map[*Switch]bool
	changed                   bool // it has changed a mode, or a handle other than a gradient's

	spawner

	forced      []*graph.Node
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

// madeOutside marks the birth of a handle that was made in no trace, after the run of that number began.
const madeOutside = 1 << 63

func newTrace() *trace {
	return &trace{slotOf: map[*Var]int{}, switchesRead: map[*Switch]bool{}, switchesSet: map[*Switch]bool{}}
}

// follow runs a function, and returns the capture of what it did.
func (t *trace) follow(fn func() (returned []*Var), kind captureKind) (c *capture) {
	t.forget()
	t.run = runCount.Add(1)
	t.Begin()
	t.enter(kind.frozen, func() { c = t.end(fn(), kind) })
	return c
}

// forget lets go of the last run's handles.
func (t *trace) forget() {
	clear(t.slots)
	clear(t.slotOf)
	clear(t.switchesRead)
	clear(t.switchesSet)
	t.slots, t.forced, t.collectives, t.changed = t.slots[:0], t.forced[:0], t.collectives[:0], false
}

// isOutside reports whether there is a trace, and v was not made in its run.
func (t *trace) isOutside(v *Var) bool { return t != nil && v.born != t.run }

// owns reports whether there is a trace, and n is on its tape.
func (t *trace) owns(n *graph.Node) bool { return t != nil && n.Origin == &t.Tape }

// slot returns the slot of v, which is valid until the next is made.
func (t *trace) slot(v *Var) *slot {
	i, known := t.find(v)
	if !known {
		t.Spoil()
		i, t.slots = len(t.slots), append(t.slots, slot{handle: v})
		for hint := t.run<<slotBits | uint64(i)&slotMask; ; {
			if old := v.slotHint.Load(); old >= hint || v.slotHint.CompareAndSwap(old, hint) {
				break
			}
		}
	}
	return &t.slots[i]
}

// A handle's slotHint is the number of the latest run that gave it a slot, followed by these bits for that slot.
const (
	slotBits = 24
	slotMask = 1<<slotBits - 1
)

// find returns the slot of v, if it has one. It needs a map only where a later run, on another goroutine, has taken the hint.
func (t *trace) find(v *Var) (slot int, known bool) {
	hint := v.slotHint.Load()
	if hint < t.run<<slotBits {
		return 0, false
	}
	if i := int(hint & slotMask); i < len(t.slots) && t.slots[i].handle == v {
		return i, true
	}
	for i := len(t.slotOf); i < len(t.slots); i++ {
		t.slotOf[t.slots[i].handle] = i
	}
	slot, known = t.slotOf[v]
	return slot, known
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
	if v.born >= t.run|madeOutside && n.Op != graph.Data {
		t.checkComputedElsewhere()
	}
	i, _ := t.find(v)
	s.placeholder, s.history = t.Placeholder(n, slotNumber(i), nil), historyOf(v, n)
	s.node = v.holding(s.placeholder, s.history == isLeaf, 0)
	if s.history == hasHistory {
		var reason any = historyIsOutside
		if c := cutOf(n); c != nil {
			reason = c.inside(t)
		}
		s.node = s.placeholder.Barrier(reason)
		s.node.Set(graph.Named)
	}
	return s.node
}

func (t *trace) write(v *Var, n *graph.Node) {
	t.Spoil()
	s := t.slot(v)
	s.written, s.node, t.changed = true, t.Lift(n), t.changed || v.owner == nil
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
	t.switchesSet[s], t.changed = on, t.changed || on != s.current()
}

func (t *trace) randomKey(device string) *graph.Node {
	t.checkSpawned()
	t.Draws++
	return t.Placeholder(&graph.Node{DType: graph.Uint64, Device: device}, drawNumber(t.Draws-1), scalarInput{})
}

// force stands in for realizing the nodes: the replay will compute them.
func (t *trace) force(nodes []*graph.Node) {
	t.Spoil()
	for _, n := range nodes {
		t.forced = append(t.forced, t.Lift(n))
	}
}

// unwritten stands among the nodes that end a run for the value of a slot that was only read.
var unwritten = &graph.Node{Origin: new(graph.Tape)}

// end ends the run of a function that returned the given handles.
func (t *trace) end(returned []*Var, kind captureKind) *capture {
	t.checkOthers()
	roots := t.roots[:0]
	for _, v := range returned {
		roots = append(roots, t.Lift(v.Load()))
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
	if c, _ := route.Value.(*capture); c == nil || c.plan.isOutgrown() {
		route.Value = t.capture(t.roots[:len(returned)], kind)
	}
	return route.Value.(*capture)
}

// Tracing reports whether the caller is inside a jitted function.
func Tracing() bool { return currentTrace() != nil }
