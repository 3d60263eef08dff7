package blocks_test

import (
	"math"
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

const width = 8

func wave(phase int, shape ...int) *tensor.Tensor {
	return expect.Wave(phase, shape...).Cast(tensor.Float32)
}

func square() nn.Layer { return nn.NewLinear(width, width) }

func attention() *blocks.Attention {
	return &blocks.Attention{Heads: 2, Query: square(), Key: square(), Value: square(), Output: square()}
}

func mlp() *blocks.MLP { return &blocks.MLP{Up: square(), Activation: nn.GELU(), Down: square()} }

func TestNamesCrossLevels(t *testing.T) {
	a, m := attention(), mlp()
	a.Names = blocks.Names{"Query": "self.query", "Key": "self.key", "Value": "self.value", "Inner": "self", "Output": "output.dense"}
	m.Names = blocks.Names{"Up": "intermediate.dense", "Inner": "intermediate", "Activation": "-", "Down": "output.dense"}
	l := &blocks.Layer{
		Names:     blocks.Names{"AttentionPostNorm": "attention.output.LayerNorm", "MLP": "", "MLPPostNorm": "output.LayerNorm", "MLPJoin": "output"},
		Attention: a, AttentionPostNorm: nn.NewLayerNorm(width), MLP: m, MLPPostNorm: nn.NewLayerNorm(width),
	}
	model, x := blocks.Stack{l}, wave(0, 1, 3, width)
	want := []string{
		"0", "0.attention", "0.attention.output.LayerNorm", "0.attention.output.dense", "0.attention.self", "0.attention.self.key",
		"0.attention.self.query", "0.attention.self.value", "0.intermediate", "0.intermediate.dense", "0.output", "0.output.LayerNorm", "0.output.dense",
	}
	if got := slices.Sorted(slices.Values(nn.LayerNames(model))); !slices.Equal(got, want) {
		t.Errorf("the layers are %v", got)
	}
	if d := state.Of(nn.Clone(model)); d["0.attention.output.LayerNorm.bias"] == nil || d["0.output.dense.weight"] == nil {
		t.Errorf("a copy's weights are %v", d.Names())
	}
	var y *tensor.Tensor
	outputs := nn.Outputs(model, func() { y = model.Forward(x, blocks.Pass{}) }, want...)
	expect.Values(t, "the layer's output", outputs["0"][0], y.Float64s()...)
	expect.Values(t, "that of its last norm", outputs["0.output"][0], y.Float64s()...)

	nn.SetSubmodule(model, "0.attention.self.query", nn.Tanh())
	if d := state.Of(model); d["0.attention.self.query.weight"] != nil || a.Query.Forward(x).Sub(x.Tanh()).Abs().Sum().Item() != 0 {
		t.Errorf("the queries were not replaced: %v", d.Names())
	}
}

func TestAttentionIsItsDefinition(t *testing.T) {
	a, x, bias, placement := attention(), wave(0, 2, 5, width).Mul(4), wave(1, 1, 2, 5, 5).SetRequiresGrad(true), wave(2, 5, width)
	a.Window, a.SoftCap, a.Scale = 3, 2, 0.7
	mask := tensor.New([]int{1, 1, 1, 1, 1, 1, 1, 1, 0, 0}, 2, 5)
	heads := func(l nn.Layer, x *tensor.Tensor) *tensor.Tensor {
		return l.Forward(x).Unflatten(2, 2, -1).Transpose(1, 2)
	}
	scores := heads(a.Query, x.Add(placement)).MatMul(heads(a.Key, x.Add(placement)).Transpose(2, 3)).Mul(0.7).Div(2).Tanh().Mul(2).Add(bias)
	seen := tensor.Arange(5).Sub(tensor.Arange(5).Unsqueeze(1)).Abs().Lt(3).And(mask.Reshape(2, 1, 1, 5).Eq(1))
	want := a.Output.Forward(tensor.Where(seen, scores, math.Inf(-1)).Softmax(3).MatMul(heads(a.Value, x)).Transpose(1, 2).Flatten(2))
	got := a.Attend(x, blocks.Pass{Mask: mask, Bias: bias, Placement: placement})
	expect.Values(t, "the states", got, want.Float64s()...)
	want.Sum().Backward()
	gradient := bias.Grad().Float64s()
	bias.SetGrad(nil)
	got.Sum().Backward()
	expect.Values(t, "the gradient of the bias", bias.Grad(), gradient...)
}

func TestPackedTokensGiveWhatEachSequenceDoesAlone(t *testing.T) {
	a := attention()
	a.Rotary = nn.NewRotary(2, 100)
	stack, x := blocks.Stack{{Attention: a, MLP: mlp()}}, wave(0, 6, width)
	for _, lengths := range [][]int{{2, 4}, {3, 3}} {
		second := x.Narrow(0, lengths[0], lengths[1])
		got := stack.Forward(x, blocks.Pass{Packing: blocks.NewPacking(lengths, x.Device())}).Narrow(0, lengths[0], lengths[1])
		expect.Values(t, "the second sequence", got, stack.Forward(second.Unsqueeze(0), blocks.Pass{}).Float64s()...)
	}
}

func TestCachesGiveWhatTheWholeSequenceDoes(t *testing.T) {
	own := &blocks.Attention{Heads: 2, KeyHeads: 1, Causal: true, Window: 3, SoftCap: 1, Rotary: nn.NewRotary(4, 100), QKV: nn.NewLinear(width, 2*width)}
	stack, x := blocks.Stack{{Attention: own, Cross: attention(), MLP: mlp()}}, wave(0, 1, 6, width)
	p := blocks.Pass{Memory: wave(1, 1, 4, width), MemoryMask: tensor.New([]bool{true, true, true, false}, 1, 4)}
	states := stack.States(x, p)
	p.Remembered, p.Caches, p.Memory = stack.Remember(p), stack.NewCaches(1, 1, 8, 4), nil
	for start := 0; start < 6; start += 3 {
		p.Start = tensor.New(start)
		expect.Values(t, "three positions", stack.Forward(x.Narrow(1, start, 3), p), states[1].Narrow(1, start, 3).Float64s()...)
	}
}

func TestMisuseNamesItsCause(t *testing.T) {
	x := wave(0, 1, 3, width)
	for text, misuse := range map[string]func(){
		"0 heads":         func() { (&blocks.Attention{QKV: square()}).Forward(x) },
		"needs either":    func() { (&blocks.Attention{Heads: 1, Query: square()}).Forward(x) },
		"needs a Memory":  func() { attention().Attend(x, blocks.Pass{}.Cross()) },
		"needs a Start":   func() { attention().Attend(x, blocks.Pass{Caches: []*nn.KVCache{nn.NewKVCache(1, 2, 4, 4)}}) },
		"(batch, keys)":   func() { attention().Attend(x, blocks.Pass{Mask: x}) },
		"(batch, time, w": func() { attention().Forward(x.Squeeze(0)) },
		"not empty":       func() { blocks.NewPacking([]int{2, 0}, "cpu") },
		"is none of":      func() { blocks.NewActivation("cube") },
	} {
		expect.Error(t, text, misuse)
	}
}
