// Package handle keeps the state behind each tensor: the node that it holds, its gradient, and the history that a gradient follows.
// It decides when a pending node is computed, and has package plan compute it.
//
// Inside a jitted function, whatever touches state that outlives the call goes to a [Tracer] instead.
//
// Locks are taken in this order: a jitted function's; those of handles, several only through [Lock]; then that of a
// plan being compiled, graph.Hold or a pool's. A graph.Loader may compute tensors, so none is first called under a lock.
package handle

import (
	"sync"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/profile"
)

// A Var is a handle: a place that holds a node, and can be made to hold another. A tensor is one.
// Inside a trace, a handle from outside it is read and written through the trace's own copy.
type Var struct {
	mu   sync.Mutex
	node *graph.Node // a Leaf if gradients are wanted; nil only in a gradient that is absent
	born uint64      // the run of a trace in which it was made; see madeOutside

	grad   atomic.Pointer[Var] // holds the gradient; made on first use
	owner  *Var                // whose gradient this is
	copyOf *Var                // the parameter whose gradient this was made a copy of
	pass   *pass               // what last added to this gradient

	slotHint  atomic.Uint64 // see SlotHint
	version   atomic.Uint32 // counts the updates of a parameter
	nextRound uint32        // the one after that of its last update
	notes     atomic.Uint32
	owned     bool // a replay wrote its buffer, and nothing has seen the node since
}

// A Note is something known of a handle.
type Note uint32

// The notes.
const (
	Parameter     Note = 1 << iota // gradients have been wanted for it, though it may be frozen now
	Snapshot                       // it has a value that a parameter had, and does not follow that
	Registered                     // a model has listed it, or an optimizer holds it
	BesideClosure                  // that model has a closure as a layer
	enclosed                       // such a layer uses it, though it is not registered
	feeds                          // a result of it has been assigned to a parameter
	bypassed                       // a copy of its gradient has been assigned to, which has not changed the gradient
	hasEffect                      // an effect on it is still to happen
)

// Has reports whether v has a note.
func (v *Var) Has(n Note) bool { return Note(v.notes.Load())&n != 0 }

// Set gives v a note, or takes it away.
func (v *Var) Set(n Note, on bool) {
	if on {
		v.notes.Or(uint32(n))
	} else {
		v.notes.And(^uint32(n))
	}
}

// New returns a new handle on n.
func New(n *graph.Node) *Var { return currentScope().newVar(n) }

func (s *scope) newVar(n *graph.Node) *Var {
	if profile.Locating() {
		locate(n)
	}
	ofUser := s.trace == nil && !s.internal
	if ofUser {
		n = shortened(n)
	}
	if n.Tracked && n.Set(graph.Named) {
		n = n.Alias() // gradients belong to handles
		n.Set(graph.Named)
	}
	v := &Var{node: n, born: runCount.Load() | madeOutside}
	if s.trace != nil {
		v.born = s.trace.run
		if o := &s.trace.observation; o.open {
			o.vars = append(o.vars, v)
		}
	} else if ofUser {
		watch(v, n)
		ReleaseKept()
	}
	return v
}

// Peek returns the node that v holds, for a look at its shape, type, device or history.
// It must not be built on.
func (v *Var) Peek() *graph.Node { return v.peek(currentTrace()) }

func (v *Var) peek(t *Context) *graph.Node { return present(v.lookup(t, (*Var).Glance)) }

func present(n *graph.Node) *graph.Node {
	if n == nil {
		panic(graph.Errorf("Tensor", "the tensor is nil or was never given a value"))
	}
	return n
}

// Load returns the node that v holds, to build on.
func (v *Var) Load() *graph.Node {
	s := currentScope()
	n := present(v.lookup(s.trace, (*Var).Latest))
	if s.guard != nil {
		s.guard(v)
	}
	if s.trace == nil && n.Origin == nil {
		noteRead(v)
	}
	if profile.Locating() {
		locateEarlier(n)
	}
	if n = usable(s.trace, n); n.Tracked || v.Has(Parameter) {
		return v.underNoGrad(s, n)
	}
	return n
}

// Identity returns what stands for the present value of v, for comparing only. No replay will overwrite its buffer.
func (v *Var) Identity() *graph.Node { return present(v.lookup(currentTrace(), (*Var).Latest)) }

// usable readies the node of a handle to be built on by a caller that is in the trace t, or in none.
func usable(t *Context, n *graph.Node) *graph.Node {
	if n.Origin != nil {
		if !t.owns(n) {
			panic(leaked())
		}
	} else if isPending(n) {
		keepIfComputed(n)
	}
	return n
}

func leaked() *graph.Error {
	if startedInTrace() != nil {
		return graph.Errorf("jit", "a goroutine that a jitted function started used one of its tensors, which have no values yet; do that work in the function itself")
	}
	return graph.Errorf("jit", "a tensor leaked out of a jitted function, where it has no value; return it, or Assign it to a tensor made outside")
}

