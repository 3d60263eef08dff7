package llama

import (
	"cmp"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// metadata is what a GGUF file has under the name of its architecture.
type metadata struct {
	Context  int     `json:"context_length"`
	Width    int     `json:"embedding_length"`
	Inner    int     `json:"feed_forward_length"`
	Layers   int     `json:"block_count"`
	Heads    int     `json:"attention.head_count"`
	KeyHeads int     `json:"attention.head_count_kv"`
	HeadDim  int     `json:"attention.key_length"`
	Eps      float64 `json:"attention.layer_norm_rms_epsilon"`

	Rotated         int     `json:"rope.dimension_count"`
	Theta           float64 `json:"rope.freq_base"`
	Scaling         string  `json:"rope.scaling.type"`
	Factor          float64 `json:"rope.scaling.factor"`
	OldFactor       float64 `json:"rope.scale_linear"`
	OriginalContext int     `json:"rope.scaling.original_context_length"`
	Gain            float64 `json:"rope.scaling.attn_factor"`
}

var metadataKeys = keys.Table{
	// The shapes of the weights tell the first two. llama.cpp applies the last line to other architectures only.
	Idle: `vocab_size attention.value_length pooling_type expert_used_count rope.scaling.finetuned
		attention.sliding_window attention.scale attention.max_alibi_bias attention.clamp_kqv use_parallel_residual logit_scale`,
	Only: map[string]string{
		"attention.causal": "true", "expert_count": "0", "nextn_predict_layers": "0", "rope.scaling.alpha": "0",
		"rope.scaling.yarn_beta_fast": "32", "rope.scaling.yarn_beta_slow": "1", "rope.scaling.yarn_attn_factor": "1",
		"rope.scaling.yarn_ext_factor": "1 or -1", "rope.scaling.yarn_log_multiplier": "0",
	},
}

var generalKeys = keys.Table{Only: map[string]string{"type": `"model"`}} // and not an adapter

func readGGUF(r *hub.Repo) (Config, state.Dict, error) {
	family, err := r.Architecture("llama", "qwen2")
	if err != nil {
		return Config{}, nil, err
	}
	names := strings.NewReplacer(
		"token_embd.", "model.embed_tokens.", "output_norm.", "model.norm.", "output.", "lm_head.", "blk.", "model.layers.",
		"attn_norm.", "input_layernorm.", "ffn_norm.", "post_attention_layernorm.",
		"attn_q.", "self_attn.q_proj.", "attn_k.", "self_attn.k_proj.", "attn_v.", "self_attn.v_proj.", "attn_output.", "self_attn.o_proj.",
		"ffn_gate.", "mlp.gate_proj.", "ffn_up.", "mlp.up_proj.", "ffn_down.", "mlp.down_proj.")
	f, err := r.Weights(state.Packed(), state.Rename(names.Replace))
	if err != nil {
		return Config{}, nil, err
	}
	file, m := keys.Metadata(r, f.Metadata, family+"."), metadata{Scaling: "linear"}
	if err := cmp.Or(keys.Metadata(r, f.Metadata, "general.").Decode(&struct{}{}, generalKeys), file.Decode(&m, metadataKeys)); err != nil {
		return Config{}, nil, err
	}
	weights := f.Tensors
	has := func(bias string) bool { return weights["model.layers.0."+bias+".bias"] != nil }
	c := Config{
		Context: m.Context, Width: m.Width, Inner: m.Inner, Layers: m.Layers, Heads: m.Heads, KeyHeads: m.KeyHeads,
		HeadDim: cmp.Or(m.HeadDim, m.Rotated), Eps: m.Eps,
		Tied: weights["lm_head.weight"] == nil, QKVBias: has("self_attn.q_proj"), OutBias: has("self_attn.o_proj"), MLPBias: has("mlp.up_proj"),
		RoPE: RoPE{Theta: m.Theta, OriginalContext: m.OriginalContext, gain: m.Gain, interleaved: family != "qwen2"},
	}
	if m.Rotated != 0 && m.Rotated != c.HeadDim {
		return c, nil, file.Errorf("rope.dimension_count is %d and a head has %d: rotating part of a head is not supported", m.Rotated, c.HeadDim)
	}
	if m.Scaling != "none" {
		c.RoPE.Type, c.RoPE.Factor = m.Scaling, cmp.Or(m.Factor, m.OldFactor, 1)
	}
	err = tensor.Try(func() {
		if table := weights["model.embed_tokens.weight"]; table != nil {
			c.Vocabulary = table.Dim(0)
		}
		if divisors := weights["rope_freqs.weight"]; divisors != nil {
			c.RoPE.divisors = divisors.Float64s()
			delete(weights, "rope_freqs.weight")
		}
	})
	return c, weights, err
}
