package tensor

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
)

// Cat joins tensors along an axis. They must agree in size on the others.
func Cat(axis int, ts ...*Tensor) *Tensor {
	parts := joinable("Cat", ts)
	first := parts[0].Shape
	axis = axisOf("Cat", first, axis)
	for _, part := range parts[1:] {
		if len(part.Shape) != len(first) || !slices.Equal(graph.Resized(part.Shape, axis, first[axis]), first) {
			panic(graph.Errorf("Cat", "shapes %s and %s differ in more than axis %d", graph.Tuple(first), graph.Tuple(part.Shape), axis))
		}
	}
	return wrap(join("Cat", axis, parts))
}

// Stack joins tensors of one shape along a new axis.
func Stack(axis int, ts ...*Tensor) *Tensor {
	parts := joinable("Stack", ts)
	first := parts[0].Shape
	axis = axisAmong("Stack", first, axis, len(first)+1)
	for i, part := range parts {
		if !slices.Equal(part.Shape, first) {
			panic(graph.Errorf("Stack", "shapes %s and %s differ", graph.Tuple(first), graph.Tuple(part.Shape)))
		}
		parts[i] = unsqueeze(part, axis)
	}
	return wrap(join("Stack", axis, parts))
}

// joinable returns the tensors in their common type.
func joinable(op string, ts []*Tensor) []*graph.Node {
	if len(ts) == 0 {
		panic(graph.Errorf(op, "needs at least one tensor"))
	}
	parts := nodes(op, ts)
	d := parts[0].DType
	for _, part := range parts {
		sameDevice(op, parts[0], part)
		d = promote(op, d, part.DType)
	}
	for i, part := range parts {
		parts[i] = part.Cast(d)
	}
	return parts
}

func join(op string, axis int, parts []*graph.Node) *graph.Node {
	size := 0
	for _, part := range parts {
		size = min(size+part.Shape[axis], maxSize+1)
	}
	checkShape(op, graph.Resized(parts[0].Shape, axis, size))
	return graph.Join(axis, parts...)
}

// Split cuts an axis into pieces of the given sizes. Given one size, it cuts as many pieces of that
// size as there are, and a last one of what is left.
func (t *Tensor) Split(axis int, sizes ...int) []*Tensor {
	x := t.node("Split")
	axis = axisOf("Split", x.Shape, axis)
	if len(sizes) == 1 && sizes[0] > 0 {
		handle.NoteSizes(x, axis, ceilDiv(x.Shape[axis], sizes[0]))
		return pieces(x, axis, sizes[0])
	}
	parts, start := make([]*Tensor, 0, len(sizes)), 0
	for _, size := range sizes {
		if size < 0 || size > x.Shape[axis]-start {
			break
		}
		parts, start = append(parts, wrap(x.Slice(axis, start, size, 1))), start+size
	}
	if len(parts) != len(sizes) || start != x.Shape[axis] {
		panic(graph.Errorf("Split", "sizes %s do not make up axis %d of shape %s", graph.Tuple(sizes), axis, graph.Tuple(x.Shape)))
	}
	return parts
}

// Chunk cuts an axis into count pieces of one size, but for a smaller last one. If the axis runs out, there are fewer.
func (t *Tensor) Chunk(axis, count int) []*Tensor {
	x := t.node("Chunk")
	axis = axisOf("Chunk", x.Shape, axis)
	needPositive("Chunk", "the count", count)
	if x.Shape[axis] == 0 {
		return wrapAll(slices.Repeat([]*graph.Node{x}, count))
	}
	parts := pieces(x, axis, ceilDiv(x.Shape[axis], count))
	handle.NoteSizes(x, axis, len(parts))
	return parts
}

// Unbind returns the slices of t along an axis, without that axis.
func (t *Tensor) Unbind(axis int) []*Tensor {
	x := t.node("Unbind")
	axis = axisOf("Unbind", x.Shape, axis)
	parts := make([]*Tensor, x.Shape[axis])
	handle.NoteSizes(x, axis, len(parts))
	for i := range parts {
		parts[i] = wrap(squeeze(x.Slice(axis, i, 1, 1), axis))
	}
	return parts
}

func pieces(x *graph.Node, axis, size int) (parts []*Tensor) {
	for start := 0; start == 0 || start < x.Shape[axis]; start += size {
		parts = append(parts, wrap(x.Slice(axis, start, min(size, x.Shape[axis]-start), 1)))
	}
	return parts
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
