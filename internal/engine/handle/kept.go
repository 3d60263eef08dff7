package handle

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/plan"
)

// A loss or a metric that a loop keeps would hold the weights and the batch of its step, through its history or because it is still
// to be computed from them. Only Go's collector knows which handles are kept. So the engine watches them weakly,
// and has those that outlive both a collection and two rounds let go.
var watched struct {
	sync.Mutex
	handles []watchedHandle // in the order of their rounds
	armed   bool            // a cleanup will tell of the next collection
}

type watchedHandle struct {
	weak.Pointer[Var]
	round uint32
}

var (
	round     atomic.Uint32 // a new one starts when a parameter is updated for the second time in it, or after roundBytes of new data
	arrived   atomic.Int64  // bytes of data in this round
	collected atomic.Uint32 // a round since which there has been a collection, or 0 if that has been dealt with
)

const roundBytes = 8 << 20

// countUpdates notes that v, which is locked and still holds its old value, is being updated so many times.
func (v *Var) countUpdates(updates uint32) {
	if updates == 0 {
		return
	}
	v.version.Add(updates)
	if v.node.Op == graph.Leaf {
		v.node.Src[0].Set(graph.Replaced)
	}
	if now := round.Load(); v.nextRound > now {
		round.CompareAndSwap(now, now+1)
	}
	v.nextRound = round.Load() + 1
}

// mayHoldMore reports whether n may hold memory besides that of its value.
func mayHoldMore(n *graph.Node) bool {
	if n.Op <= graph.Iota || n.Op == graph.Leaf || n.InLoop || n.PerSample {
		return false
	}
	return n.Tracked && n.Op != graph.Barrier || isPending(n.Detach())
}

// watch watches a new handle on n, once a loop is under way.
func watch(v *Var, n *graph.Node) {
	if n.Op == graph.Data && isPending(n) && !n.Set(graph.Named) && arrived.Add(int64(n.Bytes())) >= roundBytes {
		arrived.Store(0)
		round.Add(1)
	}
	now := round.Load()
	if now == 0 || !mayHoldMore(n) {
		return
	}
	handle := watchedHandle{weak.Make(v), now}
	watched.Lock()
	defer watched.Unlock()
	watched.handles = append(watched.handles, handle)
	awaitCollection()
}

// awaitCollection has forgetCollected called after the next collection, if anything is watched. The caller holds the lock.
func awaitCollection() {
	if !watched.armed && len(watched.handles) > 0 {
		watched.armed = true
		runtime.AddCleanup(new(*int), forgetCollected, round.Load())
	}
}

func forgetCollected(then uint32) {
	watched.Lock()
	defer watched.Unlock()
	watched.handles, watched.armed = slices.DeleteFunc(watched.handles, func(h watchedHandle) bool { return h.Value() == nil }), false
	noteCollection(then)
	awaitCollection()
}

func init() {
	device.OnCollection = func() func() {
		then := round.Load()
		return func() { noteCollection(then) }
	}
}

// noteCollection notes that Go's collector has found all that was unreachable in a round.
func noteCollection(then uint32) {
	if then > collected.Load() {
		collected.Store(then)
	}
}

// ReleaseKept has the kept handles let go of old weights, if there has been a collection. The caller holds no lock.
func ReleaseKept() {
	if collected.Load() == 0 {
		return
	}
	then := collected.Swap(0)
	watched.Lock()
	count, _ := slices.BinarySearchFunc(watched.handles, then, func(h watchedHandle, then uint32) int { return int(h.round) + 1 - int(then) })
	due := watched.handles[:count:count]
	watched.handles = slices.Clone(watched.handles[count:])
	watched.Unlock()
	for _, h := range due {
		if v := h.Value(); v != nil && !v.letGo() {
			watch(v, v.Glance())
		}
	}
}

// letGo has v hold its value alone if it holds old weights. It is not done if the history of v can still be differentiated.
func (v *Var) letGo() (done bool) {
	n := v.Glance()
	switch {
	case !mayHoldMore(n):
		return true
	case HistoryOf(v, n) == HasHistory && !slices.ContainsFunc(n.Ends(), endsSpent):
		return false
	case isPending(n) && (!isWorthComputing(n) || !tryToRealize(n)):
		return true
	}
	if HistoryOf(v, n) == HasHistory {
		bare := n.Stored(n.Storage()).Barrier(spent)
		bare.Set(graph.Named)
		v.compareAndSwap(n, bare)
	}
	return true
}

// isWorthComputing reports whether the pending n is smaller than what it holds, which is old weights or what it reduces.
func isWorthComputing(n *graph.Node) bool {
	held, old, reduces := 0, false, false
	graph.Hold(func() {
		graph.PostOrder([]*graph.Node{n}, func(m *graph.Node) []*graph.Node { return m.Src }, func(m *graph.Node) {
			if !isPending(m) || m.Op == graph.Data {
				held += m.Bytes()
			}
			old, reduces = old || m.Has(graph.Replaced), reduces || m.IsReduction() && isPending(m)
		})
	})
	return old && n.Bytes() <= held || reduces && !n.Has(graph.Keep) && 16*n.Bytes() <= held
}

// tryToRealize leaves a failure for whoever reads n.
func tryToRealize(n *graph.Node) (ok bool) {
	defer func() {
		if r := recover(); r != nil {
			failure, isFailure := r.(*graph.Error)
			if !isFailure {
				panic(r)
			}
			device.Of(n.Device).Retract(failure) // which may be about other work
		}
	}()
	realize([]*graph.Node{n}, plan.KeepApart)
	return true
}
