package tensor

import (
	"cmp"
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// Unique returns the distinct elements in ascending order; in the shape of t, the position of each element among those; and how often
// each occurs. The last two are Int64. No NaN equals another. The first occurrence of a value gets its gradient.
// Since t decides the shapes, it is computed at once.
func (t *Tensor) Unique() (values, inverse, counts *Tensor) {
	x := t.node("Unique")
	values, inverse, counts = unique("Unique", flat(x), 0, true)
	return values, inverse.Reshape(x.Shape...), counts
}

// UniqueAlong is [Tensor.Unique] for the whole slices along axis, such as rows, which it orders as a dictionary does.
func (t *Tensor) UniqueAlong(axis int) (values, inverse, counts *Tensor) {
	x := t.node("UniqueAlong")
	return unique("UniqueAlong", x, axisOf("UniqueAlong", x.Shape, axis), true)
}

// UniqueConsecutive is [Tensor.UniqueAlong], but keeps the order, and merges only equal slices that are neighbours.
func (t *Tensor) UniqueConsecutive(axis int) (values, inverse, counts *Tensor) {
	x := t.node("UniqueConsecutive")
	return unique("UniqueConsecutive", x, axisOf("UniqueConsecutive", x.Shape, axis), false)
}

func unique(op string, x *graph.Node, axis int, sorted bool) (values, inverse, counts *Tensor) {
	x.Set(graph.KeepAlong)
	count, rows := x.Shape[axis], x.Detach().MoveAxis(axis, 0)
	var order []int
	var same func(i, j int) bool
	switch {
	case x.DType.IsFloat():
		order, same = arrange(op, rows, elements[float64](op, rows), sorted)
	case x.DType == graph.Uint64: // as ints in the same order
		rows = xor(rows, integer(rows, math.MinInt64)).Bitcast(graph.Int64)
		fallthrough
	default:
		order, same = arrange(op, rows, elements[int](op, rows), sorted)
	}
	var firsts, sizes []int64
	groups := make([]int64, count)
	for k, i := range order {
		if k == 0 || !same(order[k-1], i) {
			firsts, sizes = append(firsts, int64(i)), append(sizes, 0)
		}
		groups[i] = int64(len(sizes) - 1)
		sizes[len(sizes)-1]++
	}
	vector := func(v []int64) *graph.Node { return fromBytes(graph.Int64, []int{len(v)}, x.Device, bytesOf(v)) }
	return wrap(take(op, x, axis, vector(firsts))), wrap(vector(groups)), wrap(vector(sizes))
}

// arrange returns the order in which to go through the first axis of x, whose elements are data, and a test of whether two slices along it are equal.
func arrange[E int | float64](op string, x *graph.Node, data []E, sorted bool) (order []int, same func(i, j int) bool) {
	width := graph.Count(x.Shape[1:])
	row := func(i int) []E { return data[i*width:][:width] }
	same = func(i, j int) bool { return slices.Equal(row(i), row(j)) }
	if sorted && width == 1 {
		return elements[int](op, flat(x).ArgSort(false)), same
	}
	nanLast := func(a, b E) int {
		if math.IsNaN(float64(a)) || math.IsNaN(float64(b)) {
			return cmp.Compare(b, a)
		}
		return cmp.Compare(a, b)
	}
	if order = graph.Axes(x.Shape[0]); sorted {
		slices.SortFunc(order, func(i, j int) int { return cmp.Or(slices.CompareFunc(row(i), row(j), nanLast), i-j) })
	}
	return order, same
}
