package graph

import "slices"

// Tangent returns the derivative of y in the direction v of x. probe is a leaf like y, on which nothing depends.
//
// The gradient of x is linear in that of y, so differentiating it in turn transposes it. What comes out needs
// neither of the two gradients: it is the graph of forward mode, made from the rules of reverse mode.
func Tangent(y, x, v, probe *Node) *Node {
	if grad := transposed(y, probe, x); grad != nil {
		return orZeros(transposed(grad, v, probe), y)
	}
	return y.Like(0)
}

// transposed returns the gradient of x, or nil. It looks no further back, and computes no checkpoint again.
func transposed(y, seed, x *Node) *Node {
	_, grads := differentiate([]*Node{y}, []*Node{seed}, func(n *Node) []*Node {
		if n == x {
			return nil
		}
		return history(n)
	}, func(n *Node) bool { return n == x }, nil)
	if grads == nil {
		return nil
	}
	return grads[0]
}

// IsLinearIn reports whether n is zero, or is a linear function of x that can be differentiated.
func (n *Node) IsLinearIn(x *Node) bool {
	slope := transposed(n, n.Like(1), x)
	if slope == nil {
		return (n.Op == Scalar || n.IsUniform()) && n.Bits == 0
	}
	linear := true
	Hold(func() {
		PostOrder([]*Node{slope}, func(m *Node) []*Node { return m.Src }, func(m *Node) { linear = linear && m != x })
	})
	return linear
}

// HasHistoryBeside reports whether the history of n ends anywhere but at some leaves.
func (n *Node) HasHistoryBeside(leaves ...*Node) bool {
	return n.InLoop || slices.ContainsFunc(n.Ends(), func(end *Node) bool { return !slices.Contains(leaves, end) })
}
