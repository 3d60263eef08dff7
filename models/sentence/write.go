package sentence

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/quant"
	"github.com/tinyrepl/tinyrepl/models/encoder"
)

// Files returns the JSON files that give sentence-transformers these modules after an encoder in the top folder,
// and the layers whose weights go with them, both by their paths.
func (m *Modules) Files(e encoder.Encoder) (files, weights map[string]any, err error) {
	model := map[string]any{"model_type": "SentenceTransformer", "prompts": m.Prompts}
	transformer := map[string]any{"max_seq_length": min(m.MaxTokens, e.Info().Context), "do_lower_case": m.lowercase}
	files, weights = map[string]any{modelFileName: model, "sentence_bert_config.json": transformer}, map[string]any{}
	for key, value := range map[string]any{"default_prompt_name": m.DefaultPrompt, "truncate_dim": m.Dimensions, "activation_fn": m.activation, "similarity_fn_name": m.similarity} {
		if value != "" && value != 0 {
			model[key] = value
		}
	}
	modules := []module{{Name: "0", Type: oldPackage + "Transformer"}}
	add := func(kind string, config any) (folder string) {
		i := len(modules)
		folder = fmt.Sprintf("%d_%s", i, kind)
		modules = append(modules, module{i, strconv.Itoa(i), folder, oldPackage + kind})
		files["modules.json"], files[folder+"/config.json"] = modules, config
		return folder
	}
	if m.crossEncoder {
		model["model_type"] = "CrossEncoder"
	}
	if m.crossEncoder && !m.pools {
		files["modules.json"], transformer["transformer_task"] = modules, "sequence-classification"
		return files, weights, nil
	}
	var modes any = m.Pooling
	if strings.Contains(m.Pooling, " ") {
		modes = strings.Fields(m.Pooling)
	}
	add("Pooling", map[string]any{"word_embedding_dimension": e.Info().Width, "pooling_mode": modes, "include_prompt": !m.SkipPrompt})
	for i, layer := range m.Layers {
		switch l := layer.(type) {
		case *Dense:
			shape := quant.Shape(l.Linear.Weight)
			config := map[string]any{"in_features": shape[1], "out_features": shape[0], "bias": l.Linear.Bias != nil, "activation_function": l.Activation}
			if l.AddInput {
				config["use_residual"] = true
			}
			if m.crossEncoder && i == len(m.Layers)-1 {
				config["module_output_name"] = "scores"
			}
			weights[add("Dense", config)+"/model.safetensors"] = l
		case *LayerNorm:
			weights[add("LayerNorm", layerNormFile{l.Norm.Weight.Dim(0)})+"/model.safetensors"] = l
		case *dropout:
			add("Dropout", l)
		case normalize:
			add("Normalize", l)
		default:
			return nil, nil, fmt.Errorf("sentence-transformers has no module for a layer of the type %T", l)
		}
	}
	if m.Normalize {
		add("Normalize", normalize{})
	}
	return files, weights, checkModes(m.Pooling)
}
