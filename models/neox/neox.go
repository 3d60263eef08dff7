// Package neox is the language model of "GPT-NeoX-20B: An Open-Source Autoregressive Language Model", and so of Pythia.
// Package lm generates text with it.
package neox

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

	Parallel      bool        `json:"use_parallel_residual"`
	AttentionBias bool        `json:"attention_bias"`
	RoPE          blocks.RoPE `json:"-"`
	Activation    string      `json:"hidden_act"`     // "gelu" by default
	Eps           float64     `json:"layer_norm_eps"` // 1e-5 by default
	Tied          bool        `json:"tie_word_embeddings"`

	Dropout          float64 `json:"hidden_dropout"` // of the embeddings and of each branch
	AttentionDropout float64 `json:"attention_dropout"`
}

// A Model has the parameter names of transformers' GPTNeoXForCausalLM. A checkpoint's embed_out is lm_head in both.
type Model struct {
	Config Config

	Embedding *nn.Embedding `state:"gpt_neox.embed_in"`
	Dropout   nn.Layer      `state:"gpt_neox.emb_dropout"`
	Layers    blocks.Stack  `state:"gpt_neox.layers"`
	Norm      nn.Layer      `state:"gpt_neox.final_layer_norm"`
	LMHead    *nn.Linear
}

var (
	layerNames     = blocks.Names{"AttentionNorm": "input_layernorm", "MLPNorm": "post_attention_layernorm"}
	attentionNames = blocks.Names{"QKV": "query_key_value", "Output": "dense"}
	mlpNames       = blocks.Names{"Up": "dense_h_to_4h", "Activation": "act", "Down": "dense_4h_to_h"}
)

// New returns a model with the random weights of transformers. It panics if the config makes no sense.
func New(c Config) *Model {
	loading.Require(c.Layers > 0 && c.Heads > 0 && c.Width%c.Heads == 0, "cannot make %d layers of width %d with %d heads", c.Layers, c.Width, c.Heads)
	c.Activation, c.Eps = cmp.Or(c.Activation, "gelu"), cmp.Or(c.Eps, 1e-5)
	linear := func(in, out int, bias bool) *nn.Linear { return loading.Linear(in, out, 0.02, bias) }
	norm := func() *nn.LayerNorm { return nn.NewLayerNorm(c.Width, nn.Eps(c.Eps)) }

	m := &Model{Config: c, Dropout: nn.NewDropout(c.Dropout), Norm: norm()}
	m.Embedding, m.LMHead = loading.EmbeddingAndHead(c.Vocabulary, c.Width, c.Tied, nil)
	var attentions []*blocks.Attention
	for range c.Layers {
		a := &blocks.Attention{
			Names: attentionNames, Heads: c.Heads, Causal: true, ByHead: true, Dropout: c.AttentionDropout,
			QKV: linear(c.Width, 3*c.Width, c.AttentionBias), Output: linear(c.Width, c.Width, c.AttentionBias),
		}
		mlp := &blocks.MLP{Names: mlpNames, Up: linear(c.Width, c.Inner, true), Activation: blocks.NewActivation(c.Activation), Down: linear(c.Inner, c.Width, true)}
		attentions, m.Layers = append(attentions, a), append(m.Layers, &blocks.Layer{
			Names: layerNames, Parallel: c.Parallel, AttentionNorm: norm(), Attention: a, MLPNorm: norm(), MLP: mlp, Dropout: nn.NewDropout(c.Dropout),
		})
	}
	c.RoPE.Install(c.Width/c.Heads, c.Context, attentions...)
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
	return m.Dropout.Forward(loading.Entering(m.Embedding.Forward(ids), m.activations()))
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
	caches := m.Layers.NewCaches(1, m.Config.Heads, capacity, m.Config.Width/m.Config.Heads)
	nn.Cast(caches, m.activations())
	nn.To(caches, m.Embedding.Weight.Device())
	return caches
}
