// Package wav2vec2 is the speech recogniser of Baevski et al. (2020) with a CTC head, with transformers' parameter names.
// Package speech transcribes files with it.
package wav2vec2

import (
	"cmp"

	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Config is what config.json says of the model. The fields after PositionGroups may be left at zero.
type Config struct {
	Vocabulary int `json:"vocab_size"`
	Width      int `json:"hidden_size"`
	Layers     int `json:"num_hidden_layers"`
	Heads      int `json:"num_attention_heads"`
	Inner      int `json:"intermediate_size"`

	Channels       []int `json:"conv_dim"` // this and the next two have one for each convolution of the wave
	Kernels        []int `json:"conv_kernel"`
	Strides        []int `json:"conv_stride"`
	PositionKernel int   `json:"num_conv_pos_embeddings"`
	PositionGroups int   `json:"num_conv_pos_embedding_groups"`

	// The large models have these three otherwise than the base ones.
	ConvBias  bool   `json:"conv_bias"`
	ConvNorm  string `json:"feat_extract_norm"` // "group", the default, after the first convolution, or "layer" after each
	NormFirst bool   `json:"do_stable_layer_norm"`

	Activation     string  `json:"hidden_act"` // this and the next are "gelu" by default
	ConvActivation string  `json:"feat_extract_activation"`
	Eps            float64 `json:"layer_norm_eps"` // 1e-5 by default

	Dropout          float64 `json:"hidden_dropout"`
	InnerDropout     float64 `json:"activation_dropout"`
	AttentionDropout float64 `json:"attention_dropout"`
	FeatureDropout   float64 `json:"feat_proj_dropout"`
	FinalDropout     float64 `json:"final_dropout"`
	LayerDrop        float64 `json:"layerdrop"`
	Masking
}

// A Model gives the logits of a letter, or of none, for each frame of a sound. In the published ones a frame is 20 ms.
type Model struct {
	Config Config

	Convolutions []*Convolution `state:"wav2vec2.feature_extractor.conv_layers"`
	Projection   *Projection    `state:"wav2vec2.feature_projection"`
	Masked       *tensor.Tensor `state:"wav2vec2.masked_spec_embed"` // stands for a hidden frame; nil if Masking hides nothing
	Encoder      *Encoder       `state:"wav2vec2.encoder"`
	Dropout      nn.Layer
	Head         nn.Layer `state:"lm_head"`

	mode nn.Mode
}

// A Convolution is one step from the wave towards its frames.
type Convolution struct {
	Conv       nn.Layer
	Norm       nn.Layer `state:"layer_norm"` // or nil; an nn.LayerNorm is given the channels last
	Activation nn.Layer
	Hooks      nn.Hooks
}

// A Projection gives frames the width of the encoder.
type Projection struct {
	Norm    nn.Layer `state:"layer_norm"`
	Linear  nn.Layer `state:"projection"`
	Dropout nn.Layer
}

// An Encoder is a transformer that learns of positions by a wide convolution.
type Encoder struct {
	Positions  nn.Layer `state:"pos_conv_embed.conv"`
	Activation nn.Layer `state:"pos_conv_embed.activation"`
	Norm       nn.Layer `state:"layer_norm"`
	Dropout    nn.Layer
	Layers     blocks.Stack

	NormLast  bool    // whether Norm comes after the layers, and not before
	LayerDrop float64 // the chance that training skips a layer

	mode nn.Mode
}

var (
	attentionNames = blocks.Names{"Query": "q_proj", "Key": "k_proj", "Value": "v_proj", "Output": "out_proj"}
	mlpNames       = blocks.Names{"Up": "intermediate_dense", "Activation": "intermediate_act_fn", "Dropout": "intermediate_dropout", "Down": "output_dense"}
	layerNames     = blocks.Names{
		"AttentionNorm": "layer_norm", "AttentionPostNorm": "layer_norm", "MLP": "feed_forward", "MLPNorm": "final_layer_norm", "MLPPostNorm": "final_layer_norm",
	}
)

// New returns a model with random weights. It panics if the config makes no sense.
func New(c Config) *Model {
	c.Activation, c.ConvActivation = cmp.Or(c.Activation, "gelu"), cmp.Or(c.ConvActivation, "gelu")
	c.ConvNorm, c.Eps = cmp.Or(c.ConvNorm, "group"), cmp.Or(c.Eps, 1e-5)
	n := len(c.Channels)
	loading.Require(n > 0 && len(c.Kernels) == n && len(c.Strides) == n, "conv_dim, conv_kernel and conv_stride must be of one length, and not empty")
	loading.Require(c.ConvNorm == "group" || c.ConvNorm == "layer", `feat_extract_norm is %q, and must be "group" or "layer"`, c.ConvNorm)
	loading.Require(c.Heads > 0 && c.Width%c.Heads == 0, "%d heads do not divide a width of %d", c.Heads, c.Width)

	m := &Model{Config: c, Dropout: nn.NewDropout(c.FinalDropout), Head: linear(c.Width, c.Vocabulary)}
	for i := range n {
		m.Convolutions = append(m.Convolutions, c.convolution(i))
	}
	m.Projection = &Projection{nn.NewLayerNorm(c.Channels[n-1], nn.Eps(c.Eps)), linear(c.Channels[n-1], c.Width), nn.NewDropout(c.FeatureDropout)}
	if c.TimeShare > 0 || c.FeatureShare > 0 {
		m.Masked = tensor.Rand(c.Width).SetRequiresGrad(true)
	}
	m.Encoder = &Encoder{
		Positions:  nn.NewConv1d(c.Width, c.Width, c.PositionKernel, nn.Padding(c.PositionKernel/2), nn.Groups(c.PositionGroups)).WeightNorm(nn.Dim(2)),
		Activation: blocks.NewActivation(c.ConvActivation), Norm: c.norm(), Dropout: nn.NewDropout(c.Dropout), NormLast: c.NormFirst, LayerDrop: c.LayerDrop,
	}
	for range c.Layers {
		m.Encoder.Layers = append(m.Encoder.Layers, c.layer())
	}
	return m
}

func linear(in, out int) *nn.Linear { return loading.Linear(in, out, 0.02, true) }

func (c Config) norm() nn.Layer { return nn.NewLayerNorm(c.Width, nn.Eps(c.Eps)) }

func (c Config) convolution(i int) *Convolution {
	in, out, opts := 1, c.Channels[i], []nn.Option{nn.Stride(c.Strides[i])}
	if i > 0 {
		in = c.Channels[i-1]
	}
	if !c.ConvBias {
		opts = append(opts, nn.NoBias())
	}
	l := &Convolution{Conv: nn.NewConv1d(in, out, c.Kernels[i], opts...), Activation: blocks.NewActivation(c.ConvActivation)}
	if c.ConvNorm == "layer" {
		l.Norm = nn.NewLayerNorm(out)
	} else if i == 0 {
		l.Norm = nn.NewGroupNorm(out, out)
	}
	return l
}

func (c Config) layer() *blocks.Layer {
	square := func() *nn.Linear { return linear(c.Width, c.Width) }
	l := &blocks.Layer{
		Names: layerNames, Dropout: nn.NewDropout(c.Dropout),
		Attention: &blocks.Attention{
			Names: attentionNames, Heads: c.Heads, Dropout: c.AttentionDropout, Query: square(), Key: square(), Value: square(), Output: square(),
		},
		MLP: &blocks.MLP{
			Names: mlpNames, Up: linear(c.Width, c.Inner), Activation: blocks.NewActivation(c.Activation),
			Dropout: nn.NewDropout(c.InnerDropout), Down: linear(c.Inner, c.Width),
		},
	}
	if c.NormFirst {
		l.AttentionNorm, l.MLPNorm = c.norm(), c.norm()
	} else {
		l.AttentionPostNorm, l.MLPPostNorm = c.norm(), c.norm()
	}
	return l
}

// Forward maps (batch, channels, time) to other channels and a shorter time.
func (l *Convolution) Forward(x *tensor.Tensor) *tensor.Tensor {
	return l.Hooks.Call(x, func(x *tensor.Tensor) *tensor.Tensor {
		x = l.Conv.Forward(x)
		if _, channelsLast := l.Norm.(*nn.LayerNorm); channelsLast {
			x = l.Norm.Forward(x.Transpose(1, 2)).Transpose(1, 2)
		} else if l.Norm != nil {
			x = l.Norm.Forward(x)
		}
		return l.Activation.Forward(x)
	})
}

// Forward maps (batch, frames, channels) to (batch, frames, Width).
func (p *Projection) Forward(x *tensor.Tensor) *tensor.Tensor {
	return p.Dropout.Forward(p.Linear.Forward(p.Norm.Forward(x)))
}

// Forward maps states, (batch, frames, Width), to as many. mask, (batch, frames), is false at padding, or nil.
func (e *Encoder) Forward(x, mask *tensor.Tensor) *tensor.Tensor {
	if mask != nil {
		x = tensor.Where(mask.Unsqueeze(2), x, 0)
	}
	positions := e.Positions.Forward(x.Transpose(1, 2)).Narrow(2, 0, x.Dim(1)) // an even kernel gives one too many
	positions = loading.Narrowed(positions, e, e.Norm)                         // since the factors of its weight are Float32
	if x = x.Add(e.Activation.Forward(positions).Transpose(1, 2)); !e.NormLast {
		x = e.Norm.Forward(x)
	}
	x = e.Dropout.Forward(x)
	for _, l := range e.Layers {
		y := l.Forward(x, blocks.Pass{Mask: mask})
		if e.LayerDrop > 0 && e.mode.Training() {
			y = tensor.Where(tensor.Rand().To(x.Device()).Lt(e.LayerDrop), x, y)
		}
		x = y
	}
	if e.NormLast {
		x = e.Norm.Forward(x)
	}
	return x
}

// Frames returns how many frames the model makes of so many samples.
func (m *Model) Frames(samples int) int {
	for i, kernel := range m.Config.Kernels {
		samples = max(samples-kernel+m.Config.Strides[i], 0) / m.Config.Strides[i]
	}
	return samples
}

// Hidden maps waves, (batch, samples), to the encoder's last states, (batch, frames, Width). lengths, (batch), has the samples
// of each before its padding, or is nil. As in transformers, a model with a group norm hears the padding all the same.
func (m *Model) Hidden(waves, lengths *tensor.Tensor) *tensor.Tensor {
	if waves.Rank() != 2 || m.Frames(waves.Dim(1)) == 0 {
		panic(tensor.Errorf("wav2vec2", "needs waves of (batch, samples) that are long enough for a frame, not %s", tensor.Shape(waves.Shape())))
	}
	x := loading.Narrowed(waves, m, m.Convolutions).Unsqueeze(1)
	for _, l := range m.Convolutions {
		x = l.Forward(x)
	}
	x = m.Projection.Forward(x.Transpose(1, 2))
	var mask *tensor.Tensor
	if lengths != nil {
		for i, kernel := range m.Config.Kernels {
			lengths = lengths.Sub(kernel).FloorDiv(m.Config.Strides[i]).Add(1)
		}
		mask = tensor.Arange(x.Dim(1)).To(x.Device()).Lt(lengths.Unsqueeze(1))
	}
	if m.mode.Training() {
		x = m.Config.hide(x, lengths, m.Masked)
	}
	return m.Encoder.Forward(x, mask)
}

// Logits is [Model.Hidden] and the head: (batch, frames, Vocabulary).
func (m *Model) Logits(waves, lengths *tensor.Tensor) *tensor.Tensor {
	return loading.Widened(m.Head.Forward(m.Dropout.Forward(m.Hidden(waves, lengths))))
}

// Forward is [Model.Logits] for waves that have no padding.
func (m *Model) Forward(waves *tensor.Tensor) *tensor.Tensor { return m.Logits(waves, nil) }
