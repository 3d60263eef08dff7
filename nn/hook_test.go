package nn_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// times returns a layer that multiplies by a number.
func times(factor float32) *nn.Linear {
	return &nn.Linear{Weight: tensor.New([]float32{factor}, 1, 1).SetRequiresGrad(true)}
}

type residualBlock struct{ Inner *nn.Linear }

func (b *residualBlock) Forward(x *tensor.Tensor) *tensor.Tensor { return x.Add(b.Inner.Forward(x)) }

type hookedNet struct {
	nn.Hooks
	First  *nn.Linear
	Middle nn.Hooks
	Blocks nn.Sequential
	Heads  map[string]nn.Layer
	Plain  *residualBlock
}

func newHookedNet() *hookedNet {
	return &hookedNet{
		First: times(2), Blocks: nn.Sequential{&residualBlock{times(2)}, nn.ReLU()},
		Heads: map[string]nn.Layer{"a": nn.Func((*tensor.Tensor).Neg)}, Plain: &residualBlock{times(1)},
	}
}

// Forward takes 1 to 2, 6, -6 and -12.
func (m *hookedNet) Forward(x *tensor.Tensor) *tensor.Tensor {
	return m.Call(x, func(x *tensor.Tensor) *tensor.Tensor {
		return m.Plain.Forward(m.Heads["a"].Forward(m.Blocks.Forward(m.Middle.Call(m.First.Forward(x), nil))))
	})
}

func TestEveryNameTakesHooks(t *testing.T) {
	m, x := newHookedNet(), tensor.Ones(1, 1)
	names, weights := []string{"", "first", "middle", "blocks", "blocks.0", "blocks.0.inner", "blocks.1", "heads.a", "plain.inner"}, state.Of(m).Names()
	if got := nn.LayerNames(m); !slices.Equal(got, names) {
		t.Fatalf("the names are %q", got)
	}
	outputs, grads := []float64{-12, 2, 2, 6, 6, 4, 6, -6, -6}, []float64{1, -6, -6, -2, -2, -2, -2, 2, 1}
	nn.Freeze(m)
	for i, name := range names {
		var y, grad *tensor.Tensor
		forward := nn.RegisterForwardHook(m, name, func(_, out *tensor.Tensor) *tensor.Tensor { y = out; return nil })
		backward := nn.RegisterBackwardHook(m, name, func(g *tensor.Tensor) *tensor.Tensor { grad = g; return nil })
		if !nn.HasHooks(m) || !slices.Equal(nn.LayerNames(m), names) || !slices.Equal(state.Of(m).Names(), weights) {
			t.Errorf("with hooks on %q the names are %q and %q", name, nn.LayerNames(m), state.Of(m).Names())
		}
		m.Forward(x).Sum().Backward()
		expect.Values(t, "the output of "+name, y, outputs[i])
		expect.Values(t, "the gradient of "+name, grad, grads[i])
		forward.Remove()
		backward.Remove()
		backward.Remove()
		if _, restored := m.Blocks[0].(*residualBlock); nn.HasHooks(m) || !restored {
			t.Errorf("the hooks on %q left something behind", name)
		}
	}
}

func TestHooksChangeValuesAndGradientsInOrder(t *testing.T) {
	m, x := newHookedNet(), tensor.Ones(1, 1)
	defer nn.RegisterForwardPreHook(m, "first", func(x *tensor.Tensor) *tensor.Tensor { return x.Mul(3) }).Remove()
	defer nn.RegisterForwardHook(m, "first", func(x, y *tensor.Tensor) *tensor.Tensor { return y.Add(x) }).Remove()
	defer nn.RegisterForwardHook(m, "first", func(_, y *tensor.Tensor) *tensor.Tensor { return y.Sub(8) }).Remove()
	defer nn.RegisterBackwardHook(m, "blocks", func(g *tensor.Tensor) *tensor.Tensor { return g.Add(1) }).Remove()
	defer nn.RegisterBackwardHook(m, "blocks", func(g *tensor.Tensor) *tensor.Tensor { return g.Mul(10) }).Remove()
	y := m.Forward(x)
	y.Sum().Backward()
	expect.Values(t, "the output", y, -6)
	expect.Values(t, "the gradient", m.First.Weight.Grad(), -10*3*3)
}

