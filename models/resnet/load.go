package resnet

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/vfs"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/models/internal/rename"
	"github.com/tinyrepl/tinyrepl/state"
)

// Load returns a pretrained model in Float32, frozen and in evaluation mode. It is one of transformers or
// timm, named as for [hub.Open], or a file of weights under torchvision's names.
func Load(name string) (*Model, error) {
	if info, err := vfs.Stat(name); err == nil && !info.IsDir() {
		return readFile(name)
	}
	r, err := hub.Open(name)
	if err != nil {
		return nil, err
	}
	return Read(r)
}

var configKeys = []keys.Table{keys.Transformers, keys.Encoder, {
	Idle: "out_features out_indices stage_names", // of a backbone
	Only: map[string]string{"hidden_act": `"relu"`},
}}

// timmArgs has what timm's config.json may pass to the network's constructor. The weights tell the idle ones.
var timmArgs = keys.Table{
	Idle:   "layers channels in_chans num_classes zero_init_last",
	Only:   map[string]string{"global_pool": `"avg"`, "output_stride": "32", "drop_rate": "0", "drop_path_rate": "0", "drop_block_rate": "0"},
	Closed: true,
}

// Read is [Load] for a model that is open already.
func Read(r *hub.Repo) (*Model, error) {
	architecture, config, err := keys.Config(r, loading.ResNets()...)
	if err != nil {
		return nil, err
	}
	c := Standard(50)
	if architecture == "resnet" {
		err = config.Decode(&c, configKeys...)
	} else {
		args, bad := config.Object("model_args")
		err = cmp.Or(bad, args.Decode(&struct{}{}, timmArgs))
	}
	if err != nil {
		return nil, err
	}
	f, err := r.Weights(state.Rename(func(name string) string { return rename.ToTorchvision(strings.TrimPrefix(name, "resnet.")) }))
	if err != nil {
		return nil, err
	}
	if architecture != "resnet" {
		c = ConfigOf(f.Tensors)
	}
	return build(r.String(), c, f.Tensors)
}

func build(name string, c Config, weights state.Dict) (*Model, error) {
	c.Classes = loading.Outputs(weights, "fc")
	return loading.BuildFloat32(name, func() *Model { return New(c) }, weights)
}

// readFile finds the network wherever it is in a file, which may be a checkpoint of training.
// One that was saved with the notes of a vision.Model holds its Config.
func readFile(path string) (*Model, error) {
	f, err := state.Open(path)
	if err != nil {
		return nil, err
	}
	const landmark = "layer1.0.bn1.running_mean"
	var prefixes []string
	for _, name := range f.Tensors.Names() {
		if prefix, ok := strings.CutSuffix(name, landmark); ok {
			prefixes = append(prefixes, prefix)
		}
	}
	if len(prefixes) != 1 {
		return nil, fmt.Errorf("%s holds %d ResNets under torchvision's names, not one; name any other model by its folder, such as the one that finetune writes beside its checkpoint", path, len(prefixes))
	}
	weights := state.Dict{}
	for name, t := range f.Tensors {
		if name, ok := strings.CutPrefix(name, prefixes[0]); ok {
			weights[name] = t
		}
	}
	c := ConfigOf(weights)
	if note, ok := f.Metadata["notes.resnet"].(string); ok && json.Unmarshal([]byte(note), &c) != nil {
		return nil, errors.New(path + " is damaged: its note on the network is not valid JSON")
	}
	return build(path, c, weights)
}

// ConfigOf tells a network from the shapes of its weights, which have torchvision's names. It leaves out Classes.
// Weights that do not fit it are for state.Apply to report.
func ConfigOf(weights state.Dict) Config {
	c := Config{Channels: size(weights, "conv1.weight", 1), StemWidth: size(weights, "conv1.weight", 0), Block: "basic"}
	last := "conv2"
	if weights["layer1.0.conv3.weight"] != nil {
		c.Block, last = "bottleneck", "conv3"
	}
	for stage := 1; stage <= 4; stage++ {
		name := func(block int) string { return fmt.Sprintf("layer%d.%d.%s.weight", stage, block, last) }
		depth := 1
		for weights[name(depth)] != nil {
			depth++
		}
		c.Depths, c.Widths = append(c.Depths, depth), append(c.Widths, size(weights, name(0), 0))
	}
	return c
}

// size returns the length of an axis of a weight. If there is none, any length that builds a network will do.
func size(weights state.Dict, name string, axis int) int {
	if t := weights[name]; t != nil && axis < t.Rank() {
		return t.Dim(axis)
	}
	return 4
}
