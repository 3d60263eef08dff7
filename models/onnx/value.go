package onnx

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// ten and dtype keep the operators' signatures short.
type (
	ten   = *tensor.Tensor
	dtype = tensor.DType
)

// A value is what flows along an edge: a tensor, an array on the host, or a sequence.
// An optional is the value that it holds. The zero value is an empty one, or an input that is left out.
type value struct {
	tensor   ten
	host     *array
	items    []value
	sequence bool
}

func of(t ten) value { return value{tensor: t} }

func sequenceOf(items ...value) value { return value{items: items, sequence: true} }

func valuesOf(ts ...ten) []value { return mapped(ts, of) }

func (v value) present() bool { return v.tensor != nil || v.host != nil || v.sequence }

// on returns v as a tensor. It is on the device unless it is a tensor already.
func (v value) on(device string) ten {
	switch {
	case v.host != nil:
		return v.host.on(device)
	case v.sequence:
		fail("needs a tensor, not a sequence")
	case v.tensor == nil:
		fail("an input is missing")
	}
	return v.tensor
}

func (v value) shape() []int {
	if v.host != nil {
		return slices.Clone(v.host.shape)
	}
	return v.on("").Shape()
}

func (v value) dtype() dtype {
	if v.host != nil {
		return v.host.dtype
	}
	return v.on("").DType()
}

func (v value) rank() int {
	if v.host != nil {
		return len(v.host.shape)
	}
	return v.on("").Rank()
}

func (v value) size() int {
	if v.host != nil {
		return len(v.host.elements)
	}
	return v.on("").Size()
}

// scalar returns the only element of v, if that is known on the host.
func (v value) scalar() (x float64, ok bool) {
	if v.host == nil || len(v.host.elements) != 1 {
		return 0, false
	}
	return v.host.elements[0].real, true
}

// The movements below leave an array on the host.

func (v value) reshape(shape []int) value {
	if v.host == nil || slices.ContainsFunc(shape, outside(0, maxHost)) || len(shape) > 8 || product(shape) != v.size() {
		return of(v.on(tensor.DefaultDevice()).Reshape(shape...))
	}
	return value{host: &array{v.host.dtype, shape, v.host.elements}}
}

func (v value) permute(axes []int) value {
	if v.host == nil {
		return of(v.on("").Permute(axes...))
	}
	shape := tensor.Zeros(v.shape()...).Permute(axes...).Shape()
	return v.host.moved(shape, func(at []int) []int {
		from := make([]int, len(at))
		for i, axis := range axes {
			from[axisOf(axis, len(at))] = at[i]
		}
		return from
	})
}

// slice is NumPy's start:stop:step along an axis.
func (v value) slice(axis, start, stop, step int) value {
	if v.host == nil || step == 0 {
		return of(v.on(tensor.DefaultDevice()).Index(append(everything(axis), tensor.Slice(start, stop, step))...))
	}
	size := v.host.shape[axis]
	low, high := 0, size
	if step = min(max(step, -size-1), size+1); step < 0 {
		low, high = -1, size-1
	}
	clip := func(i int) int {
		if i < 0 {
			i += size
		}
		return min(max(i, low), high)
	}
	start, stop = clip(start), clip(stop)
	count := int(max(math.Ceil(float64(stop-start)/float64(step)), 0))
	return v.host.moved(with(v.host.shape, axis, count), func(at []int) []int { return with(at, axis, start+at[axis]*step) })
}

// pick returns one slice along an axis, without that axis.
func (v value) pick(axis, i int) value {
	shape := v.shape()
	if i < -shape[axis] || i >= shape[axis] {
		fail("index %d is out of range for axis %d of shape %v", i, axis, tensor.Shape(shape))
	}
	i = (i + shape[axis]) % shape[axis]
	return v.slice(axis, i, i+1, 1).reshape(slices.Delete(shape, axis, axis+1))
}

// everything returns the indices that select all of the first n axes.
func everything(n int) []any { return slices.Repeat([]any{tensor.Range{}}, n) }
