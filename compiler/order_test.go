package compiler_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A rowwise op maps each row of x, which is 300 wide, to one of its own. Room is how many unused places follow the terms of its sums, if it has any.
type rowwise func(x *tensor.Tensor, room int) *tensor.Tensor

func attending(heads, keyHeads, keys int) rowwise {
	dim := 300 / heads
	k, v := tensor.Randn(keyHeads, keys, dim).Realize(), tensor.Randn(keyHeads, keys, dim).Realize()
	return func(x *tensor.Tensor, room int) *tensor.Tensor {
		cache := func(t *tensor.Tensor) *tensor.Tensor { return t.Pad([]int{0, 0, 0, room}).Realize() }
		return tensor.Attention(x.Unflatten(1, heads, dim).Transpose(0, 1), cache(k), cache(v), tensor.KeyLength(tensor.New(keys))).Transpose(0, 1).Flatten(1)
	}
}

func multiplying(w *tensor.Tensor) rowwise {
	w.Realize()
	return func(x *tensor.Tensor, _ int) *tensor.Tensor { return x.Narrow(1, 0, w.Dim(1)).Linear(w, nil) }
}

func TestSumsBeforeAProductInIntegersHaveOneOrder(t *testing.T) {
	devices.Use(t, "native")
	tensor.Seed(1)
	x, blocks := tensor.Randn(40, 300).Realize(), randomBlocks(rand.New(rand.NewPCG(1, 2)), graph.Q80, 8, 2)
	ops := []struct {
		name string
		do   rowwise
	}{
		{"RMSNorm", func(x *tensor.Tensor, _ int) *tensor.Tensor { return x.RMSNorm(1e-5) }},
		{"LayerNorm", func(x *tensor.Tensor, _ int) *tensor.Tensor { return x.LayerNorm(1e-5) }},
		{"LogSoftmax", func(x *tensor.Tensor, _ int) *tensor.Tensor { return x.LogSoftmax(1) }},
		{"a sum across rows", func(x *tensor.Tensor, _ int) *tensor.Tensor { return x.Unflatten(1, 3, 100).Square().Sum(1) }},
		{"a product", multiplying(tensor.Randn(70, 300))},
		{"a short product", multiplying(tensor.Randn(70, 4))},
		{"a product with halves", multiplying(tensor.Randn(70, 300).Cast(tensor.BFloat16))},
		{"attention", attending(5, 5, 300)},
		{"attention in groups", attending(6, 2, 1100)},
	}
	for _, op := range ops {
		in := func(rows, room int) []float32 {
			y := op.do(x.Narrow(0, 0, rows).Realize(), room)
			tensor.Realize(y, y.Narrow(1, 0, 64).Linear(blocks, nil))
			return y.Index(0).Float32s()
		}
		t.Run(op.name, func(t *testing.T) {
			want := in(1, 0)
			expect.Close(t, "a row", tensor.New(want).Float64s(), op.do(x.Narrow(0, 0, 1), 0).Float64s(), 1e-4)
			for _, c := range [][2]int{{3, 7}, {40, 3000}, {1, 3000}} {
				if got := in(c[0], c[1]); !slices.EqualFunc(got, want, func(a, b float32) bool { return math.Float32bits(a) == math.Float32bits(b) }) {
					t.Errorf("the first of %d rows, with room for %d more keys, has other bits than alone", c[0], c[1])
				}
			}
		})
	}
}
