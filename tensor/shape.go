package tensor

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// maxSize bounds the elements of a tensor, so that no count of them or of their bytes overflows.
const maxSize = 1 << 56

// checkShape returns shape, if a tensor can have it.
func checkShape(op string, shape []int) []int {
	count := 1
	for _, size := range shape {
		if size < 0 {
			panic(graph.Errorf(op, "shape %s has a negative size", graph.Tuple(shape)))
		}
		if size > maxSize/count {
			panic(graph.Errorf(op, "shape %s has too many elements", graph.Tuple(shape)))
		}
		count *= max(size, 1)
	}
	return shape
}

// newShape returns a checked copy of a caller's shape.
func newShape(op string, shape []int) []int { return checkShape(op, slices.Clone(shape)) }

// fitShape returns a copy of want that has as many elements as from, with any -1 filled in.
func fitShape(op string, from, want []int) []int {
	shape, free := slices.Clone(want), slices.Index(want, -1)
	if free >= 0 {
		shape[free] = 1
	}
	if !slices.ContainsFunc(shape, func(size int) bool { return size < 0 }) {
		count, rest := graph.Count(from), graph.Count(checkShape(op, shape))
		if free >= 0 && rest > 0 {
			shape[free] = count / rest
		}
		if graph.Count(shape) == count && (free < 0 || rest > 0) {
			return shape
		}
	}
	panic(graph.Errorf(op, "cannot arrange the %d elements of shape %s as %s", graph.Count(from), graph.Tuple(from), graph.Tuple(want)))
}

// axisAmong resolves an axis that may count from the end, where there are count places for it.
func axisAmong(op string, shape []int, axis, count int) int {
	if axis < -count || axis >= count {
		panic(graph.Errorf(op, "axis %d is out of range for shape %s", axis, graph.Tuple(shape)))
	}
	return (axis + count) % count
}

func axisOf(op string, shape []int, axis int) int { return axisAmong(op, shape, axis, len(shape)) }

// axesOf resolves a list of distinct axes, of which none means all. A scalar accepts 0 and -1.
func axesOf(op string, shape, axes []int) []int {
	if len(axes) == 0 {
		return graph.Axes(len(shape))
	}
	resolved := make([]int, len(axes))
	for i, axis := range axes {
		resolved[i] = axisAmong(op, shape, axis, max(len(shape), 1))
		if slices.Contains(resolved[:i], resolved[i]) {
			panic(graph.Errorf(op, "axis %d of shape %s is given twice", resolved[i], graph.Tuple(shape)))
		}
	}
	return resolved[:min(len(resolved), len(shape))]
}

// along resolves the axis of an op that takes a scalar as a vector of one element.
func along(op string, x *graph.Node, axis int) (*graph.Node, int) {
	axis = axisAmong(op, x.Shape, axis, max(len(x.Shape), 1))
	return withRank(x, max(len(x.Shape), 1)), axis
}

func needRank(op string, x *graph.Node, least int) {
	if len(x.Shape) < least {
		panic(graph.Errorf(op, "needs %d or more axes, not shape %s", least, graph.Tuple(x.Shape)))
	}
}

func needPositive(op, what string, values ...int) {
	for _, value := range values {
		if value < 1 || value > maxSize {
			panic(graph.Errorf(op, "%s must be from 1 to 2^56, not %d", what, value))
		}
	}
}

func sameDevice(op string, a, b *graph.Node) {
	if a.Device != b.Device {
		panic(graph.Errorf(op, "tensors are on different devices, %s and %s; move one with To", a.Device, b.Device))
	}
}

// commonShape returns the shape to which a and b both broadcast, if there is one.
func commonShape(a, b []int) ([]int, bool) {
	if len(a) < len(b) {
		a, b = b, a
	}
	shape := a
	for i, size := range b {
		switch axis := len(a) - len(b) + i; {
		case size == 1 || size == a[axis]:
		case a[axis] == 1:
			shape = graph.Resized(shape, axis, size)
		default:
			return nil, false
		}
	}
	return shape, true
}

func broadcast(op string, a, b []int) []int {
	shape, ok := commonShape(a, b)
	if !ok {
		panic(graph.Errorf(op, "shapes %s and %s do not broadcast", graph.Tuple(a), graph.Tuple(b)))
	}
	return checkShape(op, shape)
}

// expand broadcasts x to a shape, if it can.
func expand(op string, x *graph.Node, shape []int) *graph.Node {
	if common, ok := commonShape(x.Shape, shape); !ok || !slices.Equal(common, shape) {
		panic(graph.Errorf(op, "shape %s does not broadcast to %s", graph.Tuple(x.Shape), graph.Tuple(shape)))
	}
	return x.Expand(shape)
}

func ones(count int) []int { return slices.Repeat([]int{1}, count) }

// spliced returns a copy of shape in which sizes stand for the axes from start up to end.
func spliced(shape []int, start, end int, sizes ...int) []int {
	return slices.Concat(shape[:start], sizes, shape[end:])
}

// withRank gives x leading axes of size 1.
func withRank(x *graph.Node, rank int) *graph.Node {
	if len(x.Shape) >= rank {
		return x
	}
	return x.Reshape(append(ones(rank-len(x.Shape)), x.Shape...))
}

func unsqueeze(x *graph.Node, axis int) *graph.Node {
	return x.Reshape(spliced(x.Shape, axis, axis, 1))
}

// squeeze drops the given axes, which have size 1.
func squeeze(x *graph.Node, axes ...int) *graph.Node {
	shape := make([]int, 0, len(x.Shape))
	for axis, size := range x.Shape {
		if !slices.Contains(axes, axis) {
			shape = append(shape, size)
		}
	}
	return x.Reshape(shape)
}

func flat(x *graph.Node) *graph.Node { return x.Reshape([]int{x.Size()}) }

// spread lays a vector along one axis of a shape, and repeats it along the others.
func spread(vector *graph.Node, shape []int, axis int) *graph.Node {
	return vector.Reshape(append([]int{vector.Size()}, ones(len(shape)-axis-1)...)).Expand(shape)
}

// positions returns, for each element of x, its position along axis.
func positions(x *graph.Node, axis int, dtype graph.DType) *graph.Node {
	return spread(graph.NewIota(dtype, x.Shape[axis], x.Device), x.Shape, axis)
}
