package linalg

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/host/simd"
	_ "github.com/tinyrepl/tinyrepl/internal/testenv"
)

// These lie around the edges of leaves, blocks and tiles. The last is deeper than a product, and shared among threads.
var sizes = []int{0, 1, 2, 7, 8, 9, 17, 48, 65, 131, 331}

func randomMatrix[T simd.Float](rows, columns int) []T {
	random, a := rand.New(rand.NewPCG(uint64(rows), uint64(columns))), make([]T, rows*columns)
	for i := range a {
		a[i] = T(random.NormFloat64())
	}
	return a
}

func (v view[T]) at(i, j int) float64 { return float64(v.data[v.start+i*v.down+j*v.across]) }

// checkProduct holds a b to c, as nearly as rounding its terms allows. It looks at some of the elements of a large c.
func checkProduct[T simd.Float](t *testing.T, what string, a, b, c view[T]) {
	t.Helper()
	rounding := 1e-14
	if simd.Kind[T]().Size() == 4 {
		rounding = 5e-6
	}
	for at := 0; at < c.rows*c.columns; at += 1 + c.rows*c.columns/5000 {
		i, j, sum, scale := at/c.columns, at%c.columns, 0.0, 1.0
		for k := range a.columns {
			sum, scale = sum+a.at(i, k)*b.at(k, j), scale+math.Abs(a.at(i, k)*b.at(k, j))
		}
		if !(math.Abs(sum-c.at(i, j)) <= rounding*scale) {
			t.Fatalf("%s of %d by %d: element %d, %d is %v, want %v", what, c.rows, c.columns, i, j, sum, c.at(i, j))
		}
	}
}

func TestFactorsMultiplyBack(t *testing.T) {
	t.Run("float32", testFactors[float32])
	t.Run("float64", testFactors[float64])
}

func testFactors[T simd.Float](t *testing.T) {
	for _, n := range sizes {
		a := randomMatrix[T](n, n)
		f := LU[T]{make([]T, (n+1)*n), n}
		f.Factor(a)
		for _, k := range []int{1, 101} {
			b := randomMatrix[T](n, k)
			for i, matrix := range []view[T]{viewOf(a, n, n), viewOf(a, n, n).transposed()} {
				x := slices.Clone(b)
				if err := f.Solve(x, k, i == 1); err != nil {
					t.Fatal(err)
				}
				checkProduct(t, "Solve", matrix, viewOf(x, n, k), viewOf(b, n, k))
			}
		}

		definite := make([]T, n*n)
		for i := range n {
			for j := range n {
				definite[i*n+j] = a[i*n+j] + a[j*n+i]
			}
			definite[i*n+i] += T(2*n + 8)
		}
		u := slices.Clone(definite)
		for i := range n {
			for j := range i {
				u[i*n+j] = T(math.NaN()) // which is not to be read
			}
		}
		if err := Cholesky(u, n); err != nil {
			t.Fatal(err)
		}
		checkProduct(t, "Cholesky", viewOf(u, n, n).transposed(), viewOf(u, n, n), viewOf(definite, n, n))
	}
}

func TestEqualRowsAreSingular(t *testing.T) {
	for _, n := range sizes[2:] {
		a := randomMatrix[float32](n, n)
		copy(a[(n-1)*n:], a[n/3*n:][:n])
		f := LU[float32]{make([]float32, (n+1)*n), n}
		f.Factor(a)
		if err := f.Solve(make([]float32, n), 1, false); err == nil || !strings.Contains(err.Error(), "singular") {
			t.Errorf("size %d: got %v", n, err)
		}
	}
}

func TestCholeskyNamesTheMinor(t *testing.T) {
	const n = 100
	a := identity(n, n)
	a[76*n+76] = -1
	if err := Cholesky(a, n); err == nil || !strings.Contains(err.Error(), "order 77 ") {
		t.Errorf("got %v", err)
	}
}

func TestCofactorsOfSingularMatrices(t *testing.T) {
	for _, c := range []struct{ a, want []float64 }{
		{[]float64{0}, []float64{1}},
		{[]float64{1, 2, 3, 6}, []float64{6, -3, -2, 1}},
		{[]float64{1, 2, 3, 2, 4, 6, 1, 0, 1}, []float64{4, 4, -4, -2, -2, 2, 0, 0, 0}},
		{make([]float64, 9), make([]float64, 9)},
	} {
		got := make([]float64, len(c.a))
		err := Cofactors(got, c.a, int(math.Sqrt(float64(len(c.a)))))
		if err != nil || !slices.EqualFunc(got, c.want, func(x, y float64) bool { return math.Abs(x-y) < 1e-12 }) {
			t.Errorf("of %v: got %v and %v, want %v", c.a, got, err, c.want)
		}
	}
}
