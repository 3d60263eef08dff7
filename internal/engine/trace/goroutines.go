package trace

import (
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
)

// The work of other goroutines happens at once, and that of a jitted function only when it returns.
// These checks fail a call in which that order would show.
//
//	w.Assign(w.Add(1))
//	group.Go(func() { y = w.Item() })   // would read the old w

const notReplayed = "another goroutine or an iter.Pull iterator did part of a frozen function's work, which a replay would leave out; " +
	"do that work in the function itself, or leave out jit.Frozen"

// checkUse panics if what one of the function's goroutines has done would have gone otherwise without the JIT.
func (t *tracer) checkUse(used any, changed bool) {
	if t.frozen {
		panic(graph.Errorf("jit", notReplayed))
	}
	if what := t.conflict(used, changed); what != "" {
		panic(graph.Errorf("jit", "a jitted function shares %s with another goroutine that it started, as iter.Pull does, "+
			"whose work would come before its own; do that work in the function itself, or outside the call", what))
	}
}

// conflict describes what a goroutine has used, if it or the function has changed that and the other needs it.
func (t *tracer) conflict(used any, changed bool) string {
	switch used := used.(type) {
	case *handle.Var:
		if i, known := t.find(used); known && (changed || t.slots[i].written) {
			return "a tensor or a gradient that changes"
		}
	case *handle.Switch:
		_, read := t.switchesRead[used]
		on, set := t.switchesSet[used]
		if set && on != used.Glance() || changed && (read || set) {
			return "a mode that changes"
		}
	default:
		if t.Draws > 0 {
			return "the random numbers"
		}
	}
	return ""
}

// checkOthers ends a run. It panics if the replay would undo the work of another goroutine, such as a worker
// that calls Backward between the function's ZeroGrad and its Step.
func (t *tracer) checkOthers() {
	t.CheckUses(t.checkUse)
	for i := range t.slots {
		if s := &t.slots[i]; s.written && !s.read && t.AddedElsewhere(s.v) {
			panic(graph.Errorf("jit", "another goroutine called Backward while a jitted function ran, which would not see those gradients; call Backward in the function itself"))
		}
	}
}

// checkComputedElsewhere panics unless the function may read a tensor that any other goroutine has computed during this run.
func (t *tracer) checkComputedElsewhere() {
	if t.changed {
		panic(graph.Errorf("jit", "another goroutine computed a tensor while a jitted function ran, and could not see what that had changed; compute it in the function itself"))
	}
	if t.frozen {
		panic(graph.Errorf("jit", notReplayed))
	}
}

// noteUses logs the uses that a replay is about to make, if another jitted function has started its goroutine.
func noteUses(slots []slot, varOf func(slot int) *handle.Var, switches map[*handle.Switch]bool) {
	if !handle.IsLogged() {
		return
	}
	for i, s := range slots {
		handle.NoteUse(varOf(i), s.written)
	}
	for s := range switches {
		handle.NoteUse(s, true)
	}
}
