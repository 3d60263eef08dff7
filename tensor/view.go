package tensor

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// Reshape returns the elements, in row-major order, in another shape. One size may be -1, for whatever is left.
func (t *Tensor) Reshape(shape ...int) *Tensor {
	x := t.node("Reshape")
	return wrap(x.Reshape(fitShape("Reshape", x.Shape, shape)))
}

// Flatten merges axes into one: all of them; those from one on; or those from one to another, inclusive.
func (t *Tensor) Flatten(bounds ...int) *Tensor {
	if len(bounds) > 2 {
		panic(graph.Errorf("Flatten", "takes a first and a last axis at most, not %d axes", len(bounds)))
	}
	ends := []int{0, -1}
	copy(ends, bounds)
	x, first := along("Flatten", t.node("Flatten"), ends[0])
	last := axisOf("Flatten", x.Shape, ends[1])
	if first > last {
		panic(graph.Errorf("Flatten", "axis %d comes after axis %d in shape %s", first, last, graph.Tuple(x.Shape)))
	}
	return wrap(x.Reshape(spliced(x.Shape, first, last+1, graph.Count(x.Shape[first:last+1]))))
}

// Unflatten splits an axis into several. One size may be -1.
func (t *Tensor) Unflatten(axis int, sizes ...int) *Tensor {
	x := t.node("Unflatten")
	axis = axisOf("Unflatten", x.Shape, axis)
	return wrap(x.Reshape(spliced(x.Shape, axis, axis+1, fitShape("Unflatten", x.Shape[axis:axis+1], sizes)...)))
}

// Squeeze drops those of the given axes that have size 1.
func (t *Tensor) Squeeze(axes ...int) *Tensor {
	x := t.node("Squeeze")
	axes = slices.DeleteFunc(axesOf("Squeeze", x.Shape, axes), func(axis int) bool { return x.Shape[axis] != 1 })
	return wrap(squeeze(x, axes...))
}

// Unsqueeze inserts an axis of size 1, which is the given axis of the result.
func (t *Tensor) Unsqueeze(axis int) *Tensor {
	x := t.node("Unsqueeze")
	return wrap(unsqueeze(x, axisAmong("Unsqueeze", x.Shape, axis, len(x.Shape)+1)))
}

// Expand broadcasts t to a shape, in which -1 keeps the size of an axis.
func (t *Tensor) Expand(shape ...int) *Tensor {
	x := t.node("Expand")
	shape = slices.Clone(shape)
	for axis, size := range shape {
		if from := axis - len(shape) + len(x.Shape); size == -1 && from >= 0 {
			shape[axis] = x.Shape[from]
		}
	}
	return wrap(expand("Expand", x, checkShape("Expand", shape)))
}

// Permute puts the axes in the given order.
func (t *Tensor) Permute(axes ...int) *Tensor {
	x := t.node("Permute")
	if len(axes) != len(x.Shape) {
		panic(graph.Errorf("Permute", "the order %s does not list each axis of shape %s", graph.Tuple(axes), graph.Tuple(x.Shape)))
	}
	return wrap(x.Permute(axesOf("Permute", x.Shape, axes)))
}

// Transpose swaps two axes.
func (t *Tensor) Transpose(a, b int) *Tensor {
	whole := t.node("Transpose")
	x, a := along("Transpose", whole, a)
	_, b = along("Transpose", whole, b)
	if a == b {
		return wrap(whole)
	}
	order := graph.Axes(len(x.Shape))
	order[a], order[b] = b, a
	return wrap(x.Permute(order))
}

// T swaps the last two axes: it transposes a matrix, or each of a batch.
func (t *Tensor) T() *Tensor {
	x := t.node("T")
	needRank("T", x, 2)
	return wrap(transposed(x))
}

func transposed(x *graph.Node) *graph.Node { return x.MoveAxis(len(x.Shape)-1, len(x.Shape)-2) }

// Flip reverses the given axes.
func (t *Tensor) Flip(axes ...int) *Tensor {
	x := t.node("Flip")
	for _, axis := range axesOf("Flip", x.Shape, axes) {
		x = x.Flip(axis)
	}
	return wrap(x)
}

