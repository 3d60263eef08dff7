package tensor

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// GridSample reads images of (N, C, H, W) at the points of a grid of (N, h, w, 2), and returns (N, C, h, w). A point is x and then y,
// each from -1 at one edge to 1 at the other. Volumes of (N, C, D, H, W) take a grid of (N, d, h, w, 3), which holds x, y and z.
//
// It takes [AlignCorners], and an [Interpolation] of "bilinear", which is the default, "nearest" or, for images, "bicubic".
// Outside are zeros, unless it is given [Reflect], or [Replicate], which PyTorch calls "border".
func (t *Tensor) GridSample(grid *Tensor, opts ...Option) *Tensor {
	const op = "GridSample"
	s, x, g := configure(op, opts, "AlignCorners", "Interpolation", "Reflect", "Replicate"), t.node(op), grid.node(op)
	rank := len(x.Shape) - 2
	if rank < 2 || rank > 3 || len(g.Shape) != rank+2 || g.Shape[0] != x.Shape[0] || g.Shape[rank+1] != rank {
		panic(graph.Errorf(op, "needs (N, C, H, W) with a grid of (N, h, w, 2), or (N, C, D, H, W) with (N, d, h, w, 3), not %s with %s",
			graph.Tuple(x.Shape), graph.Tuple(g.Shape)))
	}
	needElements(op, x, graph.AxesFrom(2, rank)...)
	if !slices.Contains([]string{"", "bilinear", "nearest"}, s.interpolation) && (s.interpolation != "bicubic" || rank != 2) {
		panic(graph.Errorf(op, "%q is not bilinear, nearest or, for images, bicubic", s.interpolation))
	}
	floats(op, g.DType)
	d := unify(op, floats, &x, &g)
	batch, channels, area, points := x.Shape[0], x.Shape[1], graph.Count(x.Shape[2:]), graph.Count(g.Shape[1:rank+1])
	shape := checkShape(op, slices.Concat(x.Shape[:2], g.Shape[1:rank+1]))

	g = g.Reshape([]int{batch, 1, points, rank})
	var all gridTaps
	for i, stride := range graph.Strides(x.Shape[2:]) {
		axis := gridAxis{s, x.Shape[2+i], rank == 3}
		one := axis.taps(squeeze(g.Slice(3, rank-1-i, 1, 1), 3), graph.IndexType(area))
		if one.at = one.at.Mul(integer(one.at, stride)); i == 0 {
			all = one
		} else {
			all = all.cross(one)
		}
	}
	terms := checkShape(op, []int{batch, channels, all.at.Shape[1], points})
	at := unsqueeze(masked(all.inside, all.at, -1), 1).Expand(terms).Reshape([]int{batch, channels, terms[2] * points})
	if rank == 3 { // of a point at infinity PyTorch makes 0 in a volume, and NaN in an image
		all.weight = masked(all.inside, all.weight, 0)
	}
	values := x.Reshape([]int{batch, channels, area}).Gather(2, at).Reshape(terms)
	return wrap(sum(values.Mul(unsqueeze(all.weight, 1).Expand(terms)), []int{2}).Reshape(shape).Cast(d))
}

// gridTaps are the elements that each point reads, as (N, taps, points).
type gridTaps struct{ at, weight, inside *graph.Node }

// cross returns the taps over the axes of both a and b.
func (a gridTaps) cross(b gridTaps) gridTaps {
	shape := spliced(a.at.Shape, 2, 2, b.at.Shape[1])
	pairs := func(fn graph.Op, x, y *graph.Node) *graph.Node {
		return unsqueeze(x, 2).Expand(shape).Binary(fn, unsqueeze(y, 1).Expand(shape)).Reshape([]int{shape[0], shape[1] * shape[2], shape[3]})
	}
	return gridTaps{pairs(graph.Add, a.at, b.at), pairs(graph.Mul, a.weight, b.weight), pairs(graph.And, a.inside, b.inside)}
}

// A gridAxis is an axis of what is sampled.
type gridAxis struct {
	*settings
	length   int
	ofVolume bool
}

