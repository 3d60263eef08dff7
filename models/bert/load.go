package bert

import (
	"cmp"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
	"github.com/tinyrepl/tinyrepl/state"
)

// Load returns a pretrained model, frozen and in evaluation mode. It is named as for [hub.Open].
// It pools as its files for sentence-transformers say, and without those by the mean, as that library does.
// Pooling may be by the mean, the maximum or the first token. A default prompt, truncate_dim and the length and side of
// truncation are obeyed. Other modules, such as Dense, are refused.
func Load(name string) (*Model, error) {
	r, err := hub.Open(name)
	if err != nil {
		return nil, err
	}
	_, config, err := keys.Config(r, "bert")
	if err != nil {
		return nil, err
	}
	c := Config{Vocabulary: 30522, Context: 512, Width: 768, Inner: 3072, Layers: 12, Heads: 12, Dropout: 0.1, AttentionDropout: 0.1, Padding: new(0)}
	if err := config.Decode(&c, configKeys...); err != nil {
		return nil, err
	}
	m := &Model{Pooling: "mean"}
	if m.Tokenizer, err = tokenizer.Read(r); err != nil {
		return nil, err
	}
	if err := m.readLength(r, c.Context); err != nil {
		return nil, err
	}
	if err := m.readModules(r); err != nil {
		return nil, err
	}
	// The large download comes after all that may be refused.
	oldNames := strings.NewReplacer(".gamma", ".weight", ".beta", ".bias")
	f, err := r.Weights(state.Rename(func(name string) string { return oldNames.Replace(strings.TrimPrefix(name, "bert.")) }),
		state.Skip("embeddings.position_ids", "pooler", "cls", "classifier", "qa_outputs"))
	if err != nil {
		return nil, err
	}
	if m.Encoder, err = loading.Build(r.String(), func() *Encoder { return New(c) }, f.Tensors); err != nil {
		return nil, err
	}
	return m, nil
}

var configKeys = []keys.Table{keys.Transformers, keys.Encoder, {
	Idle: "bos_token_id eos_token_id tie_word_embeddings classifier_dropout embedding_size", // of its heads, but the last, which turns a check off
	Only: map[string]string{"position_embedding_type": `"absolute"`, "is_decoder": "false"},
}}

// readLength reads the tokenizer's limit on a text.
func (m *Model) readLength(r *hub.Repo, context int) error {
	var limits struct {
		Now float64 `json:"model_max_length"` // 1e30 if there is none
		Old float64 `json:"max_len"`
	}
	err := decodeOptional(r, "tokenizer_config.json", &limits)
	m.MaxTokens = cmp.Or(int(min(cmp.Or(limits.Now, limits.Old), float64(context))), context)
	return err
}

func decodeOptional(r *hub.Repo, name string, into any, tables ...keys.Table) error {
	file, err := keys.Optional(r, name)
	return cmp.Or(err, file.Decode(into, tables...))
}
