package fourier

import (
	"math"
	"math/cmplx"
	"math/rand/v2"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/host/simd"
	_ "github.com/tinyrepl/tinyrepl/internal/testenv"
)

func TestTransformIsItsDefinition(t *testing.T) {
	lengths := []int{64, 96, 121, 128, 2 * 97, 243, 400, 509, 17 * 19, 1000, 2048, 2310, 4096, 10007}
	for n := range 40 {
		lengths = append(lengths, n+1)
	}
	for _, n := range lengths {
		for _, isReal := range []bool{false, true} {
			checkLength[float32](t, n, isReal, 3e-6)
			checkLength[float64](t, n, isReal, 2e-14)
		}
	}
}

func checkLength[T simd.Float](t *testing.T, n int, isReal bool, tolerance float64) {
	random := rand.New(rand.NewPCG(1, uint64(n)))
	re, im, signal, bins := make([]T, n), make([]T, n), make([]complex128, n), n
	for i := range n {
		if re[i] = T(random.NormFloat64()); !isReal {
			im[i] = T(random.NormFloat64())
		}
		signal[i] = complex(float64(re[i]), float64(im[i]))
	}
	if isReal {
		im, bins = nil, n/2+1
	}
	spectrum, roots := make([]T, 2*bins), make([]complex128, n)
	Transform(spectrum, re, im)
	for k := range roots {
		roots[k] = cmplx.Rect(1, -2*math.Pi*float64(k)/float64(n))
	}
	for k := bins - 1; k >= 0; k -= 1 + n/500*22 {
		var want complex128
		for j, x := range signal {
			want += x * roots[j*k%n]
		}
		if got := complex(float64(spectrum[k]), float64(spectrum[bins+k])); !(cmplx.Abs(got-want) <= tolerance*math.Sqrt(float64(n))) {
			t.Fatalf("length %d of %T, real %v: frequency %d is %v, want %v", n, T(0), isReal, k, got, want)
		}
	}
}
