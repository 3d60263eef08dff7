package detr

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/models/internal/rename"
	"github.com/tinyrepl/tinyrepl/models/resnet"
	"github.com/tinyrepl/tinyrepl/state"
)

// Load returns a pretrained detector of transformers in Float32, frozen and in evaluation mode. It is named as for [hub.Open].
func Load(name string) (*Model, error) {
	r, err := hub.Open(name)
	if err != nil {
		return nil, err
	}
	return Read(r)
}

// configFile is config.json. Its own keys describe a backbone of timm, unless there is a backbone_config.
type configFile struct {
	Config
	Timm   string `json:"backbone"`
	Dilate bool   `json:"dilation"`
}

var configKeys = []keys.Table{keys.Transformers, {
	// The backbone's objects are read on their own, and its weights tell its channels and its library.
	// The layerdrops do nothing in transformers, and the rest are of the loss.
	Idle: `id2label num_labels problem_type is_encoder_decoder num_channels backbone_config backbone_kwargs use_timm_backbone use_pretrained_backbone
		init_std init_xavier_std encoder_layerdrop decoder_layerdrop class_cost bbox_cost giou_cost
		mask_loss_coefficient dice_loss_coefficient bbox_loss_coefficient giou_loss_coefficient eos_coefficient`,
	Only:    map[string]string{"position_embedding_type": `"sine"`, "is_causal": "false"},
	Aliases: map[string]string{"hidden_size": "d_model", "num_attention_heads": "encoder_attention_heads", "num_hidden_layers": "encoder_layers"},
}}

// backboneFile is a backbone_config, of transformers' ResNet or of timm's. The weights tell its sizes.
type backboneFile struct {
	Timm             string   `json:"backbone"`
	OutputStride     int      `json:"output_stride"`
	StrideFirstStage bool     `json:"downsample_in_first_stage"`
	StrideEarly      bool     `json:"downsample_in_bottleneck"`
	Indices          []int    `json:"out_indices"`
	Stages           []string `json:"out_features"`
}

var backboneKeys = keys.Table{Only: map[string]string{
	"model_type": `"resnet" or "timm_backbone"`, "hidden_act": `"relu"`, "output_stride": "16 or 32", "features_only": "true",
}}

const backbone = "model.backbone.conv_encoder.model."

// Read is [Load] for a model that is open already.
func Read(r *hub.Repo) (*Model, error) {
	_, config, err := keys.Config(r, "detr")
	if err != nil {
		return nil, err
	}
	c := configFile{Config: Base()}
	if err := config.Decode(&c, configKeys...); err != nil {
		return nil, err
	}
	b, err := c.readBackbone(config)
	if err != nil {
		return nil, err
	}
	renamed := false
	f, err := r.Weights(state.Rename(func(name string) string {
		if strings.HasSuffix(name, ".num_batches_tracked") {
			return ""
		}
		if name, within := strings.CutPrefix(name, backbone); within {
			renamed = renamed || strings.HasPrefix(name, "embedder.")
			return backbone + rename.ToTorchvision(name)
		}
		return name
	}))
	if err != nil {
		return nil, err
	}
	if c.Classes = loading.Outputs(f.Tensors, "class_labels_classifier") - 1; c.Classes < 1 {
		return nil, fmt.Errorf("%s has no class_labels_classifier, so it is not a DetrForObjectDetection", r)
	}
	resNet := state.Dict{}
	for name, t := range f.Tensors {
		if name, within := strings.CutPrefix(name, backbone); within {
			resNet[name] = t
		}
	}
	c.Backbone = resnet.ConfigOf(resNet)
	c.Backbone.StrideFirstStage, c.Backbone.StrideEarly, c.Backbone.Dilate = b.StrideFirstStage, b.StrideEarly, b.OutputStride == 16
	return loading.BuildFloat32(r.String(), func() *Model {
		m := New(c.Config)
		m.renamed = renamed
		return m
	}, f.Tensors)
}

// CheckpointName returns the name that one of the model's tensors had in the checkpoint that it was loaded from.
func (m *Model) CheckpointName(name string) string {
	if name, within := strings.CutPrefix(name, backbone); within && m.renamed {
		return backbone + rename.ToTransformers(name)
	}
	return name
}

func (c configFile) readBackbone(config keys.File) (b backboneFile, err error) {
	file, err := config.Object("backbone_config", "backbone_kwargs")
	if !config.Has("backbone_config") {
		if b.Timm = c.Timm; c.Dilate {
			b.OutputStride = 16
		}
	}
	switch err := cmp.Or(err, file.Decode(&b, backboneKeys)); {
	case err != nil:
		return b, err
	case b.Timm != "" && !slices.Contains(loading.ResNets(), b.Timm):
		return b, config.Errorf("the backbone %q is not supported; these are: %s", b.Timm, strings.Join(loading.ResNets(), ", "))
	case len(b.Indices) > 0 && !slices.Contains(b.Indices, 4) && !slices.Contains(b.Indices, -1),
		len(b.Stages) > 0 && !slices.Contains(b.Stages, "stage4") && !slices.Contains(b.Stages, "layer4"):
		return b, file.Errorf("a backbone that stops before its last stage is not supported")
	}
	return b, nil
}
