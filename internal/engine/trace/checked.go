package trace

import (
	"slices"
	"sync"

	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
)

// A Checked function runs against the record of its earlier runs, and then replays the instance of the run that it was like.
// Its zero value is ready for use.
type Checked struct {
	mu       sync.Mutex
	idle     []*tracer // as many as there have been calls at once
	epoch    int64
	captures captures
}

// Call runs fn, and gives their values to the handles that it made and that it returned or left in its arguments.
// It returns a new handle for each other one that fn returned, or nil if there is none.
//
// fn runs again if another goroutine has meanwhile changed the shape or type of something that it read, or whether that has a gradient.
func (f *Checked) Call(fn func() (returned, inArguments []*handle.Var), arguments func() []*handle.Var) (copies map[*handle.Var]*handle.Var) {
	t, epoch := f.take()
	defer f.giveBack(t, epoch)
	for {
		var left []*handle.Var
		in := t.follow(func() []*handle.Var {
			returned, inArguments := fn()
			observed, _ := t.TakeObserved()
			left = append(append(returned, slices.DeleteFunc(inArguments, t.IsOutside)...), observed...)
			return left
		}, arguments)
		foldings := in.constants.Foldings()
		values, ok := in.replay(t.slots, func(slot int) *handle.Var { return t.slots[slot].v }, t.switchesSet)
		if !ok {
			continue
		}
		if in.constants.Foldings() != foldings {
			f.dropStaleConstants(t)
		}
		for i, v := range left {
			if !t.IsOutside(v) {
				v.Settle(values[i])
				continue
			}
			if copies == nil {
				copies = map[*handle.Var]*handle.Var{}
			}
			copies[v] = handle.New(values[i])
		}
		return copies
	}
}

func (f *Checked) take() (t *tracer, epoch int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if now := handle.CaptureEpoch(); f.epoch != now {
		f.idle, f.epoch = nil, now
	}
	if len(f.idle) == 0 {
		return newTracer(&f.captures, false), f.epoch
	}
	t, f.idle = f.idle[len(f.idle)-1], f.idle[:len(f.idle)-1]
	return t, f.epoch
}

func (f *Checked) giveBack(t *tracer, epoch int64) {
	t.forget()
	f.mu.Lock()
	defer f.mu.Unlock()
	if epoch == f.epoch {
		f.idle = append(f.idle, t)
	}
}

func (f *Checked) dropStaleConstants(own *tracer) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, t := range append(slices.Clip(f.idle), own) {
		for _, trace := range t.Traces() {
			if in, ok := trace.Value.(*instance); ok {
				in.dropStaleConstants()
			}
		}
	}
}
