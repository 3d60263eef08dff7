package tensor

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
)

func filled(op string, value float64, shape []int) *Tensor {
	return wrap(graph.NewConst(graph.Float32, newShape(op, shape), device.Default(), graph.Float32.FromFloat(value)))
}

// Zeros returns Float32 zeros.
func Zeros(shape ...int) *Tensor { return filled("Zeros", 0, shape) }

// Ones returns Float32 ones.
func Ones(shape ...int) *Tensor { return filled("Ones", 1, shape) }

// Full repeats a Go value. A float makes a Float32 tensor, an integer an Int64 and a bool a Bool.
func Full(value any, shape ...int) *Tensor {
	o := numberOf("Full", value)
	return wrap(o.as(o.natural(), newShape("Full", shape), device.Default()))
}

// ZerosLike returns zeros with the shape, type and device of t.
func ZerosLike(t *Tensor) *Tensor { return wrap(t.peek().Like(0)) }

// OnesLike returns ones with the shape, type and device of t.
func OnesLike(t *Tensor) *Tensor { return wrap(t.peek().Like(1)) }

// FullLike repeats value with the shape, type and device of t.
func FullLike(t *Tensor, value any) *Tensor {
	return wrap(operandOf("FullLike", value).like("FullLike", t.peek(), t.peek().Shape))
}

// Arange counts from start, or 0, up to but not including stop, in steps of step, or 1. It takes
// stop; start, stop; or start, stop, step. The result is Int64, or Float32 if any bound is a float.
func Arange(bounds ...any) *Tensor {
	const op = "Arange"
	switch len(bounds) {
	case 1:
		bounds = []any{0, bounds[0], 1}
	case 2:
		bounds = []any{bounds[0], bounds[1], 1}
	case 3:
	default:
		panic(graph.Errorf(op, "needs stop; start, stop; or start, stop, step; not %d bounds", len(bounds)))
	}
	start, stop, step := numberOf(op, bounds[0]), numberOf(op, bounds[1]), numberOf(op, bounds[2])
	count := math.Ceil((stop.float() - start.float()) / step.float())
	if !(count <= maxSize) || step.float() == 0 {
		panic(graph.Errorf(op, "cannot count from %v to %v in steps of %v", bounds...))
	}
	if commonType(op, start, stop, step).IsFloat() {
		return tabulate(int(max(count, 0)), func(i int) float64 { return start.float() + float64(i)*step.float() })
	}
	whole := func(o operand) int { return int(o.mustFit(op, graph.Int64).bits) }
	shape := checkShape(op, []int{stepsBetween(whole(start), whole(stop), whole(step))})
	x := graph.NewIota(graph.Int64, shape[0], device.Default())
	return wrap(x.Mul(step.as(x.DType, x.Shape, x.Device)).Add(start.as(x.DType, x.Shape, x.Device)))
}

// stepsBetween counts start, start+step and so on that come before stop.
func stepsBetween(start, stop, step int) int {
	switch {
	case step > 0 && start < stop:
		return int(uint(stop-start-1)/uint(step)) + 1
	case step < 0 && start > stop:
		return int(uint(start-stop-1)/uint(-step)) + 1
	}
	return 0
}

// tabulate returns a Float32 vector that is computed on the host, where there is always a float64.
func tabulate(size int, element func(i int) float64) *Tensor {
	return wrap(graph.NewData(graph.Float32, []int{size}, device.Default(), func(dst []byte) error {
		for i := range size {
			graph.Float32.Put(dst, i, graph.Float32.FromFloat(element(i)))
		}
		return nil
	}))
}

// Linspace returns count Float32s, evenly spaced from start to stop inclusive.
func Linspace(start, stop float64, count int) *Tensor {
	checkShape("Linspace", []int{count})
	step := (stop - start) / float64(max(count-1, 1))
	return tabulate(count, func(i int) float64 {
		if 2*i < count {
			return start + float64(i)*step
		}
		return stop - float64(count-1-i)*step
	})
}

// Eye returns a Float32 matrix with ones on its diagonal. Given one size, it is square.
func Eye(shape ...int) *Tensor {
	if len(shape) != 1 && len(shape) != 2 {
		panic(graph.Errorf("Eye", "needs one size or two, not %s", graph.Tuple(shape)))
	}
	x := filled("Eye", 0, []int{shape[0], shape[len(shape)-1]}).peek()
	return wrap(equals(offDiagonal(x), 0).Cast(x.DType))
}

// Meshgrid returns, for vectors, grids with an axis for each. Grid i repeats vector i along the other axes.
func Meshgrid(vectors ...*Tensor) []*Tensor {
	xs, shape := nodes("Meshgrid", vectors), make([]int, len(vectors))
	for i, x := range xs {
		if len(x.Shape) > 1 {
			panic(graph.Errorf("Meshgrid", "needs vectors, not shape %s", graph.Tuple(x.Shape)))
		}
		sameDevice("Meshgrid", xs[0], x)
		shape[i] = x.Size()
	}
	for i, x := range xs {
		xs[i] = spread(x, checkShape("Meshgrid", shape), i)
	}
	return wrapAll(xs)
}

// OneHot adds a last axis of Int64s that is 1 at each label of t, and 0 at the other classes.
func (t *Tensor) OneHot(classes int) *Tensor {
	const op = "OneHot"
	x := t.node(op)
	shape := checkShape(op, append(slices.Clone(x.Shape), classes))
	labels := within(indicesFor(op, x, x).Cast(graph.Int64), 0, classes, badLabel(op, classes))
	labels = unsqueeze(labels, len(x.Shape)).Expand(shape)
	return wrap(labels.Equal(positions(labels, len(x.Shape), graph.Int64)).Cast(graph.Int64))
}
