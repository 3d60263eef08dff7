package deberta

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/encoders"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
)

type configFile struct {
	Config
	Terms       keys.List[string] `json:"pos_att_type"`
	Norm        string            `json:"norm_rel_ebd"`
	HeadDim     int               `json:"attention_head_size"`
	PoolerWidth int               `json:"pooler_hidden_size"`
}

// ReadConfig returns what a model's config.json says.
func ReadConfig(r *hub.Repo) (Config, error) {
	f := configFile{Config: Config{
		Vocabulary: 128100, Context: 512, Width: 1536, Inner: 6144, Layers: 24, Heads: 24,
		Padding: new(0), Absolute: true, Dropout: 0.1, AttentionDropout: 0.1, Legacy: true,
	}}
	_, file, err := keys.Config(r, "deberta-v2")
	switch err = cmp.Or(err, file.Decode(&f, encoders.Keys...)); {
	case err != nil:
	case f.HeadDim != 0 && f.HeadDim*f.Heads != f.Width:
		err = file.Errorf("attention_head_size is %d, and only hidden_size / num_attention_heads is supported", f.HeadDim)
	case f.PoolerWidth != 0 && f.PoolerWidth != f.Width:
		err = file.Errorf("pooler_hidden_size is %d, and only hidden_size is supported", f.PoolerWidth)
	}
	f.ContentToPosition, f.PositionToContent = lists(f.Terms, "c2p"), lists(f.Terms, "p2c")
	f.NormDistances = lists([]string{f.Norm}, "layer_norm")
	return f.Config, err
}

// lists reports whether a word is among some, which may be written as in "p2c|c2p".
func lists(words []string, word string) bool {
	return slices.ContainsFunc(strings.Split(strings.Join(words, "|"), "|"), func(w string) bool { return strings.EqualFold(strings.TrimSpace(w), word) })
}
