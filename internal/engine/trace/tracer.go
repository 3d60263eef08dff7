// Package trace is the JIT. A tracer runs a function on placeholders, and records on a graph.Tape what it builds.
// A capture says where the inputs of that graph come from and its outputs go. Traces that differ only in their sizes share
// one, and each has an instance of it with a plan for its own. Each call ends by replaying an instance.
//
// A [Checked] function runs its Go code at each call to see which one that is. A [Frozen] one looks only at its arguments.
package trace

import (
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/engine/plan"
)

// A tracer follows the runs of a jitted function, one at a time. It implements handle.Tracer.
type tracer struct {
	handle.Context
	captures *captures // of the function
	frozen   bool      // the function will not run again for calls like this one

	slots  []slot
	slotOf map[*handle.Var]int // of the first slots; see find

	switchesRead, switchesSet map[*handle.Switch]bool
	changed                   bool // it has changed a mode, or a handle other than a gradient's

	forced []*graph.Node
	roots  []*graph.Node // scratch
}

// A slot is the tracer's copy of an outside handle.
type slot struct {
	v *handle.Var

	read        bool        // before it was written
	placeholder *graph.Node // nil if nothing was read, or an absent gradient was
	history     handle.History

	written bool
	node    *graph.Node    // what it holds now
	becomes handle.History // at the end of the run
	handle.Shadow
}

func newTracer(cs *captures, frozen bool) *tracer {
	return &tracer{captures: cs, frozen: frozen, slotOf: map[*handle.Var]int{}, switchesRead: map[*handle.Switch]bool{}, switchesSet: map[*handle.Switch]bool{}}
}

// follow runs a function, and returns the instance that does what it did. arguments lists the handles that are likely to differ in each call.
func (t *tracer) follow(fn, arguments func() []*handle.Var) (in *instance) {
	t.forget()
	t.Enter(t, func() { in = t.end(fn(), arguments) })
	return in
}

// forget lets go of the last run's handles.
func (t *tracer) forget() {
	clear(t.slots)
	clear(t.slotOf)
	clear(t.switchesRead)
	clear(t.switchesSet)
	t.slots, t.forced, t.changed = t.slots[:0], t.forced[:0], false
}

// slot returns the number of the slot of v, which it makes on first use.
func (t *tracer) slot(v *handle.Var) int {
	i, known := t.find(v)
	if !known {
		t.SideEffect()
		i, t.slots = len(t.slots), append(t.slots, slot{v: v})
		for hint := t.Run()<<slotBits | uint64(i)&slotMask; ; {
			if old := v.SlotHint().Load(); old >= hint || v.SlotHint().CompareAndSwap(old, hint) {
				break
			}
		}
	}
	return i
}

// A handle's SlotHint is the number of the latest run that gave it a slot, followed by these bits for that slot.
const (
	slotBits = 24
	slotMask = 1<<slotBits - 1
)

// find returns the slot of v, if it has one. It needs a map only where a later run, on another goroutine, has taken the hint.
func (t *tracer) find(v *handle.Var) (slot int, known bool) {
	hint := v.SlotHint().Load()
	if hint < t.Run()<<slotBits {
		return 0, false
	}
	if i := int(hint & slotMask); i < len(t.slots) && t.slots[i].v == v {
		return i, true
	}
	for i := len(t.slotOf); i < len(t.slots); i++ {
		t.slotOf[t.slots[i].v] = i
	}
	slot, known = t.slotOf[v]
	return slot, known
}

// The numbers of placeholders. Those of lifted data are 0.
func slotNumber(slot int) uint64 { return uint64(2*slot + 1) }
func drawNumber(draw int) uint64 { return uint64(2*draw + 2) }

func (t *tracer) Read(v *handle.Var) *graph.Node {
	i := t.slot(v)
	s := &t.slots[i]
	if s.read || s.written {
		return s.node
	}
	s.read = true
	if n := v.Glance(); n != nil {
		if t.MadeElsewhere(v) && n.Op != graph.Data && n.Origin == nil {
			t.checkComputedElsewhere()
		}
		s.node, s.placeholder, s.history = t.StandIn(v, n, slotNumber(i))
	}
	return s.node
}

func (t *tracer) Write(v *handle.Var, n *graph.Node) {
	t.SideEffect()
	i := t.slot(v)
	t.slots[i].written, t.slots[i].node, t.changed = true, t.Lift(n), t.changed || v.Owner() == nil
}

func (t *tracer) Shadow(v *handle.Var) *handle.Shadow {
	i := t.slot(v)
	return &t.slots[i].Shadow
}

func (t *tracer) Updates(v *handle.Var) uint32 {
	if i, known := t.find(v); known {
		return t.slots[i].Updates
	}
	return 0
}

func (t *tracer) ReadSwitch(s *handle.Switch) bool {
	t.SideEffect()
	on, known := t.switchesSet[s]
	if !known {
		if on, known = t.switchesRead[s]; !known {
			on = s.Glance()
			t.switchesRead[s] = on
		}
	}
	return on
}

func (t *tracer) WriteSwitch(s *handle.Switch, on bool) {
	t.SideEffect()
	t.switchesSet[s], t.changed = on, t.changed || on != s.Glance()
}

func (t *tracer) RandomKey(device string) *graph.Node {
	t.CheckUses(t.checkUse)
	t.Draws++
	return t.Placeholder(&graph.Node{DType: graph.Uint64, Device: device}, drawNumber(t.Draws-1), plan.ScalarInput{})
}

func (t *tracer) Force(nodes []*graph.Node) {
	t.SideEffect()
	for _, n := range nodes {
		t.forced = append(t.forced, t.Lift(n))
	}
}

// SideEffect comes before the function first uses a handle or a mode, and before it changes one.
// So all that the tracer holds when it checks the uses of other goroutines came before those.
func (t *tracer) SideEffect() {
	t.CheckUses(t.checkUse)
	t.Tape.SideEffect()
}

// unwritten stands among the nodes that end a run for the value of a slot that was only read.
var unwritten = &graph.Node{Origin: new(graph.Tape)}

// end ends the run of a function that returned the given handles.
func (t *tracer) end(returned []*handle.Var, arguments func() []*handle.Var) *instance {
	t.checkOthers()
	roots := t.roots[:0]
	for _, v := range returned {
		roots = append(roots, t.Lift(v.Load()))
	}
	for i := range t.slots {
		if s := &t.slots[i]; s.written {
			roots, s.becomes = append(roots, s.node), handle.HistoryOf(s.v, s.node)
		} else {
			roots = append(roots, unwritten)
		}
	}
	t.roots = append(roots, t.forced...)
	trace := t.End(graph.KeyOf("return", float64(len(returned)), float64(len(t.slots))), t.roots)
	if in, _ := trace.Value.(*instance); in == nil || in.plan.IsHot() {
		trace.Value = t.instantiate(t.roots[:len(returned)], arguments())
	}
	return trace.Value.(*instance)
}
