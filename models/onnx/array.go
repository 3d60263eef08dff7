package onnx

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// maxHost is the most elements that are computed on the host. Shapes, axes and amounts of padding have fewer.
const maxHost = 64

// An array is a small tensor whose elements are known on the host, even while a graph is traced. It never changes.
type array struct {
	dtype    dtype
	shape    []int
	elements []number
}

// A number is an element, both as an integer and as a float. Which is exact depends on the array's type.
type number struct {
	whole int
	real  float64
}

func wholeNumber(i int) number { return number{i, float64(i)} }

func realNumber(x float64) number { return number{int(x), x} }

func truth(is bool) number {
	if is {
		return number{1, 1}
	}
	return number{}
}

// computesOnHost reports whether arithmetic on the host gives the bits that a device would.
func computesOnHost(d dtype) bool {
	return d == tensor.Int64 || d == tensor.Int32 || d == tensor.Bool || d == tensor.Float32 || d == tensor.Float64
}

// as casts x to a type that [computesOnHost].
func (x number) as(d dtype) number {
	switch d {
	case tensor.Bool:
		return truth(x.real != 0)
	case tensor.Int32:
		return wholeNumber(int(int32(x.whole)))
	case tensor.Int64:
		return wholeNumber(x.whole)
	case tensor.Float32:
		return realNumber(float64(float32(x.real)))
	}
	return realNumber(x.real)
}

// integers returns Int64s of the given shape.
func integers(elements []int, shape ...int) value {
	return value{host: &array{tensor.Int64, shape, mapped(elements, wholeNumber)}}
}

func boolean(is bool) value { return value{host: &array{tensor.Bool, nil, []number{truth(is)}}} }

// arrayOf computes t and reads it.
func arrayOf(t ten) *array {
	if t.DType().IsFloat() {
		return &array{t.DType(), t.Shape(), mapped(t.Float64s(), realNumber)}
	}
	return &array{t.DType(), t.Shape(), mapped(t.Ints(), wholeNumber)}
}

func (x *array) ints() []int { return mapped(x.elements, func(e number) int { return e.whole }) }

func (x *array) floats() []float64 {
	return mapped(x.elements, func(e number) float64 { return e.real })
}

// on returns x as a tensor. A lone element becomes an argument of the kernels that use it.
func (x *array) on(device string) ten {
	switch {
	case len(x.elements) == 1:
		return full(x.dtype, device, x.element(0), x.shape...)
	case x.dtype.IsFloat():
		return tensor.NewAs(x.dtype, x.floats()).To(device).Reshape(x.shape...)
	}
	return tensor.New(x.ints()).To(device).Cast(x.dtype).Reshape(x.shape...)
}

// element returns one as the Go value that ops take.
func (x *array) element(i int) any {
	switch e := x.elements[i]; {
	case x.dtype.IsFloat():
		return e.real
	case x.dtype == tensor.Uint64:
		return uint64(e.whole)
	case x.dtype == tensor.Bool:
		return e.whole != 0
	default:
		return e.whole
	}
}

// at returns the element at a position in a shape to which x broadcasts.
func (x *array) at(position []int) number {
	flat := 0
	for i, size := range x.shape {
		flat = flat*size + position[len(position)-len(x.shape)+i]%size
	}
	return x.elements[flat]
}

// tabulated returns the array that has element(position) at each position.
func tabulated(d dtype, shape []int, element func(position []int) number) value {
	x, position := &array{d, shape, make([]number, product(shape))}, make([]int, len(shape))
	for i := range x.elements {
		x.elements[i] = element(position)
		for axis := len(shape) - 1; axis >= 0; axis-- {
			if position[axis] = (position[axis] + 1) % shape[axis]; position[axis] > 0 {
				break
			}
		}
	}
	return value{host: x}
}

// moved returns the elements of x in another shape. from says where each was.
func (x *array) moved(shape []int, from func(position []int) []int) value {
	return tabulated(x.dtype, shape, func(position []int) number { return x.at(from(position)) })
}

// fitsHost reports whether a shape is small enough for the host.
func fitsHost(shape []int) bool {
	return len(shape) <= 8 && !slices.ContainsFunc(shape, outside(0, maxHost)) && product(shape) <= maxHost
}

// onHost returns the shape to which values broadcast, if they can be combined on the host.
func onHost(values ...value) (shape []int, ok bool) {
	for _, v := range values {
		if v.host == nil || !computesOnHost(v.host.dtype) {
			return nil, false
		}
		shape = broadcast(shape, v.host.shape)
	}
	return shape, fitsHost(shape)
}
