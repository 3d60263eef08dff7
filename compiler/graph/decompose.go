package graph

import "slices"

// Some ops keep their meaning in the graph, so that the compiler need not guess it back. Each of these composite ops has a gradient rule,
// and a decomposition into simpler ops. That is its definition, its oracle in tests, and what a target gets that has nothing better.

// Decompose returns a node with the value of the composite n, made of simpler ops on the same sources.
func (n *Node) Decompose() *Node { return n.decompose(n.Src) }

func (n *Node) decompose(src []*Node) *Node {
	switch n.Op {
	case Contract:
		return products(src).Reduce(Add, n.Ints)
	case Conv, ConvTranspose, ConvWeight:
		return convolutionOf(n).decompose(n.Op, src[0], src[1], n.Sizes())
	case Attend:
		return attentionOf(n, src).decompose()
	case AttendGrad:
		return attentionOf(n, src).decomposeGradient(src[len(src)-1], n.Ints[len(n.Ints)-1])
	case Dequantize:
		return Quantization(n.Ints[0]).decompose(src[0], n.Sizes()...)
	case QuantizedProduct:
		return decomposeQuantizedProduct(n, src[0], src[1])
	case Result:
		return src[0].unrolled(n.Which())
	}
	panic("graph: " + n.Op.String() + " is no composite op")
}

// composite makes the node of a composite op. On a group of devices it gives the decomposition, whose parts know how to be split.
func composite(op Op, dtype DType, shape, ints []int, src ...*Node) *Node {
	if !IsGroup(src[0].Device) {
		return deriveWith(op, ints, dtype, shape, src...)
	}
	n := &Node{Op: op, DType: dtype, Shape: shape, Device: src[0].Device, Ints: ints, Src: slices.Clone(src)}
	if op < Conv || op > ConvWeight {
		return n.Decompose()
	}
	return n.Decompose().Custom(func(g, _ *Node) []*Node { return each(n, g, func(s *Node) bool { return s.Tracked }) }, src...)
}

// throughDecomposition returns the gradient of source i of a composite op that has no rule of its own.
func throughDecomposition(n *Node, i int, g *Node) *Node {
	src := slices.Clone(n.Src)
	for j, s := range src {
		src[j] = s.Alias() // so that each use has a gradient of its own
	}
	return gradientsWithin([]*Node{n.decompose(src)}, []*Node{g}, src, src[i:i+1])[src[i]]
}
