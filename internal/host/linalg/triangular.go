package linalg

import (
	"fmt"

	"github.com/tinyrepl/tinyrepl/internal/host/simd"
)

// SolveTriangular overwrites the n×k matrix x with t⁻¹ x. It reads only the upper or the lower triangle of t, and not its diagonal if that is unit.
func SolveTriangular[T simd.Float](t, x []T, n, k int, upper, unit bool) error {
	if i := zeroOnDiagonal(t, n); i >= 0 && !unit {
		return fmt.Errorf("the matrix is singular: element %d of its diagonal is zero", i)
	}
	if upper {
		backward(viewOf(t, n, n), viewOf(x, n, k), unit)
	} else {
		forward(viewOf(t, n, n), viewOf(x, n, k), unit)
	}
	return nil
}

// zeroOnDiagonal returns the first place where the diagonal of a is zero, or -1.
func zeroOnDiagonal[T simd.Float](a []T, n int) int {
	for i := range n {
		if a[i*n+i] == 0 {
			return i
		}
	}
	return -1
}

// forward does x = l⁻¹ x for a lower triangle.
func forward[T simd.Float](l, x view[T], unit bool) {
	n := l.rows
	if n <= leaf {
		substitute(l, x, unit)
		return
	}
	h := half(n)
	top, bottom := x.part(0, h, 0, x.columns), x.part(h, n, 0, x.columns)
	forward(l.part(0, h, 0, h), top, unit)
	subtractProduct(bottom, l.part(h, n, 0, h), top)
	forward(l.part(h, n, h, n), bottom, unit)
}

// backward does x = u⁻¹ x for an upper triangle, which is a lower one when its rows and columns are taken in reverse.
func backward[T simd.Float](u, x view[T], unit bool) {
	forward(u.upsideDown().transposed().upsideDown().transposed(), x.upsideDown(), unit)
}
