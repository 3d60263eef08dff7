package llama

import (
	"strings"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/decoder"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/state"
)

// metadata is what a GGUF file of this family has besides a decoder.GGUF.
type metadata struct {
	Eps          float64 `json:"attention.layer_norm_rms_epsilon"`
	Window       int     `json:"attention.sliding_window"`
	Experts      int     `json:"expert_count"`
	Chosen       int     `json:"expert_used_count"`
	ExpertsInner int     `json:"expert_feed_forward_length"`
}

var ggufNames = []string{
	"attn_qkv.", "self_attn.qkv_proj.", "ffn_gate_inp.", "mlp.gate.",
	"ffn_gate_exps.weight", "mlp.experts.gate_proj", "ffn_up_exps.weight", "mlp.experts.up_proj", "ffn_down_exps.weight", "mlp.experts.down_proj",
}

func readGGUF(r *hub.Repo) (c Config, _ state.Dict, _ error) {
	g, err := decoder.ReadGGUF(r, []string{"llama", "phi3", "qwen2", "qwen3", "qwen3moe"}, ggufNames, decoder.LlamaNames)
	if err != nil {
		return c, nil, err
	}
	var m metadata
	var table keys.Table
	if g.Architecture != "llama" && g.Architecture != "qwen3moe" { // Mixtral is the former
		table.Only = map[string]string{"expert_count": "0"}
	}
	fused := g.Architecture == "phi3"
	if err = g.Metadata.Decode(&m, table); err == nil && !fused {
		err = g.WholeHeads()
	}
	if err != nil {
		return c, nil, err
	}
	has := func(name string) bool { return g.Weights["model.layers.0."+name] != nil }
	c = Config{
		Vocabulary: g.Vocabulary, Context: g.Context, Width: g.Width, Inner: g.Inner, Layers: g.Layers, Heads: g.Heads, KeyHeads: g.KeyHeads,
		HeadDim: g.HeadDim, Eps: m.Eps, RoPE: g.RoPE, Tied: g.Weights["lm_head.weight"] == nil, Fused: fused, QKNorm: strings.HasPrefix(g.Architecture, "qwen3"),
		QKVBias: has("self_attn.q_proj.bias"), OutBias: has("self_attn.o_proj.bias"), MLPBias: has("mlp.up_proj.bias"),
		Experts: Experts{Count: m.Experts, Chosen: m.Chosen, Size: m.ExpertsInner, Normalized: true, apart: true},
	}
	c.RoPE.Interleaved = g.Architecture == "llama"
	if !fused {
		return c, g.Weights, nil
	}
	for _, name := range g.Weights.Names() {
		if layer, is := strings.CutSuffix(name, ".up_proj.weight"); is {
			g.Weights[layer+".gate_up_proj.weight"] = g.Weights[name]
			delete(g.Weights, name)
			c.Windows = append(c.Windows, m.Window) // as in transformers; llama.cpp warns that it does without
		}
	}
	return c, g.Weights, nil
}
