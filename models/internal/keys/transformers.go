package keys

import "github.com/tinyrepl/tinyrepl/models/hub"

// Transformers has the keys of config.json that mean the same for every architecture.
var Transformers = Table{
	Idle: `model_type architectures auto_map transformers_version name_or_path
		dtype torch_dtype attn_implementation experts_implementation fusion_config gradient_checkpointing chunk_size_feed_forward
		use_cache return_dict output_attentions output_hidden_states initializer_range label2id task_specific_params`,
	Only: map[string]string{
		"quantization_config": "", "per_layer_config": "", "configuration_files": "", "add_cross_attention": "false",
		"transformers_weights": `"model.safetensors" or "model.safetensors.index.json"`,
	},
}

// Decoder has those of a network that predicts each next token. Package generation reads its special tokens.
var Decoder = Table{
	Idle: "bos_token_id eos_token_id id2label num_labels problem_type",
	Only: map[string]string{"is_causal": "true", "is_encoder_decoder": "false"},
}

// Encoder has those of a network that sees its whole input. The package of its task reads the labels.
var Encoder = Table{
	Idle: "id2label num_labels problem_type",
	Only: map[string]string{"is_causal": "false", "is_encoder_decoder": "false"},
}

// Config returns which of the known architectures a model has, and its config.json.
func Config(r *hub.Repo, known ...string) (architecture string, config File, err error) {
	architecture, err = r.Architecture(known...)
	if err == nil {
		config, err = Read(r, "config.json")
	}
	return architecture, config, err
}

// Processor returns the settings of an image processor or a feature extractor: the first of the parts
// that processor_config.json has, or else preprocessor_config.json.
func Processor(r *hub.Repo, parts ...string) (File, error) {
	f, err := Optional(r, "processor_config.json")
	if err == nil {
		f, err = f.Object(parts...)
	}
	if err != nil || f.Exists() {
		return f, err
	}
	return Read(r, "preprocessor_config.json")
}
