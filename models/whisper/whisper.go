// Package whisper is the speech recogniser of Radford et al. (2022), with transformers' parameter names.
//
//	model, err := whisper.Load("openai/whisper-tiny")
//	text, err := model.Transcribe("speech.wav")
package whisper

import (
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

// A Model turns speech into text.
type Model struct {
	Config Config

	encoder encoder        `state:"model.encoder"`
	decoder decoder        `state:"model.decoder"`
	head    *tensor.Tensor `state:"proj_out.weight"`
	projOut nn.Hooks
	drop    *dropouts
	mode    nn.Mode

	// Load sets these, which transcribing needs.
	tokenizer   *tokenizer.Tokenizer
	rules       rules
	untrainable error // if its config asks for a way of training that is lacking
}

type dropouts struct {
	branch, inner *nn.Dropout
	attention     loading.AttentionDropout
}

type encoder struct {
	conv1, conv2   *nn.Conv1d
	embedPositions *nn.Embedding
	layers         []*layer
	layerNorm      *nn.LayerNorm
	hooks          nn.Hooks
}

type decoder struct {
	embedTokens, embedPositions *nn.Embedding
	layers                      []*layer
	layerNorm                   *nn.LayerNorm
	hooks                       nn.Hooks
}

// New returns a model with random weights. It has no tokenizer, so it cannot transcribe.
// It panics if the config makes no sense.
func New(c Config) *Model {
	m := &Model{Config: c, drop: &dropouts{nn.NewDropout(c.Dropout), nn.NewDropout(c.InnerDropout), loading.AttentionDropout{Rate: c.AttentionDropout}}}
	m.encoder = encoder{
		conv1:          nn.NewConv1d(c.Mels, c.Width, 3, nn.Padding(1)),
		conv2:          nn.NewConv1d(c.Width, c.Width, 3, nn.Padding(1), nn.Stride(2)),
		embedPositions: nn.NewEmbedding(c.AudioPositions, c.Width),
		layerNorm:      nn.NewLayerNorm(c.Width),
	}
	for range c.EncoderLayers {
		m.encoder.layers = append(m.encoder.layers, newLayer(c.Width, c.EncoderHeads, c.EncoderInner))
	}
	m.decoder = decoder{
		embedTokens:    loading.Embedding(nn.NewEmbedding(c.Vocabulary, c.Width).Weight, c.Padding),
		embedPositions: nn.NewEmbedding(c.TextPositions, c.Width),
		layerNorm:      nn.NewLayerNorm(c.Width),
	}
	for range c.DecoderLayers {
		l := newLayer(c.Width, c.DecoderHeads, c.DecoderInner)
		l.encoderAttn, l.encoderAttnLayerNorm = newAttention(c.Width, c.DecoderHeads), nn.NewLayerNorm(c.Width)
		m.decoder.layers = append(m.decoder.layers, l)
	}
	if m.head = m.decoder.embedTokens.Weight; c.Untied {
		m.head = loading.Normal(0.02, c.Vocabulary, c.Width)
	}
	return m
}

// Encode maps windows of a spectrogram, (batch, Mels, 2·AudioPositions), to (batch, AudioPositions, Width).
func (m *Model) Encode(spectrogram *tensor.Tensor) *tensor.Tensor {
	loading.Require(m.untrainable == nil || !m.mode.Training(), "%v", m.untrainable)
	return m.encoder.hooks.Call(spectrogram, m.encode)
}

func (m *Model) encode(spectrogram *tensor.Tensor) *tensor.Tensor {
	e, positions := &m.encoder, m.encoder.embedPositions.Weight
	x := e.conv2.Forward(e.conv1.Forward(spectrogram).GELU()).GELU()
	if nn.HasHooks(e.embedPositions) {
		positions = e.embedPositions.Forward(tensor.Arange(positions.Dim(0)).To(x.Device()))
	}
	x = m.drop.branch.Forward(x.Transpose(1, 2).Add(positions))
	attend := func(q, k, v *tensor.Tensor) *tensor.Tensor {
		return tensor.Attention(q, k, v, m.drop.attention.Option())
	}
	for _, l := range e.layers {
		x = l.forward(x, attend, nil, m.drop)
	}
	return e.layerNorm.Forward(x)
}

// Decode maps tokens, (batch, length), and what Encode gave to the logits of each next token, (batch, length, Vocabulary).
func (m *Model) Decode(tokens, encoded *tensor.Tensor) *tensor.Tensor {
	loading.CheckIDs(tokens, m.Config.TextPositions)
	return m.decode(tokens, tensor.New(0).To(tokens.Device()), m.listen(encoded), make([]*nn.KVCache, len(m.decoder.layers)))
}

// listen returns the keys and values that each layer of the decoder finds in the audio.
func (m *Model) listen(encoded *tensor.Tensor) (heard []nn.KVCache) {
	for _, l := range m.decoder.layers {
		a := l.encoderAttn
		heard = append(heard, nn.KVCache{Keys: a.split(a.kProj.Forward(encoded)), Values: a.split(a.vProj.Forward(encoded))})
	}
	return heard
}

// decode returns the logits after the tokens at the positions from start on. said holds the earlier positions.
func (m *Model) decode(tokens, start *tensor.Tensor, heard []nn.KVCache, said []*nn.KVCache) *tensor.Tensor {
	d := &m.decoder
	states := d.hooks.Call(tokens, func(tokens *tensor.Tensor) *tensor.Tensor {
		x := m.drop.branch.Forward(d.embedTokens.Forward(tokens).Cast(tensor.Float32).Add(d.positions(start, tokens.Dim(1))))
		for i, l := range d.layers {
			attend := func(q, k, v *tensor.Tensor) *tensor.Tensor {
				return said[i].Attend(q, k, v, start, m.drop.attention.Option())
			}
			x = l.forward(x, attend, &heard[i], m.drop)
		}
		return d.layerNorm.Forward(x)
	})
	return m.projOut.Call(states, func(x *tensor.Tensor) *tensor.Tensor { return x.Linear(m.head, nil) })
}

// positions returns the embeddings of so many positions from start on.
func (d *decoder) positions(start *tensor.Tensor, count int) *tensor.Tensor {
	if nn.HasHooks(d.embedPositions) {
		return d.embedPositions.Forward(tensor.Arange(count).To(start.Device()).Add(start))
	}
	return d.embedPositions.Weight.NarrowAt(0, start, count)
}

// A layer of the encoder has no encoderAttn.
type layer struct {
	selfAttn, encoderAttn                                   *attention
	selfAttnLayerNorm, encoderAttnLayerNorm, finalLayerNorm *nn.LayerNorm
	fc1, fc2                                                *nn.Linear
	hooks                                                   nn.Hooks
}

func newLayer(width, heads, mlpWidth int) *layer {
	return &layer{
		selfAttn: newAttention(width, heads), selfAttnLayerNorm: nn.NewLayerNorm(width),
		fc1: nn.NewLinear(width, mlpWidth), fc2: nn.NewLinear(mlpWidth, width), finalLayerNorm: nn.NewLayerNorm(width),
	}
}

// forward is given how the layer attends to its own positions and, in the decoder, what it has heard.
func (l *layer) forward(x *tensor.Tensor, attend func(q, k, v *tensor.Tensor) *tensor.Tensor, heard *nn.KVCache, d *dropouts) *tensor.Tensor {
	own, cross, drop := l.selfAttn, l.encoderAttn, d.branch.Forward
	speak := func(x *tensor.Tensor) *tensor.Tensor { return own.merge(attend(own.project(x))) }
	listen := func(x *tensor.Tensor) *tensor.Tensor {
		return cross.merge(tensor.Attention(cross.split(cross.qProj.Forward(x)), heard.Keys, heard.Values, d.attention.Option()))
	}
	return l.hooks.Call(x, func(x *tensor.Tensor) *tensor.Tensor {
		x = x.Add(drop(own.hooks.Call(l.selfAttnLayerNorm.Forward(x), speak)))
		if heard != nil {
			x = x.Add(drop(cross.hooks.Call(l.encoderAttnLayerNorm.Forward(x), listen)))
		}
		return x.Add(drop(l.mlp(x, d.inner)))
	})
}

func (l *layer) mlp(x *tensor.Tensor, drop *nn.Dropout) *tensor.Tensor {
	return l.fc2.Forward(drop.Forward(l.fc1.Forward(l.finalLayerNorm.Forward(x)).GELU()))
}

type attention struct {
	qProj, kProj, vProj, outProj *nn.Linear
	heads                        int
	hooks                        nn.Hooks
}

func newAttention(width, heads int) *attention {
	loading.Require(heads > 0 && width%heads == 0, "%d heads do not divide a width of %d", heads, width)
	square := func(opts ...nn.Option) *nn.Linear { return nn.NewLinear(width, width, opts...) }
	return &attention{qProj: square(), kProj: square(nn.NoBias()), vProj: square(), outProj: square(), heads: heads}
}

func (a *attention) project(x *tensor.Tensor) (q, k, v *tensor.Tensor) {
	return a.split(a.qProj.Forward(x)), a.split(a.kProj.Forward(x)), a.split(a.vProj.Forward(x))
}

// split turns (batch, length, width) into (batch, heads, length, width/heads).
func (a *attention) split(x *tensor.Tensor) *tensor.Tensor {
	return x.Unflatten(2, a.heads, -1).Transpose(1, 2)
}

func (a *attention) merge(x *tensor.Tensor) *tensor.Tensor {
	return a.outProj.Forward(x.Transpose(1, 2).Flatten(2))
}
