package t5

import (
	"cmp"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/state"
)

// file is config.json, in which the newer keys win over the older ones that imply them.
type file struct {
	Config
	FeedForward string `json:"feed_forward_proj"`
	Gated       *bool  `json:"is_gated_act"`
	Tied        *bool  `json:"tie_word_embeddings"`
	Scaled      *bool  `json:"scale_decoder_outputs"`
}

var configKeys = []keys.Table{keys.Transformers, keys.EncoderDecoder, {
	Idle:    "initializer_factor classifier_dropout pad_token_id eos_token_id",
	Aliases: map[string]string{"hidden_size": "d_model", "num_attention_heads": "num_heads", "num_hidden_layers": "num_layers", "head_dim": "d_kv"},
}}

// Load returns a pretrained model, frozen and in evaluation mode. It is named as for [hub.Open].
func Load(name string) (*Model, error) {
	r, err := hub.Open(name)
	if err != nil {
		return nil, err
	}
	return Read(r)
}

// Read is [Load] for a model that is open already.
func Read(r *hub.Repo) (*Model, error) {
	c, err := readConfig(r)
	if err != nil {
		return nil, err
	}
	f, err := r.Weights(state.Skip("decoder.block.0.layer.1.EncDecAttention.relative_attention_bias")) // which the first checkpoints have, and nothing reads
	if err != nil {
		return nil, err
	}
	return loading.BuildTied(r.String(), !c.Untied || f.Tensors["lm_head.weight"] == nil, func(tied bool) *Model {
		c.Untied = !tied
		return New(c)
	}, f.Tensors)
}

func readConfig(r *hub.Repo) (Config, error) {
	family, config, err := keys.Config(r, "t5", "mt5")
	if err != nil {
		return Config{}, err
	}
	f := file{Config: Config{Vocabulary: 32128, Width: 512, Inner: 2048, Heads: 8, HeadDim: 64, Layers: 6, Eps: 1e-6, Dropout: 0.1}, FeedForward: "relu"}
	if family == "mt5" {
		f.Vocabulary, f.Inner, f.Heads, f.Layers, f.FeedForward = 250112, 1024, 6, 8, "gated-gelu"
	}
	if err := config.Decode(&f, configKeys...); err != nil {
		return Config{}, err
	}
	activation, gated := strings.CutPrefix(f.FeedForward, "gated-")
	if gated && activation == "gelu" {
		activation = "gelu_new"
	}
	c := f.Config
	c.Activation, c.Gated, c.Eps = cmp.Or(c.Activation, activation), *cmp.Or(f.Gated, &gated), loading.Eps(c.Eps)
	c.Untied = !*cmp.Or(f.Tied, new(true))
	c.Unscaled = family == "mt5" || !*cmp.Or(f.Scaled, new(!c.Untied))
	return c, nil
}
