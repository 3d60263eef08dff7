package gpu

import (
	"math"
	"math/rand/v2"
	"testing"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/accel/internal/interp"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

func TestCompensateKeepsWhatAProductLoses(t *testing.T) {
	inf, negativeZero := float32(math.Inf(1)), float32(math.Copysign(0, -1))
	cases := [][3]float32{{inf, 2, 1}, {2, 3, -inf}, {negativeZero, 1, negativeZero}, {1e30, 1e30, 0}}
	for r := rand.New(rand.NewPCG(1, 2)); len(cases) < 1000; {
		a, b := float32(r.NormFloat64()), float32(r.NormFloat64())
		cases = append(cases, [3]float32{a, b, -(a * b)}, [3]float32{a, b, float32(r.NormFloat64())})
	}
	b := ir.NewBuilder("muladd", ir.Target{})
	x := b.Declare(ir.Buffer{Elem: ir.F32, Size: 3, Written: true})
	at := func(i int) ir.Address { return ir.Address{Buffer: x, Index: b.Int(ir.I32, i), Lanes: 1} }
	b.Tasks(1, 0, func(*ir.Instr) { b.Store(at(0), b.Do(ir.MulAdd, b.Load(at(0)), b.Load(at(1)), b.Load(at(2)))) })
	fused := b.Finish(1)
	compensated := Compensate(fused)
	ir.Walk(compensated.Body, func(in *ir.Instr) {
		if in.Op == ir.MulAdd {
			t.Fatal("the MulAdd is still there")
		}
	})
	result := func(k *ir.Kernel, c [3]float32) uint32 {
		interp.New(k).Run([][]byte{unsafe.Slice((*byte)(unsafe.Pointer(&c)), unsafe.Sizeof(c))}, 0, 1)
		return math.Float32bits(c[0])
	}
	for _, c := range cases {
		if got, want := result(compensated, c), result(fused, c); got != want {
			t.Errorf("%v gives %#x, want %#x", c, got, want)
		}
	}
}
