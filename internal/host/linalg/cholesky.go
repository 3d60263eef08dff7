package linalg

import (
	"fmt"
	"math"

	"github.com/tinyrepl/tinyrepl/internal/host/simd"
)

// Cholesky overwrites the n×n matrix a, of which it reads the upper triangle, with the upper triangular u for which uᵀu is a.
func Cholesky[T simd.Float](a []T, n int) error {
	if done := factorRows(viewOf(a, n, n), leaf*leaf); done < n {
		return fmt.Errorf("the matrix is not positive definite: its leading minor of order %d is not positive", done+1)
	}
	for i := range n {
		clear(a[i*n:][:i])
	}
	return nil
}

// factorRows turns some rows, which start at the diagonal, into those of u, a block at a time. It returns how many it could.
func factorRows[T simd.Float](a view[T], block int) int {
	if block == 1 {
		return factorLeaf(a)
	}
	for top := 0; top < a.rows; top += block {
		bottom := min(top+block, a.rows)
		rows := a.part(top, bottom, top, a.columns)
		subtractProduct(rows, a.part(0, top, top, bottom).transposed(), a.part(0, top, top, a.columns))
		if done := factorRows(rows, block/leaf); done < rows.rows {
			return top + done
		}
	}
	return a.rows
}

func factorLeaf[T simd.Float](a view[T]) int {
	n := a.rows
	square := a.part(0, n, 0, n)
	for i := range n {
		row := square.row(i)
		if isPositive := row[i] > 0; !isPositive { // as a NaN is not
			return i
		}
		row[i] = T(math.Sqrt(float64(row[i])))
		for j := i + 1; j < n; j++ {
			row[j] /= row[i]
		}
		for j := i + 1; j < n; j++ {
			subtractMultiple(square.row(j)[j:], row[j], row[j:])
		}
	}
	substitute(square.transposed(), a.part(0, n, n, a.columns), false)
	return n
}

// subtractMultiple does y -= c x.
func subtractMultiple[T simd.Float](y []T, c T, x []T) {
	for i, term := range x[:len(y)] {
		y[i] -= c * term
	}
}
