package compiler_test

import (
	"math"
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/engine/stats"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestKernelCounts(t *testing.T) {
	devices.Use(t, "wide")
	x, y, w := tensor.Randn(64, 96), tensor.Randn(64, 96), tensor.Randn(96, 48)
	row, bias, index := tensor.Randn(96), tensor.Randn(48), tensor.RandInt(0, 64, 10)
	wide := tensor.Randn(3000, 96)
	tensor.Realize(x, y, w, row, bias, index, wide)
	moment, square := x.Mul(0.9).Add(y.Mul(0.1)), x.Abs().Mul(0.99).Add(y.Square().Mul(0.01))
	for name, c := range map[string]struct {
		results []*tensor.Tensor
		kernels int
	}{
		"elementwise over views":    {[]*tensor.Tensor{x.Flip(0).Add(row).Exp().Reshape(32, -1).Transpose(0, 1)}, 1},
		"before and after a reduce": {[]*tensor.Tensor{x.Mul(y).Tanh().Sum(0).Sigmoid()}, 1},
		"sibling reduces":           {[]*tensor.Tensor{x.Sum(0), x.Square().Sum(0)}, 1},
		"softmax":                   {[]*tensor.Tensor{x.Softmax(-1)}, 1},
		"layer norm into softmax":   {[]*tensor.Tensor{x.Add(y).LayerNorm(1e-5).GELUTanh().Softmax(-1)}, 1},
		"linear layer":              {[]*tensor.Tensor{x.MatMul(w).Add(bias).ReLU()}, 1},
		"norm, then a wide layer":   {[]*tensor.Tensor{row.LayerNorm(1e-5).MatMul(wide.T())}, 2},
		"Adam's update":             {[]*tensor.Tensor{moment, square, x.Sub(moment.Div(square.Sqrt().Add(1e-8)))}, 1},
		"index, check and lookup":   {[]*tensor.Tensor{x.Index(index).Mul(2)}, 3},
	} {
		before := stats.Read().Launches
		tensor.Realize(c.results...)
		if got := stats.Read().Launches - before; got != int64(c.kernels) {
			t.Errorf("%s takes %d kernels, not %d", name, got, c.kernels)
		}
	}
}

func TestLongChainIsCutIntoFewDistinctKernels(t *testing.T) {
	devices.Use(t, "wide")
	const length = 5000
	x, before := tensor.Zeros(3).Realize(), stats.Read()
	for range length {
		x = x.Add(1)
	}
	got, after := x.Ints(), stats.Read()
	if launches := after.Launches - before.Launches; got[2] != length || launches < length/400 || after.Kernels-before.Kernels > 4 {
		t.Errorf("got %v from %d launches of %d kernels", got, launches, after.Kernels-before.Kernels)
	}
}

func TestNumerics(t *testing.T) {
	devices.Each(t, func(t *testing.T) {
		odd := tensor.New([]float64{math.Inf(1), math.NaN(), 1})
		if got := odd.Mul(tensor.Zeros(3)).Float64s(); !math.IsNaN(got[0]) || !math.IsNaN(got[1]) || got[2] != 0 {
			t.Errorf("x*0 is %v", got)
		}

		// Row i has its NaN at place i.
		rows := tensor.Where(tensor.Eye(37).Eq(1), math.NaN(), 1.0).Realize()
		if got := tensor.Cat(0, rows.Max(0), rows.Max(1), rows.Min(1)).Float64s(); slices.ContainsFunc(got, func(x float64) bool { return !math.IsNaN(x) }) {
			t.Errorf("a NaN was lost: %v", got)
		}

		// One running float32 sum for each lane would be off by a part in a thousand.
		const count = 1 << 22
		tenth := tensor.New(0.1)
		if got := tenth.Expand(count).Sum().Item() / count; math.Abs(got-0.1) > 1e-6 {
			t.Errorf("the mean of many tenths is %v", got)
		}
		if got := tenth.Expand(2, count/16).MatMul(tensor.Ones(count/16, 2).Realize()).Float64s()[0] * 16 / count; math.Abs(got-0.1) > 1e-6 {
			t.Errorf("the mean of many tenths by MatMul is %v", got)
		}

		for _, half := range []tensor.DType{tensor.Float16, tensor.BFloat16} {
			ones := tensor.Ones(2, 4096).Cast(half).Realize()
			if sum, product := ones.Sum().Item(), ones.MatMul(ones.Transpose(0, 1)).Float64s()[0]; sum != 8192 || product != 4096 {
				t.Errorf("%v sums stall at %v and %v", half, sum, product)
			}
		}

		// Fusing must not change a rounding: a*b - a*b is 0 even if one product is stored and the other is not.
		a, b := tensor.Randn(100), tensor.Randn(100)
		if got := a.Mul(b).Sub(a.Mul(b).Realize()).Abs().Max().Item(); got != 0 {
			t.Errorf("a product was contracted: off by %v", got)
		}
	})
}
