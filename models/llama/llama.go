// Package llama is the language model of "LLaMA: Open and Efficient Foundation Language Models", and
// those that differ little from it: SmolLM2, Qwen2 and Mistral. Package lm generates text with it.
package llama

import (
	"cmp"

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
	layers    []*layer      `state:"model.layers"`
	Norm      *nn.RMSNorm   `state:"model.norm"`
	LMHead    *nn.Linear
}

type layer struct {
	InputLayernorm         *nn.RMSNorm
	SelfAttn               attention
	PostAttentionLayernorm *nn.RMSNorm
	MLP                    mlp
	hooks                  nn.Hooks
}

type attention struct {
	QProj, KProj, VProj, OProj *nn.Linear

	dim, window int
	rotary      *nn.Rotary
	scale       float64
	thin        *loading.AttentionDropout
	hooks       nn.Hooks
}

type mlp struct {
	GateProj, UpProj, DownProj *nn.Linear
	act                        nn.Func
	actFn, hooks               nn.Hooks
}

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
		l := &layer{InputLayernorm: norm(), PostAttentionLayernorm: norm()}
		l.SelfAttn = attention{
			QProj: linear(c.Width, queries, c.QKVBias), KProj: linear(c.Width, keys, c.QKVBias), VProj: linear(c.Width, keys, c.QKVBias),
			OProj: linear(queries, c.Width, c.OutBias), dim: c.HeadDim, rotary: rotary, scale: scale, thin: &loading.AttentionDropout{Rate: c.AttentionDropout},
		}
		if i < len(c.Windows) {
			l.SelfAttn.window = c.Windows[i]
		}
		l.MLP = mlp{
			GateProj: linear(c.Width, c.Inner, c.MLPBias), UpProj: linear(c.Width, c.Inner, c.MLPBias),
			DownProj: linear(c.Inner, c.Width, c.MLPBias), act: loading.Activation(c.Activation),
		}
		m.layers = append(m.layers, l)
	}
	return m
}

// Forward maps token ids (batch, time) to the logits of each next token, (batch, time, vocabulary).
func (m *Model) Forward(ids *tensor.Tensor) *tensor.Tensor {
	return m.Head(m.Hidden(ids, tensor.New(0), make([]*nn.KVCache, len(m.layers))))
}

// Hidden returns the last states, (batch, time, width), of ids at the positions from start on.
// The caches hold the positions before.
func (m *Model) Hidden(ids, start *tensor.Tensor, caches []*nn.KVCache) *tensor.Tensor {
	loading.CheckIDs(ids, m.Config.Context)
	x := m.Embedding.Forward(ids).Cast(tensor.Float32)
	positions := tensor.Arange(x.Dim(1)).To(x.Device()).Add(start.To(x.Device()))
	for i, l := range m.layers {
		x = l.hooks.Call(x, func(x *tensor.Tensor) *tensor.Tensor { return l.forward(x, start, positions, caches[i]) })
	}
	return m.Norm.Forward(x)
}

func (l *layer) forward(x, start, positions *tensor.Tensor, cache *nn.KVCache) *tensor.Tensor {
	attend := func(x *tensor.Tensor) *tensor.Tensor { return l.SelfAttn.forward(x, start, positions, cache) }
	x = x.Add(l.SelfAttn.hooks.Call(l.InputLayernorm.Forward(x), attend))
	return x.Add(l.MLP.hooks.Call(l.PostAttentionLayernorm.Forward(x), l.MLP.forward))
}

func (a *attention) forward(x, start, positions *tensor.Tensor, cache *nn.KVCache) *tensor.Tensor {
	heads := func(l *nn.Linear) *tensor.Tensor { return l.Forward(x).Unflatten(2, -1, a.dim).Transpose(1, 2) } // (batch, heads, time, dim)
	q, k, v := a.rotary.At(heads(a.QProj), positions), a.rotary.At(heads(a.KProj), positions), heads(a.VProj)

	keys := x.Dim(1)
	if cache != nil {
		keys = cache.Keys.Dim(2)
	}
	var recent *tensor.Tensor // (time, keys)
	if 0 < a.window && a.window < keys {
		recent = tensor.Arange(keys).To(x.Device()).Gt(positions.Sub(a.window).Unsqueeze(1))
	}
	y := cache.Attend(q, k, v, start, tensor.Scale(a.scale), tensor.Mask(recent), a.thin.Option())
	return a.OProj.Forward(y.Transpose(1, 2).Flatten(2))
}

func (m *mlp) forward(x *tensor.Tensor) *tensor.Tensor {
	return m.DownProj.Forward(m.actFn.Call(m.GateProj.Forward(x), m.act).Mul(m.UpProj.Forward(x)))
}

// Head maps states to logits.
func (m *Model) Head(hidden *tensor.Tensor) *tensor.Tensor { return m.LMHead.Forward(hidden) }

// Context returns the most positions that the model takes.
func (m *Model) Context() int { return m.Config.Context }

// NewCaches returns a cache for each layer, of one sequence.
func (m *Model) NewCaches(capacity int) (caches []*nn.KVCache) {
	for range m.layers {
		caches = append(caches, nn.NewKVCache(1, m.Config.KeyHeads, capacity, m.Config.HeadDim))
	}
	nn.Shard(caches, 1, m.Embedding.Weight.Device()) // by heads, if the model is on several devices
	return caches
}
