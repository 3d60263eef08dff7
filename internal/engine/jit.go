package engine

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A JIT runs one function against the record of its earlier runs, and then replays the plan of the run that it was like.
// Its zero value is ready for use.
type JIT struct {
	mu    sync.Mutex
	idle  []*trace // as many as there have been calls at once
	epoch int64
}

var captureEpoch atomic.Int64

// DropCaptures makes every jitted function compile again, as a frozen one must when code that it calls is redefined.
func DropCaptures() { captureEpoch.Add(1) }

// Call runs fn, and gives their values to the handles that it made and that it returned or left in its arguments.
// It returns a new handle for each other one that fn returned, or nil if there is none.
//
// fn runs again if another goroutine has meanwhile changed the shape or type of something that it read, or whether that has a gradient.
func (j *JIT) Call(fn func() (returned, inArguments []*Var), arguments func() []*Var) (copies map[*Var]*Var) {
	t, epoch := j.take()
	defer j.giveBack(t, epoch)
	for {
		var left []*Var
		c := t.follow(func() []*Var {
			returned, inArguments := fn()
			left = append(returned, slices.DeleteFunc(inArguments, t.isOutside)...)
			return left
		}, captureKind{arguments: arguments})
		derived := c.derivation.Load()
		values, ok := c.replay(t.slots, func(slot int) *Var { return t.slots[slot].handle }, t.switchesSet)
		if !ok {
			continue
		}
		if c.derivation.Load() != derived {
			j.dropStaleDerivations(t)
		}
		for i, v := range left {
			if !t.isOutside(v) {
				v.settle(values[i])
				continue
			}
			if copies == nil {
				copies = map[*Var]*Var{}
			}
			copies[v] = NewVar(values[i])
		}
		return copies
	}
}

// settle gives its value to a handle that was made in a trace.
func (v *Var) settle(value *graph.Node) {
	value.Set(graph.Named)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.node = value
}

func (j *JIT) take() (t *trace, epoch int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if now := captureEpoch.Load(); j.epoch != now {
		j.idle, j.epoch = nil, now
	}
	if len(j.idle) == 0 {
		return newTrace(), j.epoch
	}
	t, j.idle = j.idle[len(j.idle)-1], j.idle[:len(j.idle)-1]
	return t, j.epoch
}

func (j *JIT) giveBack(t *trace, epoch int64) {
	t.forget()
	j.mu.Lock()
	defer j.mu.Unlock()
	if epoch == j.epoch {
		j.idle = append(j.idle, t)
	}
}

func (j *JIT) dropStaleDerivations(own *trace) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, t := range append(slices.Clip(j.idle), own) {
		for _, r := range t.Routes() {
			if c, compiled := r.Value.(*capture); compiled {
				c.dropStaleDerivation()
			}
		}
	}
}
