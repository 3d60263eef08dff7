package fourier

import (
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/host/simd"
)

// A writer writes complex arithmetic into a kernel.
type writer struct{ simd.Builder }

// A number is a complex value in a kernel. A part that is nil is zero, and costs nothing.
type number struct{ re, im *ir.Instr }

// transform writes out the transform of a few numbers: a power of two of them, or an odd count.
func (b writer) transform(xs []number) []number {
	n := len(xs)
	if n%2 == 1 {
		return b.transformOdd(xs)
	}
	var halves [2][]number
	for j, x := range xs {
		halves[j%2] = append(halves[j%2], x)
	}
	even, odd, ys := b.transform(halves[0]), b.transform(halves[1]), make([]number, n)
	for k, x := range odd {
		if 4*k == n {
			ys[k], ys[k+n/2] = b.quarterTurns(even[k], x)
			continue
		}
		if k > 0 {
			re, im := root(k, n)
			x = b.times(x, number{b.Float(b.Kind, re), b.Float(b.Kind, im)})
		}
		ys[k], ys[k+n/2] = b.plus(even[k], x), b.minus(even[k], x)
	}
	return ys
}

// transformOdd pairs each number with its mirror image, with which it shares a cosine and, but for the sign, a sine.
func (b writer) transformOdd(xs []number) []number {
	n := len(xs)
	ys := make([]number, n)
	ys[0] = xs[0]
	for k := 1; k <= n/2; k++ {
		ys[0] = b.plus(ys[0], b.plus(xs[k], xs[n-k]))
		cosines, sines := xs[0], number{}
		for j := 1; j <= n/2; j++ {
			re, im := root(j*k, n)
			cosines, sines = b.plusMultiple(cosines, re, b.plus(xs[j], xs[n-j])), b.plusMultiple(sines, -im, b.minus(xs[j], xs[n-j]))
		}
		ys[k], ys[n-k] = b.quarterTurns(cosines, sines)
	}
	return ys
}

// quarterTurns returns x - iy and x + iy.
func (b writer) quarterTurns(x, y number) (clockwise, counterclockwise number) {
	return number{b.add(x.re, y.im), b.sub(x.im, y.re)}, number{b.sub(x.re, y.im), b.add(x.im, y.re)}
}

func (b writer) plus(x, y number) number  { return number{b.add(x.re, y.re), b.add(x.im, y.im)} }
func (b writer) minus(x, y number) number { return number{b.sub(x.re, y.re), b.sub(x.im, y.im)} }

func (b writer) plusMultiple(x number, c float64, y number) number {
	return number{b.mulAdd(y.re, b.Float(b.Kind, c), x.re), b.mulAdd(y.im, b.Float(b.Kind, c), x.im)}
}

// times multiplies by a w that has both its parts.
func (b writer) times(x, w number) number {
	return number{b.mulAdd(x.re, w.re, b.mulAdd(x.im, b.Negate(w.im), nil)), b.mulAdd(x.re, w.im, b.mulAdd(x.im, w.re, nil))}
}

func (b writer) add(x, y *ir.Instr) *ir.Instr {
	switch {
	case x == nil:
		return y
	case y == nil:
		return x
	}
	return b.Do(ir.Add, x, y)
}

func (b writer) sub(x, y *ir.Instr) *ir.Instr {
	if y == nil {
		return x
	}
	return b.Do(ir.Sub, b.orZero(x), y)
}

func (b writer) mulAdd(x, factor, sum *ir.Instr) *ir.Instr {
	switch {
	case x == nil:
		return sum
	case sum == nil:
		return b.Do(ir.Mul, x, factor)
	}
	return b.Do(ir.MulAdd, x, factor, sum)
}

func (b writer) orZero(x *ir.Instr) *ir.Instr {
	if x == nil {
		return b.Float(b.Kind, 0)
	}
	return x
}
