package handle

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/goroutine"
)

// NoGrad follows work to the goroutines that are started inside it. In two cases nobody can tell whether history
// is wanted, so values are computed as usual, and differentiating them is an error:
//
//	NoGrad(func() { go work() })                  the goroutine goes on after NoGrad has returned
//	NoGrad(func() { jobs <- x; y = <-results })   an older goroutine does all the work
const (
	outlivedNoGrad = "a tensor was computed by a goroutine or an iter.Pull iterator that was started inside NoGrad and went on after it; " +
		"start that outside NoGrad if gradients should pass, and otherwise call NoGrad in it"
	missedNoGrad = "a tensor was computed during NoGrad by a goroutine or an iter.Pull iterator that was started before, where NoGrad has no effect; " +
		"call NoGrad in that, or Detach the tensor"
)

// A noGradCall is one call of NoGrad, as its goroutine and those that it starts see it.
type noGradCall struct {
	start uint64      // the earliest birth of a handle that is made during it
	used  atomic.Bool // it has had work of its own: a parameter, an older history, or a jitted function
	ended atomic.Bool
}

// A period is the births from start up to end.
type period struct{ start, end uint64 }

var (
	noGradCalls goroutine.Key[noGradCall]
	unusedCalls goroutine.Key[[]period] // in order: a goroutine's latest calls that had no work, while others built history

	openCalls     atomic.Int32
	historyBeside atomic.Uint64 // counts the uses of history by goroutines outside the calls that are open
)

const maxUnusedCalls = 4096

// NoGrad runs fn such that what it builds has no history, nor what the goroutines build that it starts.
func NoGrad(fn func()) {
	s := currentScope()
	if s.internal || s.call != nil {
		within(func(s *scope) { s.noGrad = true }, fn)
		return
	}
	e, before := enterNoGrad(), historyBeside.Load()
	defer func() {
		start, missed := e.call.start, !e.call.used.Load() && historyBeside.Load() != before
		if e.leave(); missed && s == &noScope {
			rememberUnused(period{start, nextBirth()})
		}
	}()
	within(func(s *scope) { s.noGrad, s.call = true, e.call }, func() {
		e.labels.Install()
		fn()
	})
}

// A noGradEntry is a call with the labels that hand it down. Those are slow to make, so a later call takes them if nothing has inherited them.
type noGradEntry struct {
	call          *noGradCall
	outer, labels goroutine.Labels
	watch         goroutine.Watch
}

var noGradEntries = sync.Pool{New: func() any { return new(noGradEntry) }}

func enterNoGrad() *noGradEntry {
	e := noGradEntries.Get().(*noGradEntry)
	if outer := goroutine.Current(); e.call == nil || e.outer != outer {
		e.call, e.outer = new(noGradCall), outer
		e.labels = noGradCalls.Bind(e.call)
	}
	*e.call = noGradCall{start: nextBirth()}
	openCalls.Add(1)
	return e
}

func (e *noGradEntry) leave() {
	e.call.ended.Store(true)
	openCalls.Add(-1)
	e.outer.Install()
	if e.watch.AnyStarted() {
		e.call = nil
	}
	noGradEntries.Put(e)
}

// nextBirth returns a birth that is later than that of any handle so far, and no later than that of any to come.
func nextBirth() uint64 { return runCount.Add(1) | madeOutside }

func rememberUnused(p period) {
	var periods []period
	if old := unusedCalls.Get(); old != nil {
		periods = (*old)[max(0, len(*old)+1-maxUnusedCalls):]
	}
	periods = append(slices.Clip(periods), p) // since other goroutines may have inherited the list
	unusedCalls.Bind(&periods).Install()
}

// latestCall returns the call of NoGrad that the caller, whose scope is s, is in or was started in, or nil.
func (s *scope) latestCall() *noGradCall {
	if s.call != nil {
		return s.call
	}
	return noGradCalls.Get()
}

// GradientsOff reports whether the caller is inside NoGrad, which then counts as having had work.
func GradientsOff() bool {
	s := currentScope()
	if s.trace != nil {
		return s.noGrad
	}
	call := s.latestCall()
	if call == nil || call.ended.Load() {
		return s.noGrad
	}
	call.used.Store(true)
	return true
}

// CheckGradientsOn panics inside NoGrad.
func CheckGradientsOn(op string) {
	if GradientsOff() {
		panic(graph.Errorf(op, "cannot differentiate inside NoGrad, which also covers the goroutines started there, and the body of a loop over an iterator that yields there"))
	}
}

// underNoGrad returns the node n of v, which is a parameter or has history, as NoGrad lets a caller with the scope s see it.
func (v *Var) underNoGrad(s *scope, n *graph.Node) *graph.Node {
	if scopes.count.Load() == 0 && goroutine.Current() == (goroutine.Labels{}) {
		return n
	}
	off, doubt := s.noGrad, ""
	if s.trace == nil && !s.internal { // a jitted call keeps the mode that it began in
		switch call := s.latestCall(); {
		case call == nil:
			doubt = v.besideNoGrad(n)
		case call.ended.Load():
			doubt = outlivedNoGrad
		default:
			if off = true; !call.used.Load() && (v.Has(Parameter) || v.born < call.start) {
				call.used.Store(true)
			}
		}
	}
	switch {
	case !n.Tracked:
	case off && !s.internal && CurrentMode().Dual:
		return onlyTangent(n)
	case off:
		return n.Detach()
	case doubt != "":
		return n.Barrier(doubt)
	}
	return n
}

// besideNoGrad notes that v is used outside any NoGrad, and returns why its history is in doubt, if it is.
func (v *Var) besideNoGrad(n *graph.Node) (doubt string) {
	if n.Tracked && openCalls.Load() != 0 {
		historyBeside.Add(1)
	}
	periods := unusedCalls.Get()
	if periods == nil || HistoryOf(v, n) != HasHistory {
		return ""
	}
	i, _ := slices.BinarySearchFunc(*periods, v.born, func(p period, born uint64) int {
		if p.end <= born {
			return -1
		}
		return 1
	})
	if i < len(*periods) && (*periods)[i].start <= v.born {
		return missedNoGrad
	}
	return ""
}
