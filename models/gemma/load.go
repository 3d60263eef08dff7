package gemma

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
// Of a Gemma 3 that also sees images, it reads the part for text. A sliding window does not shrink the cache.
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
	return loading.BuildTied(r.String(), !c.Untied, func(tied bool) *Model {
		c.Untied = !tied
		return New(c)
	}, weights)
}

// configFile is a config.json. Older ones have the settings of RoPE at the top.
type configFile struct {
	Config
	Tied     bool     `json:"tie_word_embeddings"`
	ScoreCap *float64 `json:"attn_logit_softcapping"`
	LogitCap *float64 `json:"final_logit_softcapping"`

	Theta           float64 `json:"rope_theta"`
	LocalTheta      float64 `json:"rope_local_base_freq"`
	OriginalContext int     `json:"original_max_position_embeddings"`

	Window     keys.Count `json:"sliding_window"`
	Period     int        `json:"sliding_window_pattern"` // the last of so many layers sees all
	LayerTypes []string   `json:"layer_types"`
}

var (
	configKeys = []keys.Table{keys.Transformers, keys.Decoder, decoder.WholeHeads, {
		Idle: "rope_parameters rope_scaling", // readRoPE reads them
		Only: map[string]string{"use_bidirectional_attention": "false"},
	}}
	gemma2Keys = keys.Table{Idle: "sliding_window_pattern rope_local_base_freq"}
	gemma3Keys = keys.Table{Idle: `attn_logit_softcapping
		text_config vision_config mm_tokens_per_image boi_token_index boi_token_id eoi_token_index eoi_token_id image_token_index image_token_id`}
)

// withImages is what the config.json of a model that sees images has beside its text_config.
type withImages struct {
	Tied bool `json:"tie_word_embeddings"`
}

func readJSON(r *hub.Repo) (c Config, _ state.Dict, _ error) {
	name, whole, err := keys.Config(r, "gemma2", "gemma3", "gemma3_text")
	config := whole
	if err == nil && name == "gemma3" {
		config, err = whole.Object("text_config")
	}
	if err != nil {
		return c, nil, err
	}
	f, table := configFile{Tied: true, Window: 4096, Period: 6, Theta: 1e6, LocalTheta: 1e4, Config: Config{
		Vocabulary: 262208, Context: 131072, Width: 2304, Inner: 9216, Layers: 26, Heads: 8, KeyHeads: 4, HeadDim: 256, QueryDim: 256,
		Eps: 1e-6, Padding: new(0), QKNorm: true,
	}}, gemma3Keys
	if name == "gemma2" {
		f.Vocabulary, f.Context, f.QKNorm, f.Period, f.Theta, f.ScoreCap, f.LogitCap, table = 256000, 8192, false, 2, 1e4, new(50.0), new(30.0), gemma2Keys
	}
	if err := config.Decode(&f, append(configKeys, table)...); err != nil {
		return c, nil, err
	}
	if name == "gemma3" {
		outer := withImages{Tied: true}
		if err := whole.Decode(&outer, keys.Transformers, keys.Decoder, gemma3Keys); err != nil {
			return c, nil, err
		}
		f.Tied, f.LogitCap = outer.Tied, nil // transformers caps no logits there
	}
	c = f.Config
	c.Untied, c.Eps, c.ScoreCap, c.LogitCap = !f.Tied, loading.Eps(c.Eps), *cmp.Or(f.ScoreCap, new(0.0)), *cmp.Or(f.LogitCap, new(0.0))
	if f.Period < 1 || f.Window < 1 {
		return c, nil, config.Errorf("sliding_window is %d and sliding_window_pattern %d, and both must be positive", f.Window, f.Period)
	}
	if c.Windows, err = decoder.Windows(config, f.LayerTypes, f.Layers, int(f.Window), func(i int) bool { return (i+1)%f.Period != 0 }); err != nil {
		return c, nil, err
	}
	if err := f.readRoPE(config, &c); err != nil {
		return c, nil, err
	}
	weights, err := decoder.Weights(r, textName)
	return c, weights, err
}

func (f *configFile) readRoPE(config keys.File, c *Config) error {
	global := decoder.NewRoPEFile(f.Theta, 1)
	local := global
	var err error
	if f.QKNorm { // Gemma 3 has one for each kind of layer
		var both keys.File
		both, err = config.Object("rope_parameters")
		local = decoder.NewRoPEFile(f.LocalTheta, 1)
		err = cmp.Or(err, both.Decode(&struct{}{}, keys.Table{Idle: "full_attention sliding_attention", Closed: true}),
			global.Read(both, decoder.WholeHeads, "full_attention"), global.Read(config, decoder.WholeHeads, "rope_scaling"),
			local.Read(both, decoder.WholeHeads, "sliding_attention"))
	} else {
		err = global.Read(config, decoder.WholeHeads, "rope_scaling", "rope_parameters")
		global.OriginalContext = cmp.Or(f.OriginalContext, global.OriginalContext)
	}
	c.RoPE, c.LocalRoPE = global.For(f.HeadDim, f.Context), local.For(f.HeadDim, f.Context)
	return err
}

// textName returns our name for a weight of a checkpoint, or "" for one that serves images.
func textName(name string) string {
	if inner := strings.TrimPrefix(name, "model."); strings.HasPrefix(inner, "vision_tower.") || strings.HasPrefix(inner, "multi_modal_projector.") {
		return ""
	}
	return strings.Replace(name, "language_model.", "", 1)
}
