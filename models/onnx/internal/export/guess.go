package export

import (
	"iter"
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// unknown stands among the values of a size for one that any guess may have.
const unknown = math.MinInt

// maxProducts bounds the search among many sizes.
const maxProducts = 1 << 15

// guess returns the simplest formula of the known sizes that has some values and is accepted, or nil.
func (t *table) guess(want []int, accept func(*size) bool) *size {
	for s := range t.guesses(want) {
		if s != nil && accept(s) {
			return t.intern(s)
		}
	}
	return nil
}

// guesses yields formulas that might have some values, and nil for those that are seen not to.
func (t *table) guesses(want []int) iter.Seq[*size] {
	return func(yield func(*size) bool) {
		for x := range t.products(5) {
			if !yield(t.linear(want, x)) {
				return
			}
		}
		for x := range t.products(2) {
			if !yield(t.stairs(want, x, false)) || !yield(t.clamped("Min", want, x)) || !yield(t.clamped("Max", want, x)) {
				return
			}
		}
		for _, y := range t.known {
			for _, times := range []int{1, -1, 2, -2} {
				rest := slices.Clone(want)
				for i := range rest {
					if rest[i] != unknown {
						rest[i] -= times * y.values[i]
					}
				}
				plus := func(s *size) *size {
					if s == nil {
						return nil
					}
					return combine("Add", s, t.affine(times, y, 0))
				}
				if !yield(plus(t.stairs(rest, y, true))) {
					return
				}
				for x := range t.products(2) {
					if !yield(plus(t.linear(rest, x))) {
						return
					}
				}
			}
			for _, x := range t.known {
				if !yield(combine("Min", x, y)) || !yield(combine("Max", x, y)) {
					return
				}
			}
		}
	}
}

// products yields the known sizes, and then products of up to so many of those that are not products themselves.
func (t *table) products(most int) iter.Seq[*size] {
	return func(yield func(*size) bool) {
		for _, s := range t.known {
			if !yield(s) {
				return
			}
		}
		factors := slices.DeleteFunc(slices.Clone(t.known), func(s *size) bool { return s.op == "Mul" })
		var extend func(product *size, from, more int) bool
		extend = func(product *size, from, more int) bool {
			if more == 0 {
				return yield(product)
			}
			for i := from; i < len(factors); i++ {
				if !extend(combine("Mul", product, factors[i]), i, more-1) {
					return false
				}
			}
			return true
		}
		for count := 2; count <= most && math.Pow(float64(len(factors)), float64(count)) <= maxProducts; count++ {
			if !extend(t.fixed(1), 0, count) {
				return
			}
		}
	}
}

// ends returns the samples, of those whose wanted value is known, in which x is least and greatest.
func ends(want []int, x *size) (low, high int, ok bool) {
	low, high = -1, -1
	for i, value := range x.values {
		if want[i] != unknown && (low < 0 || value < x.values[low]) {
			low = i
		}
		if want[i] != unknown && (high < 0 || value > x.values[high]) {
			high = i
		}
	}
	return low, high, low != high
}

// linear guesses a*x + b.
func (t *table) linear(want []int, x *size) *size {
	low, high, ok := ends(want, x)
	if !ok {
		return nil
	}
	a := (want[high] - want[low]) / (x.values[high] - x.values[low])
	b := want[low] - a*x.values[low]
	for i, w := range want {
		if w != unknown && w != a*x.values[i]+b {
			return nil
		}
	}
	return t.affine(a, x, b)
}

// clamped guesses the Min or Max of a*x + b and a number.
func (t *table) clamped(op string, want []int, x *size) *size {
	bound, rest := slices.Max(want), slices.Clone(want)
	if op == "Max" {
		bound = slices.Min(want)
	}
	for i := range rest {
		if rest[i] == bound {
			rest[i] = unknown
		}
	}
	if s := t.linear(rest, x); s != nil && bound != unknown {
		return combine(op, s, t.fixed(bound))
	}
	return nil
}

// stairs guesses height * ((a*x + b) / d) + c. If the values are what is left of another guess, the height may be negative.
func (t *table) stairs(want []int, x *size, isRest bool) *size {
	low, high, ok := ends(want, x)
	if !ok || want[high] == want[low] || want[high] < want[low] && !isRest {
		return nil
	}
	height := 0
	for _, w := range want {
		if w != unknown {
			height = gcd(height, w-want[low])
		}
	}
	if want[high] < want[low] {
		height = -height
	}
	c := want[low] % height
	slope := float64((want[high]-want[low])/height) / float64(x.values[high]-x.values[low])
	fit := func(a, d int) *size {
		least, most := math.MinInt, math.MaxInt // of b
		for i := 0; i < len(want) && least <= most; i++ {
			if want[i] != unknown {
				b := (want[i]-c)/height*d - a*x.values[i]
				least, most = max(least, b), min(most, b+d-1)
			}
		}
		if a < 1 || least > most {
			return nil
		}
		if least < d && most >= 0 { // the samples may lack the multiples of d, at which rounding to one changes nothing
			least, most = max(least, 0), min(most, d-1)
		}
		b := least + (most-least)/2
		whole := int(math.Floor(float64(b) / float64(d)))
		return t.affine(height, combine("Div", t.affine(a, x, b-whole*d), t.fixed(d)), c+whole*height)
	}
	for d := 2; d <= 1024; d++ {
		if s := fit(max(int(math.Round(slope*float64(d))), 1), d); s != nil {
			return s
		}
	}
	for unit := 1_000_000; unit > 0; unit /= 10 { // a great divisor is known only roughly, and is likely a round number
		if s := fit(1, max(int(math.Round(1/slope/float64(unit))), 1)*unit); s != nil {
			return s
		}
	}
	return nil
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return max(a, -a)
}

// guessNumber returns a formula for a scalar that has some bits in the samples, or nil. A float may be off by the slack of its sample.
func (t *table) guessNumber(dtype graph.DType, bits []uint64, slack []float64) *number {
	n := &number{dtype: dtype, bits: bits, scale: 1}
	if isUniform(bits) {
		return n
	}
	want := mapped(bits, func(bits uint64) int {
		if dtype.IsFloat() && !(math.Abs(dtype.Float(bits))*epsilon(dtype) < 1) { // it may have been rounded
			return unknown
		}
		return int(dtype.Int(bits))
	})
	if !slices.ContainsFunc(bits, func(bits uint64) bool { return dtype.Float(bits) != math.Trunc(dtype.Float(bits)) }) {
		n.of = t.guess(want, n.equals)
	}
	if n.of != nil || dtype.IsFloat() && t.guessCurve(n, slack) {
		return n
	}
	return nil
}

// guessCurve tries each curve of each product, or of that less 1 or plus 1.
func (t *table) guessCurve(n *number, slack []float64) bool {
	want := mapped(n.bits, n.dtype.Float)
	fits := func(xs []float64, scale, shift float64) bool {
		for i, x := range xs {
			if !(math.Abs(scale*x+shift-want[i]) <= slack[i]) {
				return false
			}
		}
		n.scale, n.shift = scale, shift
		return true
	}
	for product := range t.products(4) {
		for _, offset := range []int{0, -1, 1} {
			of := t.affine(1, product, offset)
			for _, n.curve = range curves {
				xs := mapped(of.values, n.curve.at)
				low, high := slices.Index(xs, slices.Min(xs)), slices.Index(xs, slices.Max(xs))
				if low < 0 || high < 0 {
					continue
				}
				scale := (want[high] - want[low]) / (xs[high] - xs[low])
				if fits(xs, want[high]/xs[high], 0) || fits(xs, scale, want[low]-scale*xs[low]) {
					n.of = t.intern(of)
					return true
				}
			}
		}
	}
	return false
}
