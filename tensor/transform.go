package tensor

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
)

// Checkpoint returns fn(x), but keeps none of the values in between for the gradient, which computes them again when it needs them.
// That takes less memory and about a third more time. Gradients pass to x and to whatever fn captures.
//
// fn is called once, and the ops that it has written are done twice. So the second pass has the same random draws and precision,
// and updates no statistics. Inside a step of [Scan], Checkpoint is just fn(x).
func Checkpoint(fn func(x *Tensor) *Tensor, x *Tensor) *Tensor {
	const op = "Checkpoint"
	needFunction(op, fn != nil)
	x.node(op)
	return wrap(handle.Checkpoint(func() *graph.Node { return fn(x).node(op) }, x.handle()))
}

// Vmap returns what fn gives for each sample along the first axis of xs, stacked. It calls fn once, on stand-ins without that axis,
// and then does each op for all the samples together. What fn captures is shared by them, and each draws random numbers of its own.
//
// fn may call [Gradient], which gives a gradient for each sample, also of the parameters that fn captures. It panics
// if fn reads or assigns a tensor that depends on a sample, calls Backward on one, or trains a batch norm's statistics with one.
func Vmap(fn func(xs ...*Tensor) *Tensor, xs ...*Tensor) *Tensor {
	const op = "Vmap"
	needFunction(op, fn != nil)
	if len(xs) == 0 {
		panic(graph.Errorf(op, "needs at least one tensor"))
	}
	batches := nodes(op, xs)
	for _, x := range batches {
		if len(x.Shape) == 0 || x.Shape[0] != batches[0].Shape[0] {
			panic(graph.Errorf(op, "the tensors must have first axes of one length, but have shapes %s and %s", Shape(batches[0].Shape), Shape(x.Shape)))
		}
	}
	return wrap(handle.Vmap(func(samples []*graph.Node) *graph.Node {
		y := fn(wrapAll(samples)...).node(op)
		checkShape(op, append([]int{batches[0].Shape[0]}, y.Shape...))
		return y
	}, batches))
}

// JVP returns fn(x), and its derivative in the direction v: the Jacobian times v, in forward mode. v has the shape, type and device of x.
// Both results can be differentiated in turn. fn may call [Gradient], also when JVP is called inside [NoGrad].
//
// Inside fn, [Tensor.Detach] makes a constant. NoGrad stops only gradients, and not this derivative. JVP panics if
// fn has a rule of [Tensor.WithGradient] that is not linear in its gradient, as clipping is not.
func JVP(fn func(x *Tensor) *Tensor, x, v *Tensor) (y, dy *Tensor) {
	const op = "JVP"
	needFunction(op, fn != nil)
	point, direction := x.node(op), v.node(op)
	floats(op, point.DType)
	sameDevice(op, point, direction)
	if direction.DType != point.DType || !slices.Equal(direction.Shape, point.Shape) {
		panic(graph.Errorf(op, "the direction is %v %s, but the point is %v %s", direction.DType, Shape(direction.Shape), point.DType, Shape(point.Shape)))
	}
	value, tangent := handle.JVP(func(x *handle.Var) *graph.Node {
		out := fn((*Tensor)(x)).node(op)
		floats(op, out.DType)
		return out
	}, point, direction)
	return wrap(value), wrap(tangent)
}

// checkLinear panics if JVP would transpose a gradient that a user's rule has made of g, and cannot.
func checkLinear(grad, g *graph.Node) {
	if handle.CurrentMode().Tangent && g.Tracked && !grad.IsLinearIn(g) {
		panic(graph.Errorf("JVP", "a rule of WithGradient is not a linear function of its gradient, made of tensor ops, so it gives no derivative in forward mode"))
	}
}

func needFunction(op string, given bool) {
	if !given {
		panic(graph.Errorf(op, "the function is nil"))
	}
}
