package efficientnet

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
)

// Architectures returns what transformers and timm call the networks that [Load] takes.
func Architectures() []string {
	return append([]string{"efficientnet", "mobilenet_v2"}, slices.Sorted(maps.Keys(standards))...)
}

// Load returns a pretrained model of timm or transformers in Float32, frozen and in evaluation mode. It is named as for [hub.Open].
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
	switch {
	case err != nil:
		return nil, err
	case architecture == "efficientnet":
		return readTransformers(r, config, architecture, defaultEfficientNet())
	case architecture == "mobilenet_v2":
		return readTransformers(r, config, architecture, defaultMobileNet())
	}
	return readTimm(r, config, standards[architecture])
}

// timmArgs is what timm's config.json may pass to the network's constructor.
type timmArgs struct {
	Channels int     `json:"in_chans"`
	Width    float64 `json:"channel_multiplier"`
	Depth    float64 `json:"depth_multiplier"`
	Eps      float64 `json:"bn_eps"`
	Momentum float64 `json:"bn_momentum"`
	Dropout  float64 `json:"drop_rate"`
	DropPath float64 `json:"drop_path_rate"`
}

var timmKeys = keys.Table{Idle: "num_classes", Only: map[string]string{"global_pool": `"avg"`, "output_stride": "32"}, Closed: true}

// maxFactor bounds the factors on widths and depths. The largest published is 5.3.
const maxFactor = 100

func isFactor(x float64) bool { return 0 < x && x <= maxFactor }

func readTimm(r *hub.Repo, config keys.File, s scaled) (*Model, error) {
	a := timmArgs{Channels: 3, Width: s.width, Depth: s.depth}
	args, err := config.Object("model_args")
	if err := cmp.Or(err, args.Decode(&a, timmKeys)); err != nil {
		return nil, err
	}
	if !isFactor(a.Width) || !isFactor(a.Depth) || s.mobile && a.Depth != 1 {
		return nil, args.Errorf("a channel_multiplier of %v with a depth_multiplier of %v is not supported", a.Width, a.Depth)
	}
	f, err := r.Weights()
	if err != nil {
		return nil, err
	}
	s.width, s.depth = a.Width, a.Depth
	c := s.config()
	c.Channels, c.Eps, c.Momentum, c.Dropout, c.DropPath = a.Channels, cmp.Or(a.Eps, c.Eps), a.Momentum, a.Dropout, a.DropPath
	c.Head.Hidden, c.Classes = cmp.Or(loading.Outputs(f.Tensors, "conv_head"), c.Head.Hidden), loading.Outputs(f.Tensors, "classifier")
	return loading.BuildFloat32(r.String(), func() *Model { return New(c) }, f.Tensors)
}
