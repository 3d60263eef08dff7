// Package t5 is the encoder-decoder of Raffel et al. (2020), with transformers' parameter names: T5, its version 1.1, Flan-T5 and mT5.
// Package lm generates text with it.
package t5

import (
	"cmp"
	"math"

	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Config is what config.json says of the model. The fields after Layers may be left at zero.
type Config struct {
	Vocabulary int `json:"vocab_size"`
	Width      int `json:"d_model"`
	Inner      int `json:"d_ff"`
	Heads      int `json:"num_heads"`
	HeadDim    int `json:"d_kv"`
	Layers     int `json:"num_layers"`

	DecoderLayers int     `json:"num_decoder_layers"`              // Layers by default
	Buckets       int     `json:"relative_attention_num_buckets"`  // 32 by default
	MaxDistance   int     `json:"relative_attention_max_distance"` // 128 by default
	Activation    string  `json:"dense_act_fn"`                    // "relu" by default
	Gated         bool    `json:"is_gated_act"`
	Eps           float64 `json:"layer_norm_epsilon"` // 1e-6 by default
	Dropout       float64 `json:"dropout_rate"`
	Start         int     `json:"decoder_start_token_id"`
	Untied        bool    `json:"-"` // whether the head has a weight of its own
	Unscaled      bool    `json:"-"` // whether the head's input is not divided by the root of Width
}

// A Model has the parameters of transformers' T5ForConditionalGeneration.
type Model struct {
	Config Config

	Shared           *nn.Embedding
	Encoder, Decoder *Stack
	LMHead           *nn.Linear
}

// A Stack is the encoder or the decoder.
type Stack struct {
	Embedding *nn.Embedding `state:"embed_tokens"`
	Bias      *RelativeBias `state:"block.0.layer.0.SelfAttention.relative_attention_bias"` // of every layer
	Layers    blocks.Stack  `state:"block"`
	Norm      nn.Layer      `state:"final_layer_norm"`
	Dropout   nn.Layer
}

var (
	encoderNames = blocks.Names{
		"AttentionNorm": "layer.0.layer_norm", "Attention": "layer.0.SelfAttention",
		"MLPNorm": "layer.1.layer_norm", "MLP": "layer.1.DenseReluDense",
	}
	decoderNames = blocks.Names{
		"AttentionNorm": "layer.0.layer_norm", "Attention": "layer.0.SelfAttention",
		"CrossNorm": "layer.1.layer_norm", "Cross": "layer.1.EncDecAttention",
		"MLPNorm": "layer.2.layer_norm", "MLP": "layer.2.DenseReluDense",
	}
	attentionNames = blocks.Names{"Query": "q", "Key": "k", "Value": "v", "Output": "o"}
	mlpNames       = blocks.Names{"Up": "wi", "Activation": "act", "Down": "wo"}
	gatedNames     = blocks.Names{"Gate": "wi_0", "Up": "wi_1", "Activation": "act", "Down": "wo"}
)

// context is the most tokens of a source or a target. Relative positions set no limit, but attention takes time as the square.
const context = 1 << 15

// New returns a model with random weights. It panics if the config makes no sense.
func New(c Config) *Model {
	c.DecoderLayers, c.Buckets, c.MaxDistance = cmp.Or(c.DecoderLayers, c.Layers), cmp.Or(c.Buckets, 32), cmp.Or(c.MaxDistance, 128)
	c.Activation, c.Eps = cmp.Or(c.Activation, "relu"), cmp.Or(c.Eps, 1e-6)
	loading.Require(c.Layers > 0 && c.DecoderLayers > 0 && c.Heads > 0, "cannot make %d and %d layers with %d heads", c.Layers, c.DecoderLayers, c.Heads)
	loading.Require(4 <= c.Buckets && c.Buckets/2 < c.MaxDistance && c.MaxDistance <= context, "cannot sort distances up to %d into %d buckets", c.MaxDistance, c.Buckets)
	m := &Model{Config: c, Shared: &nn.Embedding{Weight: loading.Normal(1, c.Vocabulary, c.Width)}}
	m.Encoder, m.Decoder = newStack(c, m.Shared, c.Layers, false), newStack(c, m.Shared, c.DecoderLayers, true)
	if m.LMHead = (&nn.Linear{Weight: m.Shared.Weight}); c.Untied {
		m.LMHead = linear(c.Width, c.Vocabulary, c.Width)
	}
	return m
}

func newStack(c Config, embedding *nn.Embedding, layers int, decodes bool) *Stack {
	norm := func() nn.Layer { return nn.NewRMSNorm(c.Width, nn.Eps(c.Eps)) }
	attention := func(causal bool) *blocks.Attention {
		inner := c.Heads * c.HeadDim
		return &blocks.Attention{ // the queries' first weights stand for the scale
			Names: attentionNames, Heads: c.Heads, Causal: causal, Scale: 1, Dropout: c.Dropout,
			Query: linear(c.Width, inner, c.Width*c.HeadDim), Key: linear(c.Width, inner, c.Width),
			Value: linear(c.Width, inner, c.Width), Output: linear(inner, c.Width, inner),
		}
	}
	s := &Stack{Embedding: embedding, Bias: newRelativeBias(c, decodes), Norm: norm(), Dropout: nn.NewDropout(c.Dropout)}
	for range layers {
		mlp := &blocks.MLP{
			Names: mlpNames, Up: linear(c.Width, c.Inner, c.Width), Activation: blocks.NewActivation(c.Activation),
			Dropout: nn.NewDropout(c.Dropout), Down: linear(c.Inner, c.Width, c.Inner),
		}
		if c.Gated {
			mlp.Names, mlp.Gate = gatedNames, linear(c.Width, c.Inner, c.Width)
		}
		l := &blocks.Layer{Names: encoderNames, AttentionNorm: norm(), Attention: attention(decodes), MLPNorm: norm(), MLP: mlp, Dropout: nn.NewDropout(c.Dropout)}
		if decodes {
			l.Names, l.CrossNorm, l.Cross = decoderNames, norm(), attention(false)
		}
		s.Layers = append(s.Layers, l)
	}
	return s
}

// linear returns a layer whose weights have a variance of 1/fan.
func linear(in, out, fan int) *nn.Linear {
	return loading.Linear(in, out, 1/math.Sqrt(float64(max(fan, 1))), false)
}

// Forward maps ids, (batch, time), to states, (batch, time, Width).
func (s *Stack) Forward(ids *tensor.Tensor, p blocks.Pass) *tensor.Tensor {
	loading.CheckIDs(ids, context)
	keys := ids.Dim(1)
	if p.Caches != nil {
		keys = p.Caches[0].Keys.Dim(2)
	}
	p.Bias = s.Bias.Between(ids.Dim(1), keys, p.Start)
	x := s.Dropout.Forward(s.Embedding.Forward(ids).Cast(s.activations()))
	return s.Dropout.Forward(s.Norm.Forward(s.Layers.Forward(x, p)))
}

func (s *Stack) activations() tensor.DType {
	return loading.LargeActivations(s.Embedding.Weight.Device(), s.Embedding, s.Norm)
}

// Forward returns the logits of each next token of target, (batch, time, Vocabulary). Source and target are ids, (batch, time),
// and the target begins with Config.Start. mask is false or 0 where the source is padding, or nil.
func (m *Model) Forward(source, mask, target *tensor.Tensor) *tensor.Tensor {
	return m.Head(m.Decode(target, blocks.Pass{Memory: m.Encode(source, mask), MemoryMask: mask}))
}

// Encode returns the encoder's last states, (batch, time, Width).
func (m *Model) Encode(source, mask *tensor.Tensor) *tensor.Tensor {
	return m.Encoder.Forward(source, blocks.Pass{Mask: mask})
}

// Remember returns what the decoder's layers make of the encoder's states, for a pass's Remembered.
func (m *Model) Remember(memory *tensor.Tensor) []*nn.KVCache {
	return m.Decoder.Layers.Remember(blocks.Pass{Memory: memory})
}

// Decode returns the decoder's last states. The pass has the encoder's, and may have caches.
func (m *Model) Decode(target *tensor.Tensor, p blocks.Pass) *tensor.Tensor {
	return m.Decoder.Forward(target, p)
}

// Head maps states to logits.
func (m *Model) Head(hidden *tensor.Tensor) *tensor.Tensor {
	if !m.Config.Unscaled {
		hidden = hidden.Mul(1 / math.Sqrt(float64(m.Config.Width)))
	}
	return loading.Widened(m.LMHead.Forward(hidden))
}

// Start returns the id with which a target begins.
func (m *Model) Start() int { return m.Config.Start }

// Context returns the most tokens of a source or a target: 32,768.
func (m *Model) Context() int { return context }

// NewCaches returns a cache for each layer of the decoder, of one sequence.
func (m *Model) NewCaches(capacity int) []*nn.KVCache {
	caches := m.Decoder.Layers.NewCaches(1, m.Config.Heads, capacity, m.Config.HeadDim)
	nn.Cast(caches, m.Decoder.activations())
	nn.To(caches, m.Shared.Weight.Device())
	return caches
}
