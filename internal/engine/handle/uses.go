package handle

import (
	"sync"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/internal/goroutine"
)

// A goroutine that a jitted function starts is outside the trace: its work happens at once, and the function's only when
// that returns. The order matters if one changes what the other uses, so the goroutine logs its uses and the tracer checks them.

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

// openLog has the goroutines that the caller starts log their uses, until closeLog. It reports whether this is the first run.
func (t *Context) openLog() (first bool) {
	first = t.labels == goroutine.Labels{}
	if outer := goroutine.Current(); t.log == nil || outer != t.outer {
		t.log, t.outer = new(useLog), outer
		t.labels = useLogs.Bind(t.log)
	}
	t.log.run.Store(t.run)
	t.labels.Install()
	openTraces.Add(1)
	return first
}

func (t *Context) closeLog(first bool) {
	openTraces.Add(-1)
	t.outer.Install()
	t.log.run.Store(0)
	t.log.mu.Lock()
	defer t.log.mu.Unlock()
	if first || t.log.changed != nil { // the first run may have started a goroutine that stays
		t.log.changed = nil
		t.log = nil
	}
}

// CheckUses shows check what the goroutines that this run has started have used since the last call:
// a *Var, a *Switch, or anything else for the random numbers.
func (t *Context) CheckUses(check func(used any, changed bool)) {
	if t.log.pending.Load() {
		t.log.drain(check)
	}
}

func (l *useLog) drain(check func(used any, changed bool)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending.Store(false)
	for used, changed := range l.changed {
		check(used, changed)
	}
	clear(l.changed)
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

// NoteUse logs that the caller has used a *Var or a *Switch, if a jitted function that is still running has started it.
func NoteUse(used any, changed bool) {
	if log := startedInTrace(); log != nil {
		log.add(used, changed)
	}
}

// IsLogged reports whether NoteUse would log anything.
func IsLogged() bool { return startedInTrace() != nil }

func noteWrite(v *Var) { NoteUse(v, true) }

// noteRead leaves out the goroutine's intermediate results, which the log would keep alive.
func noteRead(v *Var) {
	if log := startedInTrace(); log != nil && v.born < log.run.Load()|madeOutside {
		log.add(v, false)
	}
}
