package gpt2

import (
	"regexp"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/state"
)

// Load returns a pretrained model, frozen and in evaluation mode. It is named as for [hub.Open].
func Load(name string) (*Model, error) {
	r, err := hub.Open(name)
	if err != nil {
		return nil, err
	}
	return Read(r)
}

type configFile struct {
	Config
	Tied   bool `json:"tie_word_embeddings"`
	Scaled bool `json:"scale_attn_weights"`
}

var configKeys = []keys.Table{keys.Transformers, keys.Decoder, {
	// The first is about halves, and the others belong to heads that classify.
	Idle: `reorder_and_upcast_attn pad_token_id classifier_dropout hidden_dropout
		summary_type summary_use_proj summary_activation summary_proj_to_labels summary_first_dropout summary_last_dropout`,
	Aliases: map[string]string{"hidden_size": "n_embd", "max_position_embeddings": "n_positions", "num_attention_heads": "n_head", "num_hidden_layers": "n_layer"},
}}

// Read is [Load] for a model that is open already.
func Read(r *hub.Repo) (*Model, error) {
	_, config, err := keys.Config(r, "gpt2")
	if err != nil {
		return nil, err
	}
	file := configFile{Tied: true, Scaled: true, Config: Config{
		Vocabulary: 50257, Context: 1024, Width: 768, Layers: 12, Heads: 12, Eps: 1e-5, Dropout: 0.1, EmbeddingDropout: new(0.1), AttentionDropout: 0.1,
	}}
	if err := config.Decode(&file, configKeys...); err != nil {
		return nil, err
	}
	file.Eps = loading.Eps(file.Eps)
	f, err := r.Weights(state.Rename(func(name string) string { return strings.TrimPrefix(name, "transformer.") }))
	if err != nil {
		return nil, err
	}
	matrix, mask := regexp.MustCompile(`\.c_\w+\.weight$`), regexp.MustCompile(`\.attn\.(masked_)?bias$`)
	for name, t := range f.Tensors {
		if matrix.MatchString(name) {
			f.Tensors[name] = loading.Transposed(t)
		} else if mask.MatchString(name) {
			delete(f.Tensors, name)
		}
	}
	return loading.BuildTied(r.String(), file.Tied, func(tied bool) *Model {
		file.Untied, file.Unscaled = !tied, !file.Scaled
		return New(file.Config)
	}, f.Tensors)
}
