package peft

import (
	"slices"
	"strings"
)

// A ModelType is the model_type of a config.json.
type ModelType string

// legacy has the old names that any checkpoint may have, each before its new one.
var legacy = []string{
	".LayerNorm.gamma", ".LayerNorm.weight", ".LayerNorm.beta", ".LayerNorm.bias",
	".weight_g", ".parametrizations.weight.original0", ".weight_v", ".parametrizations.weight.original1",
}

var attention = []string{
	".attention.attention.query.", ".attention.q_proj.", ".attention.attention.key.", ".attention.k_proj.",
	".attention.attention.value.", ".attention.v_proj.", ".attention.output.dense.", ".attention.o_proj.",
}

// renamed has, for the models whose modules transformers 5 names otherwise than their checkpoints do, each old name and its new one.
var renamed = map[ModelType][]string{
	"vit":      slices.Concat(attention, []string{".encoder.layer.", ".layers.", ".intermediate.dense.", ".mlp.fc1.", ".output.dense.", ".mlp.fc2."}),
	"dinov2":   slices.Concat(attention, []string{".mlp.weights_out.", ".mlp.down_proj."}),
	"detr":     {".backbone.conv_encoder.", ".backbone.", ".out_proj.", ".o_proj.", ".mlp.fc", ".mlp.fc", ".fc", ".mlp.fc"},
	"gpt_neox": {".embed_out.", ".lm_head."},
	"gemma3": {
		".language_model.model.", ".model.language_model.", ".language_model.lm_head.", ".lm_head.",
		".model.vision_tower.vision_model.", ".model.vision_tower.", ".vision_tower.vision_model.", ".model.vision_tower.",
	},
}

// Running returns the name that a checkpoint's tensor has in a running model, and so in an adapter. It leaves such a name as it is.
func (t ModelType) Running(name string) string {
	return strings.NewReplacer(slices.Concat(legacy, renamed[t])...).Replace("." + name)[1:]
}

// Finder returns a function that finds a tensor of a model among the names of a checkpoint, or gives "".
// One of the two may lack the other's first part, such as "bert.", since a model with a head loads the checkpoint of one without.
func (t ModelType) Finder(names []string) func(name string) string {
	whole, inner := map[string]string{}, map[string][]string{}
	for _, name := range names {
		_, rest, _ := strings.Cut(t.Running(name), ".")
		whole[t.Running(name)], inner[rest] = name, append(inner[rest], name)
	}
	return func(name string) string {
		name = t.Running(name)
		switch _, rest, _ := strings.Cut(name, "."); {
		case whole[name] != "" || HeadOf(name) != "":
			return whole[name]
		case whole[rest] != "":
			return whole[rest]
		case len(inner[name]) == 1:
			return inner[name][0]
		}
		return ""
	}
}
