package linalg

import (
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/lapack"
	"gonum.org/v1/gonum/lapack/lapack64"
)

var (
	errNotFinite = errors.New("the matrix holds NaN or an infinity")
	errDiverged  = errors.New("the iteration did not converge")
)

func isNotFinite(x float64) bool { return math.IsNaN(x) || math.IsInf(x, 0) }

func matrix(rows, columns int, data []float64) blas64.General {
	return blas64.General{Rows: rows, Cols: columns, Stride: max(columns, 1), Data: data}
}

// withWork calls a LAPACK routine twice: to ask how much scratch space it wants, and with that space.
func withWork(routine func(work []float64, size int)) {
	var wanted [1]float64
	routine(wanted[:], -1)
	work := make([]float64, max(int(wanted[0]), 1))
	routine(work, len(work))
}

func identity(rows, columns int) []float64 {
	data := make([]float64, rows*columns)
	for i := range min(rows, columns) {
		data[i*columns+i] = 1
	}
	return data
}

// QR factors the m×n matrix a into an orthonormal m×k q and an upper triangular k×n r. k is m or min(m, n).
func QR(a []float64, m, n, k int) (q, r []float64) {
	q, r = identity(m, k), make([]float64, k*n)
	if len(a) == 0 {
		return q, r
	}
	packed, tau := matrix(m, n, slices.Clone(a)), make([]float64, min(m, n))
	withWork(func(work []float64, size int) { lapack64.Geqrf(packed, tau, work, size) })
	if i := slices.IndexFunc(tau, isNotFinite); i >= 0 { // LAPACK skips what looks like zeros beside an infinity, and would leave numbers that mean nothing
		for row := i + 1; row < len(tau); row++ {
			for column := row; column < n; column++ {
				packed.Data[row*n+column] = math.NaN()
			}
		}
	}
	for i := range tau {
		copy(r[i*n+i:(i+1)*n], packed.Data[i*n+i:])
	}
	for i := range m {
		copy(q[i*k:], packed.Data[i*n:][:len(tau)])
	}
	withWork(func(work []float64, size int) { lapack64.Orgqr(matrix(m, k, q), tau, work, size) })
	return q, r
}

// SVD factors the m×n matrix a into u, the singular values s in descending order, and vt. With k for
// min(m, n), u is m×k and vt is k×n; or, if full, both are square.
func SVD(a []float64, m, n int, full bool) (u, s, vt []float64, err error) {
	if slices.ContainsFunc(a, isNotFinite) {
		return nil, nil, nil, errNotFinite
	}
	job, columns, rows := lapack.SVDStore, min(m, n), min(m, n)
	if full {
		job, columns, rows = lapack.SVDAll, m, n
	}
	u, s, vt = identity(m, columns), make([]float64, min(m, n)), identity(rows, n)
	if len(a) == 0 {
		return u, s, vt, nil
	}
	var converged bool
	withWork(func(work []float64, size int) {
		converged = lapack64.Gesvd(job, job, matrix(m, n, slices.Clone(a)), matrix(m, columns, u), matrix(rows, n, vt), s, work, size)
	})
	if !converged {
		return nil, nil, nil, errDiverged
	}
	return u, s, vt, nil
}

// Eigh returns the ascending eigenvalues of the symmetric n×n matrix whose lower triangle a has, and the eigenvectors as columns.
func Eigh(a []float64, n int) (values, vectors []float64, err error) {
	values, vectors = make([]float64, n), make([]float64, n*n)
	for i := range n {
		copy(vectors[i*n:], a[i*n:][:i+1])
	}
	if slices.ContainsFunc(vectors, isNotFinite) {
		return nil, nil, errNotFinite
	}
	var converged bool
	withWork(func(work []float64, size int) {
		converged = lapack64.Syev(lapack.EVCompute, blas64.Symmetric{Uplo: blas.Lower, N: n, Stride: max(n, 1), Data: vectors}, values, work, size)
	})
	if !converged {
		return nil, nil, errDiverged
	}
	return values, vectors, nil
}
