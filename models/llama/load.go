package llama

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/decoder"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/state"
)

// Load returns a pretrained model, frozen and in evaluation mode. It is named as for [hub.Open], and may be a GGUF file.
// RoPE scaling may be linear, llama3, yarn, longrope, or dynamic within the configured context. A sliding window does not shrink the
// cache.
func Load(name string) (*Model, error) {
	r, err := hub.Open(name)
	if err != nil {
		return nil, err
	}
	return Read(r)
}

// Read is [Load] for a model that is open already.
func Read(r *hub.Repo) (*Model, error) {
	read := readJSON
	if r.IsGGUF() {
		read = readGGUF
	}
	c, weights, err := read(r)
	if err != nil {
		return nil, err
	}
	return loading.BuildTied(r.String(), c.Tied, func(tied bool) *Model {
		c.Tied = tied
		return New(c)
	}, weights)
}

// configFile is a config.json. Older ones have the settings of RoPE at the top.
type configFile struct {
	Config
	Experts
	KeyHeads   keys.Count `json:"num_key_value_heads"`
	Dropout    float64    `json:"resid_pdrop"`
	SparseStep int        `json:"decoder_sparse_step"` // the last of so many layers has experts

	Theta           float64 `json:"rope_theta"`
	Part            float64 `json:"partial_rotary_factor"`
	OriginalContext int     `json:"original_max_position_embeddings"`

	Window     keys.Count `json:"sliding_window"`
	UseWindow  bool       `json:"use_sliding_window"`
	FullLayers int        `json:"max_window_layers"`
	LayerTypes []string   `json:"layer_types"`
}

var configKeys = []keys.Table{keys.Transformers, keys.Decoder, {
	// readRoPE chooses between the first two. The last two add to a loss that transformers computes, and change no logit.
	Idle: "rope_parameters rope_scaling pretraining_tp embd_pdrop output_router_logits router_aux_loss_coef",
}}

// A family has what transformers takes a config.json to mean by the keys that it leaves out, and the keys that only the others read.
type family struct {
	defaults configFile
	idle     string
}

const (
	biasKeys       = " attention_bias mlp_bias"
	layerKeys      = " max_window_layers layer_types"
	qwenExpertKeys = " moe_intermediate_size norm_topk_prob mlp_only_layers decoder_sparse_step"
	expertKeys     = qwenExpertKeys + " num_local_experts num_experts_per_tok router_jitter_noise"
)

var families = map[string]family{
	"llama": {
		configFile{Config: Config{Vocabulary: 32000, Context: 2048, Width: 4096, Inner: 11008, Layers: 32, Heads: 32}},
		"resid_pdrop sliding_window use_sliding_window" + layerKeys + expertKeys,
	},
	"mistral": {
		configFile{Config: Config{Vocabulary: 32000, Context: 131072, Width: 4096, Inner: 14336, Layers: 32, Heads: 32}, KeyHeads: 8, Window: 4096, UseWindow: true},
		"resid_pdrop use_sliding_window max_window_layers" + biasKeys + expertKeys,
	},
	"mixtral": {
		configFile{
			Config:  Config{Vocabulary: 32000, Context: 131072, Width: 4096, Inner: 14336, Layers: 32, Heads: 32, Eps: 1e-5},
			Experts: Experts{Count: 8, Chosen: 2, Normalized: true}, KeyHeads: 8, Theta: 1e6, UseWindow: true,
		},
		"resid_pdrop use_sliding_window" + biasKeys + layerKeys + qwenExpertKeys,
	},
	"phi3": {
		configFile{
			Config:          Config{Vocabulary: 32064, Context: 4096, Width: 3072, Inner: 8192, Layers: 32, Heads: 32, Eps: 1e-5, Fused: true},
			OriginalContext: 4096, UseWindow: true,
		},
		"use_sliding_window" + biasKeys + layerKeys + expertKeys,
	},
	"qwen2": {
		configFile{Config: Config{Vocabulary: 151936, Context: 32768, Width: 4096, Inner: 22016, Layers: 32, Heads: 32, QKVBias: true}, KeyHeads: 32, Window: 4096, FullLayers: 28},
		"resid_pdrop" + biasKeys + expertKeys,
	},
	"qwen3": {
		configFile{
			Config:   Config{Vocabulary: 151936, Context: 32768, Width: 4096, Inner: 22016, Layers: 32, Heads: 32, HeadDim: 128, QKNorm: true},
			KeyHeads: 32, Window: 4096, FullLayers: 28,
		},
		"resid_pdrop mlp_bias" + expertKeys,
	},
	"qwen3_moe": {
		configFile{
			Config:  Config{Vocabulary: 151936, Context: 32768, Width: 2048, Inner: 6144, Layers: 24, Heads: 32, QKNorm: true},
			Experts: Experts{Count: 128, Chosen: 8, Size: 768}, KeyHeads: 4, Window: 4096,
		},
		"resid_pdrop mlp_bias router_jitter_noise" + layerKeys,
	},
}

