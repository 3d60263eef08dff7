package onnx

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

func mapped[A, B any](list []A, fn func(A) B) []B {
	results := make([]B, len(list))
	for i, x := range list {
		results[i] = fn(x)
	}
	return results
}

func product(sizes []int) int { return tensor.Shape(sizes).Size() }

// with returns a copy of a list that has another element i.
func with(list []int, i, element int) []int {
	list = slices.Clone(list)
	list[i] = element
	return list
}

// span counts from start up to but not including stop.
func span(start, stop int) []int {
	list := make([]int, max(stop-start, 0))
	for i := range list {
		list[i] = start + i
	}
	return list
}

func repeated(element, count int) []int { return slices.Repeat([]int{element}, count) }

// outside returns a test for what is below low or above high.
func outside(low, high int) func(int) bool { return func(i int) bool { return i < low || i > high } }

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// axisOf checks an axis, and counts a negative one from the end.
func axisOf(axis, rank int) int {
	if axis < -rank || axis >= rank {
		fail("axis %d is out of range for %d axes", axis, rank)
	}
	return (axis + rank) % rank
}

func axesOf(axes []int, rank int) []int {
	return mapped(axes, func(axis int) int { return axisOf(axis, rank) })
}

// broadcast returns the shape to which two broadcast.
func broadcast(a, b []int) []int {
	if len(a) < len(b) {
		a, b = b, a
	}
	shape, tail := slices.Clone(a), len(a)-len(b)
	for i, size := range b {
		if a[tail+i] == 1 {
			shape[tail+i] = size
		} else if size != 1 && size != a[tail+i] {
			fail("shapes %v and %v do not broadcast", tensor.Shape(a), tensor.Shape(b))
		}
	}
	return shape
}

// maxTable is the most entries of a table that an operator makes on the host.
const maxTable = 1 << 26

// tableSize returns the product of sizes, unless that is too much for a table.
func tableSize(sizes ...int) int {
	count := 1
	for _, size := range sizes {
		if size < 0 || size > maxTable/max(count, 1) {
			fail("a table of shape %v is more than the %d entries that are supported", tensor.Shape(sizes), maxTable)
		}
		count *= size
	}
	return count
}

func full(d dtype, device string, element any, shape ...int) ten {
	return tensor.FullLike(tensor.Zeros(shape...).To(device).Cast(d), element)
}

// positions counts from 0 to n-1 beside x.
func positions(n int, x ten) ten { return tensor.Arange(n).To(x.Device()) }

// table returns Go floats with the type and device of x.
func table(elements []float64, x ten, shape ...int) ten {
	return tensor.NewAs(x.DType(), elements, shape...).To(x.Device())
}

// along lines up a vector with one of so many axes.
func along(vector ten, axis, rank int) ten {
	return vector.Reshape(with(repeated(1, rank), axis, vector.Size())...)
}

// wide casts a float of 16 bits or fewer to Float32, for a formula of several ops.
func wide(x ten) ten {
	if x.DType().IsFloat() && x.DType().Size() < 4 {
		return x.Cast(tensor.Float32)
	}
	return x
}

// plus adds what may be nil.
func plus(x, other ten) ten {
	if other == nil {
		return x
	}
	return x.Add(other)
}

// times multiplies by a factor that is mostly 1.
func times(x ten, factor float64) ten {
	if factor == 1 {
		return x
	}
	return x.Mul(factor).Cast(x.DType())
}

// limits returns the least and the greatest value of a type.
func limits(d dtype) (low, high any) {
	switch bits := 8 * d.Size(); {
	case d.IsFloat():
		return math.Inf(-1), math.Inf(1)
	case d == tensor.Bool:
		return false, true
	case d == tensor.Uint8, d == tensor.Uint16, d == tensor.Uint32, d == tensor.Uint64:
		return 0, uint64(math.MaxUint64) >> (64 - bits)
	default:
		return int64(math.MinInt64) >> (64 - bits), int64(math.MaxInt64) >> (64 - bits)
	}
}
