package models_test

import (
	"flag"
	"maps"
	"regexp"
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/cpu"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/models/bart"
	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/clip"
	"github.com/tinyrepl/tinyrepl/models/gemma"
	"github.com/tinyrepl/tinyrepl/models/gpt2"
	"github.com/tinyrepl/tinyrepl/models/llama"
	"github.com/tinyrepl/tinyrepl/models/lm"
	"github.com/tinyrepl/tinyrepl/models/neox"
	"github.com/tinyrepl/tinyrepl/models/speech"
	"github.com/tinyrepl/tinyrepl/models/t5"
	"github.com/tinyrepl/tinyrepl/models/text"
	"github.com/tinyrepl/tinyrepl/models/unet"
	"github.com/tinyrepl/tinyrepl/models/vision"
	"github.com/tinyrepl/tinyrepl/models/whisper"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var everyFamily = flag.Bool("every", false, "compute every family in halves, not a few")

// A smallGPU is the interpreter as a GPU of one thread, which is the quickest to run.
type smallGPU struct{ accel.Device }

func (smallGPU) Target() ir.Target {
	return ir.Target{VectorBytes: 16, Registers: 64, Threads: 1, SharedBytes: 1 << 10, Widens: true}
}

func init() {
	accel.Register("small-gpu", func(int) (accel.Device, error) {
		d, err := cpu.Open("interp")
		return smallGPU{d}, err
	})
}

// A family loads a tiny model on the default device, and returns it and what gives its logits.
type family func() (model any, logits func() *tensor.Tensor)

func (load family) inFloat16() (model any, logits func() *tensor.Tensor) {
	model, logits = load()
	nn.Cast(model, tensor.Float16)
	return model, logits
}

func promptIDs() *tensor.Tensor { return tensor.New(prompt, 1, 5) }

func decoder[N lm.Network](load func(string) (N, error), name string) family {
	return func() (any, func() *tensor.Tensor) {
		m := must(load("lm/testdata/" + name))
		return m, func() *tensor.Tensor { return m.Head(m.Hidden(promptIDs(), tensor.New(0), m.NewCaches(8))) }
	}
}

func encoderDecoder[N lm.EncoderDecoder](load func(string) (N, error), name string) family {
	return func() (any, func() *tensor.Tensor) {
		m := must(load("lm/testdata/" + name))
		return m, func() *tensor.Tensor {
			return m.Head(m.Decode(promptIDs(), blocks.Pass{Remembered: m.Remember(m.Encode(promptIDs(), nil)), Caches: m.NewCaches(8), Start: tensor.New(0)}))
		}
	}
}

func families() map[string]family {
	all := map[string]family{
		"gpt2": decoder(gpt2.Load, "gpt2"), "neox": decoder(neox.Load, "gpt_neox"),
		"t5": encoderDecoder(t5.Load, "flan"), "bart": encoderDecoder(bart.Load, "bart"), "marian": encoderDecoder(bart.Load, "marian"),
		"whisper": func() (any, func() *tensor.Tensor) {
			m := must(whisper.Load("whisper/testdata/english"))
			return m, func() *tensor.Tensor { return m.Decode(tensor.New([]int{5, 9}, 1, 2), m.Encode(wave(0, 1, 12, 200))) }
		},
		"wav2vec2": func() (any, func() *tensor.Tensor) {
			m := must(speech.Load("speech/testdata/large")).CTC.Network
			return m, func() *tensor.Tensor { return m.Forward(wave(0, 1, 1500)) }
		},
		"detr": func() (any, func() *tensor.Tensor) {
			m := must(vision.LoadDetector("vision/testdata/detr")).Network
			return m, func() *tensor.Tensor {
				logits, boxes := m.Predict(wave(0, 1, 3, 40, 40), nil)
				return tensor.Cat(2, logits, boxes)
			}
		},
		"unet": func() (any, func() *tensor.Tensor) {
			m := unet.New(unet.Small(1, 8))
			return m, func() *tensor.Tensor { return m.Forward(wave(0, 1, 1, 8, 8), tensor.New([]int{3}), nil) }
		},
	}
	for _, name := range []string{"llama", "qwen3", "mixtral", "phi3"} {
		all[name] = decoder(llama.Load, name)
	}
	for _, name := range []string{"gemma2", "gemma3_text"} {
		all[name] = decoder(gemma.Load, name)
	}
	for _, name := range []string{"bert", "roberta", "distilbert", "mpnet", "deberta-v2", "deberta-v3", "modernbert"} {
		all[name] = func() (any, func() *tensor.Tensor) {
			m := must(text.Load("text/testdata/" + name)).Network
			return m, func() *tensor.Tensor { return m.Forward(promptIDs()) }
		}
	}
	for name, side := range map[string]int{"bottleneck": 32, "convnextv2": 32, "efficientnet": 32, "vit": 24, "dinov2_registers": 28, "clip": 16, "siglip": 16} {
		all[name] = func() (any, func() *tensor.Tensor) {
			m, images := must(vision.Load("vision/testdata/"+name)).Network, wave(0, 1, 3, side, side)
			if both, is := m.(*clip.Model); is {
				return m, func() *tensor.Tensor {
					return tensor.Cat(1, both.EmbedImages(images), both.EmbedTexts(promptIDs(), nil))
				}
			}
			return m, func() *tensor.Tensor { return m.Forward(images) }
		}
	}
	return all
}

// products counts the products and attentions that a tensor waits for: those whose factors are all halves, and the others.
func products(y *tensor.Tensor) (narrow, wide int) {
	isWide := func(n *graph.Node) bool {
		for (n.Op.IsView() || n.Op.IsMark()) && len(n.Src) > 0 {
			n = n.Src[0]
		}
		return n.Op != graph.Const && (n.Op != graph.Cast || !n.Src[0].DType.IsSmallFloat())
	}
	for _, n := range graph.Sorted([]*graph.Node{(*handle.Var)(y).Peek()}) {
		factors := map[graph.Op]int{graph.Contract: 2, graph.Conv: 2, graph.Attend: 3}[n.Op]
		if slices.ContainsFunc(n.Src[:factors], isWide) {
			wide++
		} else if factors > 0 {
			narrow++
		}
	}
	return narrow, wide
}

// roundsProducts reports whether a tensor waits for halves that come from a product.
func roundsProducts(y *tensor.Tensor) bool {
	follows := map[*graph.Node]bool{}
	return slices.ContainsFunc(graph.Sorted([]*graph.Node{(*handle.Var)(y).Peek()}), func(n *graph.Node) bool {
		follows[n] = n.Op == graph.Contract || n.Op == graph.Conv || slices.ContainsFunc(n.Src, func(s *graph.Node) bool { return follows[s] })
		return follows[n] && n.Op == graph.Cast && n.DType.IsSmallFloat()
	})
}

func TestModelsOfHalvesComputeInHalvesOnAGPUAlone(t *testing.T) {
	computed := []string{"llama", "gemma2", "marian"} // which the interpreter has time for
	for name, load := range families() {
		run := func(device string, dtype tensor.DType) *tensor.Tensor {
			devices.Use(t, device)
			tensor.Seed(1)
			model, logits := load()
			nn.Cast(model, dtype)
			return logits()
		}
		got, want := run("small-gpu", tensor.BFloat16), run("cpu", tensor.BFloat16)
		if narrow, wide := products(got); narrow == 0 || wide > 0 || got.DType() != tensor.Float32 {
			t.Errorf("%s has %d products of halves and %d others, and gives %v", name, narrow, wide, got.DType())
		}
		if roundsProducts(want) && !slices.Contains([]string{"clip", "siglip", "detr"}, name) { // whose tokens and queries keep the type that they are given
			t.Errorf("%s rounds to halves on the CPU", name)
		}
		if !slices.Contains(computed, name) && !*everyFamily {
			continue
		}
		miss := got.To("cpu").Sub(want).Square().Sum().Div(want.Square().Sum()).Sqrt().Item()
		if !(miss < 0.03) {
			t.Errorf("%s is off by %v of its Float32 logits", name, miss)
		}
	}
}

func TestCachesHaveTheTypeOfTheActivations(t *testing.T) {
	for _, c := range []struct {
		device, name  string
		weights, want tensor.DType
	}{
		{"small-gpu", "llama", tensor.Float16, tensor.Float16}, {"small-gpu", "llama", tensor.BFloat16, tensor.BFloat16},
		{"small-gpu", "llama", tensor.Float32, tensor.Float32}, {"cpu", "llama", tensor.BFloat16, tensor.Float32},
		{"cpu", "llama", tensor.Float64, tensor.Float64}, {"cpu", "t5", tensor.Float64, tensor.Float64},
		{"small-gpu", "gemma2", tensor.Float16, tensor.Float32}, {"small-gpu", "t5", tensor.Float16, tensor.Float32},
	} {
		devices.Use(t, c.device)
		var m interface{ NewCaches(int) []*nn.KVCache }
		switch path := "lm/testdata/" + c.name; c.name {
		case "llama":
			m = must(llama.Load(path))
		case "gemma2":
			m = must(gemma.Load(path))
		default:
			m = must(t5.Load(path))
		}
		if nn.Cast(m, c.weights); m.NewCaches(4)[0].Values.DType() != c.want {
			t.Errorf("%s of %v on %s has caches of %v", c.name, c.weights, c.device, m.NewCaches(4)[0].Values.DType())
		}
	}
	devices.Use(t, "small-gpu")
	m := must(llama.Load("lm/testdata/llama.gguf"))
	if nn.Cast(m.Embedding, tensor.Float16); m.NewCaches(4)[0].Keys.DType() != tensor.Float32 {
		t.Error("a GGUF file of halves, whose norms are Float32, does not compute in Float32")
	}
}

// The mean loss of many tokens has gradients that Float16 cannot hold.
func TestTrainingAModelOfFloat16LosesNoSmallGradients(t *testing.T) {
	for name, train := range map[string]func(m *llama.Model){
		"adapters":    func(m *llama.Model) { nn.AddLoRA(m, 2, 4, "v_proj") },
		"all weights": func(m *llama.Model) { nn.Unfreeze(m) },
		"one layer":   func(m *llama.Model) { nn.Unfreeze(m.Layers[0]) },
	} {
		var gradients []*tensor.Tensor
		for _, device := range []string{"small-gpu", "cpu"} {
			devices.Use(t, device)
			tensor.Seed(1)
			m := must(llama.Load("lm/testdata/llama"))
			nn.Cast(m, tensor.Float16)
			train(m)
			states := m.States(promptIDs())
			loss := m.Head(states[len(states)-1]).Flatten(0, 1).CrossEntropy(promptIDs().Flatten()).Mul(1e-7)
			gradients = append(gradients, tensor.Gradient(loss, states[1])[0].To("cpu"))
		}
		got, want := gradients[0].Cast(tensor.Float64), gradients[1].Cast(tensor.Float64)
		if miss := got.Sub(want).Square().Sum().Div(want.Square().Sum()).Sqrt().Item(); !(miss < 0.01) {
			t.Errorf("with %s, the gradient of the first layer's states is off by %v", name, miss)
		}
	}
}

// narrowsGradients reports whether the gradient of a tensor would flow through a product of Float16, or be rounded to that on its way to one.
func narrowsGradients(y *tensor.Tensor) bool {
	root := (*handle.Var)(y).Peek()
	nodes, reached, follows := graph.Sorted([]*graph.Node{root}), map[*graph.Node]bool{root: true}, map[*graph.Node]bool{}
	for _, n := range slices.Backward(nodes) {
		for _, s := range n.Src {
			reached[s] = reached[s] || reached[n] && n.Tracked
		}
	}
	return slices.ContainsFunc(nodes, func(n *graph.Node) bool {
		computes := slices.Contains([]graph.Op{graph.Contract, graph.Conv, graph.Attend}, n.Op) || n.DType == graph.Float32 && len(n.Src) == 0
		follows[n] = n.Tracked && (computes || slices.ContainsFunc(n.Src, func(s *graph.Node) bool { return follows[s] }))
		return reached[n] && follows[n] && n.Op == graph.Cast && n.DType == graph.Float16
	})
}

func TestNoGradientFlowsThroughFloat16WhicheverWeightIsTrained(t *testing.T) {
	devices.Use(t, "small-gpu")
	for family, load := range families() {
		model, logits := load.inFloat16()
		nn.Unfreeze(model)
		weights, seen := nn.NamedParameters(model), map[string]bool{}
		nn.Freeze(model)
		for _, name := range slices.Sorted(maps.Keys(weights)) {
			if kind := regexp.MustCompile(`\.\d+\.`).ReplaceAllString(name, "."); !seen[kind] || *everyFamily {
				weights[name].SetRequiresGrad(true)
				if seen[kind] = true; narrowsGradients(logits()) {
					t.Errorf("the gradient of %s in %s flows through Float16", name, family)
				}
				weights[name].SetRequiresGrad(false)
			}
		}
		if nn.AddLoRA(model, 2, 4); narrowsGradients(logits()) {
			t.Errorf("the gradients of adapters in %s flow through Float16", family)
		}
	}
}

// They do for a tuned prompt, a saliency map or a perceptual loss.
func TestNoGradientFlowsThroughFloat16ToTheInputOfAFrozenModel(t *testing.T) {
	devices.Use(t, "small-gpu")
	for family, load := range families() {
		model, logits := load.inFloat16()
		nn.Freeze(model)
		if roundsProducts(logits()) == slices.Contains([]string{"t5", "gemma2", "gemma3_text"}, family) {
			t.Errorf("frozen, %s computes in the wrong type", family)
		}
		for _, name := range layerNames(model) {
			if regexp.MustCompile(`(embed_tokens|wte|embed_in|word_embeddings|tok_embeddings|token_embedding)$`).MatchString(name) {
				nn.RegisterForwardHook(model, name, func(_, y *tensor.Tensor) *tensor.Tensor { return y.Add(wave(0, y.Dim(-1)).SetRequiresGrad(true)) })
			}
		}
		if narrowsGradients(logits()) {
			t.Errorf("the gradient of a prompt for %s flows through Float16", family)
		}
	}
	for name, side := range map[string]int{"bottleneck": 32, "vit": 24} {
		m := must(vision.Load("vision/testdata/" + name)).Network
		nn.Cast(m, tensor.Float16)
		nn.Freeze(m)
		if y := m.Forward(wave(0, 1, 3, side, side).SetRequiresGrad(true)); !y.RequiresGrad() || narrowsGradients(y) {
			t.Errorf("the gradient of an image for %s flows through Float16", name)
		}
		if nn.Unfreeze(m); narrowsGradients(m.Forward(wave(0, 1, 3, side, side).Cast(tensor.Uint8))) {
			t.Errorf("with an image of bytes, the gradients of %s flow through Float16", name)
		}
	}
}

// A frozen model gives states of Float16, which may be kept to train what comes after them, or be tuned themselves.
func TestNoGradientFlowsThroughFloat16FromStatesThatWereKept(t *testing.T) {
	devices.Use(t, "small-gpu")
	check := func(name string, model any, states func() *tensor.Tensor, rest func(*tensor.Tensor) *tensor.Tensor) {
		nn.Cast(model, tensor.Float16)
		nn.Freeze(model)
		kept := states()
		if kept.DType() != tensor.Float16 {
			t.Fatalf("frozen, %s has states of %v", name, kept.DType())
		}
		for what, y := range map[string]func() *tensor.Tensor{
			"states":  func() *tensor.Tensor { return rest(kept.Detach().SetRequiresGrad(true)) },
			"weights": func() *tensor.Tensor { nn.Unfreeze(model); defer nn.Freeze(model); return rest(kept) },
		} {
			if y := y(); !y.RequiresGrad() || y.DType() != tensor.Float32 || narrowsGradients(y) {
				t.Errorf("the gradients of the %s of %s flow through Float16", what, name)
			}
		}
	}
	for _, name := range []string{"llama", "gpt2", "neox"} {
		model, _ := families()[name]()
		m := model.(lm.Network)
		check(name, m, func() *tensor.Tensor { return m.Hidden(promptIDs(), nil, nil) }, m.Head)
	}
	b := must(bart.Load("lm/testdata/bart"))
	check("bart", b, func() *tensor.Tensor { return b.Encode(promptIDs(), nil) }, func(x *tensor.Tensor) *tensor.Tensor {
		return b.Head(b.Decode(promptIDs(), blocks.Pass{Memory: x}))
	})
	d := must(vision.LoadDetector("vision/testdata/detr")).Network
	check("detr", d, func() *tensor.Tensor { return d.Decode(d.Backbone.HiddenStates(wave(0, 1, 3, 40, 40))[4], nil) }, func(x *tensor.Tensor) *tensor.Tensor {
		logits, boxes := d.Heads(x)
		return tensor.Cat(2, logits, boxes)
	})
	for _, name := range []string{"clip", "siglip"} {
		m := must(vision.Load("vision/testdata/" + name)).Network.(*clip.Model)
		check(name+"'s images", m, func() *tensor.Tensor { return m.Vision.Encode(wave(0, 1, 3, 16, 16)) }, m.Vision.Pool)
		if m.Text.Head != nil {
			check(name+"'s texts", m, func() *tensor.Tensor { return m.Text.Encode(promptIDs(), nil) }, func(x *tensor.Tensor) *tensor.Tensor {
				return m.Text.Pool(x, promptIDs())
			})
		}
	}
	c := unet.Small(1, 8)
	c.ClassKind = "identity"
	u := unet.New(c)
	check("unet", u, func() *tensor.Tensor { return wave(0, 1, u.Config.TimeWidth).Cast(tensor.Float16) }, func(labels *tensor.Tensor) *tensor.Tensor {
		return u.Forward(wave(0, 1, 1, 8, 8), tensor.New([]int{3}), labels)
	})
}

func TestAFrozenFunctionFollowsWhichWeightsAreTrained(t *testing.T) {
	devices.Use(t, "small-gpu")
	m := must(llama.Load("lm/testdata/llama"))
	nn.Cast(m, tensor.Float16)
	hidden := jit.New(func(ids *tensor.Tensor) *tensor.Tensor { return m.Hidden(ids, nil, nil) }, jit.Frozen())
	for _, want := range []tensor.DType{tensor.Float16, tensor.Float32, tensor.Float16} {
		if nn.Freeze(m); want == tensor.Float32 {
			nn.Unfreeze(m.Layers[0])
		}
		for call := range 3 {
			if got := hidden(promptIDs()).DType(); got != want {
				t.Errorf("call %d gives %v, not %v", call, got, want)
			}
		}
	}
}

func TestADecoderOfFloat64GivesTheSameWithCachesAsWithout(t *testing.T) {
	devices.Use(t, "cpu")
	m := must(gpt2.Load("lm/testdata/gpt2"))
	nn.Cast(m, tensor.Float64)
	expect.Close(t, "the logits", m.Head(m.Hidden(promptIDs(), tensor.New(0), m.NewCaches(8))).Float64s(), m.Forward(promptIDs()).Float64s(), 1e-12)
}
