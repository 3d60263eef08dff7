package models_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/models/bert"
	"github.com/tinyrepl/tinyrepl/models/gpt2"
	"github.com/tinyrepl/tinyrepl/models/llama"
	"github.com/tinyrepl/tinyrepl/models/lm"
	"github.com/tinyrepl/tinyrepl/models/vision"
	"github.com/tinyrepl/tinyrepl/models/whisper"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var prompt = []int{5, 9, 2, 17, 30}

func wave(phase int, shape ...int) *tensor.Tensor {
	return expect.Wave(phase, shape...).Cast(tensor.Float32)
}

func layerNames(model any) []string {
	return slices.DeleteFunc(nn.LayerNames(model), func(name string) bool { return name == "" })
}

func TestEveryLayerShowsWhatPyTorchsDoes(t *testing.T) {
	ids := tensor.New(prompt, 1, 5)
	g, l, b := must(gpt2.Load("lm/testdata/gpt2")), must(llama.Load("lm/testdata/llama")), must(bert.Load("bert/testdata/tiny"))
	v, r, w := must(vision.Load("vision/testdata/vit")), must(vision.Load("vision/testdata/timm")), must(whisper.Load("whisper/testdata/english"))
	recorded := expect.Recorded[map[string][]float64](t, "layers.json")
	for family, c := range map[string]struct {
		model any
		run   func()
	}{
		"gpt2":    {g, func() { g.Forward(ids) }},
		"llama":   {l, func() { l.Forward(ids) }},
		"bert":    {b, func() { b.Forward(ids) }},
		"vit":     {v, func() { v.Network.Forward(wave(0, 1, 3, 24, 24)) }},
		"resnet":  {r, func() { r.Network.Forward(wave(0, 1, 3, 40, 40)) }},
		"whisper": {w, func() { w.Decode(ids, w.Encode(wave(0, 1, 12, 200))) }},
	} {
		for name, outputs := range nn.Outputs(c.model, c.run, layerNames(c.model)...) { // which panics if one does not run
			want := recorded[family][name]
			if want == nil {
				ours := []string{"lm_head", "vit.encoder.layer"} // GPT2Model has no head, and a list of layers is no layer there
				if !strings.Contains(name, "drop") && !strings.HasSuffix(name, "rotary") && !slices.Contains(ours, name) {
					t.Errorf("PyTorch's %s has no %s", family, name)
				}
				continue
			}
			y, sum := outputs[0].Float64s(), 0.0
			for i, weight := range expect.Wave(1, len(y)).Float64s() {
				sum += weight * y[i] / math.Sqrt(float64(len(y)))
			}
			expect.Close(t, family+" "+name, []float64{float64(len(y)), sum}, want, 1e-4)
		}
	}
}

func TestGradCAM(t *testing.T) {
	m := must(vision.Load("vision/testdata/timm"))
	var maps, grad *tensor.Tensor
	defer nn.RegisterForwardHook(m, "layer3", func(_, y *tensor.Tensor) *tensor.Tensor { maps = y; return nil }).Remove()
	defer nn.RegisterBackwardHook(m, "layer3", func(g *tensor.Tensor) *tensor.Tensor { grad = g; return nil }).Remove()
	m.Network.Forward(wave(0, 1, 3, 64, 64)).Index(0, 2).Backward()
	expect.Close(t, "the map", grad.MeanKeep(2, 3).Mul(maps).Sum(1).Float64s(), expect.Recorded[[]float64](t, "hooks.json")["cam"], 1e-5)
}

