package compiler_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/engine/plan"
	"github.com/tinyrepl/tinyrepl/internal/quant"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// randomBlocks returns a matrix of any bytes, but that its halves are between 1/2 and 2 in magnitude.
func randomBlocks(r *rand.Rand, q graph.Quantization, rows, blocks int) *tensor.Tensor {
	return quant.Unpack(expect.Blocks(r, q, rows, blocks, -1))
}

// levels returns activations that rounding to bytes does not change.
func levels(r *rand.Rand, rows, columns int) *tensor.Tensor {
	x := make([]float32, rows*columns)
	for run := 0; run < len(x); run += graph.RoundedRun {
		scale := float32(math.Ldexp(1, r.IntN(5)-10))
		for i := range graph.RoundedRun {
			x[run+i] = scale * float32(r.IntN(255)-127)
		}
		x[run+r.IntN(graph.RoundedRun)] = scale * float32(254*r.IntN(2)-127)
	}
	return tensor.New(x, rows, columns).Realize()
}

// missOf returns how far y is from the product of x and w in Float64, as a share of the sum of the terms' magnitudes.
func missOf(y, x, w *tensor.Tensor) float64 {
	x, w = x.Cast(tensor.Float64), w.Cast(tensor.Float64)
	return y.Sub(x.Linear(w, nil)).Abs().Div(x.Abs().Linear(w.Abs(), nil)).Max().Item()
}

func TestProductsInIntegersAgreeWithTheBlocksDefinition(t *testing.T) {
	check := func(t *testing.T, shapes ...[3]int) {
		r := rand.New(rand.NewPCG(1, 2))
		for q := range graph.Quantizations {
			for _, s := range shapes {
				blocks := s[2] * q.StepBlocks()
				x, w := levels(r, s[0], blocks*q.Values()), func() *tensor.Tensor { return randomBlocks(rand.New(rand.NewPCG(3, 4)), q, s[1], blocks) }
				if miss := missOf(x.Linear(w(), nil), x, w()); !(miss < 1e-6) {
					t.Errorf("%v, with rows, results and steps of %v: off by %v", q, s, miss)
				}
			}
		}
	}
	for _, target := range []string{"wide", "medium", "narrow"} {
		t.Run(target, func(t *testing.T) {
			devices.Use(t, target)
			check(t, [3]int{1, 1, 1}, [3]int{3, 19, 3})
			x := tensor.Ones(512).Realize()
			if y := x.Linear(randomBlocks(rand.New(rand.NewPCG(0, 0)), graph.Q4K, 8, 2), nil); !strings.Contains(plan.Describe((*handle.Var)(y).Load()), "= dot") {
				t.Error("the product is not in integers")
			}
		})
	}
	devices.Each(t, func(t *testing.T) { check(t, [3]int{2, 37, 3}) })
	t.Run("shapes", func(t *testing.T) { check(t, [3]int{1, 50, 5}, [3]int{19, 3, 1}, [3]int{530, 16, 2}) })
}

func TestAProductInIntegersTakesAnyNumberOfRowsAndAnEpilogue(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	w, bias := randomBlocks(r, graph.Q80, 48, 4), tensor.Randn(48).Realize()
	heads := func(y *tensor.Tensor) *tensor.Tensor {
		return y.Add(bias).Div(100).Tanh().Unflatten(1, 2, 24).Transpose(0, 1)
	}
	layer := jit.New(func(x *tensor.Tensor) *tensor.Tensor { return heads(x.Linear(w, nil)) })
	for _, rows := range []int{20, 23, 29, 31, 40, 17, 2, 1} {
		x := levels(r, rows, 128)
		if miss := layer(x).Sub(heads(x.MatMul(w.T()))).Abs().Max().Item(); !(miss < 1e-5) {
			t.Errorf("%d rows are off by %v", rows, miss)
		}
	}
}

func TestASeriesOfMatricesStaysInIntegers(t *testing.T) {
	devices.Use(t, "wide")
	// Beside the 127, each 0.25 rounds to nothing.
	run := tensor.Full(0.25, 32).Put(127, 0)
	for i := range 8 {
		w := randomBlocks(rand.New(rand.NewPCG(9, 10)), graph.Q80, 20+3*i, 4)
		x := run.Repeat(3, 4).Realize()
		if miss := missOf(x.Linear(w, nil), x.Round(), w); !(miss < 1e-6) {
			t.Errorf("matrix %d: off by %v", i, miss)
		}
	}
}

func TestASeriesOfSlicesOfAMatrixStaysInIntegers(t *testing.T) {
	devices.Use(t, "wide")
	x, layer := tensor.Randn(3, 128).Realize(), nn.NewLinear(128, 160, nn.NoBias())
	nn.Quantize(layer, 8)
	whole := layer.Forward(x).Realize()
	for start := 0; start < 160; start += 20 {
		part := (&nn.Linear{Weight: layer.Weight.Narrow(0, start, 20)}).Forward(x).Realize()
		if miss := part.Sub(whole.Narrow(1, start, 20)).Abs().Max().Item(); !(miss < 1e-5) {
			t.Errorf("the rows from %d on are off by %v", start, miss)
		}
	}
}

func TestRoundedActivationsLoseLittleAndKeepNaNToItsRow(t *testing.T) {
	w := func() *tensor.Tensor { return randomBlocks(rand.New(rand.NewPCG(7, 8)), graph.Q4K, 20, 2) }
	for _, scale := range []float64{1e-30, 1, 1e25} {
		x := tensor.Randn(5, 512).Mul(scale).Realize()
		if miss := missOf(x.Linear(w(), nil), x, w()); !(miss < 2e-3) {
			t.Errorf("activations of about %v: off by %v", scale, miss)
		}
	}
	x := make([]float32, 4*512)
	x[512+40], x[2*512+300], x[3*512] = float32(math.NaN()), float32(math.Inf(1)), 1e-44
	y := tensor.New(x, 4, 512).Linear(w(), nil)
	if got := fmt.Sprint(y.IsFinite().Sum(1).Ints(), y.Narrow(0, 0, 1).Abs().Max().Item()); got != "[20 0 0 20] 0" {
		t.Errorf("the finite results of each row, and the largest of the first, are %s", got)
	}
}
