package tune

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// period is a prime after which made-up values repeat.
const period = 65521

// makeUp fills an input with values that keep its kernels as busy as real ones would.
//
// Floats are a few eighths. Sums of those, and of their products, are exact in any order,
// so a comparison that follows a sum, as in a ReLU's gradient, comes out the same in every plan.
func makeUp(data []byte, in compiler.Operand, seed int) error {
	random, d := rand.New(rand.NewPCG(uint64(seed), 0)), in.DType
	count := min(len(data)/d.Size(), period)
	for i := range count {
		var bits uint64
		switch {
		case d.IsFloat() && (count == 1 || random.IntN(2) == 0): // a lone number may be under a root
			bits = d.FromFloat(float64(1+random.IntN(8)) / 8)
		case d.IsFloat():
			bits = d.FromFloat(float64(1+random.IntN(8)) / -8)
		case d == graph.Bool:
			bits = graph.BoolBits(count == 1 || random.IntN(4) > 0)
		case in.Bound > 0 && count == 1:
			bits = d.FromInt(int64(in.Bound * 3 / 4))
		case in.Bound > 0:
			bits = d.FromInt(random.Int64N(int64(in.Bound)))
		default:
			bits = d.FromInt(random.Int64N(0x3c)) // as bytes of quantised weights, these give scales below 1
		}
		d.Put(data, i, bits)
	}
	for done := count * d.Size(); 0 < done && done < len(data); done *= 2 {
		copy(data[done:], data[:done])
	}
	return nil
}

func spoil(data []byte) error {
	for i := range data {
		data[i] = 0xff
	}
	return nil
}

// tolerances says by the size of a float how far rounding may move it, as a share of its own size and its buffer's usual one.
var tolerances = map[int]float64{1: 0.25, 2: 0.01, 4: 1e-4, 8: 1e-12}

// compare says how an output differs from the untuned one, if by more than rounding.
func compare(got, want []byte, d graph.DType) error {
	if bytes.Equal(got, want) {
		return nil
	}
	count, usual := len(want)/d.Size(), 0.0
	for i := range count {
		if x := math.Abs(d.Float(d.Get(want, i))); x < 1e30 { // more is a mask's stand-in for infinity
			usual += x / float64(count)
		}
	}
	for i := range count {
		x, y := d.Float(d.Get(got, i)), d.Float(d.Get(want, i))
		near := x == y || math.IsNaN(x) && math.IsNaN(y) || !math.IsInf(y, 0) && math.Abs(x-y) <= tolerances[d.Size()]*(math.Abs(y)+usual)
		if d.Get(got, i) != d.Get(want, i) && (!d.IsFloat() || !near) {
			return fmt.Errorf("element %d of a result is %v, and untuned it is %v", i, x, y)
		}
	}
	return nil
}
