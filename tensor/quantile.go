package tensor

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// Median returns the middle element over the given axes, or the lower of the two in the middle. NaN wins.
// With no axes, ties share the gradient, and floats with no elements give NaN. Any other empty axis is an error.
func (t *Tensor) Median(axes ...int) *Tensor { return t.median("Median", axes, dropAxes, false) }

// MedianKeep is [Tensor.Median], keeping the axes.
func (t *Tensor) MedianKeep(axes ...int) *Tensor {
	return t.median("MedianKeep", axes, keepAxes, false)
}

// NanMedian is [Tensor.Median] of the elements that are not NaN.
func (t *Tensor) NanMedian(axes ...int) *Tensor { return t.median("NanMedian", axes, dropAxes, true) }

// MedianWithIndices returns [Tensor.Median] along axis, and its Int64 position.
func (t *Tensor) MedianWithIndices(axis int) (values, indices *Tensor) {
	const op = "MedianWithIndices"
	x, axis := along(op, t.node(op).Pinned(), axis)
	numbers(op, x.DType)
	needElements(op, x, axis)
	at := middlePosition(x, axis, false)
	return wrap(squeeze(x.Gather(axis, at), axis)), wrap(squeeze(at, axis))
}

func (t *Tensor) median(op string, axes []int, keep, skipNaN bool) *Tensor {
	whole := len(axes) == 0
	return t.reduce(op, numbers, axes, keep, func(x *graph.Node, axes []int) *graph.Node {
		if whole && x.Size() == 0 && x.DType.IsFloat() {
			return times(sum(x, axes), math.NaN())
		}
		needElements(op, x, axes...)
		kept, count := slices.Clone(x.Shape), 1
		var others []int
		for axis, size := range x.Shape {
			if slices.Contains(axes, axis) {
				kept[axis], count = 1, count*size
			} else {
				others = append(others, axis)
			}
		}
		rows := x.Pinned().Permute(slices.Concat(others, axes)).Reshape([]int{graph.Count(kept), count})
		y := rows.Gather(1, middlePosition(rows, 1, skipNaN)).Reshape(kept)
		if !whole {
			return y
		}
		return withGradient(y, x, func(g, y *graph.Node) *graph.Node {
			y = y.Expand(x.Shape)
			ties := or(x.Equal(y), and(isNaN(x), isNaN(y)))
			return masked(ties, g.Div(sum(ties.Cast(graph.Int64), axes).Cast(g.DType)).Expand(x.Shape), 0)
		})
	})
}

func needElements(op string, x *graph.Node, axes ...int) {
	for _, axis := range axes {
		if x.Shape[axis] == 0 {
			panic(graph.Errorf(op, "axis %d of shape %s is empty", axis, graph.Tuple(x.Shape)))
		}
	}
}

// countNumbers counts the elements along axis that are not NaN. A sort puts those first.
func countNumbers(x *graph.Node, axis int) *graph.Node {
	return sum(x.Equal(x).Cast(graph.Int64), []int{axis})
}

// middlePosition returns where the median is along axis, which it keeps.
func middlePosition(x *graph.Node, axis int, skipNaN bool) *graph.Node {
	x = x.Detach()
	count := countNumbers(x, axis)
	rank := plus(count, -1).Div(count.Like(2))
	if !skipNaN {
		rank = count.Less(integer(count, x.Shape[axis])).Where(count, rank)
	}
	return argSort(x, axis, false).Gather(axis, rank)
}

// Interpolation says how [Tensor.Quantile] or [Tensor.GridSample] finds a value that lies between elements.
func Interpolation(mode string) Option {
	return Option{"Interpolation", func(s *settings) { s.interpolation = mode }}
}

// Quantile returns the value below which a share q of the elements along axis lie. NaN wins. For all the elements, flatten t first.
// q is from 0 to 1: a number, or else a []float64 or a tensor, whose axis, if it has one, comes first in the result.
// It takes an [Interpolation] of "linear", which is the default, "lower", "higher", "nearest" or "midpoint".
func (t *Tensor) Quantile(q any, axis int, opts ...Option) *Tensor {
	return t.quantile("Quantile", q, axis, opts, false)
}

// NanQuantile is [Tensor.Quantile] of the elements that are not NaN.
func (t *Tensor) NanQuantile(q any, axis int, opts ...Option) *Tensor {
	return t.quantile("NanQuantile", q, axis, opts, true)
}

func (t *Tensor) quantile(op string, q any, axis int, opts []Option, skipNaN bool) *Tensor {
	mode := configure(op, opts, "Interpolation").interpolation
	return t.apply(op, reals, func(x *graph.Node) *graph.Node {
		x, axis := along(op, x.Pinned(), axis)
		needElements(op, x, axis)
		last, length, exact := len(x.Shape)-1, x.Shape[axis], x.DType
		if x = x.MoveAxis(axis, last); length > 1<<24 {
			exact = graph.Float64
		}
		share := sharesOf(op, q, exact, x)
		shape := checkShape(op, graph.Resized(x.Shape, last, share.Size()))
		count := countNumbers(x.Detach(), last).Expand(shape)
		rank := share.Expand(shape).Mul(maximum(plus(count, -1), count.Like(0)).Cast(exact))
		if !skipNaN {
			rank = masked(count.Equal(integer(count, length)), rank, float64(length-1))
		}
		y := atRank(op, x, rank, mode)
		return y.MoveAxis(last, 0).Reshape(slices.Concat(share.Shape, shape[:last]))
	})
}

// sharesOf returns the q of a quantile of x, as a scalar or a vector.
func sharesOf(op string, q any, dtype graph.DType, x *graph.Node) *graph.Node {
	if list, ok := q.([]float64); ok {
		for _, share := range list {
			needFraction(op, "q", share)
		}
		return NewAs(DType(dtype), list).node(op).To(x.Device)
	}
	o := operandOf(op, q)
	if o.node == nil {
		needFraction(op, "q", o.float())
		return o.as(dtype, nil, x.Device)
	}
	if sameDevice(op, x, o.node); len(o.node.Shape) > 1 {
		panic(graph.Errorf(op, "q must be a scalar or a vector, not shape %s", graph.Tuple(o.node.Shape)))
	}
	share := o.node.Cast(dtype)
	return require(share, and(atMost(share.Like(0), share), atMost(share, share.Like(1))), op, "q must be from 0 to 1")
}

// atRank returns what lies at ranks, which need not be whole, in the order of the last axis of x.
func atRank(op string, x, rank *graph.Node, mode string) *graph.Node {
	last, order := len(x.Shape)-1, x.Detach().ArgSort(false)
	at := func(rank *graph.Node) *graph.Node { return x.Gather(last, order.Gather(last, rank.Cast(graph.Int64))) }
	var weight *graph.Node
	switch mode {
	case "lower":
		return at(floor(rank))
	case "higher":
		return at(ceil(rank))
	case "nearest":
		return at(rank.Unary(graph.Round))
	case "midpoint":
		weight = rank.Like(0.5)
	case "linear", "":
		weight = rank.Sub(floor(rank.Detach()))
	default:
		panic(graph.Errorf(op, "%q is not linear, lower, higher, nearest or midpoint", mode))
	}
	return wrap(at(floor(rank))).Lerp(wrap(at(ceil(rank))), wrap(weight.Cast(x.DType))).node(op)
}
