package compiler_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestChainsOfContractionsRunInOneKernel(t *testing.T) {
	devices.NeedCompiler(t)
	type function = func(q, k, v *tensor.Tensor) *tensor.Tensor
	attention := func(opts ...tensor.Option) function {
		return func(q, k, v *tensor.Tensor) *tensor.Tensor { return tensor.Attention(q, k, v, opts...) }
	}
	for _, s := range []struct{ batch, heads, shared, queries, keys, width int }{{2, 3, 3, 211, 230, 24}, {1, 8, 2, 192, 192, 32}, {1, 1, 1, 801, 401, 7}, {40, 4, 4, 41, 50, 16}} {
		tensor.Seed(1)
		q, k, v := tensor.Randn(s.batch, s.heads, s.queries, s.width), tensor.Randn(s.batch, s.shared, s.keys, s.width), tensor.Randn(s.batch, s.shared, s.keys, s.width)
		mask := tensor.Rand(s.batch, 1, s.queries, s.keys).Gt(0.3)
		tensor.Realize(q, k, v, mask)
		for name, fn := range map[string]function{
			"plain": attention(), "causal": attention(tensor.Causal()), "masked": attention(tensor.Mask(mask)),
			"part of a cache": attention(tensor.KeyLength(tensor.New(s.keys - 3).Realize())),
			"two layers": func(q, k, v *tensor.Tensor) *tensor.Tensor {
				return q.MatMul(k.Index(0, 0).Transpose(0, 1)).Tanh().MatMul(v.Index(0, 0)).Add(q)
			},
		} {
			t.Run(fmt.Sprint(name, s), func(t *testing.T) {
				got := fn(q, k, v)
				if !strings.Contains(codeOf(got), "chain_") {
					t.Error("the scores are stored whole")
				}
				// With a gradient to come, what lies between is stored, and each step is a kernel.
				x := q.Detach().SetRequiresGrad(true)
				want := fn(x, k, v)
				tensor.Realize(want, tensor.Gradient(want.Sum(), x)[0])
				if miss := got.Sub(want).Abs().Max().Item(); !(miss <= 1e-5*want.Abs().Max().Item()) {
					t.Errorf("off by %v", miss)
				}
			})
		}
	}
}

func TestAnyWorkMayComeBetweenTwoContractions(t *testing.T) {
	devices.NeedSpeed(t)
	tensor.Seed(1)
	x, first, second := tensor.Randn(3000, 8), tensor.Randn(8, 120), tensor.Randn(120, 10)
	column, at := tensor.Randn(3000, 1), tensor.RandInt(0, 120, 3000, 2)
	tensor.Realize(x, first, second, column, at)
	for name, between := range map[string]func(*tensor.Tensor) *tensor.Tensor{
		"a column is put": func(h *tensor.Tensor) *tensor.Tensor { return h.PutAt(1, 7, column) },
		"a scatter":       func(h *tensor.Tensor) *tensor.Tensor { return h.Tanh().Scatter(1, at, 5) },
		"a gather":        func(h *tensor.Tensor) *tensor.Tensor { return h.Mul(h.Gather(1, at).SumKeep(1)) },
		"a scan":          func(h *tensor.Tensor) *tensor.Tensor { return h.CumSum(1) },
		"other rows":      func(h *tensor.Tensor) *tensor.Tensor { return h.Add(h.Flip(0)).Softmax(0) },
		"a concatenation": func(h *tensor.Tensor) *tensor.Tensor { return tensor.Cat(1, h.Narrow(1, 1, 119).Neg(), column) },
	} {
		got, want := between(x.MatMul(first)).MatMul(second), between(x.MatMul(first)).Realize().MatMul(second)
		if miss := got.Realize().Sub(want).Abs().Max().Item(); !(miss <= 1e-5*want.Abs().Max().Item()) {
			t.Errorf("%s: off by %v", name, miss)
		}
	}
}

// With the heads as its rows, neither contraction has a register tile, so the chain looks like a kernel of rows. But its blocks overlap.
func TestRowWorkStaysOutOfTheChainBeforeIt(t *testing.T) {
	devices.NeedSpeed(t)
	tensor.Seed(1)
	q, k, v := tensor.Randn(64, 50, 32), tensor.Randn(50, 128, 32), tensor.Randn(50, 128, 16)
	tensor.Realize(q, k, v)
	attend := func() *tensor.Tensor {
		return tensor.Einsum("ihj,hjd->ihd", tensor.Einsum("ihk,hjk->ihj", q, k).Softmax(-1), v)
	}
	got, want := attend().Reshape(128, -1).Softmax(1), attend().Realize().Reshape(128, -1).Softmax(1)
	if miss := got.Realize().Sub(want).Abs().Max().Item(); !(miss <= 1e-5) {
		t.Errorf("off by %v", miss)
	}
}
