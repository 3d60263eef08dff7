package graph

import (
	"math"
	"testing"
)

// The answers are the known ones that the authors of Threefry publish.
func TestThreefry(t *testing.T) {
	for _, c := range [][3]uint64{
		{0, 0, 0x99ba4efe_6b200159},
		{math.MaxUint64, math.MaxUint64, 0xbb002be7_1cb996fc},
		{0x03707344_13198a2e, 0x85a308d3_243f6a88, 0x483df7a0_c4923a9c},
	} {
		if got := Threefry(c[0], c[1]); got != c[2] {
			t.Errorf("Threefry(%#x, %#x) = %#x, not %#x", c[0], c[1], got, c[2])
		}
	}
}

func TestSmallFloatsRoundToNearestEven(t *testing.T) {
	for d, largest := range map[DType]float64{Float8E4M3: 448, Float8E5M2: 57344, Float16: 65504, BFloat16: 0x1.fep127} {
		top := d.FromFloat(largest)
		if d.Float(top) != largest || !math.IsNaN(d.Float(d.FromFloat(math.NaN()))) || math.IsInf(d.Float(d.Highest()), 1) == d.Format().Finite {
			t.Errorf("%v has the wrong edges", d)
		}
		for bits := range top {
			x, next := d.Float(bits), d.Float(bits+1)
			if d.FromFloat(x) != bits || d.Float(d.FromFloat(-x)) != -x || d.FromFloat((x+next)/2) != (bits+1)&^1 || d.FromFloat(x+0.6*(next-x)) != bits+1 {
				t.Fatalf("%v rounds wrongly between %v and %v", d, x, next)
			}
		}
	}
}
