package tensor

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// indicesFor returns the integers of index, for use on x, in a signed type that is wide enough.
func indicesFor(op string, x, index *graph.Node) *graph.Node {
	sameDevice(op, x, index)
	only(op, index.DType, index.DType.IsInt(), "indices that are integers")
	if index.DType == graph.Uint64 {
		index = minimum(index, integer(index, math.MaxInt64))
	}
	if index.DType.Size() < 4 || index.DType == graph.Int32 {
		return index.Cast(graph.IndexType(slices.Max(append([]int{0}, x.Shape...))))
	}
	return index.Cast(graph.Int64)
}

// within returns index such that computing it fails unless it is from low up to but not including high.
func within(index *graph.Node, low, high int, fail graph.Failure) *graph.Node {
	return index.Assert(or(index.Less(integer(index, low)), atMost(integer(index, high), index)), index, fail)
}

func outOfRange(op string, shape []int, axis int) graph.Failure {
	return func(i int64) *Error {
		return graph.Errorf(op, "index %d is out of range for axis %d of shape %s", i, axis, graph.Tuple(shape))
	}
}

// Gather picks elements along axis: for axis 1, result[i][j] = t[i][index[i][j]]. On the other axes
// index may be shorter than t. An index out of range, or negative, is an error when it is computed.
func (t *Tensor) Gather(axis int, index *Tensor) *Tensor {
	x, axis := along("Gather", t.node("Gather"), axis)
	at := elementIndex("Gather", x, axis, index)
	return wrap(cropped(x, at.Shape, axis).Gather(axis, at).Reshape(index.peek().Shape))
}

// elementIndex checks the index of a Gather or a Scatter.
func elementIndex(op string, x *graph.Node, axis int, index *Tensor) *graph.Node {
	at := withRank(indicesFor(op, x, index.node(op)), 1)
	if !covers(x.Shape, at.Shape, axis) {
		panic(graph.Errorf(op, "an index of shape %s does not fit shape %s outside axis %d",
			graph.Tuple(at.Shape), graph.Tuple(x.Shape), axis))
	}
	return within(at, 0, x.Shape[axis], outOfRange(op, x.Shape, axis))
}

// covers reports whether the shapes have one rank, and outer is nowhere the shorter but on the given axis.
func covers(outer, inner []int, except int) bool {
	if len(outer) != len(inner) {
		return false
	}
	for axis, size := range inner {
		if axis != except && size > outer[axis] {
			return false
		}
	}
	return true
}

// cropped cuts each axis of x but one down to the size that it has in shape.
func cropped(x *graph.Node, shape []int, except int) *graph.Node {
	for axis, size := range shape {
		if axis != except {
			x = x.Slice(axis, 0, size, 1)
		}
	}
	return x
}

// take replaces an axis of x by the axes of index, which picks whole slices along it.
func take(op string, x *graph.Node, axis int, index *graph.Node) *graph.Node {
	shape := checkShape(op, spliced(x.Shape, axis, axis+1, index.Shape...))
	return x.Gather(axis, spread(index, graph.Resized(x.Shape, axis, index.Size()), axis)).Reshape(shape)
}

// nonzero computes x now, and returns the Int64 row-major numbers of its elements that are not zero.
func nonzero(op string, x *graph.Node) *graph.Node {
	var found []int64
	for i, on := range elements[bool](op, x) {
		if on {
			found = append(found, int64(i))
		}
	}
	return fromBytes(graph.Int64, []int{len(found)}, x.Device, bytesOf(found))
}

// IndexSelect picks whole slices along axis, at the positions that a vector of integers gives.
func (t *Tensor) IndexSelect(axis int, index *Tensor) *Tensor {
	const op = "IndexSelect"
	x := t.node(op)
	axis = axisOf(op, x.Shape, axis)
	at := withRank(indicesFor(op, x, index.node(op)), 1)
	if len(at.Shape) != 1 {
		panic(graph.Errorf(op, "needs a vector of indices, not shape %s", graph.Tuple(at.Shape)))
	}
	return wrap(take(op, x, axis, within(at, 0, x.Shape[axis], outOfRange(op, x.Shape, axis))))
}

// MaskedSelect returns, as a vector, the elements of t where the Bool tensor mask is true. The two
// broadcast together. Since mask decides the shape, it is computed at once.
func (t *Tensor) MaskedSelect(mask *Tensor) *Tensor {
	const op = "MaskedSelect"
	x, m := t.node(op), condition(op, mask)
	shape, _ := commonPlace(op, operand{node: x}, operand{node: m})
	return wrap(take(op, flat(x.Expand(shape)), 0, nonzero(op, m.Expand(shape))))
}

// Nonzero returns a row of Int64s for each element that is not zero, which holds its position along
// each axis. Since t decides the shape, it is computed at once.
func (t *Tensor) Nonzero() *Tensor {
	x := t.node("Nonzero")
	var found []int64
	count, strides := 0, graph.Strides(x.Shape)
	for i, on := range elements[bool]("Nonzero", x) {
		if on {
			count++
			for axis, stride := range strides {
				found = append(found, int64(i/stride%x.Shape[axis]))
			}
		}
	}
	return wrap(fromBytes(graph.Int64, []int{count, len(x.Shape)}, x.Device, bytesOf(found)))
}

// Embedding returns the rows of t that integers of any shape pick: a tensor of that shape, followed by the shape of a row.
// An index that is negative or too large is an error when the result is computed.
func (t *Tensor) Embedding(indices *Tensor) *Tensor {
	const op = "Embedding"
	table, index := t.node(op), indices.node(op)
	if !index.DType.IsInt() || index.Device != table.Device || len(table.Shape) == 0 {
		panic(graph.Errorf(op, "needs integers on the device of a table, not %v on %s for %s on %s", index.DType, index.Device, Shape(table.Shape), table.Device))
	}
	count, picked := table.Shape[0], graph.Resized(table.Shape, 0, index.Size())
	rows := index.Cast(graph.Int64).Reshape(graph.Resized(slices.Repeat([]int{1}, len(picked)), 0, index.Size()))
	rows = rows.Assert(or(below(rows, 0), above(rows, float64(count-1))), rows, func(row int64) *Error {
		return graph.Errorf(op, "index %d is out of range for %d rows", row, count)
	})
	return wrap(table.Gather(0, rows.Expand(picked)).Reshape(slices.Concat(index.Shape, table.Shape[1:])))
}
