package tensor_test

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/enginetest"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Half of the heads have too few scores to be taken in blocks.
func TestLongAttentionAgreesWithItsHalves(t *testing.T) {
	const heads, keys = 16, 1400
	padding, bias := tensor.Arange(keys).Mod(7).Ne(3), tensor.Randn(keys).Realize().SetRequiresGrad(true)
	for name, options := range map[string]func(queries int) []tensor.Option{
		"causal, padded": func(int) []tensor.Option { return []tensor.Option{tensor.Causal(), tensor.Mask(padding)} },
		"cache":          func(int) []tensor.Option { return []tensor.Option{tensor.Causal(), tensor.KeyLength(tensor.New(1111))} },
		"window": func(queries int) []tensor.Option {
			return []tensor.Option{tensor.Mask(tensor.Arange(keys).Sub(tensor.Arange(queries).Unsqueeze(1)).Abs().Lt(50)), tensor.KeyLength(700)}
		},
		"bias": func(int) []tensor.Option { return []tensor.Option{tensor.Mask(bias)} },
	} {
		both := func(q, k, v, g *tensor.Tensor) tensors {
			y := tensor.Attention(q, k, v, options(q.Dim(1))...)
			return append(tensor.VJP(y, g, q, k, v, bias), y)
		}
		leaf := func(shape ...int) *tensor.Tensor { return tensor.Randn(shape...).Realize().SetRequiresGrad(true) }
		lengths := []int{777}
		if name == "causal, padded" {
			lengths = []int{768, 777, 800, 1000} // the last with its sizes open
		}
		whole := jit.New(both)
		for _, queries := range lengths {
			q, k, v, g := leaf(heads, queries, 8), leaf(heads/2, keys, 8), leaf(heads/2, keys, 4), leaf(heads, queries, 4)
			got := whole(q, k, v, g)
			half := func(i int) tensors {
				return both(q.Chunk(0, 2)[i], k.Chunk(0, 2)[i], v.Chunk(0, 2)[i], g.Chunk(0, 2)[i])
			}
			first, second := half(0), half(1)
			for i, y := range got {
				want := first[i].Add(second[i])
				if y.Rank() == 3 {
					want = tensor.Cat(0, first[i], second[i])
				}
				if miss := y.Sub(want).Abs().Max().Div(want.Abs().Max().Add(1)).Item(); !(miss < 1e-5) {
					t.Errorf("%s, %d queries: result %d is off by %v", name, queries, i, miss)
				}
			}
		}
	}
}

func TestLongAttentionNeverHoldsAllItsScores(t *testing.T) {
	const heads, length = 2, 4096
	m := enginetest.NewMeter(t, 1<<30)
	x := tensor.Randn(heads, length, 8).To(m.Name).Realize().SetRequiresGrad(true)
	tensor.Gradient(tensor.Attention(x, x, x, tensor.Causal()).Square().Sum(), x)[0].Realize()
	if scores := 4 * heads * length * length; m.Peak > scores/3 {
		t.Errorf("%d bytes were held, and the scores have %d", m.Peak, scores)
	}
}
