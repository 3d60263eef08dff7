package blocks

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestExpertsGiveWhatRunningThemAllWould(t *testing.T) {
	wave := func(phase int, shape ...int) *tensor.Tensor {
		return expect.Wave(phase, shape...).Cast(tensor.Float32).Realize()
	}
	up, down := wave(1, 5, 12, 4), wave(2, 5, 4, 6)
	e := &Experts{Chosen: 2, Router: &Router{Weight: wave(0, 5, 4)}, GateUp: &nn.GroupedLinear{Weight: up}, Activation: nn.SiLU(), Down: &nn.GroupedLinear{Weight: down}}
	forward := jit.New(e.Forward)
	for _, tokens := range []int{1, 17, 18, 19, 20, 29} {
		for _, x := range []*tensor.Tensor{wave(3, tokens, 4), wave(3, 1, 4).Expand(tokens, 4)} { // the second all choose alike
			p := e.Router.Forward(x).Softmax(1)
			best, _ := p.TopK(2, 1)
			all := gated(nn.SiLU(), x.MatMul(up.Transpose(1, 2))).MatMul(down.Transpose(1, 2))
			expect.Values(t, "the mixture", forward(x), all.Mul(p.Mul(p.Ge(best.Narrow(1, 1, 1))).T().Unsqueeze(2)).Sum(0).Float64s()...)
		}
	}
}

func TestTokensCostLittleMoreThanTheirChosenExperts(t *testing.T) {
	for _, c := range [][2]int{{8, 2}, {128, 8}} {
		if count, rows := tiling(1, c[1], c[0]); count != c[1] || rows != 1 {
			t.Errorf("one token takes %d tiles of %d for %d experts", count, rows, c[1])
		}
		for _, tokens := range []int{16, 128, 2048} {
			if count, rows := tiling(tokens, tokens*c[1], c[0]); count*rows > 2*tokens*c[1] {
				t.Errorf("%d tokens take %d tiles of %d for %d of %d experts", tokens, count, rows, c[1], c[0])
			}
		}
	}
}
