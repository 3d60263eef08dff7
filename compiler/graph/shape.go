package graph

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// Count is the number of elements in a shape.
func Count(shape []int) int {
	count := 1
	for _, size := range shape {
		count *= size
	}
	return count
}

// Strides returns the row-major strides of a shape, in elements.
func Strides(shape []int) []int {
	strides := make([]int, len(shape))
	for axis, stride := len(shape)-1, 1; axis >= 0; axis-- {
		strides[axis] = stride
		stride *= shape[axis]
	}
	return strides
}

// Resized returns a copy of shape in which axis has another size.
func Resized(shape []int, axis, size int) []int {
	shape = slices.Clone(shape)
	shape[axis] = size
	return shape
}

// Axes returns 0 to rank-1.
func Axes(rank int) []int {
	axes := make([]int, rank)
	for i := range axes {
		axes[i] = i
	}
	return axes
}

// AxesFrom returns count axes, from first on.
func AxesFrom(first, count int) []int { return Axes(first + count)[first:] }

// IndexType returns the narrowest type that is fit for positions up to size.
func IndexType(size int) DType {
	if size < math.MaxInt32 {
		return Int32
	}
	return Int64
}

// Tuple formats a shape as NumPy does: (), (3,) or (2, 3).
func Tuple(shape []int) string {
	parts := make([]string, len(shape))
	for i, size := range shape {
		parts[i] = strconv.Itoa(size)
	}
	if len(shape) == 1 {
		return "(" + parts[0] + ",)"
	}
	return "(" + strings.Join(parts, ", ") + ")"
}
