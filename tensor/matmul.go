package tensor

import (
	"fmt"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// contract broadcasts a and b together, and sums their products over the given axes, which it leaves with size 1.
func contract(op string, a, b *graph.Node, axes ...int) *graph.Node {
	broadcast(op, a.Shape, b.Shape) // which checks that there are not too many products
	return graph.NewContract(a, b, axes)
}

// MatMul returns the matrix product over the last two axes; those before them broadcast. A vector
// is taken as a row on the left and as a column on the right, and that axis is then dropped.
func (t *Tensor) MatMul(other *Tensor) *Tensor {
	const op = "MatMul"
	return composed(graph.KeyOf(op), func() *Tensor {
		a, b := t.node(op), other.node(op)
		d := unify(op, numbers, &a, &b)
		return wrap(matmul(op, a, b).Cast(d))
	}, t, other)
}

func matmul(op string, a, b *graph.Node) *graph.Node {
	fail := func(format string, args ...any) *Error {
		return graph.Errorf(op, "shapes %s and %s do not align: %s",
			graph.Tuple(a.Shape), graph.Tuple(b.Shape), fmt.Sprintf(format, args...))
	}
	ra, rb := len(a.Shape), len(b.Shape)
	if ra == 0 || rb == 0 {
		panic(fail("a scalar has no axis to multiply along"))
	}
	if inner := b.Shape[max(rb-2, 0)]; a.Shape[ra-1] != inner {
		panic(fail("%d is not %d", a.Shape[ra-1], inner))
	}
	if _, ok := commonShape(a.Shape[:max(ra-2, 0)], b.Shape[:max(rb-2, 0)]); !ok {
		panic(fail("the leading axes do not broadcast"))
	}
	if rb == 1 {
		return squeeze(contract(op, a, b, ra-1), ra-1)
	}
	if ra > 1 && rb > 2 {
		b = unsqueeze(b, rb-2)
	}
	inner := max(ra+1, len(b.Shape)) - 2 // of (..., m, k, 1) and (..., 1, k, n)
	return squeeze(contract(op, unsqueeze(a, ra), b, inner), inner)
}

// Linear returns t times the transpose of weight, which is (out, in), plus bias, which may be nil.
func (t *Tensor) Linear(weight, bias *Tensor) *Tensor {
	return composed(graph.KeyOf("Linear"), func() *Tensor { return t.linear(weight, bias) }, t, weight, bias)
}

func (t *Tensor) linear(weight, bias *Tensor) *Tensor {
	const op = "Linear"
	x, w, b := t.node(op), weight.node(op), bias.optional(op)
	d := unify(op, numbers, &x, &w, &b)
	last := len(x.Shape) - 1
	if last < 0 || len(w.Shape) != 2 || x.Shape[last] != w.Shape[1] {
		panic(graph.Errorf(op, "an input of shape %s does not fit a weight of shape %s, which is (out, in)",
			graph.Tuple(x.Shape), graph.Tuple(w.Shape)))
	}
	checkShape(op, slices.Concat(x.Shape[:last], w.Shape))
	return wrap(addBias(op, x.Linear(w), b, last).Cast(d))
}

// optional is node for a tensor that may be nil.
func (t *Tensor) optional(op string) *graph.Node {
	if t == nil {
		return nil
	}
	return t.node(op)
}

// addBias adds a vector, unless it is nil, along an axis of y.
func addBias(op string, y, bias *graph.Node, axis int) *graph.Node {
	if bias == nil {
		return y
	}
	if len(bias.Shape) != 1 || bias.Shape[0] != y.Shape[axis] {
		panic(graph.Errorf(op, "a bias of shape %s does not fit %d outputs", graph.Tuple(bias.Shape), y.Shape[axis]))
	}
	return y.Add(spread(bias, y.Shape, axis))
}