// Narrow returns length elements along axis, from start, which may count from the end.
func (t *Tensor) Narrow(axis, start, length int) *Tensor {
	x := t.node("Narrow")
	axis = axisOf("Narrow", x.Shape, axis)
	from := start
	if start < 0 {
		from += x.Shape[axis]
	}
	if from < 0 || length < 0 || length > x.Shape[axis]-from {
		panic(graph.Errorf("Narrow",
			"%d elements from %d do not lie within axis %d of shape %s", length, start, axis, graph.Tuple(x.Shape)))
	}
	return wrap(x.Slice(axis, from, length, 1))
}

// MoveAxis moves one axis to another place, and keeps the others in their order.
func (t *Tensor) MoveAxis(from, to int) *Tensor {
	x := t.node("MoveAxis")
	return wrap(x.MoveAxis(axisOf("MoveAxis", x.Shape, from), axisOf("MoveAxis", x.Shape, to)))
}

// Unfold returns the windows of the given size that start every step elements along axis. That axis
// counts the windows, and a new last one runs through each.
func (t *Tensor) Unfold(axis, size, step int) *Tensor {
	const op = "Unfold"
	x := t.node(op)
	axis = axisOf(op, x.Shape, axis)
	needPositive(op, "the size and the step", size, step)
	if size > x.Shape[axis] {
		panic(graph.Errorf(op, "a window of %d does not fit axis %d of shape %s", size, axis, graph.Tuple(x.Shape)))
	}
	y := x.Window(axis, size, min(step, x.Shape[axis]), 1)
	checkShape(op, y.Shape)
	return wrap(y)
}

// Repeat tiles t, the given number of times along each axis. Further counts, at the front, add axes.
func (t *Tensor) Repeat(counts ...int) *Tensor {
	x := t.node("Repeat")
	if len(counts) < len(x.Shape) {
		panic(graph.Errorf("Repeat", "counts %s are too few for shape %s", graph.Tuple(counts), graph.Tuple(x.Shape)))
	}
	x = withRank(x, len(counts))
	for axis, count := range counts {
		x = repeated("Repeat", x, axis, axis, count)
	}
	return wrap(x)
}

// repeated makes an axis count times as long, by way of a new axis that is put before it or after it.
func repeated(op string, x *graph.Node, axis, newAxis, count int) *graph.Node {
	if count == 1 {
		return x
	}
	shape := checkShape(op, spliced(x.Shape, newAxis, newAxis, count))
	return unsqueeze(x, newAxis).Expand(shape).Reshape(graph.Resized(x.Shape, axis, x.Shape[axis]*count))
}

// RepeatInterleave repeats each element along axis in its place: all by one count, or each by its own.
func (t *Tensor) RepeatInterleave(axis int, counts ...int) *Tensor {
	const op = "RepeatInterleave"
	x := t.node(op)
	axis = axisOf(op, x.Shape, axis)
	if len(counts) == 1 {
		return wrap(repeated(op, x, axis, axis+1, counts[0]))
	}
	size := 0
	for _, count := range counts {
		if count < 0 || count > maxSize-size {
			panic(graph.Errorf(op, "a count of %d is negative or too large", count))
		}
		size += count
	}
	if len(counts) != x.Shape[axis] {
		panic(graph.Errorf(op, "%d counts do not fit axis %d of shape %s", len(counts), axis, graph.Tuple(x.Shape)))
	}
	counts = slices.Clone(counts)
	return wrap(take(op, x, axis, graph.NewData(graph.Int64, []int{size}, x.Device, func(dst []byte) error {
		for from, count := range counts {
			for range count {
				graph.Int64.Put(dst, 0, uint64(from))
				dst = dst[graph.Int64.Size():]
			}
		}
		return nil
	})))
}

// Roll shifts the elements along axis toward its end. Those that fall off come back at the start.
func (t *Tensor) Roll(shift, axis int) *Tensor {
	x := t.node("Roll")
	axis = axisOf("Roll", x.Shape, axis)
	size := x.Shape[axis]
	if size == 0 || shift%size == 0 {
		return wrap(x)
	}
	shift = (shift%size + size) % size
	return wrap(graph.Join(axis, x.Slice(axis, size-shift, shift, 1), x.Slice(axis, 0, size-shift, 1)))
}
