// Package llama is the language model of "LLaMA: Open and Efficient Foundation Language Models", and
// those that differ little from it: SmolLM2, Qwen2, Qwen3, Mistral and Phi-3, and the mixtures of experts Mixtral and Qwen3-MoE.
// Package lm generates text with it.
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
	QKNorm     bool    `json:"-"` // whether each head's queries and keys are normalised, as in Qwen3
	Fused      bool    `json:"-"` // whether one matrix gives queries, keys and values, and one the MLP's gate and what that gates, as in Phi-3
	Experts    Experts `json:"-"`

	Dropout          float64 `json:"-"` // of each branch
	AttentionDropout float64 `json:"attention_dropout"`
	Padding          *int    `json:"pad_token_id"` // whose embedding is not trained
}

// RoPE says how positions are encoded.
type RoPE = blocks.RoPE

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
	attentionNames = blocks.Names{
		"Query": "q_proj", "Key": "k_proj", "Value": "v_proj", "QKV": "qkv_proj", "QueryNorm": "q_norm", "KeyNorm": "k_norm", "Output": "o_proj",
	}
	mlpNames      = blocks.Names{"Gate": "gate_proj", "Up": "up_proj", "Activation": "act_fn", "Down": "down_proj"}
	fusedMLPNames = blocks.Names{"GateUp": "gate_up_proj", "Activation": "activation_fn", "Down": "down_proj"}
)

// New returns a model with the random weights of transformers. It panics if the config makes no sense.
func New(c Config) *Model {
	c.KeyHeads, c.Experts.Size = cmp.Or(c.KeyHeads, c.Heads), cmp.Or(c.Experts.Size, c.Inner)
	loading.RequireHeads(c.Layers, c.Heads, c.KeyHeads)
	c.HeadDim, c.Activation, c.Eps = cmp.Or(c.HeadDim, c.Width/c.Heads), cmp.Or(c.Activation, "silu"), cmp.Or(c.Eps, 1e-6)
	m := &Model{Config: c, Norm: c.norm(c.Width)}
	m.Embedding, m.LMHead = loading.EmbeddingAndHead(c.Vocabulary, c.Width, c.Tied, c.Padding)
	var attentions []*blocks.Attention
	for i := range c.Layers {
		attentions = append(attentions, c.attention(i))
		l := &blocks.Layer{Names: layerNames, AttentionNorm: c.norm(c.Width), Attention: attentions[i], MLPNorm: c.norm(c.Width), MLP: c.mlp(i)}
		if c.Dropout != 0 {
			l.Dropout = nn.NewDropout(c.Dropout)
		}
		m.Layers = append(m.Layers, l)
	}
	c.RoPE.Install(c.HeadDim, c.Context, attentions...)
	return m
}

func linear(in, out int, bias bool) *nn.Linear { return loading.Linear(in, out, 0.02, bias) }

func (c Config) norm(width int) *nn.RMSNorm { return nn.NewRMSNorm(width, nn.Eps(c.Eps)) }

func (c Config) attention(layer int) *blocks.Attention {
	a := &blocks.Attention{Names: attentionNames, Heads: c.Heads, KeyHeads: c.KeyHeads, Causal: true, Dropout: c.AttentionDropout}
	queries, keys := c.Heads*c.HeadDim, c.KeyHeads*c.HeadDim
	if c.Fused {
		a.QKV = linear(c.Width, queries+2*keys, c.QKVBias)
	} else {
		a.Query, a.Key, a.Value = linear(c.Width, queries, c.QKVBias), linear(c.Width, keys, c.QKVBias), linear(c.Width, keys, c.QKVBias)
	}
	a.Output = linear(queries, c.Width, c.OutBias)
	if c.QKNorm {
		a.QueryNorm, a.KeyNorm = c.norm(c.HeadDim), c.norm(c.HeadDim)
	}
	if layer < len(c.Windows) {
		a.Window = c.Windows[layer]
	}
	return a
}

func (c Config) mlp(layer int) nn.Layer {
	if c.Experts.isIn(layer) {
		return c.Experts.build(c.Width, c.Activation)
	}
	m := &blocks.MLP{Names: mlpNames, Activation: blocks.NewActivation(c.Activation)}
	if c.Fused {
		m.Names, m.GateUp = fusedMLPNames, linear(c.Width, 2*c.Inner, c.MLPBias)
	} else {
		m.Gate, m.Up = linear(c.Width, c.Inner, c.MLPBias), linear(c.Width, c.Inner, c.MLPBias)
	}
	m.Down = linear(c.Inner, c.Width, c.MLPBias)
	return m
}

// Forward maps token ids (batch, time) to the logits of each next token, (batch, time, vocabulary).
func (m *Model) Forward(ids *tensor.Tensor) *tensor.Tensor { return m.Head(m.Hidden(ids, nil, nil)) }

// Hidden returns the last states, (batch, time, width), of ids at the positions from start on. The caches hold the positions before. Both may be nil.
func (m *Model) Hidden(ids, start *tensor.Tensor, caches []*nn.KVCache) *tensor.Tensor {
	return m.Norm.Forward(m.Layers.Forward(m.embed(ids), blocks.Pass{Start: start, Caches: caches}))
}

// States returns the embeddings and the states after each layer, the last normalised, as transformers' hidden_states.
func (m *Model) States(ids *tensor.Tensor) []*tensor.Tensor {
	states := m.Layers.States(m.embed(ids), blocks.Pass{})
	return append(states[:len(m.Layers)], m.Norm.Forward(states[len(m.Layers)]))
}

func (m *Model) embed(ids *tensor.Tensor) *tensor.Tensor {
	loading.CheckIDs(ids, m.Config.Context)
	return loading.Entering(m.Embedding.Forward(ids), m.activations())
}

func (m *Model) activations() tensor.DType {
	return loading.Activations(m.Embedding.Weight.Device(), m, m.Embedding, m.Norm)
}

// Head maps states to logits, which are Float32 even if the states are halves.
func (m *Model) Head(hidden *tensor.Tensor) *tensor.Tensor {
	return loading.Widened(m.LMHead.Forward(loading.Trainable(hidden, m.LMHead)))
}

// Context returns the most positions that the model takes.
func (m *Model) Context() int { return m.Config.Context }

// NewCaches returns a cache for each layer, of one sequence.
func (m *Model) NewCaches(capacity int) []*nn.KVCache {
	caches := m.Layers.NewCaches(1, m.Config.KeyHeads, capacity, m.Config.HeadDim)
	nn.Cast(caches, m.activations())
	nn.Shard(caches, 1, m.Embedding.Weight.Device()) // by heads, if the model is on several devices
	return caches
}
