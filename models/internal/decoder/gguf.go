package decoder

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A GGUF is a language model's file, with the metadata that all architectures have under their name.
type GGUF struct {
	Architecture string
	Metadata     keys.File // all of it, for the keys that only some have
	Weights      state.Dict
	Vocabulary   int
	RoPE         blocks.RoPE

	Context  int `json:"context_length"`
	Width    int `json:"embedding_length"`
	Inner    int `json:"feed_forward_length"`
	Layers   int `json:"block_count"`
	Heads    int `json:"attention.head_count"`
	KeyHeads int `json:"attention.head_count_kv"`
	HeadDim  int `json:"attention.key_length"`
}

type ropeMetadata struct {
	Features        int     `json:"rope.dimension_count"`
	Theta           float64 `json:"rope.freq_base"`
	Scaling         string  `json:"rope.scaling.type"`
	Factor          float64 `json:"rope.scaling.factor"`
	OldFactor       float64 `json:"rope.scale_linear"`
	OriginalContext int     `json:"rope.scaling.original_context_length"`
	Gain            float64 `json:"rope.scaling.attn_factor"`
}

var metadataKeys = keys.Table{
	// The shapes of the weights tell the first two. llama.cpp applies the last line to other architectures only.
	Idle: `vocab_size attention.value_length pooling_type rope.scaling.finetuned
		attention.scale attention.max_alibi_bias attention.clamp_kqv logit_scale`,
	Only: map[string]string{
		"attention.causal": "true", "nextn_predict_layers": "0", "rope.scaling.alpha": "0",
		"rope.scaling.yarn_beta_fast": "32", "rope.scaling.yarn_beta_slow": "1", "rope.scaling.yarn_attn_factor": "1",
		"rope.scaling.yarn_ext_factor": "1 or -1", "rope.scaling.yarn_log_multiplier": "0",
	},
}

var generalKeys = keys.Table{Only: map[string]string{"type": `"model"`}} // and not an adapter

// LlamaNames has GGUF's words for the parts of a Llama, each followed by transformers'.
var LlamaNames = []string{
	"token_embd.", "model.embed_tokens.", "output_norm.", "model.norm.", "output.", "lm_head.", "blk.", "model.layers.",
	"attn_norm.", "input_layernorm.", "ffn_norm.", "post_attention_layernorm.",
	"attn_q.", "self_attn.q_proj.", "attn_k.", "self_attn.k_proj.", "attn_v.", "self_attn.v_proj.", "attn_output.", "self_attn.o_proj.",
	"attn_q_norm.", "self_attn.q_norm.", "attn_k_norm.", "self_attn.k_norm.",
	"ffn_gate.", "mlp.gate_proj.", "ffn_up.", "mlp.up_proj.", "ffn_down.", "mlp.down_proj.",
}

// ReadGGUF reads a file of one of the known architectures. Its weights are packed, and named by pairs of an old and a new word, of which the first fitting wins.
func ReadGGUF(r *hub.Repo, known []string, names ...[]string) (*GGUF, error) {
	architecture, err := r.Architecture(known...)
	if err != nil {
		return nil, err
	}
	rename := strings.NewReplacer(slices.Concat(names...)...).Replace
	f, err := r.Weights(state.Packed(), state.Rename(rename))
	if err != nil {
		return nil, err
	}
	g := &GGUF{Architecture: architecture, Metadata: keys.Metadata(r, f.Metadata, architecture+"."), Weights: f.Tensors}
	m := ropeMetadata{Scaling: "linear"}
	if err := cmp.Or(keys.Metadata(r, f.Metadata, "general.").Decode(&struct{}{}, generalKeys), g.Metadata.Decode(g, metadataKeys), g.Metadata.Decode(&m)); err != nil {
		return nil, err
	}
	g.RoPE = blocks.RoPE{Theta: m.Theta, OriginalContext: m.OriginalContext, Gain: m.Gain, Features: m.Features}
	if m.Scaling != "none" {
		g.RoPE.Type, g.RoPE.Factor = m.Scaling, cmp.Or(m.Factor, m.OldFactor, 1)
	}
	err = tensor.Try(func() {
		if table := g.Weights[rename("token_embd.weight")]; table != nil {
			g.Vocabulary = table.Dim(0)
		}
		g.RoPE.Divisors, g.RoPE.Short, g.RoPE.Long = g.take("rope_freqs.weight"), g.take("rope_factors_short.weight"), g.take("rope_factors_long.weight")
	})
	if g.RoPE.Short != nil || g.RoPE.Long != nil {
		if g.RoPE.Factor > 1 || g.RoPE.Divisors != nil {
			return nil, g.Metadata.Errorf("the factors of longrope are not supported together with another scaling")
		}
		g.RoPE.Type, g.RoPE.AttentionFactor = "longrope", 1 // which is in the gain
	}
	return g, err
}

// take removes a vector from the weights, and returns it or nil.
func (g *GGUF) take(name string) []float64 {
	t := g.Weights[name]
	if t == nil {
		return nil
	}
	delete(g.Weights, name)
	return t.Float64s()
}

// WholeHeads sets HeadDim for an architecture that turns all the features of a head, or says that the file does not.
func (g *GGUF) WholeHeads() error {
	if g.HeadDim = cmp.Or(g.HeadDim, g.RoPE.Features); g.RoPE.Features != 0 && g.RoPE.Features != g.HeadDim {
		return g.Metadata.Errorf("rope.dimension_count is %d and a head has %d: rotating part of a head is not supported", g.RoPE.Features, g.HeadDim)
	}
	return nil
}