func TestHooksRunInEachJittedCall(t *testing.T) {
	for _, opts := range [][]jit.Option{nil, {jit.Frozen()}} {
		m := newHookedNet()
		nn.Freeze(m.First)
		step := jit.New(func(x *tensor.Tensor) *tensor.Tensor {
			y := tensor.Memoize("net", func() []*tensor.Tensor { return []*tensor.Tensor{m.Forward(x)} }, append(nn.Parameters(m), x, m.First.Weight)...)[0]
			y.Square().Sum().Backward()
			return y
		}, opts...)
		call := func(x float64) *tensor.Tensor { return step(tensor.New([]float32{float32(x)}, 1, 1)) }
		for range 3 {
			call(1)
		}
		var seen, grads []*tensor.Tensor
		factor := 0.0
		forward := nn.RegisterForwardHook(m, "first", func(x, y *tensor.Tensor) *tensor.Tensor {
			seen = append(seen, x, y, y.Detach().Softplus().Mul(0).Add(factor))
			return y.Mul(factor)
		})
		backward := nn.RegisterBackwardHook(m, "first", func(g *tensor.Tensor) *tensor.Tensor { grads = append(grads, g); return nil })
		for i := range 4 {
			factor = float64(i + 2)
			expect.Values(t, "the result", call(float64(i+1)), -12*factor*float64(i+1))
		}
		for i, grad := range grads {
			x, factor := float64(i+1), float64(i+2)
			expect.Values(t, "what the hook kept", tensor.Cat(0, seen[3*i:3*i+3]...), x, 2*x, factor)
			expect.Values(t, "the gradient", grad, 144*x*factor)
		}
		forward.Remove()
		backward.Remove()
		expect.Values(t, "the result without hooks", call(1), -12)
		if len(seen) != 12 || len(grads) != 4 {
			t.Errorf("4 calls showed %d tensors and %d gradients", len(seen), len(grads))
		}
	}
}

func TestLayersOfEveryKindCallTheirHooks(t *testing.T) {
	lstm, gru, rnn := nn.NewLSTMCell(4, 4), nn.NewGRUCell(4, 4), nn.NewRNNCell(4, 4)
	x := expect.Wave(0, 4, 4, 4)
	check := func(layer any, run func() *tensor.Tensor) {
		t.Helper()
		calls := 0
		defer nn.RegisterForwardHook(layer, "", func(_, _ *tensor.Tensor) *tensor.Tensor { calls++; return x }).Remove()
		if y := run(); y != x || calls != 1 {
			t.Errorf("%T called its hook %d times, and returned its result: %v", layer, calls, y == x)
		}
	}
	for _, l := range []nn.Layer{
		nn.NewLinear(4, 2), nn.NewConv1d(4, 2, 1), nn.NewConvTranspose1d(4, 2, 1), nn.NewBatchNorm(4), nn.NewLayerNorm(4), nn.NewRMSNorm(4),
		nn.NewGroupNorm(2, 4), nn.NewInstanceNorm(4), nn.NewDropout(0), nn.NewMultiheadAttention(4, 2), nn.NewRotary(4, 100),
		nn.NewTransformerEncoderLayer(4, 2), nn.NewTransformerEncoder(nn.NewTransformerEncoderLayer(4, 2), 1, nil), nn.NewLinear(4, 2).SpectralNorm(),
		nn.NewLSTM(4, 2), nn.NewGRU(4, 2), nn.NewRNN(4, 2), nn.Flatten(), nn.Sequential{nn.Tanh()},
	} {
		check(l, func() *tensor.Tensor { return l.Forward(x) })
	}
	for _, l := range []nn.Layer{nn.NewConv2d(4, 2, 1), nn.NewConvTranspose2d(4, 2, 1), nn.MaxPool2d(2)} {
		check(l, func() *tensor.Tensor { return l.Forward(x.Unsqueeze(0)) })
	}
	check(lstm, func() *tensor.Tensor { h, _ := lstm.Step(x, nil, nil); return h })
	check(gru, func() *tensor.Tensor { return gru.Step(x, nil) })
	check(rnn, func() *tensor.Tensor { return rnn.Step(x, nil) })

	l := nn.NewLinear(32, 4)
	check(l, func() *tensor.Tensor {
		nn.AddLoRA(l, 2, 1)
		nn.MergeLoRA(l)
		nn.Quantize(l, 8)
		return l.Forward(tensor.Ones(1, 32))
	})
}

func TestEveryPartOfATransformerRuns(t *testing.T) {
	m, x := nn.NewTransformerDecoder(nn.NewTransformerDecoderLayer(4, 2), 2, nn.NewLayerNorm(4)), expect.Wave(0, 3, 1, 4)
	if outputs := nn.Outputs(m, func() { m.Decode(x, x) }, nn.LayerNames(m)...); len(outputs["layers.1.multihead_attn"]) != 1 {
		t.Errorf("the names are %q", nn.LayerNames(m))
	}
}

func TestHooksThatCouldNotRunAreErrors(t *testing.T) {
	m, keep := newHookedNet(), func(_, _ *tensor.Tensor) *tensor.Tensor { return nil }
	expect.Error(t, `no layer is named "frist"; the layers are "", first, middle, blocks, blocks.{0,1}, blocks.0.inner, heads.a, plain.inner`,
		func() { nn.RegisterForwardHook(m, "frist", keep) })
	expect.Error(t, `"plain" cannot take a hook`, func() { nn.RegisterForwardHook(m, "plain", keep) })
	expect.Error(t, "or by pointer", func() { nn.RegisterForwardHook(*m, "middle", keep) }) // of a copy
	expect.Error(t, "the hook is nil", func() { nn.RegisterForwardHook(m, "first", nil) })
	expect.Error(t, `"blocks.0" did not run`, func() { nn.Outputs(m, func() { m.First.Forward(tensor.Ones(1, 1)) }, "first", "blocks.*") })
	if nn.HasHooks(m) {
		t.Error("Outputs left its hooks")
	}
	defer nn.RegisterForwardHook(m, "blocks.0.inner", keep).Remove()
	expect.Error(t, "has hooks", func() { nn.SetSubmodule(m, "blocks.0", nn.ReLU()) })
}

