package llama

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/state"
)

// Load returns a pretrained model, frozen and in evaluation mode. It is named as for [hub.Open], and may be a GGUF file.
// RoPE scaling may be linear, llama3, yarn, or dynamic within the configured context. A sliding window does not shrink the
// cache.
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
	KeyHeads        keys.Count `json:"num_key_value_heads"`
	Theta           float64    `json:"rope_theta"`
	OriginalContext int        `json:"original_max_position_embeddings"`

	Window     keys.Count `json:"sliding_window"`
	UseWindow  bool       `json:"use_sliding_window"`
	FullLayers int        `json:"max_window_layers"`
	LayerTypes []string   `json:"layer_types"`
}

var configKeys = []keys.Table{keys.Transformers, keys.Decoder, {
	Idle: "pretraining_tp rope_parameters rope_scaling", // readRoPE chooses between the last two
	Only: map[string]string{"partial_rotary_factor": "1"},
}}

// A family has what transformers takes a config.json to mean by the keys that it leaves out, and the keys that only the others read.
type family struct {
	defaults configFile
	keys     keys.Table
}

var families = map[string]family{
	"llama": {
		configFile{Config: Config{Vocabulary: 32000, Context: 2048, Width: 4096, Inner: 11008, Layers: 32, Heads: 32}},
		keys.Table{Idle: "sliding_window use_sliding_window max_window_layers layer_types"},
	},
	"mistral": {
		configFile{Config: Config{Vocabulary: 32000, Context: 131072, Width: 4096, Inner: 14336, Layers: 32, Heads: 32}, KeyHeads: 8, Window: 4096, UseWindow: true},
		keys.Table{Idle: "attention_bias mlp_bias use_sliding_window max_window_layers"},
	},
	"qwen2": {
		configFile{Config: Config{Vocabulary: 151936, Context: 32768, Width: 4096, Inner: 22016, Layers: 32, Heads: 32}, KeyHeads: 32, Window: 4096, FullLayers: 28},
		keys.Table{Idle: "attention_bias mlp_bias"},
	},
}

type ropeFile struct {
	RoPE
	OldType   string  `json:"type"`
	MScale    float64 `json:"mscale"`
	MScaleAll float64 `json:"mscale_all_dim"`
	Truncate  bool    `json:"truncate"`
}

var ropeKeys = keys.Table{
	Idle: "short_factor long_factor", // of longrope, which is refused
	Only: map[string]string{"partial_rotary_factor": "1", "full_attention": "", "sliding_attention": ""},
}

func (f *configFile) readRoPE(config keys.File) (RoPE, error) {
	r := ropeFile{RoPE: RoPE{Theta: f.Theta}, Truncate: true}
	object, err := config.Object("rope_scaling", "rope_parameters")
	if err = cmp.Or(err, object.Decode(&r, ropeKeys)); err != nil {
		return RoPE{}, err
	}
	r.Type, r.OriginalContext, r.exact = cmp.Or(r.Type, r.OldType), cmp.Or(f.OriginalContext, r.OriginalContext), !r.Truncate
	if r.Type == "yarn" && r.Factor == 0 && r.OriginalContext > 0 {
		r.Factor = float64(f.Context) / float64(r.OriginalContext)
	}
	if r.AttentionFactor == 0 && r.MScale != 0 && r.MScaleAll != 0 {
		r.AttentionFactor = r.sharpening(r.MScale) / r.sharpening(r.MScaleAll)
	}
	return r.RoPE, nil
}

// windows returns how far each layer sees.
func (f *configFile) windows(config keys.File) (windows []int, err error) {
	if f.LayerTypes != nil && len(f.LayerTypes) != f.Layers {
		return nil, config.Errorf("layer_types has %d entries for %d layers", len(f.LayerTypes), f.Layers)
	}
	for _, kind := range f.LayerTypes {
		if kind != "full_attention" && kind != "sliding_attention" {
			return nil, config.Errorf("%q in layer_types is not supported", kind)
		}
	}
	for i := 0; f.UseWindow && i < f.Layers; i++ {
		windows = append(windows, 0)
		if f.LayerTypes != nil && f.LayerTypes[i] == "sliding_attention" || f.LayerTypes == nil && i >= f.FullLayers {
			windows[i] = int(f.Window)
		}
	}
	return windows, nil
}

func readJSON(r *hub.Repo) (c Config, _ state.Dict, _ error) {
	name, config, err := keys.Config(r, "llama", "mistral", "qwen2")
	if err != nil {
		return c, nil, err
	}
	file := families[name].defaults
	file.Eps = 1e-6
	if err := config.Decode(&file, append(slices.Clone(configKeys), families[name].keys)...); err != nil {
		return c, nil, err
	}
	c = file.Config
	c.Eps = loading.Eps(c.Eps)
	c.KeyHeads, c.QKVBias = int(file.KeyHeads), c.OutBias || name == "qwen2"
	if c.RoPE, err = file.readRoPE(config); err != nil {
		return c, nil, err
	}
	if c.Windows, err = file.windows(config); err != nil {
		return c, nil, err
	}
	f, err := r.Weights(state.Rename(func(name string) string {
		if strings.HasSuffix(name, ".rotary_emb.inv_freq") { // which old versions of transformers saved
			return ""
		}
		return name
	}))
	if err != nil {
		return c, nil, err
	}
	return c, f.Tensors, nil
}
