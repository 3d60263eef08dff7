// Package whisper is the speech recogniser of Radford et al. (2022), with transformers' parameter names.
//
//	model, err := whisper.Load("openai/whisper-tiny")
//	text, err := model.Transcribe("speech.wav")
package whisper

import (
	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Config is what config.json says of the model. The fields after DecoderInner may be left at zero.
type Config struct {
	Mels           int `json:"num_mel_bins"`
	Vocabulary     int `json:"vocab_size"`
	Width          int `json:"d_model"`
	AudioPositions int `json:"max_source_positions"` // in a window; each is two frames of the spectrogram
	TextPositions  int `json:"max_target_positions"`

	EncoderLayers int `json:"encoder_layers"`
	EncoderHeads  int `json:"encoder_attention_heads"`
	EncoderInner  int `json:"encoder_ffn_dim"`
	DecoderLayers int `json:"decoder_layers"`
	DecoderHeads  int `json:"decoder_attention_heads"`
	DecoderInner  int `json:"decoder_ffn_dim"`

	Untied           bool    `json:"-"`       // whether the head has a weight of its own
	Dropout          float64 `json:"dropout"` // of the embeddings and of each branch
	InnerDropout     float64 `json:"activation_dropout"`
	AttentionDropout float64 `json:"attention_dropout"`
	Padding          *int    `json:"pad_token_id"` // whose embedding is not trained
}

// A Model turns speech into text. Several goroutines may transcribe with one at once.
type Model struct {
	Config Config

	Encoder *Encoder `state:"model.encoder"`
	Decoder *Decoder `state:"model.decoder"`
	Head    nn.Layer `state:"proj_out"`

	Beams int // as [Beams], for a call without that option. Load sets it to num_beams, or to 0, which counts as 1

	Tokenizer *tokenizer.Tokenizer `state:"-"` // Load sets this and the next three

	source      *hub.Repo `state:"-"`
	rules       rules
	untrainable error // if its config asks for a way of training that is lacking
	mode        nn.Mode
}

// An Encoder reads a spectrogram.
type Encoder struct {
	Conv1, Conv2 nn.Layer
	Positions    *nn.Embedding `state:"embed_positions"`
	Dropout      nn.Layer
	Layers       blocks.Stack
	Norm         nn.Layer `state:"layer_norm"`
	Hooks        nn.Hooks
}

// A Decoder reads tokens, and attends to what an [Encoder] gave.
type Decoder struct {
	Embedding *nn.Embedding `state:"embed_tokens"`
	Positions *nn.Embedding `state:"embed_positions"`
	Dropout   nn.Layer
	Layers    blocks.Stack
	Norm      nn.Layer `state:"layer_norm"`
	Hooks     nn.Hooks
}

var (
	layerNames = blocks.Names{
		"AttentionNorm": "self_attn_layer_norm", "Attention": "self_attn",
		"CrossNorm": "encoder_attn_layer_norm", "Cross": "encoder_attn", "MLPNorm": "final_layer_norm", "MLP": "",
	}
	attentionNames = blocks.Names{"Query": "q_proj", "Key": "k_proj", "Value": "v_proj", "Output": "out_proj"}
	mlpNames       = blocks.Names{"Hooks": "-", "Up": "fc1", "Activation": "activation_fn", "Dropout": "activation_dropout", "Down": "fc2"}
)

// New returns a model with random weights. It has no tokenizer, so it cannot transcribe.
// It panics if the config makes no sense.
func New(c Config) *Model {
	m := &Model{Config: c}
	m.Encoder = &Encoder{
		Conv1:     nn.NewConv1d(c.Mels, c.Width, 3, nn.Padding(1)),
		Conv2:     nn.NewConv1d(c.Width, c.Width, 3, nn.Padding(1), nn.Stride(2)),
		Positions: nn.NewEmbedding(c.AudioPositions, c.Width), Dropout: nn.NewDropout(c.Dropout), Norm: nn.NewLayerNorm(c.Width),
	}
	for range c.EncoderLayers {
		m.Encoder.Layers = append(m.Encoder.Layers, c.layer(c.attention(c.EncoderHeads, false), c.EncoderInner))
	}
	m.Decoder = &Decoder{
		Embedding: loading.Embedding(nn.NewEmbedding(c.Vocabulary, c.Width).Weight, c.Padding),
		Positions: nn.NewEmbedding(c.TextPositions, c.Width), Dropout: nn.NewDropout(c.Dropout), Norm: nn.NewLayerNorm(c.Width),
	}
	for range c.DecoderLayers {
		l := c.layer(c.attention(c.DecoderHeads, true), c.DecoderInner)
		l.CrossNorm, l.Cross = nn.NewLayerNorm(c.Width), c.attention(c.DecoderHeads, false)
		m.Decoder.Layers = append(m.Decoder.Layers, l)
	}
	if m.Head = (&nn.Linear{Weight: m.Decoder.Embedding.Weight}); c.Untied {
		m.Head = loading.Linear(c.Width, c.Vocabulary, 0.02, false)
	}
	return m
}

func (c Config) layer(attention *blocks.Attention, inner int) *blocks.Layer {
	return &blocks.Layer{
		Names: layerNames, Dropout: nn.NewDropout(c.Dropout),
		AttentionNorm: nn.NewLayerNorm(c.Width), Attention: attention, MLPNorm: nn.NewLayerNorm(c.Width),
		MLP: &blocks.MLP{
			Names: mlpNames, Up: nn.NewLinear(c.Width, inner), Activation: blocks.NewActivation("gelu"),
			Dropout: nn.NewDropout(c.InnerDropout), Down: nn.NewLinear(inner, c.Width),
		},
	}
}

func (c Config) attention(heads int, causal bool) *blocks.Attention {
	loading.Require(heads > 0 && c.Width%heads == 0, "%d heads do not divide a width of %d", heads, c.Width)
	square := func(opts ...nn.Option) *nn.Linear { return nn.NewLinear(c.Width, c.Width, opts...) }
	return &blocks.Attention{
		Names: attentionNames, Heads: heads, Causal: causal, Dropout: c.AttentionDropout,
		Query: square(), Key: square(nn.NoBias()), Value: square(), Output: square(),
	}
}

// Forward maps windows of a spectrogram, (batch, Mels, 2·AudioPositions), to (batch, AudioPositions, Width).
func (e *Encoder) Forward(spectrogram *tensor.Tensor) *tensor.Tensor {
	return e.Hooks.Call(spectrogram, func(x *tensor.Tensor) *tensor.Tensor {
		x = e.Conv2.Forward(e.Conv1.Forward(loading.Narrowed(x, e, e.Positions, e.Norm)).GELU()).GELU().Transpose(1, 2)
		x = e.Dropout.Forward(x.Add(positions(e.Positions, blocks.Pass{}, e.Positions.Weight.Dim(0))))
		return e.Norm.Forward(e.Layers.Forward(x, blocks.Pass{}))
	})
}

// Forward maps tokens, (batch, length), to states, (batch, length, Width). The pass has the encoder's, and may have caches.
func (d *Decoder) Forward(tokens *tensor.Tensor, p blocks.Pass) *tensor.Tensor {
	loading.CheckIDs(tokens, d.Positions.Weight.Dim(0))
	p.Memory = loading.Trainable(p.Memory, d)
	return d.Hooks.Call(tokens, func(tokens *tensor.Tensor) *tensor.Tensor {
		x := loading.Entering(d.Embedding.Forward(tokens), d.activations()).Add(positions(d.Positions, p, tokens.Dim(1)))
		return d.Norm.Forward(d.Layers.Forward(d.Dropout.Forward(x), p))
	})
}

func (d *Decoder) activations() tensor.DType {
	return loading.Activations(d.Embedding.Weight.Device(), d, d.Embedding, d.Norm)
}

// positions returns the embeddings of so many positions from the start of a pass on.
func positions(table *nn.Embedding, p blocks.Pass, count int) *tensor.Tensor {
	switch {
	case nn.HasHooks(table):
		return table.Forward(p.Indices(count, table.Weight.Device()))
	case p.Start == nil:
		return table.Weight.Narrow(0, 0, count)
	}
	return table.Weight.NarrowAt(0, p.Start, count)
}

// Encode maps windows of a spectrogram, (batch, Mels, 2·AudioPositions), to (batch, AudioPositions, Width).
func (m *Model) Encode(spectrogram *tensor.Tensor) *tensor.Tensor {
	loading.Require(m.untrainable == nil || !m.mode.Training(), "%v", m.untrainable)
	return m.Encoder.Forward(spectrogram)
}

// Decode maps tokens, (batch, length), and what Encode gave to the logits of each next token, (batch, length, Vocabulary).
func (m *Model) Decode(tokens, encoded *tensor.Tensor) *tensor.Tensor {
	states := m.Decoder.Forward(tokens, blocks.Pass{Memory: encoded})
	return loading.Widened(m.Head.Forward(loading.Trainable(states, m.Head)))
}

func (m *Model) device() string { return m.Decoder.Embedding.Weight.Device() }
