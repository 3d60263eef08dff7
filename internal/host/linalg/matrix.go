// Package linalg factors and solves one matrix at a time, on the host. Matrices are row-major, and may be empty.
//
// Cholesky, LU and the solvers halve their problem down to a few rows, so that nearly all the work is in one kernel,
// which subtracts a product. QR, SVD and Eigh are gonum's, in float64.
package linalg

import "github.com/tinyrepl/tinyrepl/internal/host/simd"

// leaf is the most rows or columns that are taken one at a time.
const leaf = 8

// half returns where to split more than a leaf, so that the first part is whole leaves.
func half(n int) int { return (n/2 + leaf - 1) / leaf * leaf }

// A view is a matrix within an array. Kernels write only to those whose across is 1.
type view[T simd.Float] struct {
	data          []T
	rows, columns int
	start         int
	down, across  int // the steps to the next row and column
}

func viewOf[T simd.Float](data []T, rows, columns int) view[T] {
	return view[T]{data: data, rows: rows, columns: columns, down: columns, across: 1}
}

func (v view[T]) row(i int) []T { return v.data[v.start+i*v.down:][:v.columns] }

// part returns the rows from top up to bottom, of the columns from left up to right.
func (v view[T]) part(top, bottom, left, right int) view[T] {
	v.rows, v.columns, v.start = bottom-top, right-left, v.start+top*v.down+left*v.across
	return v
}

func (v view[T]) transposed() view[T] {
	v.rows, v.columns, v.down, v.across = v.columns, v.rows, v.across, v.down
	return v
}

func (v view[T]) upsideDown() view[T] {
	v.start, v.down = v.start+(v.rows-1)*v.down, -v.down
	return v
}

func (v view[T]) swapRows(i, j int) {
	if i == j {
		return
	}
	var spare [128]T
	for a, b := v.row(i), v.row(j); len(a) > 0; {
		count := copy(spare[:], a)
		copy(a, b[:count])
		copy(b, spare[:count])
		a, b = a[count:], b[count:]
	}
}
