package bart

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// file is config.json.
type file struct {
	Config
	Ends             keys.List[int] `json:"eos_token_id"`
	Shared           bool           `json:"share_encoder_decoder_embeddings"` // this and the next are Marian's
	TargetVocabulary int            `json:"decoder_vocab_size"`
}

var configKeys = []keys.Table{keys.Transformers, keys.EncoderDecoder, {
	Idle:    "init_std forced_eos_token_id",
	Only:    map[string]string{"tie_word_embeddings": "true"},
	Aliases: map[string]string{"hidden_size": "d_model", "num_attention_heads": "encoder_attention_heads", "num_hidden_layers": "encoder_layers"},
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
	c, err := ReadConfig(r)
	if err != nil {
		return nil, err
	}
	f, err := r.Weights(state.Rename(ourName))
	if err != nil {
		return nil, err
	}
	weights := f.Tensors
	// A checkpoint may leave out what is not trained.
	if err := tensor.Try(func() {
		if weights["final_logits_bias"] == nil {
			weights["final_logits_bias"] = tensor.Zeros(1, cmp.Or(c.TargetVocabulary, c.Vocabulary))
		}
		for _, name := range []string{"model.encoder.embed_positions.weight", "model.decoder.embed_positions.weight"} {
			if c.Marian && weights[name] == nil {
				weights[name] = sinusoids(max(c.Context, 1), c.Width)
			}
		}
	}); err != nil {
		return nil, fmt.Errorf("%s: %w", r, err)
	}
	return loading.BuildTied(r.String(), true, func(tied bool) *Model {
		c.Untied = !tied
		return New(c)
	}, weights)
}

// ReadConfig returns what a model's config.json says.
func ReadConfig(r *hub.Repo) (Config, error) {
	f := file{Shared: true, Ends: []int{2}, Config: Config{
		Vocabulary: 50265, Context: 1024, Width: 1024, Start: 2, Padding: new(1), Dropout: 0.1,
		EncoderLayers: 12, EncoderHeads: 16, EncoderInner: 4096, DecoderLayers: 12, DecoderHeads: 16, DecoderInner: 4096,
	}}
	family, config, err := keys.Config(r, "bart", "marian")
	if err != nil {
		return Config{}, err
	}
	if family == "marian" {
		f.Marian, f.Vocabulary, f.Start, f.Padding, f.Ends = true, 58101, 58100, new(58100), []int{0}
	}
	if err := config.Decode(&f, configKeys...); err != nil {
		return Config{}, err
	}
	if f.Marian && !f.Shared {
		f.Config.TargetVocabulary = cmp.Or(f.TargetVocabulary, f.Vocabulary)
	}
	if len(f.Ends) > 0 {
		f.End = f.Ends[0]
	}
	return f.Config, nil
}

// ourName returns the name in a Model of a checkpoint's tensor, or "" for one of another head or a leftover of fairseq.
func ourName(name string) string {
	switch part, _, _ := strings.Cut(name, "."); {
	case part == "classification_head", part == "qa_outputs", strings.HasSuffix(name, "coder.version"):
		return ""
	case part == "shared", part == "encoder", part == "decoder": // of a body that was saved alone
		return "model." + name
	}
	return name
}
