package tensor

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// Length makes [Tensor.NarrowAt] or [Tensor.PutAt] use only the first n places of its slice. n is an
// int or an integer tensor of one element. For [Tensor.Bincount] it is an int: the number of bins.
func Length(n any) Option { return Option{"Length", func(s *settings) { s.length = n }} }

// NarrowAt is [Tensor.Narrow] with a start that is known only at run time: an int or an integer tensor
// of one element, which may change without anything being compiled again. It does not count from the end.
// With [Length], the places past that length hold zeros, and need not lie within t.
func (t *Tensor) NarrowAt(axis int, start any, size int, opts ...Option) *Tensor {
	return composedAt(graph.KeyOf("NarrowAt", float64(axis), float64(size)), start, opts, func() *Tensor { return t.narrowAt(axis, start, size, opts) }, t, nil)
}

// composedAt is composed for an op whose start and options may hold numbers that its key lacks.
func composedAt(key graph.Key, start any, opts []Option, build func() *Tensor, t, value *Tensor) *Tensor {
	if at, isTensor := start.(*Tensor); isTensor && at != nil && len(opts) == 0 {
		return composed(key, build, t, at, value)
	}
	return build()
}

func (t *Tensor) narrowAt(axis int, start any, size int, opts []Option) *Tensor {
	const op = "NarrowAt"
	x := t.node(op)
	axis = axisOf(op, x.Shape, axis)
	at, length := placesAt(op, x, axis, start, checkShape(op, graph.Resized(x.Shape, axis, size)), opts)
	y := x.Gather(axis, at)
	if length != nil {
		y = masked(firstOf(y, axis, length), y, 0)
	}
	return wrap(y)
}

// PutAt returns a new tensor: t, with value in the slice along axis that begins at start, which is as
// for [Tensor.NarrowAt]. value has as many axes as t. It takes [Length].
//
// In a jitted function, cache.Assign(cache.PutAt(axis, start, value)) writes only that slice.
func (t *Tensor) PutAt(axis int, start any, value *Tensor, opts ...Option) *Tensor {
	return composedAt(graph.KeyOf("PutAt", float64(axis)), start, opts, func() *Tensor { return t.putAt(axis, start, value, opts) }, t, value)
}

func (t *Tensor) putAt(axis int, start any, value *Tensor, opts []Option) *Tensor {
	const op = "PutAt"
	x, v := t.node(op), value.node(op)
	axis = axisOf(op, x.Shape, axis)
	if len(v.Shape) != len(x.Shape) {
		panic(graph.Errorf(op, "a value of shape %s is not a slice of shape %s", graph.Tuple(v.Shape), graph.Tuple(x.Shape)))
	}
	at, length := placesAt(op, x, axis, start, checkShape(op, graph.Resized(x.Shape, axis, v.Shape[axis])), opts)
	if length != nil {
		at = masked(firstOf(at, axis, length), at, -1) // which Scatter skips
	}
	return wrap(x.Scatter(graph.Replace, axis, at, operand{node: v}.like(op, x, at.Shape)))
}

// placesAt returns the positions along axis of a slice of x that has the given shape, and its Length or nil.
func placesAt(op string, x *graph.Node, axis int, start any, shape []int, opts []Option) (at, length *graph.Node) {
	s, size, room := configure(op, opts, "Length"), shape[axis], x.Shape[axis]
	if size > room {
		panic(graph.Errorf(op, "a slice of %d does not fit axis %d of shape %s", size, axis, graph.Tuple(x.Shape)))
	}
	var first *graph.Node
	if s.length == nil {
		first = runTimeInt(op, "the start", start, x, room-size)
	} else {
		first, length = runTimeInt(op, "the start", start, x, room), runTimeInt(op, "Length", s.length, x, size)
		end, whole := first.Cast(graph.Int64).Add(length.Cast(graph.Int64)), x.Shape
		first = first.Assert(integer(end, room).Less(end), end, func(end int64) *Error {
			return graph.Errorf(op, "a slice that ends at %d does not fit axis %d of shape %s", end, axis, graph.Tuple(whole))
		})
	}
	return spread(graph.NewIota(first.DType, size, x.Device), shape, axis).Add(first.Expand(shape)), length
}

// runTimeInt returns an int, or an integer tensor of one element, as a scalar for use with x. It must be from 0 to limit.
func runTimeInt(op, what string, value any, x *graph.Node, limit int) *graph.Node {
	fail := func(n int64) *Error { return graph.Errorf(op, "%s must be from 0 to %d, not %d", what, limit, n) }
	dtype := graph.IndexType(slices.Max(x.Shape))
	o := operandOf(op, value)
	only(op, o.dtype, o.dtype.IsInt(), "an integer for "+what)
	if o.node == nil {
		if o.bits > uint64(limit) {
			panic(fail(int64(o.bits)))
		}
		return o.as(dtype, nil, x.Device)
	}
	if o.node.Size() != 1 {
		panic(graph.Errorf(op, "%s must have one element, not shape %s", what, graph.Tuple(o.node.Shape)))
	}
	return within(indicesFor(op, x, o.node).Reshape(nil), 0, limit+1, fail).Cast(dtype)
}

// firstOf reports which elements of x are among the first length along axis. The compiler turns this into a loop bound.
func firstOf(x *graph.Node, axis int, length *graph.Node) *graph.Node {
	return positions(x, axis, length.DType).Less(length.Expand(x.Shape))
}
