package fourier

import (
	"math/bits"

	"github.com/tinyrepl/tinyrepl/internal/host/simd"
)

// bluestein returns the transform of a length that has a large prime factor, and how much spare memory it needs.
// Since 2jk = j² + k² - (k-j)², that is a convolution with a chirp, which transforms of any greater length can do.
func bluestein[T simd.Float](n int) (run func(spectrum, re, im, spare []T), spare int) {
	m := 1 << bits.Len(uint(2*n-2))
	chirp, conjugate, filter := make([]T, 2*n), make([]T, 2*m), make([]T, 2*m)
	for k := range n {
		re, im := root(int(int64(k)*int64(k)%int64(2*n)), 2*n)
		chirp[k], chirp[n+k] = T(re), T(im)
		for _, at := range []int{k, (m - k) % m} {
			conjugate[at], conjugate[m+at] = T(re/float64(m)), T(-im/float64(m))
		}
	}
	Transform(filter, conjugate[:m], conjugate[m:])

	return func(spectrum, re, im, spare []T) {
		x, y := spare[:2*m], spare[2*m:][:2*m]
		clear(x)
		copy(x, re)
		copy(x[m:], im)
		multiply(x[:n], x[m:], x, x[m:], chirp)
		Transform(y, x[:m], x[m:])
		multiply(y[:m], y[m:], y, y[m:], filter)
		Transform(x, y[m:], y[:m]) // the inverse, if the parts change places before and after
		bins := len(spectrum) / 2
		multiply(spectrum[:bins], spectrum[bins:], x[m:], x, chirp)
	}, 4 * m
}

// multiply sets as many numbers as re has to those of x times those of w, which has its real parts and then its imaginary ones.
func multiply[T simd.Float](re, im, xRe, xIm, w []T) {
	for k := range re {
		a, b, c, d := xRe[k], xIm[k], w[k], w[len(w)/2+k]
		re[k], im[k] = a*c-b*d, a*d+b*c
	}
}
