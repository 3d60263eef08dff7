package neox

import (
	"cmp"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/decoder"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/state"
)

// Load returns a pretrained model, frozen and in evaluation mode. It is named as for [hub.Open], and may be a GGUF file.
func Load(name string) (*Model, error) {
	r, err := hub.Open(name)
	if err != nil {
		return nil, err
	}
	return Read(r)
}

// Read is [Load] for a model that is open already.
func Read(r *hub.Repo) (*Model, error) {
	read := readJSON
	if r.IsGGUF() {
		read = readGGUF
	}
	c, weights, err := read(r)
	if err != nil {
		return nil, err
	}
	return loading.BuildTied(r.String(), c.Tied, func(tied bool) *Model {
		c.Tied = tied
		return New(c)
	}, weights)
}

// configFile is a config.json. Older ones have the settings of RoPE at the top.
type configFile struct {
	Config
	Theta           float64 `json:"rotary_emb_base"`
	Part            float64 `json:"rotary_pct"`
	OriginalContext int     `json:"original_max_position_embeddings"`
}

var configKeys = []keys.Table{keys.Transformers, keys.Decoder, {
	Idle: "classifier_dropout pad_token_id is_decoder head_dim rope_parameters rope_scaling", // readJSON chooses between the last two
}}

func readJSON(r *hub.Repo) (c Config, _ state.Dict, _ error) {
	_, config, err := keys.Config(r, "gpt_neox")
	if err != nil {
		return c, nil, err
	}
	f := configFile{Part: 0.25, Config: Config{
		Vocabulary: 50432, Context: 2048, Width: 6144, Inner: 24576, Layers: 44, Heads: 64, Parallel: true, AttentionBias: true, Eps: 1e-5,
	}}
	if err := config.Decode(&f, configKeys...); err != nil {
		return c, nil, err
	}
	rope := decoder.NewRoPEFile(f.Theta, f.Part)
	if err := rope.Read(config, keys.Table{}, "rope_scaling", "rope_parameters"); err != nil {
		return c, nil, err
	}
	c, rope.OriginalContext = f.Config, cmp.Or(f.OriginalContext, rope.OriginalContext)
	c.RoPE, c.Eps = rope.For(c.Width/max(c.Heads, 1), c.Context), loading.Eps(c.Eps)
	weights, err := decoder.Weights(r, func(name string) string {
		if strings.HasSuffix(name, ".attention.bias") || strings.HasSuffix(name, ".attention.masked_bias") { // the masks of old versions
			return ""
		}
		return strings.Replace(name, "embed_out.", "lm_head.", 1)
	})
	return c, weights, err
}

// metadata is what a GGUF file has besides a decoder.GGUF.
type metadata struct {
	Eps      float64 `json:"attention.layer_norm_epsilon"`
	Parallel bool    `json:"use_parallel_residual"`
}

var ggufNames = []string{
	"token_embd.", "gpt_neox.embed_in.", "output_norm.", "gpt_neox.final_layer_norm.", "output.", "lm_head.", "blk.", "gpt_neox.layers.",
	"attn_norm.", "input_layernorm.", "attn_qkv.", "attention.query_key_value.", "attn_output.", "attention.dense.",
	"ffn_norm.", "post_attention_layernorm.", "ffn_up.", "mlp.dense_h_to_4h.", "ffn_down.", "mlp.dense_4h_to_h.",
}

// readGGUF takes the activation to be GELU, since the file does not say. llama.cpp computes an approximation of that.
func readGGUF(r *hub.Repo) (c Config, _ state.Dict, _ error) {
	g, err := decoder.ReadGGUF(r, []string{"gptneox"}, ggufNames)
	if err != nil {
		return c, nil, err
	}
	for name, w := range g.Weights {
		if strings.Contains(name, ".query_key_value.") { // the file has all queries first
			g.Weights[name] = loading.Regrouped(w, 3, g.Heads)
		}
	}
	m := metadata{Parallel: true}
	err = g.Metadata.Decode(&m)
	return Config{
		Vocabulary: g.Vocabulary, Context: g.Context, Width: g.Width, Inner: g.Inner, Layers: g.Layers, Heads: g.Heads,
		Parallel: m.Parallel, AttentionBias: true, RoPE: g.RoPE, Eps: m.Eps,
	}, g.Weights, err
}