// taps returns those along the axis for coordinates of (N, 1, points).
func (a gridAxis) taps(coordinate *graph.Node, index graph.DType) gridTaps {
	edge, span := a.extent()
	place := plus(times(plus(coordinate, 1), span/2), edge)
	around := func(place *graph.Node, count int) (at, fraction, tap *graph.Node) {
		place = place.Expand(graph.Resized(place.Shape, 1, count))
		whole := floor(place.Detach())
		tap = plus(positions(place, 1, graph.Int32).Cast(place.DType), float64(1-count/2))
		return whole.Add(tap), place.Sub(whole), tap
	}
	var at, weight *graph.Node
	switch a.interpolation {
	case "nearest":
		at = a.padded(place.Detach()).Unary(graph.Round)
		weight = withGradient(at.Like(1), place, func(g, _ *graph.Node) *graph.Node { return g.Like(0) })
	case "bicubic":
		const keys = -0.75
		whole, fraction, tap := around(place, 4)
		d := above(tap, 0).Where(tap.Sub(fraction), fraction.Sub(tap))
		near, far := horner(d, []float64{1, 0, -keys - 3, keys + 2}), times(horner(d, []float64{-4, 8, -5, 1}), keys)
		at, weight = a.padded(whole), or(equals(tap, 0), equals(tap, 1)).Where(near, far)
	default:
		whole, fraction, tap := around(a.padded(place), 2)
		at, weight = whole, above(tap, 0).Where(fraction, oneMinus(fraction))
	}
	inside := and(above(at, -1), below(at, float64(a.length)))
	return gridTaps{masked(inside, at, 0).Cast(index), weight, inside}
}

// extent returns where the coordinate -1 lies, and how far 1 is from there, in elements.
func (a gridAxis) extent() (edge, span float64) {
	if a.alignCorners {
		return 0, float64(a.length - 1)
	}
	return -0.5, float64(a.length)
}

// padded moves places outside the axis to those that they repeat.
func (a gridAxis) padded(place *graph.Node) *graph.Node {
	if a.padMode == padConstant {
		return place
	}
	if edge, span := a.extent(); a.padMode == padReflect && span > 0 {
		far := abs(plus(place, -edge))
		far = far.Sub(times(floor(far.Detach().Div(far.Like(2*span))), 2*span))
		place = plus(above(far, span).Where(far.Like(2*span).Sub(far), far), edge)
	}
	last := float64(a.length - 1)
	if a.ofVolume { // NaN goes to the end that PyTorch sends it to
		place = masked(below(place, last), place, last)
		return masked(above(place, 0), place, 0)
	}
	place = masked(above(place, 0), place, 0)
	return masked(below(place, last), place, last)
}

// AffineGrid returns the grid with which [Tensor.GridSample] applies the affine maps in t, which lead from the result to the input.
// For a result of size (N, C, H, W), t is (N, 2, 3), and for (N, C, D, H, W) it is (N, 3, 4). It takes [AlignCorners].
func (t *Tensor) AffineGrid(size []int, opts ...Option) *Tensor {
	const op = "AffineGrid"
	s, rank := configure(op, opts, "AlignCorners"), len(size)-2
	return t.apply(op, floats, func(theta *graph.Node) *graph.Node {
		if rank < 2 || rank > 3 || !slices.Equal(theta.Shape, []int{size[0], rank, rank + 1}) {
			panic(graph.Errorf(op, "needs (N, 2, 3) for a size of (N, C, H, W), or (N, 3, 4) for (N, C, D, H, W), not %s for %s",
				graph.Tuple(theta.Shape), graph.Tuple(size)))
		}
		needPositive(op, "each size", size...)
		shape := checkShape(op, slices.Concat(size[:1], size[2:], []int{rank}))
		column := func(i int) *graph.Node {
			return theta.Slice(2, i, 1, 1).Reshape(slices.Concat(size[:1], ones(rank), []int{rank})).Expand(shape)
		}
		grid := column(rank)
		for axis := 1; axis <= rank; axis++ {
			_, span := gridAxis{settings: s, length: shape[axis]}.extent()
			steps := plus(times(graph.NewIota(graph.IndexType(shape[axis]), shape[axis], theta.Device).Cast(theta.DType), 2), float64(1-shape[axis]))
			grid = grid.Add(column(rank - axis).Mul(spread(steps.Div(steps.Like(max(span, 1))), shape, axis)))
		}
		return grid
	})
}
