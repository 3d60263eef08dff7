package modernbert

import (
	"cmp"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/encoders"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
)

type configFile struct {
	Config
	LayerTypes  []string `json:"layer_types"`
	GlobalEvery int      `json:"global_attn_every_n_layers"`
	HeadDim     int      `json:"head_dim"`
	Reach       *int     `json:"sliding_window"`
	LocalBase   *float64 `json:"local_rope_theta"` // null is the global one
}

var configKeys = append([]keys.Table{{
	Idle: `cls_token_id sep_token_id initializer_cutoff_factor deterministic_flash_attn reference_compile
		sparse_prediction sparse_pred_ignore_index rope_parameters`, // the last is read apart
	Only: map[string]string{"rope_scaling": ""},
}}, encoders.Keys...)

var ropeKeys = keys.Table{Only: map[string]string{"rope_type": `"default"`, "type": `"default"`, "partial_rotary_factor": "1"}}

// ReadConfig returns what a model's config.json says.
func ReadConfig(r *hub.Repo) (Config, error) {
	f := configFile{GlobalEvery: 3, LocalBase: new(10000.0), Config: Config{
		Vocabulary: 50368, Context: 8192, Width: 768, Inner: 1152, Layers: 22, Heads: 12,
		Window: 128, GlobalTheta: 160000, Padding: new(50283), DecoderBias: true,
	}}
	_, file, err := keys.Config(r, "modernbert")
	if err = cmp.Or(err, file.Decode(&f, configKeys...)); err != nil {
		return f.Config, err
	}
	if f.HeadDim != 0 && f.HeadDim*f.Heads != f.Width {
		return f.Config, file.Errorf("head_dim is %d, and only hidden_size / num_attention_heads is supported", f.HeadDim)
	}
	if f.LocalTheta = *cmp.Or(f.LocalBase, &f.GlobalTheta); f.Reach != nil {
		f.Window = 2 * *f.Reach
	}
	err = cmp.Or(readTheta(file, "full_attention", &f.GlobalTheta), readTheta(file, "sliding_attention", &f.LocalTheta), f.readLocal(file))
	return f.Config, err
}

// readTheta reads that of one kind of layer, if rope_parameters has it.
func readTheta(file keys.File, kind string, theta *float64) error {
	all, err := file.Object("rope_parameters")
	rope, inner := all.Object(kind)
	return cmp.Or(err, inner, rope.Decode(&struct {
		Theta *float64 `json:"rope_theta"`
	}{theta}, ropeKeys))
}

func (f *configFile) readLocal(file keys.File) error {
	if f.LayerTypes == nil && f.GlobalEvery < 1 {
		return file.Errorf("global_attn_every_n_layers is %d, and must be positive", f.GlobalEvery)
	}
	if f.LayerTypes != nil && len(f.LayerTypes) != f.Layers {
		return file.Errorf("there are %d layer_types for %d layers", len(f.LayerTypes), f.Layers)
	}
	for i := range f.Layers {
		if f.LayerTypes == nil {
			f.Local = append(f.Local, i%f.GlobalEvery != 0)
		} else if kind := f.LayerTypes[i]; kind == "full_attention" || kind == "sliding_attention" {
			f.Local = append(f.Local, kind == "sliding_attention")
		} else {
			return file.Errorf("layer_types has %q, and only full_attention and sliding_attention are supported", kind)
		}
	}
	return nil
}
