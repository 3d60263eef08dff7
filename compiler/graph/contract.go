package graph

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// NewContract broadcasts a, b and some masks together, and adds up a times b over the given axes where all the masks are true.
// It leaves those axes with size 1. The type may not be a small float. A matrix product of (m, k) and (k, n) is
//
//	NewContract(a.Reshape(m, k, 1), b, []int{1})
func NewContract(a, b *Node, axes []int, masks ...*Node) *Node {
	return contract(append(append(make([]*Node, 0, 4), a, b), masks...), axes, 0, nil)
}

// contractSparse is NewContract for a factor that is zero or NaN wherever some mask is false, such as the padding of a picture.
// That mask only keeps a zero from meeting a NaN or an infinity, so a kernel may do without it while its sums stay finite.
func contractSparse(a, b *Node, axes []int, nonzero []*Node, window *ConvAxes, masks ...*Node) *Node {
	if len(nonzero) == 0 || !a.DType.IsFloat() {
		return contract(slices.Concat([]*Node{a, b}, masks), axes, 0, window)
	}
	return contract(slices.Concat([]*Node{a, b, allOf(nonzero, broadcast(a, b))}, masks), axes, 1, window)
}

func contract(src []*Node, axes []int, sparse uint64, window *ConvAxes) *Node {
	var shape, summed []int
	for _, s := range src {
		shape = slices.Insert(shape, 0, s.Shape[:max(len(s.Shape)-len(shape), 0)]...)
		for i, length := range s.Shape {
			if length != 1 {
				shape[len(shape)-len(s.Shape)+i] = length
			}
		}
	}
	for axis, length := range shape {
		if length != 1 && slices.Contains(axes, axis) {
			shape[axis], summed = 1, append(summed, axis)
		}
	}
	if summed == nil {
		return products(src)
	}
	draft := Node{Op: Contract, DType: src[0].DType, Shape: shape, Device: src[0].Device, Ints: summed, Bits: sparse}
	if window != nil {
		draft.Ref = window
	}
	return draft.build(src...)
}

// ContractOf returns what the Contract n does, for sources of the same ranks but other sizes.
func (n *Node) ContractOf(src []*Node) *Node {
	window, _ := n.Ref.(*ConvAxes)
	return contract(src, n.Ints, n.Bits, window)
}

// IsConvolution reports whether n is a Contract that was made for a convolution, or for a gradient of one.
func (n *Node) IsConvolution() bool {
	_, is := n.Ref.(*ConvAxes)
	return is
}

// ConvAxes returns the parts that the axes of a Contract play in a plain convolution, or nil.
func (n *Node) ConvAxes() *ConvAxes {
	if axes, _ := n.Ref.(*ConvAxes); axes != notPlain {
		return axes
	}
	return nil
}

// broadcast returns the shape to which some nodes broadcast.
func broadcast(nodes ...*Node) (shape []size.Size) {
	for _, n := range nodes {
		sizes := n.Sizes()
		shape = slices.Insert(shape, 0, sizes[:max(len(sizes)-len(shape), 0)]...)
		for i, length := range sizes {
			if axis := len(shape) - len(sizes) + i; shape[axis].Is(1) {
				shape[axis] = length
			}
		}
	}
	return shape
}

// TermSizes returns the shape of what a Reduce or a Contract combines.
func (n *Node) TermSizes() []size.Size { return broadcast(n.Src...) }

// products returns the terms of a Contract of some sources.
func products(src []*Node) *Node {
	shape := broadcast(src...)
	terms := src[0].ExpandTo(shape...).Mul(src[1].ExpandTo(shape...))
	for _, mask := range src[2:] {
		terms = terms.Masked(mask.ExpandTo(shape...), 0)
	}
	return terms
}

// allOf broadcasts one or more masks to a shape, and reports where all are true.
func allOf(masks []*Node, shape []size.Size) *Node {
	all := masks[0].ExpandTo(shape...)
	for _, mask := range masks[1:] {
		all = all.Binary(And, mask.ExpandTo(shape...))
	}
	return all
}

// contractRule gives a factor of y the contraction of the gradient with the other factor.
func contractRule(y *Node, i int, g *Node) *Node {
	x, src := y.Src[i], slices.Clone(y.Src)
	src[0], src[1] = g, y.Src[1-i]
	kept := append(slices.Repeat([]int{1}, len(y.Shape)-len(x.Shape)), x.Shape...)
	return contract(src, slices.DeleteFunc(Axes(len(kept)), func(axis int) bool { return kept[axis] != 1 }), 0, nil).Expand(kept).Reshape(x.Shape)
}