func TestSteeringAndPatching(t *testing.T) {
	m, want, ids := must(gpt2.Load("lm/testdata/gpt2")), expect.Recorded[[]float64](t, "hooks.json"), tensor.New(prompt, 1, 5)
	session := lm.NewSession(m)
	logits := func() []float64 { return tensor.New(must(session.Logits(prompt))).Float64s() }
	plain, strength, lengths := logits(), 1, []int(nil)
	hook := nn.RegisterForwardHook(m, "h.0", func(_, y *tensor.Tensor) *tensor.Tensor {
		lengths = append(lengths, len(y.Float32s())/32)
		return y.Add(wave(2, 32).Mul(strength))
	})
	logits()
	strength = 3
	expect.Close(t, "steered logits", logits(), want["steered"], 1e-4)
	lengths = nil
	expect.Close(t, "steered tokens", tensor.New(must(session.Sample(prompt, lm.Tokens(8), lm.Temperature(0)))).Float64s(), want["greedy"], 0)
	if !slices.Equal(lengths, []int{5, 1, 1, 1, 1, 1, 1, 1}) {
		t.Errorf("the hook saw %v positions", lengths)
	}
	hook.Remove()
	expect.Close(t, "logits without the hook", logits(), plain, 0)

	other := nn.Outputs(m, func() { m.Forward(tensor.New([]int{5, 9, 11, 17, 30}, 1, 5)) }, "h.0.mlp")["h.0.mlp"][0]
	hook = nn.RegisterForwardHook(m, "h.0.mlp", func(_, y *tensor.Tensor) *tensor.Tensor {
		return tensor.Where(tensor.Arange(5).Unsqueeze(1).Eq(2), other, y)
	})
	expect.Close(t, "patched logits", logits(), want["patched"], 1e-4)
	hook.Remove()

	nn.Unfreeze(nn.GetSubmodule(m, "h.0"))
	defer nn.RegisterBackwardHook(m, "h.0.mlp", (*tensor.Tensor).ReLU).Remove()
	m.Forward(ids).Index(0, 4, 3).Backward()
	expect.Close(t, "the guided gradient", nn.NamedParameters(m)["h.0.ln_1.weight"].Grad().Float64s(), want["guided"], 1e-4)
}

func TestTasksRunEveryHook(t *testing.T) {
	b, g := must(bert.Load("bert/testdata/tiny")), must(lm.Load("lm/testdata/qwen2.gguf"))
	r, w := must(vision.Load("vision/testdata/basic")), must(whisper.Load("whisper/testdata/english"))
	sound := make([]float32, whisper.SampleRate)
	for i := range sound {
		at := float64(i) / whisper.SampleRate
		sound[i] = float32(0.5 * math.Sin(9000*at+1500*math.Sin(5*at)) * math.Sin(20*at))
	}
	for _, c := range []struct {
		model any
		task  func() []float64
	}{
		{b, func() []float64 { return b.Embed("a", "a cat sat on it", "the dog").Float64s() }},
		{g, func() []float64 {
			return tensor.New([]byte(must(g.Generate("The", lm.Tokens(3), lm.Temperature(0))))).Float64s()
		}},
		{r, func() []float64 { return []float64{must(r.Classify("vision/testdata/wide.png", 1))[0].Probability} }},
		{w, func() (tokens []float64) {
			for segment, err := range w.Segments(sound) {
				tokens = append(tokens, tensor.New(must(segment, err).Tokens).Float64s()...)
			}
			return tokens
		}},
	} {
		want, names := c.task(), layerNames(c.model)
		reader := nn.RegisterForwardHook(c.model, names[0], func(_, y *tensor.Tensor) *tensor.Tensor { return y.Add(0 * y.Sum().Item()) })
		expect.Close(t, "the result with a hook that reads", c.task(), want, 1e-5)
		reader.Remove()
		nn.Outputs(c.model, func() { tensor.DetectAnomaly(func() { c.task() }) }, names...)
	}
	states := nn.Outputs(b, func() { b.Embed("a", "a cat sat on it") }, "encoder.layer.1")["encoder.layer.1"][0]
	first := b.Tokenizer.Encode("a")
	expect.Close(t, "the states of the first text", states.Index(0).Narrow(0, 0, len(first)).Float64s(), b.Forward(tensor.New(first).Unsqueeze(0)).Float64s(), 1e-5)
}
