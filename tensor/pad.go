package tensor

import "github.com/tinyrepl/tinyrepl/compiler/graph"

type padMode uint8

const (
	padConstant padMode = iota
	padReflect
	padReplicate
	padCircular
)

// Fill makes [Tensor.Pad] add a Go number other than 0.
func Fill(value any) Option { return Option{"Fill", func(s *settings) { s.fill = value }} }

// Reflect makes [Tensor.Pad] or [Tensor.GridSample] mirror an axis about its first and last elements.
func Reflect() Option { return Option{"Reflect", func(s *settings) { s.padMode = padReflect }} }

// Replicate makes [Tensor.Pad] or [Tensor.GridSample] repeat the first and last elements of an axis.
func Replicate() Option { return Option{"Replicate", func(s *settings) { s.padMode = padReplicate }} }

// Circular makes [Tensor.Pad] wrap around an axis.
func Circular() Option { return Option{"Circular", func(s *settings) { s.padMode = padCircular }} }

// Pad adds zeros around t. As in PyTorch, amounts holds how many go before and after the last axis,
// then the one before that, and so on. A negative amount cuts instead.
// It takes one of [Fill], [Reflect], [Replicate] and [Circular].
// Each works on any axes.
func (t *Tensor) Pad(amounts []int, opts ...Option) *Tensor {
	const op = "Pad"
	s, x := configure(op, opts, "Fill", "Reflect", "Replicate", "Circular"), t.node(op)
	shape := x.Shape
	if len(opts) > 1 {
		panic(graph.Errorf(op, "%s and %s exclude each other", opts[0].name, opts[1].name))
	}
	if len(amounts)%2 != 0 || len(amounts) > 2*len(shape) {
		panic(graph.Errorf(op, "amounts %s are not a pair for each of the last axes of shape %s", graph.Tuple(amounts), graph.Tuple(shape)))
	}
	if s.padMode == padReflect || s.padMode == padReplicate {
		x = autocast("ReflectionPad", x)
	}
	var fill uint64
	if s.fill != nil {
		o := numberOf("Fill", s.fill).mustFit(op, x.DType)
		fill = o.dtype.Convert(o.bits, x.DType)
	}
	for i := 0; i < len(amounts); i += 2 {
		axis, before, after := len(shape)-1-i/2, amounts[i], amounts[i+1]
		size := shape[axis]
		cutsTooMuch := min(before, after) < -size || min(before, 0)+min(after, 0) < -size
		if cutsTooMuch || max(before, after) > s.padMode.limit(size+min(before, after, 0), size) {
			panic(graph.Errorf(op, "cannot pad axis %d of shape %s by %d and %d in this mode", axis, graph.Tuple(shape), before, after))
		}
		checkShape(op, graph.Resized(x.Shape, axis, before+size+after))
		x = s.padMode.pad(x, axis, before, after, fill)
	}
	return wrap(x)
}

// limit returns the most that can be added to one end of an axis, of which left remains after cutting.
func (m padMode) limit(left, size int) int {
	switch {
	case m == padReflect:
		return max(size-1, 0)
	case m == padCircular:
		return left
	case m == padReplicate && size == 0:
		return 0
	}
	return maxSize
}

func (m padMode) pad(x *graph.Node, axis, before, after int, fill uint64) *graph.Node {
	switch {
	case m == padConstant, before <= 0 && after <= 0:
		return x.Pad(axis, before, after, fill)
	case m == padCircular:
		x, before, after = x.Pad(axis, min(before, 0), min(after, 0), 0), max(before, 0), max(after, 0)
	}
	parts := []*graph.Node{x}
	if before > 0 {
		parts = []*graph.Node{m.beyond(x.Flip(axis), axis, before).Flip(axis), x}
	}
	if after > 0 {
		parts = append(parts, m.beyond(x, axis, after))
	}
	return graph.Join(axis, parts...).Pad(axis, min(before, 0), min(after, 0), 0)
}

// beyond returns the count elements that follow the end of an axis.
func (m padMode) beyond(x *graph.Node, axis, count int) *graph.Node {
	last := x.Shape[axis] - 1
	switch m {
	case padReflect:
		return x.Slice(axis, last-1, count, -1)
	case padReplicate:
		return x.Slice(axis, last, 1, 1).Expand(graph.Resized(x.Shape, axis, count))
	}
	return x.Slice(axis, 0, count, 1)
}
