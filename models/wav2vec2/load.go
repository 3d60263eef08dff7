package wav2vec2

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var configKeys = []keys.Table{keys.Transformers, keys.Encoder, {
	// These belong to pretraining, to other heads, to adapters or to the loss. The tokenizer has the special tokens.
	Idle: `num_codevectors_per_group num_codevector_groups contrastive_logits_temperature num_negatives codevector_dim
		proj_codevector_dim diversity_loss_weight feat_quantizer_dropout use_weighted_layer_sum classifier_proj_size
		tdnn_dim tdnn_kernel tdnn_dilation xvector_output_dim adapter_kernel_size adapter_stride num_adapter_layers output_hidden_size
		ctc_loss_reduction ctc_zero_infinity pad_token_id bos_token_id eos_token_id num_feat_extract_layers`,
	Only: map[string]string{"add_adapter": "false", "adapter_attn_dim": ""},
}}

// Load returns a pretrained Wav2Vec2ForCTC of transformers, frozen and in evaluation mode, named as for [hub.Open].
// Its weights keep their type, and it computes in Float32, or on a GPU in their type if they are halves.
func Load(name string) (*Model, error) {
	r, err := hub.Open(name)
	if err != nil {
		return nil, err
	}
	return Read(r)
}

// Read is [Load] for a model that is open already.
func Read(r *hub.Repo) (*Model, error) {
	_, config, err := keys.Config(r, "wav2vec2")
	c := Config{
		Vocabulary: 32, Width: 768, Layers: 12, Heads: 12, Inner: 3072, PositionKernel: 128, PositionGroups: 16, Eps: 1e-5,
		Channels: slices.Repeat([]int{512}, 7), Kernels: []int{10, 3, 3, 3, 3, 2, 2}, Strides: []int{5, 2, 2, 2, 2, 2, 2},
		Dropout: 0.1, InnerDropout: 0.1, AttentionDropout: 0.1, FinalDropout: 0.1, LayerDrop: 0.1,
		Masking: Masking{Augments: true, TimeShare: 0.05, TimeSpan: 10, TimeFewest: 2, FeatureSpan: 10},
	}
	if err := cmp.Or(err, config.Decode(&c, configKeys...)); err != nil {
		return nil, err
	}
	c.Eps = loading.Eps(c.Eps)
	f, err := r.Weights()
	if err != nil {
		return nil, err
	}
	if f.Tensors["lm_head.weight"] == nil {
		return nil, fmt.Errorf("%s has no CTC head, lm_head; it needs a model that was fine-tuned to recognise speech", r)
	}
	return loading.Build(r.String(), func() *Model { return New(c) }, c.fitted(f.Tensors))
}

// fitted returns a checkpoint's weights as the model has them.
func (c Config) fitted(stored state.Dict) state.Dict {
	const masked = "wav2vec2.masked_spec_embed"
	newer := strings.NewReplacer("conv.weight_g", "conv.parametrizations.weight.original0", "conv.weight_v", "conv.parametrizations.weight.original1")
	weights := state.Dict{}
	for name, w := range stored {
		if name = newer.Replace(name); strings.Contains(name, "parametrizations") {
			w = w.Cast(tensor.Float32) // in which the weight is computed from them
		}
		weights[name] = w
	}
	if c.TimeShare <= 0 && c.FeatureShare <= 0 {
		delete(weights, masked)
	} else if weights[masked] == nil && c.Width > 0 { // only training needs it, and published files lack it
		weights[masked] = tensor.Full(0.5, c.Width)
	}
	return weights
}
