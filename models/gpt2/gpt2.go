// Package gpt2 is the language model of "Language Models are Unsupervised Multitask Learners".
// Package lm generates text with it.
package gpt2

import (
	"cmp"
	"math"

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
	blocks    []*block `state:"h"`
	drop      *nn.Dropout
}

type block struct {
	Ln1  *nn.LayerNorm `state:"ln_1"`
	Attn struct {
		CAttn, CProj *nn.Linear
		hooks        nn.Hooks
	}
	Ln2 *nn.LayerNorm `state:"ln_2"`
	MLP struct {
		CFc, CProj *nn.Linear
		act, hooks nn.Hooks
	}

	heads int
	scale float64
	act   nn.Func
	drop  *nn.Dropout
	thin  loading.AttentionDropout
	hooks nn.Hooks
}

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
		b := &block{Ln1: norm(), Ln2: norm(), heads: c.Heads, act: loading.Activation(c.Activation), drop: nn.NewDropout(c.Dropout)}
		b.thin.Rate = c.AttentionDropout
		b.Attn.CAttn, b.Attn.CProj = linear(c.Width, 3*c.Width, std), linear(c.Width, c.Width, residual)
		b.MLP.CFc, b.MLP.CProj = linear(c.Width, c.Inner, std), linear(c.Inner, c.Width, residual)
		if b.scale = 1 / math.Sqrt(float64(c.Width/c.Heads)); c.Unscaled {
			b.scale = 1
		}
		if c.ScaleByLayer {
			b.scale /= float64(i + 1)
		}
		m.blocks = append(m.blocks, b)
	}
	return m
}

// Forward maps token ids (batch, time) to the logits of each next token, (batch, time, vocabulary).
func (m *Model) Forward(ids *tensor.Tensor) *tensor.Tensor {
	return m.Head(m.Hidden(ids, tensor.New(0), make([]*nn.KVCache, len(m.blocks))))
}

// Hidden returns the last states, (batch, time, width), of ids at the positions from start on.
// The caches hold the positions before.
func (m *Model) Hidden(ids, start *tensor.Tensor, caches []*nn.KVCache) *tensor.Tensor {
	loading.CheckIDs(ids, m.Config.Context)
	positions := tensor.Arange(ids.Dim(1)).To(ids.Device()).Add(start.To(ids.Device()))
	x := m.drop.Forward(m.Embedding.Forward(ids).Cast(tensor.Float32).Add(m.Positions.Forward(positions)))
	for i, b := range m.blocks {
		x = b.hooks.Call(x, func(x *tensor.Tensor) *tensor.Tensor { return b.forward(x, start, caches[i]) })
	}
	return m.Norm.Forward(x)
}

func (b *block) forward(x, start *tensor.Tensor, cache *nn.KVCache) *tensor.Tensor {
	x = x.Add(b.Attn.hooks.Call(b.Ln1.Forward(x), func(x *tensor.Tensor) *tensor.Tensor { return b.attend(x, start, cache) }))
	return x.Add(b.MLP.hooks.Call(b.Ln2.Forward(x), b.feedForward))
}

func (b *block) attend(x, start *tensor.Tensor, cache *nn.KVCache) *tensor.Tensor {
	qkv := b.Attn.CAttn.Forward(x).Unflatten(2, 3, b.heads, -1).Permute(2, 0, 3, 1, 4).Unbind(0) // each (batch, heads, time, dim)
	y := cache.Attend(qkv[0], qkv[1], qkv[2], start, tensor.Scale(b.scale), b.thin.Option())
	return b.drop.Forward(b.Attn.CProj.Forward(y.Transpose(1, 2).Flatten(2)))
}

func (b *block) feedForward(x *tensor.Tensor) *tensor.Tensor {
	return b.drop.Forward(b.MLP.CProj.Forward(b.MLP.act.Call(b.MLP.CFc.Forward(x), b.act)))
}

// Head maps states to logits.
func (m *Model) Head(hidden *tensor.Tensor) *tensor.Tensor { return m.LMHead.Forward(hidden) }

// Context returns the most positions that the model takes.
func (m *Model) Context() int { return m.Config.Context }

// NewCaches returns a cache for each layer, of one sequence.
func (m *Model) NewCaches(capacity int) (caches []*nn.KVCache) {
	for range m.blocks {
		caches = append(caches, nn.NewKVCache(1, m.Config.Heads, capacity, m.Config.Width/m.Config.Heads))
	}
	nn.To(caches, m.Embedding.Weight.Device())
	return caches
}
