// Package gpt2 is the language model of "Language Models are Unsupervised Multitask Learners".
// Package lm generates text with it.
package gpt2

import (
	"cmp"
	"math"

	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Config is what config.json says of the model. The fields after Heads may be left at zero.
type Config struct {
	Vocabulary int `json:"vocab_size"`
	Context    int `json:"n_positions"`
	Width      int `json:"n_embd"`
	Layers     int `json:"n_layer"`
	Heads      int `json:"n_head"`

	Inner        int     `json:"n_inner"`             // four times Width by default
	Activation   string  `json:"activation_function"` // "gelu_new" by default
	Eps          float64 `json:"layer_norm_epsilon"`  // 1e-5 by default
	ScaleByLayer bool    `json:"scale_attn_by_inverse_layer_idx"`
	Unscaled     bool    `json:"-"` // whether attention scores are not divided by the root of a head's width
	Untied       bool    `json:"-"` // whether the head has a weight of its own

	Dropout          float64  `json:"resid_pdrop"` // of each branch
	EmbeddingDropout *float64 `json:"embd_pdrop"`  // Dropout by default
	AttentionDropout float64  `json:"attn_pdrop"`
}

// A Model has the parameter names of transformers' GPT2Model. Its matrices are (out, in), as
// those of any nn.Linear are, where that library's are (in, out).
type Model struct {
	Config Config

	Embedding *nn.Embedding `state:"wte"`
	Positions *nn.Embedding `state:"wpe"`
	Norm      *nn.LayerNorm `state:"ln_f"`
	LMHead    *nn.Linear
	Layers    blocks.Stack `state:"h"`
	drop      *nn.Dropout
}

var (
	layerNames     = blocks.Names{"AttentionNorm": "ln_1", "Attention": "attn", "MLPNorm": "ln_2", "Dropout": "drop"}
	attentionNames = blocks.Names{"QKV": "c_attn", "Output": "c_proj"}
	mlpNames       = blocks.Names{"Up": "c_fc", "Activation": "act", "Down": "c_proj"}
)

// New returns a model with the paper's random weights. It panics if the config makes no sense.
func New(c Config) *Model {
	loading.Require(c.Layers > 0 && c.Heads > 0 && c.Width%c.Heads == 0, "cannot make %d layers of width %d with %d heads", c.Layers, c.Width, c.Heads)
	c.Inner, c.Activation, c.Eps = cmp.Or(c.Inner, 4*c.Width), cmp.Or(c.Activation, "gelu_new"), cmp.Or(c.Eps, 1e-5)
	const std = 0.02
	table := func(rows int) *nn.Embedding { return &nn.Embedding{Weight: loading.Normal(std, rows, c.Width)} }
	linear := func(in, out int, std float64) *nn.Linear { return loading.Linear(in, out, std, true) }
	norm := func() *nn.LayerNorm { return nn.NewLayerNorm(c.Width, nn.Eps(c.Eps)) }

	m := &Model{Config: c, Embedding: table(c.Vocabulary), Positions: table(c.Context), Norm: norm(), drop: nn.NewDropout(*cmp.Or(c.EmbeddingDropout, &c.Dropout))}
	m.LMHead = &nn.Linear{Weight: m.Embedding.Weight}
	if c.Untied {
		m.LMHead.Weight = table(c.Vocabulary).Weight
	}
	residual := std / math.Sqrt(float64(2*c.Layers))
	for i := range c.Layers {
		scale := 1 / math.Sqrt(float64(c.Width/c.Heads))
		if c.Unscaled {
			scale = 1
		}
		if c.ScaleByLayer {
			scale /= float64(i + 1)
		}
		m.Layers = append(m.Layers, &blocks.Layer{
			Names: layerNames, AttentionNorm: norm(), MLPNorm: norm(), Dropout: nn.NewDropout(c.Dropout),
			Attention: &blocks.Attention{
				Names: attentionNames, Heads: c.Heads, Causal: true, Scale: scale, Dropout: c.AttentionDropout,
				QKV: linear(c.Width, 3*c.Width, std), Output: linear(c.Width, c.Width, residual),
			},
			MLP: &blocks.MLP{
				Names: mlpNames, Up: linear(c.Width, c.Inner, std), Activation: blocks.NewActivation(c.Activation), Down: linear(c.Inner, c.Width, residual),
			},
		})
	}
	return m
}

// Forward maps token ids (batch, time) to the logits of each next token, (batch, time, vocabulary).
func (m *Model) Forward(ids *tensor.Tensor) *tensor.Tensor {
	return m.Head(m.Hidden(ids, nil, nil))
}

// Hidden returns the last states, (batch, time, width), of ids at the positions from start on. The caches hold the positions before. Both may be nil.
func (m *Model) Hidden(ids, start *tensor.Tensor, caches []*nn.KVCache) *tensor.Tensor {
	p := blocks.Pass{Start: start, Caches: caches}
	return m.Norm.Forward(m.Layers.Forward(m.embed(ids, p), p))
}

// States returns the embeddings and the states after each layer, the last normalised, as transformers' hidden_states.
func (m *Model) States(ids *tensor.Tensor) []*tensor.Tensor {
	states := m.Layers.States(m.embed(ids, blocks.Pass{}), blocks.Pass{})
	return append(states[:len(m.Layers)], m.Norm.Forward(states[len(m.Layers)]))
}

func (m *Model) embed(ids *tensor.Tensor, p blocks.Pass) *tensor.Tensor {
	loading.CheckIDs(ids, m.Config.Context)
	return m.drop.Forward(loading.Entering(m.Embedding.Forward(ids), m.activations()).Add(m.Positions.Forward(p.Indices(ids.Dim(1), ids.Device()))))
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
