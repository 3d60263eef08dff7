package tensor

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
)

// TopK returns the k greatest elements along axis, greatest first, and their Int64 positions.
// Equal elements keep their order, and NaN counts as the greatest.
func (t *Tensor) TopK(k, axis int) (values, indices *Tensor) {
	whole := t.node("TopK")
	x, axis := along("TopK", whole, axis)
	if k < 0 || k > x.Shape[axis] {
		panic(graph.Errorf("TopK", "cannot take %d elements from axis %d of shape %s", k, axis, graph.Tuple(whole.Shape)))
	}
	return picked(whole, axis, topPositions(x.Detach(), axis, k))
}

// topPositions returns the first k of a descending sort. From a long axis it sorts only the k blocks
// with the greatest maxima, since the k greatest elements all lie in those.
func topPositions(x *graph.Node, axis, k int) *graph.Node {
	top := func(x *graph.Node) *graph.Node { return argSort(x, axis, true).Slice(axis, 0, k, 1) }
	length := x.Shape[axis]
	size := int(math.Sqrt(float64(length / max(k, 1)))) // of a block, such that the two sorts are about as long
	if k == 0 || size < 8 || handle.Exporting() {
		return top(x)
	}
	count := ceilDiv(length, size)
	x = asNumber(x)
	x = x.Pad(axis, 0, count*size-length, x.DType.Lowest())
	best := top(squeeze(x.Reshape(spliced(x.Shape, axis, axis+1, count, size)).Reduce(graph.Max, []int{axis + 1}), axis+1))
	best = best.Gather(axis, argSort(best, axis, false)) // back in their order, which settles ties

	starts := unsqueeze(best.Mul(integer(best, size)), axis+1).Expand(spliced(x.Shape, axis, axis+1, k, size))
	candidates := starts.Add(positions(starts, axis+1, starts.DType)).Reshape(graph.Resized(x.Shape, axis, k*size))
	return candidates.Gather(axis, top(x.Gather(axis, candidates)))
}

func argSort(x *graph.Node, axis int, descending bool) *graph.Node {
	last := len(x.Shape) - 1
	return x.MoveAxis(axis, last).ArgSort(descending).MoveAxis(last, axis)
}

// picked returns the elements of x at the given positions along axis, and those positions as Int64.
func picked(x *graph.Node, axis int, at *graph.Node) (values, indices *Tensor) {
	shape := at.Shape
	if len(x.Shape) == 0 && at.Size() == 1 {
		shape = nil
	}
	return wrap(withRank(x.Pinned(), 1).Gather(axis, at).Reshape(shape)), wrap(at.Cast(graph.Int64).Reshape(shape))
}

// Descending makes a sort put the greatest first.
func Descending() Option { return Option{"Descending", func(s *settings) { s.descending = true }} }

// Sort returns the elements in ascending order along axis, and the Int64 positions that they had.
// Equal elements keep their order, and NaN counts as the greatest. It takes [Descending].
func (t *Tensor) Sort(axis int, opts ...Option) (values, indices *Tensor) {
	return t.sort("Sort", axis, opts)
}

// ArgSort returns the positions that [Tensor.Sort] does.
func (t *Tensor) ArgSort(axis int, opts ...Option) *Tensor {
	_, indices := t.sort("ArgSort", axis, opts)
	return indices
}

func (t *Tensor) sort(op string, axis int, opts []Option) (values, indices *Tensor) {
	whole := t.node(op)
	x, axis := along(op, whole, axis)
	return picked(whole, axis, argSort(x, axis, configure(op, opts, "Descending").descending))
}
