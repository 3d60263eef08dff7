package clip

import (
	"cmp"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/state"
)

// Load returns a pretrained model of transformers in Float32, frozen and in evaluation mode. It is named as for [hub.Open].
func Load(name string) (*Model, error) {
	r, err := hub.Open(name)
	if err != nil {
		return nil, err
	}
	return Read(r)
}

var (
	configKeys = []keys.Table{keys.Transformers, keys.Encoder, {
		Idle: "initializer_factor text_config vision_config text_config_dict vision_config_dict", // the objects are read on their own
	}}
	towerKeys = []keys.Table{keys.Transformers, {
		// The tokenizer has its own special tokens, and the projection of a tower alone is not that of the whole.
		Idle: "initializer_factor projection_dim bos_token_id pad_token_id id2label num_labels problem_type",
		Only: map[string]string{"vision_use_head": "true", "is_causal": "", "is_encoder_decoder": "false"},
	}}
)

// Read is [Load] for a model that is open already.
func Read(r *hub.Repo) (*Model, error) {
	architecture, config, err := keys.Config(r, "clip", "siglip")
	if err != nil {
		return nil, err
	}
	c := Base()
	if architecture == "siglip" {
		c = SigLIPBase()
	}
	tower := func(name string, into any) error {
		object, err := config.Object(name+"_dict", name) // as in transformers, the older name wins
		return cmp.Or(err, object.Decode(into, towerKeys...))
	}
	if err := cmp.Or(config.Decode(&c, configKeys...), tower("vision_config", &c.Vision), tower("text_config", &c.Text)); err != nil {
		return nil, err
	}
	f, err := r.Weights(state.Skip("text_model.embeddings.position_ids", "vision_model.embeddings.position_ids"))
	if err != nil {
		return nil, err
	}
	if f.Tensors["classifier.weight"] != nil { // as under an adapter, the checkpoint may still have what a classifier does without
		if f.Tensors, err = f.Tensors.Select(state.Skip("text_model", "text_projection", "visual_projection", "logit_scale", "logit_bias")); err != nil {
			return nil, err
		}
	}
	return loading.BuildFloat32(r.String(), func() *Model {
		m := New(c)
		if classes := loading.Outputs(f.Tensors, "classifier"); classes > 0 {
			m.ResetClassifier(classes)
		}
		return m
	}, f.Tensors)
}
