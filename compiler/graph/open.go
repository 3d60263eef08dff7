package graph

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// Open has the Shape and Ints of a node in a plan that serves many sizes. The node's own are then just typical ones.
// A node that is made from such nodes has open sizes too, if its constructor is given no length of an open axis as an int.
type Open struct{ Shape, Ints []size.Size }

// Sizes returns the shape of n.
func (n *Node) Sizes() []size.Size {
	if n.Open != nil {
		return n.Open.Shape
	}
	return size.List(n.Shape...)
}

// Int returns one of the Ints of n.
func (n *Node) Int(i int) size.Size {
	if n.Open != nil {
		return n.Open.Ints[i]
	}
	return size.Of(n.Ints[i])
}

// Sized gives a node that nothing else holds a shape and Ints that may be open, and returns it.
func (n *Node) Sized(shape []size.Size, ints ...size.Size) *Node {
	if n.Shape, n.Ints, n.Open = typical(shape), typical(ints), nil; isOpen(shape) || isOpen(ints) {
		n.Open = &Open{shape, ints}
	}
	return n
}

func isOpen(sizes []size.Size) bool { return slices.ContainsFunc(sizes, size.Size.IsOpen) }

func typical(sizes []size.Size) (numbers []int) {
	for _, s := range sizes {
		numbers = append(numbers, s.Typical())
	}
	return numbers
}

// SameSizes reports whether two shapes are sure to be equal.
func SameSizes(a, b []size.Size) bool { return slices.EqualFunc(a, b, size.Size.Equal) }

// inheritSizes gives a new node the sizes that follow from those of its sources, of which some are open.
func (n *Node) inheritSizes() {
	x, shape := n.Src[0], size.List(n.Shape...)
	switch from := x.Sizes(); {
	case n.Op.IsElementwise(), n.Op.IsMark():
		shape = from
	case n.Op == Permute:
		for to, axis := range n.Ints {
			shape[to] = from[axis]
		}
	case n.Op == Reduce, n.Op == Contract:
		shape = slices.Clone(n.TermSizes())
		for _, axis := range n.Ints {
			shape[axis] = size.Of(1)
		}
	case n.Op == Window:
		axis, span := n.Ints[0], (n.Shape[len(from)]-1)*n.Ints[2]+1
		copy(shape, from)
		shape[axis] = from[axis].Plus(n.Ints[1] - span).Div(n.Ints[1])
	case n.Op == Slice, n.Op == Pad:
		copy(shape, from)
		shape[n.Ints[0]] = from[n.Ints[0]].Plus(n.Shape[n.Ints[0]] - x.Shape[n.Ints[0]])
	default:
		return
	}
	n.Sized(shape, size.List(n.Ints...)...)
}

// sizedView is view for sizes that may be open.
func (n *Node) sizedView(op Op, shape []size.Size, ints ...size.Size) *Node {
	view := n.view(op, typical(shape), typical(ints))
	if n.Open != nil || isOpen(shape) || isOpen(ints) {
		view.Sized(shape, ints...)
	}
	return view
}

// ReshapeTo is Reshape for sizes that may be open.
func (n *Node) ReshapeTo(shape ...size.Size) *Node {
	if SameSizes(n.Sizes(), shape) {
		return n
	}
	return n.sizedView(Reshape, shape)
}

// ExpandTo is Expand for sizes that may be open.
func (n *Node) ExpandTo(shape ...size.Size) *Node {
	if SameSizes(n.Sizes(), shape) {
		return n
	}
	return n.sizedView(Expand, shape)
}

// ResizeTo is Resize for a length that may be open.
func (n *Node) ResizeTo(axis, before int, length size.Size) *Node {
	shape := slices.Clone(n.Sizes())
	if before == 0 && shape[axis].Equal(length) {
		return n
	}
	shape[axis] = length
	return n.sizedView(Pad, shape, size.List(axis, before)...)
}

// unsqueeze adds an axis of size 1 that has so many after it.
func (n *Node) unsqueeze(after int) *Node {
	return n.ReshapeTo(slices.Insert(slices.Clone(n.Sizes()), len(n.Shape)-after, size.Of(1))...)
}

// filled returns a constant on the device of n.
func (n *Node) filled(dtype DType, bits uint64, shape ...size.Size) *Node {
	return NewConst(dtype, nil, n.Device, bits).Sized(shape)
}

// positions returns the position along an axis of each element of a shape, on the device of n.
func (n *Node) positions(dtype DType, axis int, shape []size.Size) *Node {
	along := append([]size.Size{shape[axis]}, ones(len(shape)-axis-1)...)
	return NewIota(dtype, 0, n.Device).Sized(along[:1]).ReshapeTo(along...).ExpandTo(shape...)
}

func ones(count int) []size.Size { return slices.Repeat([]size.Size{size.Of(1)}, count) }
