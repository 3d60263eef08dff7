// Package fourier computes the discrete Fourier transform of one signal at a time, on the host, in time n log n at any length.
// Complex numbers are an array of real parts and one of imaginary parts.
package fourier

import (
	"math"
	"sync"

	"github.com/tinyrepl/tinyrepl/internal/host/simd"
)

// Transform fills spectrum with the real and then the imaginary parts of the transform of a signal that is not empty.
// If im is nil the signal is real, and only the first len(re)/2 + 1 of each are given.
func Transform[T simd.Float](spectrum, re, im []T) {
	n := len(re)
	p := planFor[T](n, im == nil)
	spare := p.spares.Get().(*[]T)
	defer p.spares.Put(spare)
	if p.run(spectrum, re, im, *spare); im == nil { // rounding may have missed these zeros
		if spectrum[n/2+1] = 0; n%2 == 0 {
			spectrum[n+1] = 0
		}
	}
}

// A plan transforms signals of one length.
type plan[T simd.Float] struct {
	run    func(spectrum, re, im, spare []T)
	spares sync.Pool
}

type key struct {
	length int
	isReal bool
	zero   any // of the type
}

// plans keeps the latest plans. It starts afresh when they are too many, or their tables too long.
var plans struct {
	sync.Mutex
	all     map[key]any // a function that returns the plan
	lengths int
}

const maxPlans, maxLengths = 256, 1 << 22

func planFor[T simd.Float](n int, isReal bool) *plan[T] {
	k := key{n, isReal, T(0)}
	plans.Lock()
	get, known := plans.all[k].(func() *plan[T])
	if !known {
		if plans.all == nil || len(plans.all) == maxPlans || plans.lengths > maxLengths {
			plans.all, plans.lengths = map[key]any{}, 0
		}
		get = sync.OnceValue(func() *plan[T] { return newPlan[T](n, isReal) })
		plans.all[k], plans.lengths = get, plans.lengths+n
	}
	plans.Unlock()
	return get()
}

func newPlan[T simd.Float](n int, isReal bool) *plan[T] {
	p, spare := new(plan[T]), 0
	if radices := factors(n); radices != nil {
		p.run, spare = stockham[T](n, radices, isReal), 4*n
	} else {
		p.run, spare = bluestein[T](n)
	}
	p.spares.New = func() any { return new(simd.Aligned[T](spare)) }
	return p
}

// root returns exp(-2πi k/n), exactly where that is a quarter turn.
func root(k, n int) (re, im float64) {
	quarters, rest := 4*(k%n)/n, 4*(k%n)%n
	sin, cos := math.Sincos(math.Pi / 2 * float64(rest) / float64(n))
	re, im = cos, -sin
	for range quarters {
		re, im = im, -re
	}
	return re, im
}
