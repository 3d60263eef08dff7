package vision_test

import (
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
)

func TestAnAdapterWithANewHeadIsAModel(t *testing.T) {
	for name, c := range map[string]struct{ layer, inPeft string }{
		"vit":  {"query", "vit.layers.0.attention.q_proj"},
		"clip": {"q_proj", "vision_model.encoder.layers.0.self_attn.q_proj"},
	} {
		m, folder := load(t, "testdata/"+name), t.TempDir()
		m.NewHead("x", "y")
		nn.AddLoRA(m.Network, 2, 4, c.layer)
		for i, w := range nn.Parameters(m) {
			w.Assign(expect.Wave(i, w.Shape()...).Mul(0.2))
		}
		if err := m.SaveLoRA(folder); err != nil {
			t.Fatal(err)
		}
		if saved := must(state.Load(folder)); saved["base_model.model."+c.inPeft+".lora_A.weight"] == nil {
			t.Errorf("%s has the tensors %q", name, saved.Names())
		}
		loaded, x := load(t, folder), images()[0].Unsqueeze(0)
		if expect.Close(t, name, loaded.Forward(x).Float64s(), m.Forward(x).Float64s(), 1e-4); !slices.Equal(loaded.Labels, m.Labels) {
			t.Errorf("%s has the labels %q", name, loaded.Labels)
		}
	}
}
