package graph

import "github.com/tinyrepl/tinyrepl/compiler/size"

// Open has the Shape and Ints of a node in a plan that serves many sizes. The node's own are then just typical ones.
// An axis that is open has at least two elements.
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
	n.Shape, n.Ints, n.Open = typical(shape), typical(ints), &Open{shape, ints}
	return n
}

func typical(sizes []size.Size) []int {
	numbers := make([]int, len(sizes))
	for i, s := range sizes {
		numbers[i] = s.Typical()
	}
	return numbers
}
