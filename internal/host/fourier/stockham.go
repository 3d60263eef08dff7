package fourier

import (
	"math/bits"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/host/simd"
)

// factors returns the radices of a length, the even ones first, or nil if it has a prime factor too large to write out.
func factors(n int) (radices []int) {
	if n == 1 {
		return []int{1}
	}
	for _, radix := range []int{8, 4, 2, 3, 5, 7, 11, 13, 17, 19, 23} {
		for ; n%radix == 0; n /= radix {
			radices = append(radices, radix)
		}
	}
	if n > 1 {
		return nil
	}
	return radices
}

// An array is where a kernel has complex numbers.
type array struct {
	re, im        *ir.Buffer // the second is nil if they are real
	start, length int        // of the real parts, which the imaginary ones follow if they have the same buffer
}

// A pass is a step of Stockham's algorithm, which sorts as it goes. It turns so many interleaved signals, each radix*rest long,
// into radix times as many of the length rest. For each signal q and p < rest, with w the first root of unity of the longer length:
//
//	to[q + signals (radix p + k)] = wᵖᵏ (the transform over j of from[q + signals (p + rest j)])[k]
type pass struct {
	signals, radix, rest int
	from, to             array
	twiddles             array // wᵖᵏ is at first + (k-1) rest + p
	first                int
}

// stockham returns the transform of a length with the given radices, as one kernel. It needs spare memory for two signals.
func stockham[T simd.Float](n int, radices []int, isReal bool) func(spectrum, re, im, spare []T) {
	b := writer{simd.NewBuilder("fourier", simd.Kind[T]())}
	from, spectrum := array{re: b.Array(false), im: b.Array(false)}, b.whole(true, n)
	if isReal {
		from.im, spectrum.length = nil, n/2+1
	}
	turns := slices.Repeat([]array{b.whole(true, n)}, 2)
	turns[1].start = 2 * n
	twiddles, table := b.whole(false, n), simd.Aligned[T](2*n)
	b.Tasks(1, 0, func(*ir.Instr) {
		signals, used := 1, 0
		for i, radix := range radices {
			p := pass{signals, radix, n / signals / radix, from, turns[i%2], twiddles, used}
			if i == len(radices)-1 {
				p.to = spectrum
			}
			for k := 1; k < radix; k++ {
				for at := range p.rest {
					re, im := root(at*k, radix*p.rest)
					table[used], table[n+used] = T(re), T(im)
					used++
				}
			}
			b.pass(p)
			from, signals = p.to, signals*radix
		}
	})
	kernel := b.Compile(4 * n * bits.Len(uint(n)))
	return func(spectrum, re, im, spare []T) {
		kernel.Run(simd.Bytes(re), simd.Bytes(im), simd.Bytes(spectrum), simd.Bytes(spare), simd.Bytes(table))
	}
}

// whole declares the next parameter as so many complex numbers.
func (b writer) whole(written bool, length int) array {
	buffer := b.Array(written)
	return array{re: buffer, im: buffer, length: length}
}

// pass writes a pass. Its vectors run across the signals, or along the first one while that is alone.
func (b writer) pass(p pass) {
	if p.signals > 1 {
		b.Loop(b.N(0), b.N(p.rest), func(at *ir.Instr) {
			b.vectors(p.signals, func(q *ir.Instr, lanes int) {
				first := b.Step(q, at, b.N(p.signals*p.radix))
				for k, y := range b.butterfly(p, b.Step(q, at, b.N(p.signals)), lanes, at, 1) {
					b.store(p, first, k*p.signals, lanes, 1, y)
				}
			})
		})
		return
	}
	b.vectors(p.rest, func(at *ir.Instr, lanes int) {
		ys, first := b.butterfly(p, at, lanes, at, lanes), b.Do(ir.Mul, at, b.N(p.radix))
		if lanes == 1 || p.radix%2 == 1 {
			for k, y := range ys {
				b.store(p, first, k, lanes, p.radix, y)
			}
			return
		}
		var re, im []*ir.Instr
		for _, y := range ys {
			re, im = append(re, b.orZero(y.re)), append(im, b.orZero(y.im))
		}
		re, im = b.Interleave(re, lanes), b.Interleave(im, lanes)
		for i := range ys {
			b.store(p, first, i*lanes, lanes, 1, number{re[i], im[i]})
		}
	})
}

// vectors writes a loop over so many elements, a vector at a time. The last vector moves back to fit.
func (b writer) vectors(count int, body func(first *ir.Instr, lanes int)) {
	lanes := min(b.Lanes, 1<<bits.Len(uint(count))/2)
	b.Loop(b.N(0), b.N((count+lanes-1)/lanes), func(i *ir.Instr) {
		first := b.Do(ir.Mul, i, b.N(lanes))
		if count%lanes != 0 {
			first = b.Do(ir.Min, first, b.N(count-lanes))
		}
		body(first, lanes)
	})
}

// butterfly returns the results of a pass for the inputs from first on, with the twiddles for at.
func (b writer) butterfly(p pass, first *ir.Instr, lanes int, at *ir.Instr, twiddleLanes int) []number {
	xs := make([]number, p.radix)
	for j := range xs {
		xs[j] = b.load(p.from, first, j*p.signals*p.rest, lanes)
	}
	ys := b.transform(xs)
	for k := 1; k < p.radix && p.rest > 1; k++ {
		ys[k] = b.times(ys[k], b.load(p.twiddles, at, p.first+(k-1)*p.rest, twiddleLanes))
	}
	return ys
}

// places returns where the parts of some numbers are.
func (b writer) places(a array, index *ir.Instr, offset, lanes, stride int) (re, im ir.Address) {
	at := func(buffer *ir.Buffer, start int) ir.Address {
		return ir.Address{Buffer: buffer, Index: b.Do(ir.Add, index, b.N(start+offset)), Lanes: lanes, Stride: stride}
	}
	return at(a.re, a.start), at(a.im, a.start+a.length)
}

func (b writer) load(a array, index *ir.Instr, offset, lanes int) (x number) {
	re, im := b.places(a, index, offset, lanes, 1)
	if x.re = b.Load(re); a.im != nil {
		x.im = b.Load(im)
	}
	return x
}

// store stores a vector of the results that a pass puts from offset on, as far as there is room. Only the last pass may lack that.
func (b writer) store(p pass, index *ir.Instr, offset, lanes, stride int, x number) {
	re, im := b.places(p.to, index, offset, lanes, stride)
	if room := p.to.length - offset; room <= 0 {
		return
	} else if room < p.signals {
		re.Mask = b.Do(ir.Less, b.Do(ir.Add, b.Convert(index, ir.I32), b.Ramp(lanes)), b.Int(ir.I32, room))
		im.Mask = re.Mask
	}
	b.Store(re, b.orZero(x.re))
	b.Store(im, b.orZero(x.im))
}
