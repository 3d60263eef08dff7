package handle

import (
	"sync"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A Watcher is told what the Go code of a trace does with tensors. It may be called from any goroutine, and may look at the stack.
type Watcher interface {
	// Read is called by way of [NoteSizes].
	Read(of *graph.Node, axis int, sizes []int)
	// Operand is called by way of [NoteOperand].
	Operand()
}

var (
	watchers     sync.Map // by their tapes
	watcherCount atomic.Int32
)

// Watch has w watch the trace until stop is called.
func (t *Context) Watch(w Watcher) (stop func()) {
	watchers.Store(&t.Tape, w)
	watcherCount.Add(1)
	return func() {
		watcherCount.Add(-1)
		watchers.Delete(&t.Tape)
	}
}

// watcherOf returns that of the caller's trace, or else of the one that has made n, or nil.
func watcherOf(n *graph.Node) Watcher {
	tape := n.Origin
	if t := currentTrace(); t != nil {
		tape = &t.Tape
	}
	found, _ := watchers.Load(tape)
	w, _ := found.(Watcher)
	return w
}

// NoteSizes must be called, directly, by each public function whose caller can learn from it some sizes that follow from the shape of n.
// The axis is the one that it was asked about, or 0.
func NoteSizes(n *graph.Node, axis int, sizes ...int) {
	if watcherCount.Load() > 0 {
		if w := watcherOf(n); w != nil {
			w.Read(n, axis, append([]int{}, sizes...)) // the copy keeps the sizes off the heap when nothing watches
		}
	}
}

// NoteOperand is called when an op is given n.
func NoteOperand(n *graph.Node) {
	if watcherCount.Load() > 0 {
		if w := watcherOf(n); w != nil {
			w.Operand()
		}
	}
}
