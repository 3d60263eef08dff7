package graph

import "math"

func (n *Node) mark(op Op, ref any, more ...*Node) *Node {
	src := append(append(make([]*Node, 0, 4), n), more...)
	return (&Node{Op: op, DType: n.DType, Shape: n.Shape, Device: n.Device, Ref: ref}).build(src...)
}

// Alias returns a distinct node with the value and history of n.
func (n *Node) Alias() *Node { return n.mark(Alias, nil) }

// A Resampling says that a node is an interpolation of the last axes of another. Its ops do not show that, since their tables are data.
type Resampling struct {
	Of                      *Node
	Axes                    int
	Mode                    string // nearest, nearest-exact, linear or cubic
	AlignCorners, Antialias bool
	Apply                   func(x *Node, sizes []int) *Node // does the same with other sizes
}

// As returns an Alias of n, whose Ref says what it is.
func (n *Node) As(r *Resampling) *Node { return n.mark(Alias, r) }

// Detach returns the value of n without its history.
func (n *Node) Detach() *Node {
	switch {
	case !n.Tracked:
		return n
	case n.Op == Leaf || n.Op == Barrier:
		return n.Src[0]
	case n.Storage() != nil:
		return n.Stored(n.Storage())
	}
	return n.mark(Detach, nil)
}

// Leaf returns the value of n as a place where gradients arrive for owner, which has been updated so many times.
func (n *Node) Leaf(owner any, version uint64) *Node {
	return (&Node{Op: Leaf, DType: n.DType, Shape: n.Shape, Device: n.Device, Bits: version, Ref: owner}).build(n.Detach())
}

// Barrier returns the value of n such that differentiating it fails, printing the reason.
func (n *Node) Barrier(reason any) *Node { return n.Detach().mark(Barrier, reason) }

// A Rule turns the gradient of out into that of each input; nil stands for zero. If it builds
// them from out and the inputs, they can be differentiated in turn. What else it uses must follow from those or from the value, for a Batch to see it.
type Rule func(grad, out *Node) []*Node

// Custom returns the value of n, with rule in place of its history.
func (n *Node) Custom(rule Rule, inputs ...*Node) *Node {
	m := n.Detach().mark(Custom, rule, inputs...)
	if !m.Tracked {
		return m.Src[0]
	}
	return m
}

// After returns n with an effect of the engine's hung on it.
func (n *Node) After(effect any) *Node { return n.mark(After, effect) }

// A Failure describes the error of an Assert, given the value at fault.
type Failure func(value int64) *Error

// NoFailure is the second source of an Assert that holds.
const NoFailure = math.MinInt64

// Assert returns n such that computing it fails if bad is true anywhere. fail is given one of the
// integers that witness holds at such a place.
func (n *Node) Assert(bad, witness *Node, fail Failure) *Node {
	witness = witness.Cast(Int64)
	none := witness.Like(NoFailure)
	witness = witness.Binary(Max, none.Add(witness.Like(1)))
	return n.mark(Assert, fail, bad.Where(witness, none).Reduce(Max, Axes(len(bad.Shape))).Reshape(nil))
}
