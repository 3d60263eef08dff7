// Package bart is the encoder-decoder of Lewis et al. (2020), with transformers' parameter names. It is also Marian, of the OPUS-MT
// translators, which has fixed positions and no norm after them. Package lm generates text with both.
package bart

import (
	"cmp"
	"math"

	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Config is what config.json says of the model. The fields after DecoderInner may be left at zero.
type Config struct {
	Vocabulary    int `json:"vocab_size"`
	Context       int `json:"max_position_embeddings"`
	Width         int `json:"d_model"`
	EncoderLayers int `json:"encoder_layers"`
	EncoderHeads  int `json:"encoder_attention_heads"`
	EncoderInner  int `json:"encoder_ffn_dim"`
	DecoderLayers int `json:"decoder_layers"`
	DecoderHeads  int `json:"decoder_attention_heads"`
	DecoderInner  int `json:"decoder_ffn_dim"`

	Activation     string `json:"activation_function"` // "gelu" by default
	ScaleEmbedding bool   `json:"scale_embedding"`     // by the root of Width
	Start          int    `json:"decoder_start_token_id"`
	Padding        *int   `json:"pad_token_id"`
	End            int    `json:"-"` // the token whose state a classifier reads

	Marian           bool `json:"-"`
	TargetVocabulary int  `json:"-"` // unless it is 0, the decoder has an embedding of its own, of this size
	Untied           bool `json:"-"` // whether the head has a weight of its own

	Dropout           float64 `json:"dropout"` // of the embeddings and of each branch
	AttentionDropout  float64 `json:"attention_dropout"`
	ActivationDropout float64 `json:"activation_dropout"`
	ClassifierDropout float64 `json:"classifier_dropout"`
	EncoderLayerDrop  float64 `json:"encoder_layerdrop"` // the chance that training skips a layer
	DecoderLayerDrop  float64 `json:"decoder_layerdrop"`
}

// A Body is the encoder and the decoder without a head: transformers' BartModel.
type Body struct {
	Config Config

	Shared           *nn.Embedding // nil if the two have their own
	Encoder, Decoder *Stack
}

// A Model has the parameters of transformers' BartForConditionalGeneration or MarianMTModel.
type Model struct {
	*Body  `state:"model"`
	LMHead *nn.Linear
	Bias   *tensor.Tensor `state:"final_logits_bias"` // (1, vocabulary); it is not trained
}

// A Stack is the encoder or the decoder.
type Stack struct {
	Embedding *nn.Embedding `state:"embed_tokens"`
	Positions *nn.Embedding `state:"embed_positions"`
	Norm      nn.Layer      `state:"layernorm_embedding"` // may be nil
	Dropout   nn.Layer
	Layers    blocks.Stack

	Scale     float64 // of the embedding
	Offset    int     // the row of position 0
	LayerDrop float64

	mode nn.Mode
}

var (
	layerNames = blocks.Names{
		"Attention": "self_attn", "AttentionPostNorm": "self_attn_layer_norm",
		"Cross": "encoder_attn", "CrossPostNorm": "encoder_attn_layer_norm", "MLP": "", "MLPPostNorm": "final_layer_norm",
	}
	attentionNames = blocks.Names{"Query": "q_proj", "Key": "k_proj", "Value": "v_proj", "Output": "out_proj"}
	mlpNames       = blocks.Names{"Hooks": "-", "Up": "fc1", "Activation": "activation_fn", "Dropout": "activation_dropout", "Down": "fc2"}
)

const deviation = 0.02 // of new weights

// New returns a model with random weights. It panics if the config makes no sense.
func New(c Config) *Model {
	body, vocabulary := NewBody(c), cmp.Or(c.TargetVocabulary, c.Vocabulary)
	m := &Model{Body: body, LMHead: &nn.Linear{Weight: body.Decoder.Embedding.Weight}, Bias: tensor.Zeros(1, vocabulary)}
	if c.Untied {
		m.LMHead = loading.Linear(c.Width, vocabulary, deviation, false)
	}
	return m
}

// NewBody is [New] without the head.
func NewBody(c Config) *Body {
	c.Activation = cmp.Or(c.Activation, "gelu")
	table := func(rows int) *nn.Embedding {
		return loading.Embedding(loading.Normal(deviation, rows, c.Width), c.Padding)
	}
	b := &Body{
		Config:  c,
		Encoder: newStack(c, c.EncoderLayers, c.EncoderHeads, c.EncoderInner, false),
		Decoder: newStack(c, c.DecoderLayers, c.DecoderHeads, c.DecoderInner, true),
	}
	b.Encoder.LayerDrop, b.Decoder.LayerDrop = c.EncoderLayerDrop, c.DecoderLayerDrop
	if b.Encoder.Embedding = table(c.Vocabulary); c.TargetVocabulary != 0 {
		b.Decoder.Embedding = table(c.TargetVocabulary)
	} else {
		b.Shared, b.Decoder.Embedding = b.Encoder.Embedding, b.Encoder.Embedding
	}
	return b
}

func newStack(c Config, layers, heads, inner int, decodes bool) *Stack {
	loading.Require(layers > 0 && heads > 0 && c.Width%heads == 0, "cannot make %d layers of width %d with %d heads", layers, c.Width, heads)
	loading.Require(c.Context > 0, "max_position_embeddings cannot be %d", c.Context)
	linear := func(in, out int) *nn.Linear { return loading.Linear(in, out, deviation, true) }
	attention := func(causal bool) *blocks.Attention {
		return &blocks.Attention{
			Names: attentionNames, Heads: heads, Causal: causal, Dropout: c.AttentionDropout,
			Query: linear(c.Width, c.Width), Key: linear(c.Width, c.Width), Value: linear(c.Width, c.Width), Output: linear(c.Width, c.Width),
		}
	}
	s := &Stack{Dropout: nn.NewDropout(c.Dropout), Scale: 1}
	if c.Marian {
		s.Positions = &nn.Embedding{Weight: sinusoids(c.Context, c.Width)}
	} else {
		s.Offset, s.Norm = 2, nn.NewLayerNorm(c.Width) // fairseq kept two rows for padding
		s.Positions = &nn.Embedding{Weight: loading.Normal(deviation, s.Offset+c.Context, c.Width)}
	}
	if c.ScaleEmbedding {
		s.Scale = math.Sqrt(float64(c.Width))
	}
	for range layers {
		l := &blocks.Layer{
			Names: layerNames, Dropout: nn.NewDropout(c.Dropout),
			Attention: attention(decodes), AttentionPostNorm: nn.NewLayerNorm(c.Width), MLPPostNorm: nn.NewLayerNorm(c.Width),
			MLP: &blocks.MLP{
				Names: mlpNames, Up: linear(c.Width, inner), Activation: blocks.NewActivation(c.Activation),
				Dropout: nn.NewDropout(c.ActivationDropout), Down: linear(inner, c.Width),
			},
		}
		if decodes {
			l.Cross, l.CrossPostNorm = attention(false), nn.NewLayerNorm(c.Width)
		}
		s.Layers = append(s.Layers, l)
	}
	return s
}

// sinusoids returns the positions of Vaswani et al. (2017), with all the sines before the cosines.
func sinusoids(positions, width int) *tensor.Tensor {
	loading.Require(0 < width && positions <= 1<<26/width, "cannot make %d positions of width %d", positions, width)
	table, sines := make([]float32, positions*width), (width+1)/2
	for i := range sines {
		period := math.Pow(10000, float64(2*i)/float64(width))
		for at := range positions {
			sin, cos := math.Sincos(float64(at) / period)
			if table[at*width+i] = float32(sin); sines+i < width {
				table[at*width+sines+i] = float32(cos)
			}
		}
	}
	return tensor.New(table, positions, width)
}

// Forward returns the last of [Stack.States].
func (s *Stack) Forward(ids *tensor.Tensor, p blocks.Pass) *tensor.Tensor {
	states := s.States(ids, p)
	return states[len(states)-1]
}

// States returns those of the embeddings, and those after each layer. The ids are (batch, time), or with a Packing (tokens).
func (s *Stack) States(ids *tensor.Tensor, p blocks.Pass) []*tensor.Tensor {
	if p.Packing != nil {
		p.Positions = p.Packing.Positions
	} else {
		loading.CheckIDs(ids, s.Positions.Weight.Dim(0)-s.Offset)
		p.Positions = p.Indices(ids.Dim(1), ids.Device())
	}
	x := loading.Entering(s.Embedding.Forward(ids), s.activations()).Mul(s.Scale).Add(s.Positions.Forward(p.Positions.Add(s.Offset)))
	x = loading.Narrowed(x, s, s.Embedding) // since Marian's positions are computed, in Float32
	if s.Norm != nil {
		x = s.Norm.Forward(x)
	}
	p.Memory = loading.Trainable(p.Memory, s)
	states := []*tensor.Tensor{s.Dropout.Forward(x)}
	for i, l := range s.Layers {
		p.Layer = i
		y := l.Forward(states[i], p)
		if s.LayerDrop != 0 && s.mode.Training() {
			y = tensor.Where(tensor.Rand().To(y.Device()).Lt(s.LayerDrop), states[i], y)
		}
		states = append(states, y)
	}
	return states
}

func (s *Stack) activations() tensor.DType {
	return loading.Activations(s.Embedding.Weight.Device(), s, s.Embedding)
}

// Encode returns the encoder's last states, (batch, time, Width), for ids of (batch, time). mask is false or 0 at padding, or nil.
func (b *Body) Encode(source, mask *tensor.Tensor) *tensor.Tensor {
	return b.Encoder.Forward(source, blocks.Pass{Mask: mask})
}

// Remember returns what the decoder's layers make of the encoder's states, for a pass's Remembered.
func (b *Body) Remember(memory *tensor.Tensor) []*nn.KVCache {
	return b.Decoder.Layers.Remember(blocks.Pass{Memory: loading.Trainable(memory, b.Decoder)})
}

// Decode returns the decoder's last states. The pass has the encoder's, and may have caches.
func (b *Body) Decode(target *tensor.Tensor, p blocks.Pass) *tensor.Tensor {
	return b.Decoder.Forward(target, p)
}

// Start returns the id with which a target begins.
func (b *Body) Start() int { return b.Config.Start }

// Context returns the most tokens of a source or a target.
func (b *Body) Context() int { return b.Config.Context }

// NewCaches returns a cache for each layer of the decoder, of one sequence.
func (b *Body) NewCaches(capacity int) []*nn.KVCache {
	caches := b.Decoder.Layers.NewCaches(1, b.Config.DecoderHeads, capacity, b.Config.Width/b.Config.DecoderHeads)
	nn.Cast(caches, b.Decoder.activations())
	nn.To(caches, b.Decoder.Embedding.Weight.Device())
	return caches
}

// Forward returns the logits of each next token of target, (batch, time, vocabulary), which begins with Config.Start.
// The source and its mask are as for [Body.Encode].
func (m *Model) Forward(source, mask, target *tensor.Tensor) *tensor.Tensor {
	return m.Head(m.Decode(target, blocks.Pass{Memory: m.Encode(source, mask), MemoryMask: mask}))
}

// Head maps states to logits.
func (m *Model) Head(hidden *tensor.Tensor) *tensor.Tensor {
	return loading.Classify(m.LMHead, hidden).Add(m.Bias.Squeeze(0))
}
