package onnx

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// A reducer reduces some axes, of which there is at least one, and keeps them.
type reducer func(x ten, axes ...int) ten

func reduceL1(x ten, axes ...int) ten        { return x.Abs().SumKeep(axes...) }
func reduceL2(x ten, axes ...int) ten        { return x.Square().SumKeep(axes...).Sqrt() }
func reduceSumSquare(x ten, axes ...int) ten { return x.Square().SumKeep(axes...) }
func reduceLogSum(x ten, axes ...int) ten    { return x.SumKeep(axes...).Log() }

func reduceMean(x ten, axes ...int) ten {
	if x.DType().IsFloat() {
		return x.MeanKeep(axes...)
	}
	return x.SumKeep(axes...).TruncDiv(max(product(mapped(axes, x.Dim)), 1))
}

func reduceMax(x ten, axes ...int) ten {
	low, _ := limits(x.DType())
	return orIdentity(x, axes, ten.MaxKeep, low)
}

func reduceMin(x ten, axes ...int) ten {
	_, high := limits(x.DType())
	return orIdentity(x, axes, ten.MinKeep, high)
}

func reduceLogSumExp(x ten, axes ...int) ten {
	return orIdentity(x, axes, ten.LogSumExpKeep, math.Inf(-1))
}

// orIdentity gives a reduction of no elements a value.
func orIdentity(x ten, axes []int, fn reducer, identity any) ten {
	if x.Size() == 0 {
		return tensor.FullLike(x.SumKeep(axes...).Cast(x.DType()), identity)
	}
	return fn(x, axes...)
}

// reduce makes an operator of fn. One with a step also reduces a vector on the host.
func reduce(fn reducer, step *arithmetic) operator {
	return func(n *spec) kernel {
		given, keep, noop := n.intsOrInput("axes", 1), n.int("keepdims", 1) != 0, n.flag("noop_with_empty_axes")
		return lone(func(a *args) value {
			x := a.value(0)
			axes, shape := axesOf(given(a), x.rank()), []int{}
			if len(axes) == 0 && !noop {
				axes = span(0, x.rank())
			}
			for axis, size := range x.shape() {
				if !slices.Contains(axes, axis) {
					shape = append(shape, size)
				} else if keep {
					shape = append(shape, 1)
				}
			}
			if _, ok := onHost(x); ok && step != nil && len(axes) == 1 && x.size() > 0 && !x.dtype().IsFloat() {
				total := x.pick(axes[0], 0)
				for i := 1; i < x.shape()[axes[0]]; i++ {
					total = step.apply(total, x.pick(axes[0], i), a.device)
				}
				return total.reshape(shape)
			}
			t := wide(a.tensor(0))
			if len(axes) == 0 { // each element is reduced alone
				t, axes = t.Unsqueeze(0), []int{0}
			}
			return of(fn(t, axes...).Cast(x.dtype()).Reshape(shape...))
		})
	}
}

// argExtreme makes ArgMax or ArgMin.
func argExtreme(fn func(x ten, axis int) ten) operator {
	return func(n *spec) kernel {
		axis, keep, last := n.int("axis", 0), n.int("keepdims", 1) != 0, n.flag("select_last_index")
		return single(func(a *args) ten {
			x := a.tensor(0)
			at := fn(x, axis)
			if last {
				at = fn(x.Flip(axis), axis).RSub(x.Dim(axis) - 1)
			}
			if keep {
				return at.Unsqueeze(axis)
			}
			return at
		})
	}
}

// cumulative makes CumSum or CumProd.
func cumulative(fn func(x ten, axis int) ten, identity int) operator {
	return func(n *spec) kernel {
		exclusive, reverse := n.flag("exclusive"), n.flag("reverse")
		return single(func(a *args) ten {
			x := a.tensor(0)
			axis := axisOf(a.number(1).whole, x.Rank())
			if reverse {
				x = x.Flip(axis)
			}
			if exclusive && x.Dim(axis) > 0 {
				x = padAxis(x, axis, 1, -1, tensor.Fill(identity))
			}
			if x = fn(x, axis).Cast(x.DType()); reverse {
				return x.Flip(axis)
			}
			return x
		})
	}
}

func hardmax(x ten, axis int) ten {
	axis = axisOf(axis, x.Rank())
	return x.ArgMax(axis).Unsqueeze(axis).Eq(along(positions(x.Dim(axis), x), axis, x.Rank())).Cast(x.DType())
}

// alongAxis makes Softmax or one of its kind.
func alongAxis(fn func(x ten, axis int) ten) operator {
	return func(n *spec) kernel {
		axis := n.int("axis", -1)
		return single(func(a *args) ten { return fn(a.tensor(0), axis) })
	}
}

// fromAxis is alongAxis before opset 13, when the axes from the given one on counted as one.
func fromAxis(fn func(x ten, axis int) ten) operator {
	return func(n *spec) kernel {
		axis := n.int("axis", 1)
		return single(func(a *args) ten {
			x := a.tensor(0)
			return fn(x.Flatten(axis), -1).Reshape(x.Shape()...)
		})
	}
}
