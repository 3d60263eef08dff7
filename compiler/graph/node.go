// Package graph holds the lazy expressions behind tensors: nodes, element types and gradient rules.
//
// A node never changes its value. The constructors trust their callers, since package tensor
// checks shapes and types and names the user's op when they are wrong.
package graph

import (
	"slices"
	"sync"
	"sync/atomic"
)

// A Node is one primitive applied to other nodes.
type Node struct {
	Op      Op
	Fn      Op // how a Reduce, Scan or Scatter combines elements
	DType   DType
	Tracked bool          // a gradient can flow from here to a Leaf or a Barrier
	flags   atomic.Uint32 // and its Site

	Shape  []int
	Device string  // or a group of them
	Layout Layout  // over a group
	Src    []*Node // see Hold
	Ints   []int
	Bits   uint64
	Ref    any
	Open   *Open // set only in the compiler's own copy of a graph

	Origin  *Tape // set if the node is on one, and so has a value only within a run of it
	storage atomic.Value

	InLoop    bool          // it depends on a Param, so it has no value of its own
	PerSample bool          // it depends on a Sample, so it has none either
	date      uint32        // see Now
	Terms     int32         // see countTerms
	Since     atomic.Uint32 // when the engine first saw that total, or last looked at it
}

// A Flag is a note about a node. Once set, it stays set.
type Flag uint32

// The flags.
const (
	Keep       Flag = 1 << iota // store the value when it is first needed
	KeepAlong                   // store it too, but by the plan that first needs it, not by one of its own
	Computed                    // some plan computed the value without storing it
	Recomputed                  // more than one did
	Named                       // a handle holds the node
	Replaced                    // it was the value of a parameter, which has been given another
	Weight                      // it is or was the value of a parameter
	Watched                     // it was made while anomalies were being detected
)

// Set sets a flag, and reports whether it was set already.
func (n *Node) Set(f Flag) bool { return Flag(n.flags.Or(uint32(f)))&f != 0 }

// Has reports whether a flag is set.
func (n *Node) Has(f Flag) bool { return Flag(n.flags.Load())&f != 0 }

var sources sync.RWMutex

// Hold runs fn while no node settles. Settling drops the Src of an untracked node, so that field
// may be read only under Hold. The Src of a tracked node never changes.
func Hold(fn func()) {
	sources.RLock()
	defer sources.RUnlock()
	fn()
}

// Settle records where the elements of n are stored, unless that is known already, and lets go
// of the sources if no gradient needs them.
func (n *Node) Settle(storage any) {
	sources.Lock()
	defer sources.Unlock()
	if n.storage.CompareAndSwap(nil, storage) && !n.Tracked {
		n.Src, n.Ref = nil, nil
	}
}

// Storage returns what n settled on, or nil while it is pending.
func (n *Node) Storage() any { return n.storage.Load() }

// Size is the number of elements.
func (n *Node) Size() int { return Count(n.Shape) }

// Bytes is the size of the elements in memory.
func (n *Node) Bytes() int { return n.Size() * n.DType.Size() }

// IsReduction reports whether each element of n combines many, so that n is costly, and rounds as its kernel happens to.
func (n *Node) IsReduction() bool { return n.Op == Reduce || n.Op.IsComposite() && n.Op != Dequantize }

// With returns a pending copy of n with other sources.
func (n *Node) With(src ...*Node) *Node {
	c := &Node{Op: n.Op, Fn: n.Fn, DType: n.DType, Shape: n.Shape, Device: n.Device, Layout: n.Layout, Ints: n.Ints, Bits: n.Bits, Open: n.Open}
	if n.Op == Contract || n.Op == Loop {
		c.Ref = n.Ref
	}
	if n.Origin != nil && len(src) > 0 && src[0].Origin != nil {
		return c.build(src...)
	}
	if site := n.Site(); site != 0 {
		c.claim(site)
	}
	return c.from(src)
}

// derive makes a node on the device of its first source.
func derive(op Op, dtype DType, shape []int, src ...*Node) *Node {
	return deriveWith(op, nil, dtype, shape, src...)
}

// deriveWith is derive for an op that has Ints.
func deriveWith(op Op, ints []int, dtype DType, shape []int, src ...*Node) *Node {
	return (&Node{Op: op, DType: dtype, Shape: shape, Device: src[0].Device, Ints: ints}).build(src...)
}

// build returns the node that applies the draft to sources. If one of them is on a tape, so is the result.
func (draft *Node) build(src ...*Node) *Node {
	for _, s := range src {
		if s.Origin != nil {
			return s.Origin.build(draft, src)
		}
	}
	n := draft.fresh(src)
	n.countTerms()
	return n
}

// fresh returns a new node like the draft. It keeps neither the draft nor the slice, so both may lie on the stack.
func (draft *Node) fresh(src []*Node) *Node {
	n := &Node{
		Op: draft.Op, Fn: draft.Fn, DType: draft.DType, Shape: draft.Shape, Device: draft.Device, Layout: draft.Layout,
		Ints: draft.Ints, Bits: draft.Bits, Ref: draft.Ref,
	}
	own := make([]*Node, len(src))
	copy(own, src)
	if n.from(own); !n.Op.choosesLayout() {
		n.Layout = n.inherited()
	}
	if slices.ContainsFunc(own, func(s *Node) bool { return s.Open != nil }) {
		n.inheritSizes()
	}
	return n
}

func (n *Node) from(src []*Node) *Node {
	n.Src, n.PerSample, n.date = src, n.Op == Sample, epoch.Load()
	for _, s := range src {
		n.Tracked, n.InLoop, n.PerSample = n.Tracked || s.Tracked, n.InLoop || s.InLoop, n.PerSample || s.PerSample
	}
	if n.Op == Param { // a later step's may depend on a weight, even if the first one's does not
		n.Tracked, n.InLoop = true, true
	}
	n.Tracked = n.Op == Leaf || n.Op == Barrier || n.Tracked && n.DType.IsFloat() && n.Op != Bitcast && n.Op != Detach
	return n
}
