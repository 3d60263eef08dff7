package handle

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// Locked is some handles that nothing else can read or change. Its methods know them by their place in the list that Lock was given.
type Locked struct{ vars, sorted []*Var }

// Lock locks handles, in an order that rules out deadlock.
func Lock(vars []*Var) Locked {
	sorted := slices.Clone(vars)
	slices.SortFunc(sorted, func(a, b *Var) int { return cmp.Compare(uintptr(unsafe.Pointer(a)), uintptr(unsafe.Pointer(b))) })
	sorted = slices.Compact(sorted)
	for _, v := range sorted {
		v.mu.Lock()
	}
	return Locked{vars, sorted}
}

// Unlock unlocks them all.
func (l Locked) Unlock() {
	for _, v := range l.sorted {
		v.mu.Unlock()
	}
}

// Node returns what a handle holds.
func (l Locked) Node(i int) *graph.Node { return l.vars[i].node }

// Owns reports whether a handle alone has its buffer: Put has said so, and nothing has seen the node since.
func (l Locked) Owns(i int) bool { return l.vars[i].owned }

// CountUpdates notes that a handle, which still holds its old value, is being updated so many times.
func (l Locked) CountUpdates(i int, updates uint32) { l.vars[i].countUpdates(updates) }

// Put makes a handle hold a stored value, which is nil for an absent gradient. reach matters only if that has history.
func (l Locked) Put(i int, value *graph.Node, history History, reach Reach, owned bool) {
	v := l.vars[i]
	switch v.owned, v.pass = owned, nil; {
	case history != HasHistory:
		v.node = v.holding(value, history == Leaf, v.version.Load())
	case v.owner != nil:
		v.node = value.Barrier(staleGradient)
	default:
		v.node = value.Barrier(reach.barrier(throughAssign))
	}
}
