// Package profile gathers the times of launches, and shows them as a table, a timeline or a picture.
package profile

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A Launch is one step of a plan, and how long it took.
type Launch struct {
	Name, Site, Device string
	Tasks              int   // into how many parts it can be shared among threads, or groups of them
	Reads, Writes      []int // the plan's buffers
	Flops, Bytes       float64
	Floor              time.Duration // what it would take at the device's peak of arithmetic or of memory, whichever is longer
	Start              time.Time
	Took               time.Duration
}

// A Run is the launches of one run of a plan, in order.
type Run struct {
	Plan     int64 // the same for all its runs
	Launches []Launch
}

// A Listener is told of each run. No two calls overlap.
type Listener interface{ Ran(Run) }

var (
	mu        sync.Mutex
	listeners []Listener
	on        atomic.Bool
)

// On reports whether anyone listens. Only then do plans time their launches.
func On() bool { return on.Load() }

// Listen adds a listener, and returns the function that removes it.
func Listen(l Listener) (stop func()) {
	change := func(to func() []Listener) {
		mu.Lock()
		defer mu.Unlock()
		listeners = to()
		on.Store(len(listeners) > 0)
	}
	change(func() []Listener { return append(listeners, l) })
	stopLocating := Locate()
	return func() {
		stopLocating()
		change(func() []Listener {
			return slices.DeleteFunc(listeners, func(other Listener) bool { return other == l })
		})
	}
}

// Report tells the listeners of a run.
func Report(run Run) {
	mu.Lock()
	defer mu.Unlock()
	for _, l := range listeners {
		l.Ran(run)
	}
}

// A Plan is a plan's launches, each with its total time over some runs.
type Plan struct {
	Run
	Runs int
}

// Total is the time of all its launches in all its runs.
func (p *Plan) Total() (total time.Duration) {
	for _, l := range p.Launches {
		total += l.Took
	}
	return total
}

// A Profile adds up runs by their plan.
type Profile struct {
	Plans []*Plan // in the order of their first runs

	timeline timeline
}

// Ran adds a run.
func (p *Profile) Ran(run Run) { p.add(run) }

func (p *Profile) add(run Run) *Plan {
	p.timeline.add(run)
	at := slices.IndexFunc(p.Plans, func(plan *Plan) bool { return plan.Plan == run.Plan })
	if at < 0 {
		p.Plans = append(p.Plans, &Plan{Run{run.Plan, slices.Clone(run.Launches)}, 1})
		return p.Plans[len(p.Plans)-1]
	}
	plan := p.Plans[at]
	plan.Runs++
	for i, l := range run.Launches {
		plan.Launches[i].Took += l.Took
	}
	return plan
}