type negated struct{ *nn.Linear }

func (l negated) Forward(x *tensor.Tensor) *tensor.Tensor { return l.Linear.Forward(x).Neg() }

func TestANameMeansTheOuterOfEmbeddedLayers(t *testing.T) {
	m := nn.Sequential{negated{times(2)}, &negated{times(3)}}
	outputs := nn.Outputs(m, func() { m.Forward(tensor.Ones(1, 1)) }, "*")
	expect.Values(t, "the outputs", tensor.Cat(0, outputs["0"][0], outputs["1"][0]), -2, 6)
}

func TestHooksUnderTransforms(t *testing.T) {
	m, x := newHookedNet(), tensor.New([]float32{1, 2}, 2, 1)
	defer nn.RegisterForwardHook(m, "first", func(_, y *tensor.Tensor) *tensor.Tensor { return y.Square() }).Remove()
	defer nn.RegisterBackwardHook(m, "middle", func(g *tensor.Tensor) *tensor.Tensor { return g.Mul(10) }).Remove()
	perSample := func(x *tensor.Tensor) *tensor.Tensor {
		return tensor.Vmap(func(xs ...*tensor.Tensor) *tensor.Tensor {
			return tensor.Gradient(tensor.Checkpoint(m.Forward, xs[0]).Sum(), m.First.Weight)[0]
		}, x)
	}
	for _, f := range []func(*tensor.Tensor) *tensor.Tensor{perSample, jit.New(perSample), jit.New(perSample, jit.Frozen())} {
		for range 3 {
			expect.Values(t, "the gradients", f(x), -240, -960)
		}
	}
}

func TestSubmodules(t *testing.T) {
	m := newHookedNet()
	forward := jit.New(m.Forward, jit.Frozen())
	for range 3 {
		forward(tensor.Ones(1, 1))
	}
	if nn.GetSubmodule(m, "plain") != any(m.Plain) || nn.GetSubmodule(m, "blocks.0") != any(m.Blocks[0]) {
		t.Error("GetSubmodule does not give the model's own parts")
	}
	nn.SetSubmodule(m, "blocks.0.inner", times(4))
	nn.SetSubmodule(m, "heads.a", times(7))
	expect.Values(t, "the result", forward(tensor.Ones(1, 1)), 140)
	expect.Error(t, "is a *nn.Linear, and cannot hold", func() { nn.SetSubmodule(m, "first", nn.ReLU()) })
	expect.Error(t, "held by value", func() { nn.SetSubmodule(*m, "first", times(1)) })
	expect.Error(t, `no part of the model is named "first.weight"`, func() { nn.GetSubmodule(m, "first.weight") })
}

func TestLayerSummaryChangesAndComputesNothing(t *testing.T) {
	norm, x := nn.NewBatchNorm(2), expect.Wave(0, 3, 2)
	m := nn.Sequential{norm, nn.NewDropout(0.5)}
	if work := expect.Work(func() { nn.LayerSummary(m, func() { m.Forward(x) }) }); work.Launches > 0 || nn.HasHooks(m) {
		t.Errorf("it launched %d kernels, or left hooks", work.Launches)
	}
	m.Forward(x)
	expect.Values(t, "the batches that were trained on", norm.NumBatchesTracked, 1)
}

func ExampleLayerSummary() {
	m := nn.Sequential{nn.NewConv2d(1, 8, 3), nn.ReLU(), nn.Flatten(), nn.NewLinear(8*26*26, 10)}
	nn.Freeze(m[0])
	fmt.Print(nn.LayerSummary(m, func() { m.Forward(tensor.Zeros(32, 1, 28, 28)) }))
	// Output:
	// layer    type        output           parameters  trainable
	// (model)  Sequential  (32, 10)         54,170      54,090
	// 0        Conv2d      (32, 8, 26, 26)  80          0
	// 1        ReLU        (32, 8, 26, 26)  0           0
	// 2        Flatten     (32, 5408)       0           0
	// 3        Linear      (32, 10)         54,090      54,090
	// 54,090 trainable, 80 frozen, 0 in buffers; 216,680 bytes
}

func TestRemoveWarnsOfAHookThatNeverRan(t *testing.T) {
	model := nn.Sequential{times(2), times(3)}
	for name, warns := range map[string]bool{"": true, "1": true, "0": false, "*": false} {
		hook := nn.RegisterForwardHook(model, name, func(_, _ *tensor.Tensor) *tensor.Tensor { return nil })
		model[0].Forward(tensor.Ones(1)).MatMul(model[1].(*nn.Linear).Weight)
		if text := expect.Stderr(t, hook.Remove); strings.Contains(text, "never ran") != warns || expect.Stderr(t, hook.Remove) != "" {
			t.Errorf("removing the hook on %q printed %q", name, text)
		}
	}
}
