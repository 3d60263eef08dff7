package tensor

import (
	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A reducer combines the given axes of x, leaving them with size 1.
type reducer func(x *graph.Node, axes []int) *graph.Node

// Whether a reduction keeps its axes.
const (
	dropAxes = false
	keepAxes = true
)

func (t *Tensor) reduce(op string, in domain, axes []int, keep bool, fn reducer) *Tensor {
	return t.apply(op, in, func(x *graph.Node) *graph.Node {
		axes := axesOf(op, x.Shape, axes)
		if keep {
			return fn(x, axes)
		}
		return squeeze(fn(x, axes), axes...)
	})
}

func sum(x *graph.Node, axes []int) *graph.Node { return x.Reduce(graph.Add, axes) }

// extreme returns the reducer for Max or Min, which have no answer for no elements.
func extreme(op string, fn graph.Op) reducer {
	return func(x *graph.Node, axes []int) *graph.Node {
		for _, axis := range axes {
			if x.Shape[axis] == 0 {
				panic(graph.Errorf(op, "axis %d of shape %s is empty", axis, graph.Tuple(x.Shape)))
			}
		}
		return asNumber(x).Reduce(fn, axes).Cast(x.DType)
	}
}

func (t *Tensor) extreme(op string, fn graph.Op, axes []int, keep bool) *Tensor {
	return t.reduce(op, anyType, axes, keep, func(x *graph.Node, axes []int) *graph.Node { return extreme(op, fn)(x.Pinned(), axes) })
}

// asNumber returns bools as 0 and 1.
func asNumber(x *graph.Node) *graph.Node { return x.Cast(max(x.DType, graph.Uint8)) }

// Sum adds up the given axes. Bools and integers are added as Int64.
func (t *Tensor) Sum(axes ...int) *Tensor { return t.reduce("Sum", totals, axes, dropAxes, sum) }

// SumKeep is [Tensor.Sum], keeping the axes.
func (t *Tensor) SumKeep(axes ...int) *Tensor {
	return t.reduce("SumKeep", totals, axes, keepAxes, sum)
}

// Mean averages the given axes. Bools and integers are averaged as Float32.
func (t *Tensor) Mean(axes ...int) *Tensor { return t.reduce("Mean", reals, axes, dropAxes, meanKeep) }

// MeanKeep is [Tensor.Mean], keeping the axes.
func (t *Tensor) MeanKeep(axes ...int) *Tensor {
	return t.reduce("MeanKeep", reals, axes, keepAxes, meanKeep)
}

// Max returns the greatest element over the given axes. NaN wins, and ties share the gradient.
func (t *Tensor) Max(axes ...int) *Tensor {
	return t.extreme("Max", graph.Max, axes, dropAxes)
}

// MaxKeep is [Tensor.Max], keeping the axes.
func (t *Tensor) MaxKeep(axes ...int) *Tensor {
	return t.extreme("MaxKeep", graph.Max, axes, keepAxes)
}

// Min returns the least element over the given axes. NaN wins, and ties share the gradient.
func (t *Tensor) Min(axes ...int) *Tensor {
	return t.extreme("Min", graph.Min, axes, dropAxes)
}

// MinKeep is [Tensor.Min], keeping the axes.
func (t *Tensor) MinKeep(axes ...int) *Tensor {
	return t.extreme("MinKeep", graph.Min, axes, keepAxes)
}

// Prod multiplies over the given axes. Bools and integers are multiplied as Int64.
func (t *Tensor) Prod(axes ...int) *Tensor { return t.reduce("Prod", totals, axes, dropAxes, product) }

// ProdKeep is [Tensor.Prod], keeping the axes.
func (t *Tensor) ProdKeep(axes ...int) *Tensor {
	return t.reduce("ProdKeep", totals, axes, keepAxes, product)
}

func product(x *graph.Node, axes []int) *graph.Node { return x.Reduce(graph.Mul, axes) }

// All reports whether no element over the given axes is zero.
func (t *Tensor) All(axes ...int) *Tensor { return t.reduce("All", truths, axes, dropAxes, every) }

// AllKeep is [Tensor.All], keeping the axes.
func (t *Tensor) AllKeep(axes ...int) *Tensor {
	return t.reduce("AllKeep", truths, axes, keepAxes, every)
}

// Any reports whether some element over the given axes is not zero.
func (t *Tensor) Any(axes ...int) *Tensor { return t.reduce("Any", truths, axes, dropAxes, some) }

// AnyKeep is [Tensor.Any], keeping the axes.
func (t *Tensor) AnyKeep(axes ...int) *Tensor {
	return t.reduce("AnyKeep", truths, axes, keepAxes, some)
}

func some(x *graph.Node, axes []int) *graph.Node {
	return asNumber(x).Reduce(graph.Max, axes).Cast(graph.Bool)
}
func every(x *graph.Node, axes []int) *graph.Node { return not(some(not(x), axes)) }

// ArgMax returns the Int64 position of the first greatest element along axis. NaN wins.
func (t *Tensor) ArgMax(axis int) *Tensor { return t.argExtreme("ArgMax", graph.Max, axis) }

// ArgMin returns the Int64 position of the first least element along axis. NaN wins.
func (t *Tensor) ArgMin(axis int) *Tensor { return t.argExtreme("ArgMin", graph.Min, axis) }

func (t *Tensor) argExtreme(op string, fn graph.Op, axis int) *Tensor {
	x, axis := along(op, t.node(op).Detach(), axis)
	return wrap(squeeze(argExtreme(op, fn, x, axis), axis))
}

func argExtreme(op string, fn graph.Op, x *graph.Node, axis int) *graph.Node {
	axes := []int{axis}
	return firstWhere(attains(x, extreme(op, fn)(x, axes)), positions(x, axis, graph.IndexType(x.Shape[axis])), axes).Cast(graph.Int64)
}

// attains reports which elements of x are the extreme that a reduction or a scan of it found. That must be a node
// which nothing else has: one that was stored earlier may equal no element, if x is computed again with other rounding.
func attains(x, extreme *graph.Node) *graph.Node {
	return x.Attains(extreme.Expand(x.Shape))
}

// firstWhere returns the least position over the axes at which found is true.
func firstWhere(found, position *graph.Node, axes []int) *graph.Node {
	never := graph.NewConst(position.DType, position.Shape, position.Device, position.DType.Highest())
	return found.Where(position, never).Reduce(graph.Min, axes)
}
