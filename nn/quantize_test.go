package nn_test

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestQuantize(t *testing.T) {
	for bits, tolerance := range map[int]float64{8: 0.02, 4: 0.2} {
		embedding := &nn.Embedding{Weight: expect.Wave(0, 7, 32).Mul(0.3).Realize()}
		hidden, odd := &nn.Linear{Weight: expect.Wave(1, 40, 32).Mul(0.2).Realize()}, nn.NewLinear(40, 32)
		model := nn.Sequential{embedding, hidden, odd, &nn.Linear{Weight: embedding.Weight}}
		ids := tensor.New([]int{6, 0, 3})
		want := model.Forward(ids).Float64s()
		nn.Quantize(model, bits)
		got := model.Forward(ids).Float64s()
		expect.Close(t, "the logits", got, want, tolerance)
		if embedding.Weight.Size() != 7*34 || hidden.Weight.Size() != 40*(2+4*bits) || odd.Weight.DType() != tensor.Float32 {
			t.Errorf("%d bits give\n%s", bits, nn.Summary(model))
		}

		nn.AddLoRA(model, 2, 2)
		model.Forward(ids).Sum().Backward()
		if n := len(nn.Parameters(model)); n != 6 || nn.Parameters(model)[1].Grad().Abs().Max().Item() == 0 {
			t.Errorf("no gradient reaches the first of %d adapter weights", n)
		}
		nn.MergeLoRA(model)
		expect.Close(t, "after an empty adapter", model.Forward(ids).Float64s(), got, 1e-5)
	}
	expect.Error(t, "8 or 4 bits", func() { nn.Quantize(nn.NewLinear(32, 1), 3) })
}

func TestUnfreezeLeavesPackedWeightsAlone(t *testing.T) {
	l := nn.NewLinear(32, 1)
	nn.Freeze(l)
	nn.Quantize(l, 8)
	nn.Unfreeze(l)
	if params := nn.Parameters(l); len(params) != 1 || params[0] != l.Bias {
		t.Errorf("only the bias should be trainable:\n%s", nn.Summary(l))
	}
}
