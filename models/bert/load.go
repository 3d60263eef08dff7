package bert

import (
	"cmp"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/encoders"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
)

// ReadConfig returns what a model's config.json says.
func ReadConfig(r *hub.Repo) (Config, error) {
	family, file, err := keys.Config(r, "bert", "camembert", "roberta", "xlm-roberta")
	c := Config{Vocabulary: 30522, Context: 512, Width: 768, Inner: 3072, Layers: 12, Heads: 12, Dropout: 0.1, AttentionDropout: 0.1, Padding: new(0)}
	if c.RoBERTa = family != "bert"; c.RoBERTa {
		c.Padding = new(1)
	}
	if family == "roberta" {
		c.Vocabulary = 50265
	}
	err = cmp.Or(err, file.Decode(&c, configKeys...))
	return c, err
}

var configKeys = append([]keys.Table{{
	Idle: "embedding_size", // which turns a check off
	Only: map[string]string{"position_embedding_type": `"absolute"`},
}}, encoders.Keys...)
