// Package gemma is the language model of "Gemma 2: Improving Open Language Models at a Practical Size" and of the
// "Gemma 3 Technical Report", without images. Package lm generates text with it.
package gemma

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
	Context    int `json:"max_position_embeddings"`
	Width      int `json:"hidden_size"`
	Inner      int `json:"intermediate_size"`
	Layers     int `json:"num_hidden_layers"`
	Heads      int `json:"num_attention_heads"`

	Windows   []int       `json:"-"` // for each layer, how many positions a query sees; 0 is all
	RoPE      blocks.RoPE `json:"-"` // of the layers that see all
	LocalRoPE blocks.RoPE `json:"-"` // of the others
	QKNorm    bool        `json:"-"` // as in Gemma 3
	Untied    bool        `json:"-"` // whether the head has a weight of its own

	KeyHeads   int     `json:"num_key_value_heads"`   // Heads by default
	HeadDim    int     `json:"head_dim"`              // Width/Heads by default
	QueryDim   float64 `json:"query_pre_attn_scalar"` // by whose root scores are divided; HeadDim by default
	Activation string  `json:"hidden_activation"`     // "gelu_pytorch_tanh" by default
	Eps        float64 `json:"rms_norm_eps"`          // 1e-6 by default
	ScoreCap   float64 `json:"-"`                     // the soft cap of attention's scores, or 0
	LogitCap   float64 `json:"-"`                     // that of the logits

	AttentionBias    bool    `json:"attention_bias"`
	AttentionDropout float64 `json:"attention_dropout"`
	Padding          *int    `json:"pad_token_id"` // whose embedding is not trained
}

// A Model has the parameter names of transformers' Gemma2ForCausalLM and Gemma3ForCausalLM.
// A hook on Embedding sees the vectors before they are scaled by the root of the width.
type Model struct {
	Config Config

	Embedding *nn.Embedding `state:"model.embed_tokens"`
	Layers    blocks.Stack  `state:"model.layers"`
	Norm      nn.Layer      `state:"model.norm"`
	LMHead    *nn.Linear
}

var (
	layerNames = blocks.Names{
		"AttentionNorm": "input_layernorm", "Attention": "self_attn", "AttentionOut": "post_attention_layernorm",
		"MLPNorm": "pre_feedforward_layernorm", "MLPOut": "post_feedforward_layernorm",
	}
	attentionNames = blocks.Names{"Query": "q_proj", "Key": "k_proj", "Value": "v_proj", "QueryNorm": "q_norm", "KeyNorm": "k_norm", "Output": "o_proj"}
	mlpNames       = blocks.Names{"Gate": "gate_proj", "Up": "up_proj", "Activation": "act_fn", "Down": "down_proj"}
)

// New returns a model with the random weights of transformers. It panics if the config makes no sense.
func New(c Config) *Model {
	c.KeyHeads = cmp.Or(c.KeyHeads, c.Heads)
	loading.RequireHeads(c.Layers, c.Heads, c.KeyHeads)
	c.HeadDim, c.Activation, c.Eps = cmp.Or(c.HeadDim, c.Width/c.Heads), cmp.Or(c.Activation, "gelu_pytorch_tanh"), cmp.Or(c.Eps, 1e-6)
	c.QueryDim = cmp.Or(c.QueryDim, float64(c.HeadDim))
	linear := func(in, out int, bias bool) *nn.Linear { return loading.Linear(in, out, 0.02, bias) }
	norm := func(width int) *Norm { return &Norm{Weight: tensor.Zeros(width).SetRequiresGrad(true), Eps: c.Eps} }

	m := &Model{Config: c}
	m.Embedding, m.LMHead = loading.EmbeddingAndHead(c.Vocabulary, c.Width, !c.Untied, c.Padding)
	m.Norm = norm(c.Width)
	var global, local []*blocks.Attention
	queries, keys := c.Heads*c.HeadDim, c.KeyHeads*c.HeadDim
	for i := range c.Layers {
		a := &blocks.Attention{
			Names: attentionNames, Heads: c.Heads, KeyHeads: c.KeyHeads, Causal: true,
			Scale: 1 / math.Sqrt(c.QueryDim), SoftCap: c.ScoreCap, Dropout: c.AttentionDropout,
			Query: linear(c.Width, queries, c.AttentionBias), Key: linear(c.Width, keys, c.AttentionBias), Value: linear(c.Width, keys, c.AttentionBias),
			Output: linear(queries, c.Width, c.AttentionBias),
		}
		if c.QKNorm {
			a.QueryNorm, a.KeyNorm = norm(c.HeadDim), norm(c.HeadDim)
		}
		if i < len(c.Windows) && c.Windows[i] > 0 {
			a.Window, local = c.Windows[i], append(local, a)
		} else {
			global = append(global, a)
		}
		mlp := &blocks.MLP{
			Names: mlpNames, Gate: linear(c.Width, c.Inner, false), Up: linear(c.Width, c.Inner, false),
			Activation: blocks.NewActivation(c.Activation), Down: linear(c.Inner, c.Width, false),
		}
		m.Layers = append(m.Layers, &blocks.Layer{
			Names: layerNames, AttentionNorm: norm(c.Width), Attention: a, AttentionOut: norm(c.Width), MLPNorm: norm(c.Width), MLP: mlp, MLPOut: norm(c.Width),
		})
	}
	c.RoPE.Install(c.HeadDim, c.Context, global...)
	c.LocalRoPE.Install(c.HeadDim, c.Context, local...)
	return m
}

// A Norm divides the last axis by its root mean square, and multiplies it by 1 + Weight.
type Norm struct {
	Weight *tensor.Tensor
	Eps    float64
	Hooks  nn.Hooks
}

// Forward normalises x.
func (n *Norm) Forward(x *tensor.Tensor) *tensor.Tensor {
	return n.Hooks.Call(x, func(x *tensor.Tensor) *tensor.Tensor {
		wide := max(x.DType(), tensor.Float32)
		return x.Cast(wide).RMSNorm(n.Eps).Mul(n.Weight.Cast(wide).Add(1)).Cast(x.DType())
	})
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
	scale := tensor.Full(math.Sqrt(float64(m.Config.Width))).To(ids.Device())
	return m.Embedding.Forward(ids).Cast(m.activations()).Mul(scale.Cast(m.activations())) // transformers rounds the scale too
}

func (m *Model) activations() tensor.DType {
	return loading.LargeActivations(m.Embedding.Weight.Device(), m.Embedding, m.Norm)
}

// Head maps states to logits, which are Float32 even if the states are halves.
func (m *Model) Head(hidden *tensor.Tensor) *tensor.Tensor {
	logits := loading.Widened(m.LMHead.Forward(hidden))
	if limit := m.Config.LogitCap; limit != 0 {
		return logits.Div(limit).Tanh().Mul(limit)
	}
	return logits
}

// Context returns the most positions that the model takes.
func (m *Model) Context() int { return m.Config.Context }

// NewCaches returns a cache for each layer, of one sequence.
func (m *Model) NewCaches(capacity int) []*nn.KVCache {
	caches := m.Layers.NewCaches(1, m.Config.KeyHeads, capacity, m.Config.HeadDim)
	nn.Cast(caches, m.activations())
	nn.To(caches, m.Embedding.Weight.Device())
	return caches
}
