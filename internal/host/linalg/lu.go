package linalg

import (
	"fmt"
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/host/simd"
)

// An LU is an N×N matrix, with its rows swapped, as a unit lower triangle times an upper one.
// Data has both triangles in N rows. One more holds, for each row in turn, the number of that with which it was swapped.
type LU[T simd.Float] struct {
	Data []T
	N    int
}

func (f LU[T]) triangles() view[T] { return viewOf(f.Data, f.N, f.N) }
func (f LU[T]) swaps() []T         { return f.Data[f.N*f.N:] }

// Factor makes f the factors of a, by elimination with partial pivoting. A singular matrix leaves a zero on the diagonal.
func (f LU[T]) Factor(a []T) {
	copy(f.Data, a)
	if f.N > 0 {
		f.eliminate(0, f.N)
	}
}

// eliminate factors the columns from left up to right, from which those before have been eliminated.
func (f LU[T]) eliminate(left, right int) {
	if right-left <= leaf {
		f.eliminateLeaf(left, right)
		return
	}
	a, middle := f.triangles(), left+half(right-left)
	f.eliminate(left, middle)
	u := a.part(left, middle, middle, right)
	forward(a.part(left, middle, left, middle), u, true)
	subtractProduct(a.part(middle, f.N, middle, right), a.part(middle, f.N, left, middle), u)
	f.eliminate(middle, right)
}

func (f LU[T]) eliminateLeaf(left, right int) {
	a, kind := f.triangles(), panel
	if right-left < leaf {
		kind |= edge
	}
	run(kernelOf[T](kind), a.part(left, f.N, 0, f.N), a.part(f.N, f.N+1, left, right), a.part(left, f.N, left, right), left)
}

// Solve overwrites the N×k matrix x with a⁻¹ x, where a is the matrix that was factored, or its transpose.
func (f LU[T]) Solve(x []T, k int, transposed bool) error {
	if i := zeroOnDiagonal(f.Data, f.N); i >= 0 {
		return fmt.Errorf("the matrix is singular: column %d is zero or a combination of those before it", i)
	}
	a, b := f.triangles(), viewOf(x, f.N, k)
	if transposed {
		forward(a.transposed(), b, false)
		backward(a.transposed(), b, true)
		for i, j := range slices.Backward(f.swaps()) {
			b.swapRows(i, int(j))
		}
		return nil
	}
	for i, j := range f.swaps() {
		b.swapRows(i, int(j))
	}
	forward(a, b, true)
	backward(a, b, false)
	return nil
}

// Det returns the determinant as a fraction times 2 to a power, so that nothing overflows.
func (f LU[T]) Det() (fraction float64, power int) {
	fraction = 1
	for i, j := range f.swaps() {
		pivot, own := math.Frexp(float64(f.Data[i*f.N+i]))
		if int(j) != i {
			pivot = -pivot
		}
		product, more := math.Frexp(fraction * pivot)
		fraction, power = product, power+own+more
	}
	return fraction + 0, power // which is not -0
}

// Cofactors fills c with the gradient of the determinant of the n×n matrix a. That is det(a) a⁻ᵀ, or its limit if a is singular.
func Cofactors(c, a []float64, n int) error {
	f := LU[float64]{make([]float64, (n+1)*n), n}
	f.Factor(a)
	fraction, power := f.Det()
	if copy(c, identity(n, n)); f.Solve(c, n, true) == nil {
		for i, x := range c {
			c[i] = math.Ldexp(x*fraction, power)
		}
		return nil
	}
	// Of u s vᵀ, they are det(u) det(v) u z vᵀ, where each of z is the product of the other singular values.
	u, s, vt, err := SVD(a, n, n, false)
	if err != nil {
		return err
	}
	sign := -1.0 // since the product is subtracted
	for _, orthogonal := range [][]float64{u, vt} {
		f.Factor(orthogonal)
		fraction, _ = f.Det()
		sign *= math.Copysign(1, fraction)
	}
	for i := range n {
		z := sign
		for _, other := range slices.Concat(s[:i], s[i+1:]) {
			z *= other
		}
		for j := range n {
			vt[i*n+j] *= z
		}
	}
	clear(c)
	subtractProduct(viewOf(c, n, n), viewOf(u, n, n), viewOf(vt, n, n))
	return nil
}
