package handle

import (
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/goroutine"
)

// A Tracer stands between a jitted function and the state that outlives its call. The function reads placeholders in place
// of the values of outside handles, and its writes go no further than the tracer, so nothing changes until they are replayed.
type Tracer interface {
	// Read and Write get and set the tracer's copy of an outside handle. The node may be nil.
	Read(v *Var) *graph.Node
	Write(v *Var, n *graph.Node)
	// Shadow returns the rest of that copy, which is valid until the next call. Updates only looks at it, and so makes none.
	Shadow(v *Var) *Shadow
	Updates(v *Var) uint32

	ReadSwitch(s *Switch) bool
	WriteSwitch(s *Switch, on bool)
	RandomKey(device string) *graph.Node
	// Force stands in for realizing the nodes: each replay will compute them.
	Force(nodes []*graph.Node)
	// SideEffect comes before other work that a later run may not skip.
	SideEffect()
}

// A Shadow is what a tracer keeps of an outside handle besides its value.
type Shadow struct {
	Updates uint32 // of a parameter, in this run
	pass    *pass
}

// A Context is what handles know of a trace: the tape that its nodes go on, and its tracer. It serves one run at a time.
type Context struct {
	graph.Tape
	tracer Tracer

	run         uint64        // tells this run from every other, in any context
	passes      uint64        // plainPasses when it began
	collectives []*graph.Node // in the order written
	observation observation

	log           *useLog
	outer, labels goroutine.Labels // the next run takes the same, if no goroutine has made use of them
}

var runCount atomic.Uint64

// madeOutside marks the birth of a handle that was made in no trace, after the run of that number began.
const madeOutside = 1 << 63

// Tracing reports whether the caller is inside a jitted function.
func Tracing() bool { return currentTrace() != nil }

// Exporting reports whether the caller is inside a trace whose tape is Portable.
func Exporting() bool {
	t := currentTrace()
	return t != nil && t.Portable
}

// Enter begins a run, and calls fn inside it.
func (t *Context) Enter(tracer Tracer, fn func()) {
	t.tracer, t.run, t.passes, t.collectives = tracer, runCount.Add(1), plainPasses.Load(), t.collectives[:0]
	t.observation = observation{}
	t.Begin()
	defer t.closeLog(t.openLog())
	off := GradientsOff()
	within(func(s *scope) { s.trace, s.noGrad = t, off }, fn)
}

// Run returns the number of the run, which is higher than that of any that began before.
func (t *Context) Run() uint64 { return t.run }

// IsOutside reports whether there is a trace, and v was not made in its run.
func (t *Context) IsOutside(v *Var) bool { return t != nil && v.born != t.run }

// owns reports whether there is a trace, and n is on its tape.
func (t *Context) owns(n *graph.Node) bool { return t != nil && n.Origin == &t.Tape }

// MadeElsewhere reports whether another goroutine has made v during this run, in no trace.
func (t *Context) MadeElsewhere(v *Var) bool { return v.born >= t.run|madeOutside }

// AddedElsewhere reports whether another goroutine's Backward has added to a gradient's handle during this run, in no trace.
func (t *Context) AddedElsewhere(grad *Var) bool {
	if plainPasses.Load() == t.passes {
		return false
	}
	grad.mu.Lock()
	defer grad.mu.Unlock()
	return grad.pass != nil && grad.pass.run >= t.run
}

const historyIsOutside = "cannot differentiate from inside a jitted function to what was computed outside it; Detach that tensor, or compute it inside"

// StandIn returns the node by which the run knows n, which the outside handle v holds: a placeholder of the given number,
// under what is left of its history. It also returns that placeholder, and the history of n.
func (t *Context) StandIn(v *Var, n *graph.Node, number uint64) (standIn, placeholder *graph.Node, history History) {
	if n.Origin != nil {
		panic(leaked())
	}
	placeholder, history = t.Placeholder(n, number, nil), HistoryOf(v, n)
	if history != HasHistory {
		return v.holding(placeholder, history == Leaf, 0), placeholder, history
	}
	var reason any = historyIsOutside
	if b := barrierOf(n); b != nil {
		reason = b.inside(t)
	}
	standIn = placeholder.Barrier(reason)
	standIn.Set(graph.Named)
	return standIn, placeholder, history
}

// SlotHint returns a word in which tracers may note where they keep their copy of v.
func (v *Var) SlotHint() *atomic.Uint64 { return &v.slotHint }

// Settle gives its value to a handle that was made in a trace.
func (v *Var) Settle(value *graph.Node) {
	value.Set(graph.Named)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.node = value
}

var captureEpoch atomic.Int64

// DropCaptures makes every jitted function start afresh, as a frozen one must when code that it calls is redefined.
func DropCaptures() { captureEpoch.Add(1) }

// CaptureEpoch counts the calls of DropCaptures, and the devices that were opened again.
func CaptureEpoch() int64 { return captureEpoch.Load() + device.Epoch() }
