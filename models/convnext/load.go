package convnext

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/state"
)

// sizes has the first width of each of timm's sizes, which each stage doubles, and the depths.
var sizes = map[string]struct {
	width  int
	depths []int
}{
	"atto": {40, []int{2, 2, 6, 2}}, "femto": {48, []int{2, 2, 6, 2}}, "pico": {64, []int{2, 2, 6, 2}}, "nano": {80, []int{2, 2, 8, 2}},
	"tiny": {96, []int{3, 3, 9, 3}}, "small": {96, []int{3, 3, 27, 3}}, "base": {128, []int{3, 3, 27, 3}}, "large": {192, []int{3, 3, 27, 3}},
	"xlarge": {256, []int{3, 3, 27, 3}}, "huge": {352, []int{3, 3, 27, 3}},
}

// Architectures returns what transformers and timm call the networks that [Load] takes.
func Architectures() []string {
	names := []string{"convnext", "convnextv2"}
	for _, size := range slices.Sorted(maps.Keys(sizes)) {
		names = append(names, "convnext_"+size, "convnextv2_"+size)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "convnext_huge" || name == "convnextv2_xlarge" })
}

// Load returns a pretrained model of transformers or timm in Float32, frozen and in evaluation mode. It is named as for [hub.Open].
func Load(name string) (*Model, error) {
	r, err := hub.Open(name)
	if err != nil {
		return nil, err
	}
	return Read(r)
}

// Read is [Load] for a model that is open already.
func Read(r *hub.Repo) (*Model, error) {
	architecture, config, err := keys.Config(r, Architectures()...)
	if err != nil {
		return nil, err
	}
	version, size, isTimm := strings.Cut(architecture, "_")
	c := Tiny()
	if c.GRN = version == "convnextv2"; isTimm {
		err = c.readTimm(config, size)
	} else {
		err = c.readTransformers(config)
	}
	if err != nil {
		return nil, err
	}
	var opts []state.Option
	if !isTimm {
		opts = append(opts, loading.Under(c.prefix()))
	}
	f, err := r.Weights(opts...)
	if err != nil {
		return nil, err
	}
	names, _, _ := c.names()
	c.Classes = loading.Outputs(f.Tensors, names["FC"])
	return loading.BuildFloat32(r.String(), func() *Model { return New(c) }, f.Tensors)
}

// configFile is transformers' config.json.
type configFile struct {
	Config
	Stages int `json:"num_stages"`
}

var configKeys = []keys.Table{keys.Transformers, keys.Encoder, {
	Idle:    "image_size out_features out_indices _out_features _out_indices stage_names",
	Aliases: map[string]string{"num_hidden_layers": "num_stages"},
}}

func (c *Config) readTransformers(config keys.File) error {
	c.Eps = 1e-12
	f := configFile{*c, 4}
	if err := config.Decode(&f, configKeys...); err != nil {
		return err
	}
	*c = f.Config
	if c.Eps = loading.Eps(c.Eps); c.GRN {
		c.LayerScale = 0
	}
	if f.Stages != len(c.Widths) {
		return config.Errorf("num_stages is %d, but hidden_sizes has %d", f.Stages, len(c.Widths))
	}
	return nil
}

// timmArgs is what timm's config.json may pass to the network's constructor.
type timmArgs struct {
	Channels   int      `json:"in_chans"`
	Widths     []int    `json:"dims"`
	Depths     []int    `json:"depths"`
	LayerScale *float64 `json:"ls_init_value"`
	DropPath   float64  `json:"drop_path_rate"`
	Dropout    float64  `json:"drop_rate"`
	GRN        bool     `json:"use_grn"`
	ConvMLP    bool     `json:"conv_mlp"`
}

var timmKeys = keys.Table{
	Idle:   "num_classes head_init_scale",
	Only:   map[string]string{"global_pool": `"avg"`, "output_stride": "32", "patch_size": "4", "kernel_sizes": "7", "act_layer": `"gelu"`},
	Closed: true,
}

func (c *Config) readTimm(config keys.File, size string) error {
	w := sizes[size].width
	a := timmArgs{Channels: 3, Widths: []int{w, 2 * w, 4 * w, 8 * w}, Depths: slices.Clone(sizes[size].depths), GRN: c.GRN, ConvMLP: w < 96}
	if !c.GRN {
		a.LayerScale = new(c.LayerScale)
	}
	args, err := config.Object("model_args")
	if err := cmp.Or(err, args.Decode(&a, timmKeys)); err != nil {
		return err
	}
	*c = Config{Channels: a.Channels, PatchSize: 4, Widths: a.Widths, Depths: a.Depths, DropPath: a.DropPath, Dropout: a.Dropout, GRN: a.GRN, ConvMLP: a.ConvMLP, Timm: true}
	if a.LayerScale != nil {
		c.LayerScale = loading.Eps(*a.LayerScale) // timm has a Gamma even for 0
	}
	return nil
}
