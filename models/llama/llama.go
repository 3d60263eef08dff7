// Package llama is the language model of "LLaMA: Open and Efficient Foundation Language Models", and
// those that differ little from it: SmolLM2, Qwen2 and Mistral. Package lm generates text with it.
package llama

import (
	"cmp"

	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Config is what config.json says of the model. The fields after Heads may be left at zero.
type Config struct {
	Vocabulary int `json:"vocab_size"`
	Context    int `json:"max_position_embeddings"`
	Width      int `json:"hidden_size"`
	Inner      int `json:"intermediate_size"`
	Layers     int `json:"num_hidden_layers"`
	Heads      int `json:"num_attention_heads"`

	KeyHeads   int     `json:"num_key_value_heads"` // Heads by default
	HeadDim    int     `json:"head_dim"`            // Width/Heads by default
	Activation string  `json:"hidden_act"`          // "silu" by default
	Eps        float64 `json:"rms_norm_eps"`        // 1e-6 by default
	Tied       bool    `json:"tie_word_embeddings"`
	QKVBias    bool    `json:"-"`
	OutBias    bool    `json:"attention_bias"`
	MLPBias    bool    `json:"mlp_bias"`
	RoPE       RoPE    `json:"rope_parameters"`
	Windows    []int   `json:"-"` // for each layer, how many positions a query sees; 0 is all

	AttentionDropout float64 `json:"attention_dropout"`
	Padding          *int    `json:"pad_token_id"` // whose embedding is not trained
}

// A Model has the parameter names of transformers' LlamaForCausalLM.
type Model struct {
	Config Config

	Embedding *nn.Embedding `state:"model.embed_tokens"`
	Layers    blocks.Stack  `state:"model.layers"`
	Norm      *nn.RMSNorm   `state:"model.norm"`
	LMHead    *nn.Linear
}

var (
	layerNames     = blocks.Names{"AttentionNorm": "input_layernorm", "Attention": "self_attn", "MLPNorm": "post_attention_layernorm"}
	attentionNames = blocks.Names{"Query": "q_proj", "Key": "k_proj", "Value": "v_proj", "Output": "o_proj"}
	mlpNames       = blocks.Names{"Gate": "gate_proj", "Up": "up_proj", "Activation": "act_fn", "Down": "down_proj"}
)

// New returns a model with the random weights of transformers. It panics if the config makes no sense.
func New(c Config) *Model {
	c.KeyHeads = cmp.Or(c.KeyHeads, c.Heads)
	loading.Require(c.Layers > 0 && c.KeyHeads > 0 && c.Heads > 0 && c.Heads%c.KeyHeads == 0,
		"cannot make %d layers in which %d heads share %d heads of keys", c.Layers, c.Heads, c.KeyHeads)
	c.HeadDim, c.Activation, c.Eps = cmp.Or(c.HeadDim, c.Width/c.Heads), cmp.Or(c.Activation, "silu"), cmp.Or(c.Eps, 1e-6)
	linear := func(in, out int, bias bool) *nn.Linear { return loading.Linear(in, out, 0.02, bias) }
	norm := func() *nn.RMSNorm { return nn.NewRMSNorm(c.Width, nn.Eps(c.Eps)) }

	m := &Model{Config: c, Norm: norm(), LMHead: linear(c.Width, c.Vocabulary, false)}
	table := m.LMHead.Weight
	if !c.Tied {
		table = loading.Normal(0.02, c.Vocabulary, c.Width)
	}
	m.Embedding = loading.Embedding(table, c.Padding)
	rotary, scale := c.RoPE.build(c.HeadDim, c.Context)
	queries, keys := c.Heads*c.HeadDim, c.KeyHeads*c.HeadDim
	for i := range c.Layers {
		attention := &blocks.Attention{
			Names: attentionNames, Heads: c.Heads, KeyHeads: c.KeyHeads, Causal: true, Rotary: rotary, Scale: scale, Dropout: c.AttentionDropout,
			Query: linear(c.Width, queries, c.QKVBias), Key: linear(c.Width, keys, c.QKVBias), Value: linear(c.Width, keys, c.QKVBias),
			Output: linear(queries, c.Width, c.OutBias),
		}
		if i < len(c.Windows) {
			attention.Window = c.Windows[i]
		}
		mlp := &blocks.MLP{
			Names: mlpNames, Gate: linear(c.Width, c.Inner, c.MLPBias), Up: linear(c.Width, c.Inner, c.MLPBias),
			Activation: blocks.NewActivation(c.Activation), Down: linear(c.Inner, c.Width, c.MLPBias),
		}
		m.Layers = append(m.Layers, &blocks.Layer{Names: layerNames, AttentionNorm: norm(), Attention: attention, MLPNorm: norm(), MLP: mlp})
	}
	return m
}

// Forward maps token ids (batch, time) to the logits of each next token, (batch, time, vocabulary).
func (m *Model) Forward(ids *tensor.Tensor) *tensor.Tensor {
	return m.Head(m.Hidden(ids, nil, nil))
}

// Hidden returns the last states, (batch, time, width), of ids at the positions from start on.
// The caches hold the positions before.
func (m *Model) Hidden(ids, start *tensor.Tensor, caches []*nn.KVCache) *tensor.Tensor {
	loading.CheckIDs(ids, m.Config.Context)
	x := m.Embedding.Forward(ids).Cast(tensor.Float32)
	return m.Norm.Forward(m.Layers.Forward(x, blocks.Pass{Start: start, Caches: caches}))
}

// Head maps states to logits.
func (m *Model) Head(hidden *tensor.Tensor) *tensor.Tensor { return m.LMHead.Forward(hidden) }

// Context returns the most positions that the model takes.
func (m *Model) Context() int { return m.Config.Context }

// NewCaches returns a cache for each layer, of one sequence.
func (m *Model) NewCaches(capacity int) []*nn.KVCache {
	caches := m.Layers.NewCaches(1, m.Config.KeyHeads, capacity, m.Config.HeadDim)
	nn.Shard(caches, 1, m.Embedding.Weight.Device()) // by heads, if the model is on several devices
	return caches
}
