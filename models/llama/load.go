package llama

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Load returns a pretrained model, frozen and in evaluation mode. It is named as for [hub.Open], and may be a GGUF file.
func Load(name string) (*Model, error) {
	r, err := hub.Open(name)
	if err != nil {
		return nil, err
	}
	return Read(r)
}

// Read is [Load] for a model that is open already.
func Read(r *hub.Repo) (*Model, error) {
	family, err := r.Architecture("llama", "mistral", "qwen2")
	if err != nil {
		return nil, err
	}
	read := readJSON
	if r.IsGGUF() {
		read = readGGUF
	}
	c, weights, err := read(r, family)
	if err != nil {
		return nil, err
	}
	return loading.Build(r.String(), func() *Model { return New(c) }, weights)
}

// configFile is a config.json. Older ones spell RoPE differently.
type configFile struct {
	Config
	Parameters      *ropeFile `json:"rope_parameters"`
	Scaling         *ropeFile `json:"rope_scaling"`
	Theta           float64   `json:"rope_theta"`
	Rotated         float64   `json:"partial_rotary_factor"`
	OriginalContext int       `json:"original_max_position_embeddings"`

	Window     window   `json:"sliding_window"`
	UseWindow  bool     `json:"use_sliding_window"`
	FullLayers int      `json:"max_window_layers"`
	LayerTypes []string `json:"layer_types"`
	Quantized  *struct {
		Method string `json:"quant_method"`
	} `json:"quantization_config"`
}

// A window that is null is 0, where an int would keep its default.
type window int

func (w *window) UnmarshalJSON(text []byte) error {
	*w = 0
	return json.Unmarshal(text, (*int)(w))
}

type ropeFile struct {
	RoPE
	OldType     string  `json:"type"`
	Rotated     float64 `json:"partial_rotary_factor"`
	MScale      float64 `json:"mscale"`
	MScaleAll   float64 `json:"mscale_all_dim"`
	Truncate    *bool   `json:"truncate"`
	ByLayerType any     `json:"full_attention"`
}

func (f *configFile) rope() (RoPE, error) {
	r := cmp.Or(f.Scaling, f.Parameters, &ropeFile{})
	switch {
	case cmp.Or(r.Rotated, f.Rotated, 1) != 1:
		return RoPE{}, errors.New("a partial_rotary_factor other than 1 is not supported")
	case r.Truncate != nil && !*r.Truncate:
		return RoPE{}, errors.New("RoPE scaling with truncate set to false is not supported")
	case r.ByLayerType != nil:
		return RoPE{}, errors.New("rope_parameters for each type of layer are not supported")
	case r.AttentionFactor == 0 && r.MScale != 0 && r.MScaleAll != 0:
		r.AttentionFactor = r.sharpening(r.MScale) / r.sharpening(r.MScaleAll)
	}
	r.Type, r.Theta, r.OriginalContext = cmp.Or(r.Type, r.OldType), cmp.Or(r.Theta, f.Theta), cmp.Or(f.OriginalContext, r.OriginalContext)
	return r.RoPE, nil
}

// defaults holds what transformers takes a config.json to mean by the fields that it leaves out.
var defaults = map[string]configFile{
	"llama":   {Config: Config{Context: 2048}},
	"mistral": {Config: Config{Context: 131072}, Window: 4096, UseWindow: true},
	"qwen2":   {Config: Config{Context: 32768}, Window: 4096, FullLayers: 28},
}

func readJSON(r *hub.Repo, family string) (Config, state.Dict, error) {
	file := defaults[family]
	if err := r.JSON("config.json", &file); err != nil {
		return Config{}, nil, err
	}
	if file.Quantized != nil {
		return Config{}, nil, fmt.Errorf("%s: weights quantised by %s are not supported; take the float model or a GGUF file", r, file.Quantized.Method)
	}
	c := file.Config
	rope, err := file.rope()
	if err != nil {
		return c, nil, fmt.Errorf("%s: %w", r, err)
	}
	c.RoPE, c.QKVBias = rope, c.OutBias || family == "qwen2"
	for i := 0; file.UseWindow && i < c.Layers; i++ {
		c.Windows = append(c.Windows, 0)
		if i < len(file.LayerTypes) && file.LayerTypes[i] == "sliding_attention" || file.LayerTypes == nil && i >= file.FullLayers {
			c.Windows[i] = int(file.Window)
		}
	}
	f, err := r.Weights(state.Rename(func(name string) string {
		if strings.HasSuffix(name, ".rotary_emb.inv_freq") { // which old versions of transformers saved
			return ""
		}
		return name
	}))
	if err != nil {
		return c, nil, err
	}
	return c, f.Tensors, nil
}

func readGGUF(r *hub.Repo, family string) (Config, state.Dict, error) {
	names := strings.NewReplacer(
		"token_embd.", "model.embed_tokens.", "output_norm.", "model.norm.", "output.", "lm_head.", "blk.", "model.layers.",
		"attn_norm.", "input_layernorm.", "ffn_norm.", "post_attention_layernorm.",
		"attn_q.", "self_attn.q_proj.", "attn_k.", "self_attn.k_proj.", "attn_v.", "self_attn.v_proj.", "attn_output.", "self_attn.o_proj.",
		"ffn_gate.", "mlp.gate_proj.", "ffn_up.", "mlp.up_proj.", "ffn_down.", "mlp.down_proj.")
	f, err := r.Weights(state.Packed(), state.Rename(names.Replace))
	if err != nil {
		return Config{}, nil, err
	}
	weights := f.Tensors
	integer := func(key string) int { n, _ := f.Metadata[family+"."+key].(int); return n }
	number := func(key string) float64 { x, _ := f.Metadata[family+"."+key].(float64); return x }
	has := func(bias string) bool { return weights["model.layers.0."+bias+".bias"] != nil }
	c := Config{
		Context: integer("context_length"), Width: integer("embedding_length"), Inner: integer("feed_forward_length"),
		Layers: integer("block_count"), Heads: integer("attention.head_count"), KeyHeads: integer("attention.head_count_kv"),
		HeadDim: cmp.Or(integer("attention.key_length"), integer("rope.dimension_count")), Eps: number("attention.layer_norm_rms_epsilon"),
		Tied: weights["lm_head.weight"] == nil, QKVBias: has("self_attn.q_proj"), OutBias: has("self_attn.o_proj"), MLPBias: has("mlp.up_proj"),
		RoPE: RoPE{
			Theta: number("rope.freq_base"), Factor: cmp.Or(number("rope.scaling.factor"), number("rope.scale_linear")),
			OriginalContext: integer("rope.scaling.original_context_length"), interleaved: family != "qwen2",
		},
	}
	if rotated := integer("rope.dimension_count"); rotated != 0 && rotated != c.HeadDim {
		return c, nil, fmt.Errorf("%s: rope.dimension_count is %d and a head has %d: rotating part of a head is not supported", r, rotated, c.HeadDim)
	}
	switch kind, _ := f.Metadata[family+".rope.scaling.type"].(string); {
	case kind == "" && c.RoPE.Factor != 0:
		c.RoPE.Type = "linear"
	case kind != "none":
		c.RoPE.Type = kind
	}
	err = tensor.Try(func() {
		if table := weights["model.embed_tokens.weight"]; table != nil {
			c.Vocabulary = table.Dim(0)
		}
		if divisors := weights["rope_freqs.weight"]; divisors != nil {
			c.RoPE.divisors = divisors.Float64s()
			delete(weights, "rope_freqs.weight")
		}
	})
	return c, weights, err
}
