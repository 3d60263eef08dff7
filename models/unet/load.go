package unet

import (
	"strings"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// file is a Config, with other types for the keys that may be a number or null.
type file struct {
	Config
	Size    keys.List[int] `json:"sample_size"`
	Mid     *string        `json:"mid_block_type"`
	HeadDim keys.Count     `json:"attention_head_dim"`
	Groups  keys.Count     `json:"norm_num_groups"`
}

var configKeys = keys.Table{Only: map[string]string{"_class_name": `"UNet2DModel"`, "quantization_config": ""}}

// oldNames are those that attention had before diffusers 0.17.
var oldNames = strings.NewReplacer(".query.", ".to_q.", ".key.", ".to_k.", ".value.", ".to_v.", ".proj_attn.", ".to_out.0.")

// Read returns the network of a pipeline that [hub.OpenPipeline] has opened, in Float32, frozen and in evaluation mode.
func Read(pipeline *hub.Repo) (*Model, error) {
	r, err := pipeline.Component("unet", "config.json")
	if err != nil {
		return nil, err
	}
	c, err := readConfig(r)
	if err != nil {
		return nil, err
	}
	f, err := r.Weights(state.Rename(oldNames.Replace))
	if err != nil {
		return nil, err
	}
	m, err := loading.Build(r.String(), func() *Model { return New(c) }, f.Tensors)
	if err == nil {
		nn.Cast(m, tensor.Float32)
	}
	return m, err
}

func readConfig(r *hub.Repo) (Config, error) {
	c := Default()
	f := file{Config: c, Mid: new(c.Mid), HeadDim: keys.Count(c.HeadDim), Groups: keys.Count(c.Groups)}
	config, err := keys.Read(r, "config.json")
	if err == nil {
		err = config.Decode(&f, configKeys)
	}
	c = f.Config
	c.Size, c.Mid, c.HeadDim, c.Groups = f.Size, "", int(f.HeadDim), int(f.Groups)
	if len(c.Size) == 1 {
		c.Size = []int{c.Size[0], c.Size[0]}
	}
	if f.Mid != nil {
		c.Mid = *f.Mid
	}
	return c, err
}