// ropeKeys lets only Phi-3 turn a part of each head.
func (f family) ropeKeys() keys.Table {
	if f.defaults.Fused {
		return keys.Table{}
	}
	return decoder.WholeHeads
}

func (f family) keys() []keys.Table {
	return append(slices.Clone(configKeys), f.ropeKeys(), keys.Table{Idle: f.idle, Aliases: map[string]string{"num_experts": "num_local_experts"}})
}

func (f *configFile) readRoPE(config keys.File, table keys.Table) (RoPE, error) {
	r := decoder.NewRoPEFile(f.Theta, f.Part)
	err := r.Read(config, table, "rope_scaling", "rope_parameters")
	r.Type, r.OriginalContext = cmp.Or(r.Type, r.OldType), cmp.Or(f.OriginalContext, r.OriginalContext)
	if f.Fused && (r.Type == "su" || r.Type == "yarn") { // as Phi-3's first configs called it
		r.Type = "longrope"
	}
	return r.For(cmp.Or(f.HeadDim, f.Width/max(f.Heads, 1)), f.Context), err
}

// checkpointNames turns those of Mixtral's checkpoints into the ones that transformers has once it has loaded them.
var checkpointNames = strings.NewReplacer(".block_sparse_moe.", ".mlp.", ".w1.", ".gate_proj.", ".w3.", ".up_proj.", ".w2.", ".down_proj.")

func readJSON(r *hub.Repo) (c Config, _ state.Dict, _ error) {
	name, config, err := keys.Config(r, slices.Sorted(maps.Keys(families))...)
	if err != nil {
		return c, nil, err
	}
	f := families[name].defaults
	f.Eps, f.Part, f.SparseStep = cmp.Or(f.Eps, 1e-6), 1, 1
	if f.Fused {
		f.Padding = new(32000)
	}
	if err := config.Decode(&f, families[name].keys()...); err != nil {
		return c, nil, err
	}
	if f.SparseStep < 1 {
		return c, nil, config.Errorf("decoder_sparse_step cannot be %d", f.SparseStep)
	}
	c = f.Config
	c.Eps, c.KeyHeads, c.QKVBias, c.Dropout, c.Experts = loading.Eps(c.Eps), int(f.KeyHeads), c.QKVBias || c.OutBias, f.Dropout, f.Experts
	for i := range c.Layers {
		if (i+1)%f.SparseStep != 0 {
			c.Experts.Dense = append(c.Experts.Dense, i)
		}
	}
	if c.RoPE, err = f.readRoPE(config, families[name].ropeKeys()); err != nil {
		return c, nil, err
	}
	if !f.UseWindow {
		f.Window = 0
	}
	if c.Windows, err = decoder.Windows(config, f.LayerTypes, f.Layers, int(f.Window), func(i int) bool { return i >= f.FullLayers }); err != nil {
		return c, nil, err
	}
	weights, err := decoder.Weights(r, checkpointNames.Replace)
	stackExperts(weights, c.Experts.Count)
	return c, weights, err
}
