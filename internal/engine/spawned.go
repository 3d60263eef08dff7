package engine

import (
	"sync"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/goroutine"
)

// A goroutine that a jitted function starts is outside the trace: its work happens at once, and the function's only when
// that returns. The order matters if one changes what the other uses, so the goroutine logs its uses and the trace checks them.
//
//	w.Assign(w.Add(1))
//	group.Go(func() { y = w.Item() })   // would read the old w, so the call fails

// A useLog lists what the goroutines of one run of a trace have used since the trace last looked.
type useLog struct {
	run     atomic.Uint64 // 0 between runs
	pending atomic.Bool
	mu      sync.Mutex
	changed map[any]bool // for each *Var, *Switch or the generator
}

var (
	useLogs    goroutine.Key[useLog]
	openTraces atomic.Int32
)

// A spawner is the part of a trace that deals with the goroutines that its function starts.
type spawner struct {
	frozen        bool
	passes        uint64 // plainPasses when the run began
	log           *useLog
	outer, labels goroutine.Labels // the next run takes the same, if no goroutine has made use of them
}

// enter runs fn inside the trace.
func (t *trace) enter(frozen bool, fn func()) {
	first := t.labels == goroutine.Labels{}
	if outer := goroutine.Current(); t.log == nil || outer != t.outer {
		t.log, t.outer = new(useLog), outer
		t.labels = useLogs.Bind(t.log)
	}
	t.frozen, t.passes = frozen, plainPasses.Load()
	t.log.run.Store(t.run)
	t.labels.Install()
	openTraces.Add(1)
	defer func() {
		openTraces.Add(-1)
		t.outer.Install()
		t.log.run.Store(0)
		t.log.mu.Lock()
		defer t.log.mu.Unlock()
		if first || t.log.changed != nil { // the first run may have started a goroutine that stays
			t.log.changed = nil
			t.log = nil
		}
	}()
	off := gradientsOff()
	within(func(s *scope) { s.trace, s.noGrad = t, off }, fn)
}

// startedInTrace returns the log of the running trace in which the caller was started, or nil.
func startedInTrace() *useLog {
	if openTraces.Load() == 0 || currentTrace() != nil {
		return nil
	}
	if log := useLogs.Get(); log != nil && log.run.Load() != 0 {
		return log
	}
	return nil
}

func (l *useLog) add(used any, changed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.changed == nil {
		l.changed = map[any]bool{}
	}
	l.changed[used] = l.changed[used] || changed
	l.pending.Store(true)
}

func noteUse(used any, changed bool) {
	if log := startedInTrace(); log != nil {
		log.add(used, changed)
	}
}

func noteWrite(v *Var) { noteUse(v, true) }

// noteRead leaves out the goroutine's intermediate results, which the log would keep alive.
func noteRead(v *Var) {
	if log := startedInTrace(); log != nil && v.born < log.run.Load()|madeOutside {
		log.add(v, false)
	}
}

// noteReplay notes the uses that a replay is about to make.
func (c *capture) noteReplay(slots []slot, handle func(slot int) *Var, switches map[*Switch]bool) {
	log := startedInTrace()
	if log == nil {
		return
	}
	for i, s := range slots {
		log.add(handle(i), s.written)
	}
	for s := range switches {
		log.add(s, true)
	}
	if c.draws > 0 {
		log.add(&generator, true)
	}
}

// Spoil comes before the function first uses a handle or a mode, and before it changes one.
// So all that the trace holds when it checks the log came before what is in the log.
func (t *trace) Spoil() {
	t.checkSpawned()
	t.Tape.Spoil()
}

// checkSpawned panics if what the function's goroutines have done would have gone otherwise without the JIT.
func (t *trace) checkSpawned() {
	if !t.log.pending.Load() {
		return
	}
	t.log.mu.Lock()
	defer t.log.mu.Unlock()
	t.log.pending.Store(false)
	if t.frozen {
		panic(graph.Errorf("jit", notReplayed))
	}
	for used, changed := range t.log.changed {
		if what := t.conflict(used, changed); what != "" {
			panic(graph.Errorf("jit", "a jitted function shares %s with another goroutine that it started, as iter.Pull does, "+
				"whose work would come before its own; do that work in the function itself, or outside the call", what))
		}
	}
	clear(t.log.changed)
}

// conflict describes what a goroutine has used, if it or the trace has changed that and the other needs it.
func (t *trace) conflict(used any, changed bool) string {
	switch used := used.(type) {
	case *Var:
		if i, known := t.find(used); known && (changed || t.slots[i].written) {
			return "a tensor or a gradient that changes"
		}
	case *Switch:
		_, read := t.switchesRead[used]
		on, set := t.switchesSet[used]
		if set && on != used.current() || changed && (read || set) {
			return "a mode that changes"
		}
	default:
		if t.Draws > 0 {
			return "the random numbers"
		}
	}
	return ""
}

// plainPasses counts the calls of Backward outside any trace.
var plainPasses atomic.Uint64

// checkOthers ends a run. It panics if the replay would undo the work of another goroutine, such as a worker
// that calls Backward between the function's ZeroGrad and its Step.
func (t *trace) checkOthers() {
	t.checkSpawned()
	if plainPasses.Load() == t.passes {
		return
	}
	for _, s := range t.slots {
		if s.written && !s.read && s.handle.passedSince(t.run) {
			panic(graph.Errorf("jit", "another goroutine called Backward while a jitted function ran, which would not see those gradients; call Backward in the function itself"))
		}
	}
}

func (v *Var) passedSince(run uint64) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.pass != nil && v.pass.run >= run
}

const notReplayed = "another goroutine or an iter.Pull iterator did part of a frozen function's work, which a replay would leave out; " +
	"do that work in the function itself, or leave out jit.Frozen"

// checkComputedElsewhere panics unless the function may read a tensor that any other goroutine has computed during this run.
func (t *trace) checkComputedElsewhere() {
	if t.changed {
		panic(graph.Errorf("jit", "another goroutine computed a tensor while a jitted function ran, and could not see what that had changed; compute it in the function itself"))
	}
	if t.frozen {
		panic(graph.Errorf("jit", notReplayed))
	}
}
