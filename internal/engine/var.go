package engine

import (
	"cmp"
	"slices"
	"sync"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/internal/graph"
	"github.com/tinyrepl/tinyrepl/internal/profile"
)

// A Var is a handle: a place that holds a node, and can be made to hold another. A tensor is one.
// Inside a trace, a handle from outside it is read and written through the trace's own copy.
type Var struct {
	mu    sync.Mutex
	node  *graph.Node   // a Leaf if gradients are wanted; nil only in a gradient that is absent
	born  *graph.Origin // the trace in which it was made
	owned bool          // a replay wrote its buffer, and nothing has seen the node since

	grad      *Var // holds the gradient; made on first use
	owner     *Var // whose gradient this is
	optimized bool
	wasLeaf   bool
	pass      *pass // what last added to this gradient
}

// NewVar returns a new handle on n.
func NewVar(n *graph.Node) *Var {
	if profile.On() {
		n.Locate(profile.Here())
	}
	if n.Tracked && n.Set(graph.Named) {
		n = n.Alias() // gradients belong to handles
		n.Set(graph.Named)
	}
	v := &Var{node: n}
	if t := currentTrace(); t != nil {
		v.born = t.origin
	}
	return v
}

// Filled returns a new handle on a stored tensor of one value. Unlike a constant it needs no kernel,
// and the first plan to read it is the same as those that read what replaces it.
func Filled(x float64, dtype graph.DType, shape []int, device string) *Var {
	return NewVar(graph.NewData(dtype, slices.Clone(shape), device, func(dst []byte) error {
		if len(dst) > 0 {
			dtype.Put(dst, 0, dtype.FromFloat(x))
		}
		for done := dtype.Size(); done < len(dst); done *= 2 {
			copy(dst[done:], dst[:done])
		}
		return nil
	}))
}

// Peek returns the node that v holds, for a look at its shape, type, device or history.
// It must not be built on.
func (v *Var) Peek() *graph.Node { return present(v.lookup((*Var).glance)) }

func present(n *graph.Node) *graph.Node {
	if n == nil {
		panic(graph.Errorf("Tensor", "the tensor is nil or was never given a value"))
	}
	return n
}

// Load returns the node that v holds, to build on.
func (v *Var) Load() *graph.Node { return usable(present(v.lookup((*Var).current))) }

// usable readies the node of a handle to be built on by the caller.
func usable(n *graph.Node) *graph.Node {
	if n.Origin != nil {
		if t := currentTrace(); t == nil || t.origin != n.Origin {
			panic(leaked())
		}
	} else if isPending(n) {
		keepIfComputed(n)
	}
	if n.Tracked && gradientsOff() {
		return n.Detach()
	}
	return n
}

func leaked() *graph.Error {
	return graph.Errorf("jit", "a tensor leaked out of a jitted function, where it has no value; return it, or Assign it to a tensor made outside")
}

// keepIfComputed makes sure that a value which is used again is not computed over and over.
func keepIfComputed(n *graph.Node) {
	if !n.Op.IsMark() && !n.Op.IsView() && !n.Has(graph.Computed) {
		return
	}
	graph.Hold(func() {
		// The bound keeps a long chain of views linear. An outline catches what it misses.
		for depth := 0; depth < 32 && isPending(n) && (n.Op.IsMark() || n.Op.IsView()); depth++ {
			if n.Op == graph.Detach && !isPending(n.Src[0]) {
				return
			}
			n = n.Src[0]
		}
		if n.Has(graph.Computed) && len(n.Src) > 0 && !n.Op.IsView() {
			n.Set(graph.Keep)
		}
	})
}

// lookup returns the node that v holds as the caller sees it, which may be nil.
func (v *Var) lookup(outside func(*Var) *graph.Node) *graph.Node {
	if v == nil {
		return nil
	}
	if t := currentTrace(); t != nil && v.born != t.origin {
		return t.read(v)
	}
	return outside(v)
}

// current returns the node that v holds outside any trace.
func (v *Var) current() *graph.Node {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.owned = false
	return v.node
}

// glance is current for a caller that does not keep the node.
func (v *Var) glance() *graph.Node {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.node
}

// holding returns the node by which v holds value.
func (v *Var) holding(value *graph.Node, leaf bool) *graph.Node {
	if value == nil {
		return nil
	}
	if !leaf {
		return value.Detach()
	}
	n := value.Leaf(v)
	n.Set(graph.Named)
	return n
}

func (v *Var) store(value *graph.Node, leaf bool) {
	n := v.holding(value, leaf)
	if t := currentTrace(); t != nil && v.born != t.origin {
		t.write(v, n)
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.node, v.owned = n, false
}

// Assign makes v hold value without its history. A leaf stays one. The value is stored when it is first needed.
func (v *Var) Assign(value *graph.Node) {
	old := v.Peek()
	if old.Origin == nil && value.Origin == nil && isPending(old.Detach()) {
		old.Set(graph.Keep)
		realizeKept(value.Alias()) // or a loop of assignments would grow a graph
	}
	v.Replace(value.Detach().Beside(old), historyOf(v, old) == isLeaf)
}

// Replace is Assign for a value of any shape, type and device, and says whether gradients are wanted.
func (v *Var) Replace(value *graph.Node, requiresGrad bool) {
	value = value.Detach()
	value.Set(graph.Keep)
	v.store(value, requiresGrad)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.wasLeaf = v.wasLeaf || requiresGrad
}

// IsLeaf reports whether gradients arrive at v.
func (v *Var) IsLeaf() bool { return historyOf(v, v.Peek()) == isLeaf }

// WasLeaf reports whether they ever did, which tells a frozen parameter from a buffer.
func (v *Var) WasLeaf() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.wasLeaf
}

// lockAll locks handles in an order that rules out deadlock, and returns the function that unlocks them.
func lockAll(vars []*Var) (unlock func()) {
	vars = slices.Clone(vars)
	slices.SortFunc(vars, func(a, b *Var) int { return cmp.Compare(uintptr(unsafe.Pointer(a)), uintptr(unsafe.Pointer(b))) })
	vars = slices.Compact(vars)
	for _, v := range vars {
		v.mu.Lock()
	}
	return func() {
		for _, v := range vars {
			v.mu.Unlock()
		}
	}
}