// keepIfComputed makes sure that a value which is used again is not computed over and over.
func keepIfComputed(n *graph.Node) {
	if !n.Op.IsMark() && !n.Op.IsView() && !n.Has(graph.Computed) {
		return
	}
	graph.Hold(func() {
		// The bound keeps a long chain of views linear. A subgraph catches what it misses.
		for depth := 0; depth < 32 && isPending(n) && (n.Op.IsMark() || n.Op.IsView()); depth++ {
			if n.Op == graph.Detach && !isPending(n.Src[0]) {
				return
			}
			n = n.Src[0]
		}
		switch {
		case !n.Has(graph.Computed) || len(n.Src) == 0 || n.Op.IsView():
		case n.Tracked: // which is no initialiser, so it needs no plan of its own
			n.Set(graph.KeepAlong)
		default:
			n.Set(graph.Keep)
		}
	})
}

// lookup returns the node that v holds as the trace t sees it. Both may be nil.
func (v *Var) lookup(t *Context, outside func(*Var) *graph.Node) *graph.Node {
	if v == nil {
		return nil
	}
	if t.IsOutside(v) {
		return unlessExpired(t.tracer.Read(v))
	}
	return unlessExpired(outside(v))
}

// Latest returns the node that v holds outside any trace, after any updates that are queue.
func (v *Var) Latest() *graph.Node {
	v.FlushEffects()
	return v.current()
}

// current is Latest without the effects.
func (v *Var) current() *graph.Node {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.owned = false
	return v.node
}

// Glance is Latest without the effects, for a caller that does not keep the node.
func (v *Var) Glance() *graph.Node {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.node
}

// holding returns the node by which v holds value.
func (v *Var) holding(value *graph.Node, leaf bool, version uint32) *graph.Node {
	if value == nil {
		return nil
	}
	if value = value.Detach(); v.Has(Parameter) {
		value.Set(graph.Weight)
	}
	if !leaf {
		return value
	}
	n := value.Leaf(v, uint64(version))
	n.Set(graph.Named)
	return n
}

// store makes v hold value, without its history, as the version that it is at.
func (v *Var) store(t *Context, value *graph.Node, leaf bool) {
	if t != nil && leaf {
		value = t.Lift(value) // so that all history is on the tape
	}
	v.hold(t, v.holding(value, leaf, v.versionIn(t)))
}

func (v *Var) hold(t *Context, n *graph.Node) {
	if t.IsOutside(v) {
		t.tracer.Write(v, n)
		return
	}
	noteWrite(v)
	v.cancelEffects()
	v.mu.Lock()
	defer v.mu.Unlock()
	v.node, v.owned = n, false
}

// update is store for a value that differs from the old one.
func (v *Var) update(t *Context, value *graph.Node, leaf bool) {
	switch {
	case !v.Has(Parameter):
		v.store(t, value, leaf)
	case t != nil:
		if t.IsOutside(v) {
			t.tracer.Shadow(v).Updates++
		} else {
			v.version.Add(1)
		}
		v.store(t, value, leaf)
	default:
		noteWrite(v)
		v.mu.Lock()
		defer v.mu.Unlock()
		v.countUpdates(1)
		v.node, v.owned = v.holding(value, leaf, v.version.Load()), false
	}
}

// Assign makes v hold value, which is source made to fit and has no history. A leaf stays one. The value is stored when it is first needed.
func (v *Var) Assign(value, source *graph.Node) {
	checkNotInStep("Assign")
	checkNotPerSample("Assign", value, "return it, or write x = x.Put(v, i)")
	t := currentTrace()
	old := v.peek(t)
	if old.Origin == nil && value.Origin == nil && isPending(old.Detach()) {
		old.Set(graph.Keep)
		realizeKept(value.Alias()) // or a loop of assignments would grow a graph
	}
	if p := v.copyOf; p != nil && old == p.GradVar().lookup(t, (*Var).Glance) {
		p.Set(bypassed, true)
	}
	value = value.Beside(old)
	if v.Has(Parameter) {
		v.noteFeeding(source)
		v.Replace(value, HistoryOf(v, old) == Leaf)
		return
	}
	if GradientsOff() {
		source = old // whose history PyTorch would keep
	}
	if value.Set(graph.Keep); t == nil {
		overwrite(old, value)
	}
	v.hold(t, stopGradient(value, source))
}

// Replace makes v hold a value of any shape, type and device, without its history, and says whether gradients are wanted.
func (v *Var) Replace(value *graph.Node, requiresGrad bool) {
	v.update(currentTrace(), v.readied(value, requiresGrad), requiresGrad)
}

// Convert is Replace for the value that v has already, perhaps in another type or place.
func (v *Var) Convert(value *graph.Node, requiresGrad bool) {
	v.store(currentTrace(), v.readied(value, requiresGrad), requiresGrad)
}

// Move is Convert that leaves gradients as they were: a parameter stays one if it can, and any other tensor keeps its history.
func (v *Var) Move(change func(*graph.Node) *graph.Node) {
	if n := v.Load(); HistoryOf(v, v.Peek()) == HasHistory {
		v.hold(currentTrace(), New(change(n)).node)
	} else {
		value := change(n.Detach())
		v.Convert(value, v.IsLeaf() && value.DType.IsFloat())
	}
}

func (v *Var) readied(value *graph.Node, requiresGrad bool) *graph.Node {
	if requiresGrad {
		v.Set(Parameter, true)
	}
	value = value.Detach()
	value.Set(graph.Keep)
	return value
}

// IsLeaf reports whether gradients arrive at v.
func (v *Var) IsLeaf() bool { return HistoryOf(v, v.Peek()) == Leaf }
