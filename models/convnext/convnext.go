// Package convnext is ConvNeXt of Liu et al. (2022) and ConvNeXt V2 of Woo et al. (2023), with the parameter names of transformers or timm.
// Package vision adds the preprocessing and the labels that go with pretrained weights.
package convnext

import (
	"cmp"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Config describes a network, in the terms of transformers' config.json. The fields after Depths may be left at zero.
type Config struct {
	Channels  int   `json:"num_channels"` // of an image
	PatchSize int   `json:"patch_size"`
	Widths    []int `json:"hidden_sizes"` // channels in each stage
	Depths    []int `json:"depths"`       // blocks in each stage

	Classes    int     `json:"num_labels"`             // 0 for no classifier
	Activation string  `json:"hidden_act"`             // "gelu" by default
	Eps        float64 `json:"layer_norm_eps"`         // of the last norm; by default 1e-6, as of the others
	LayerScale float64 `json:"layer_scale_init_value"` // the first value of each Gamma, or 0 for none
	DropPath   float64 `json:"drop_path_rate"`         // of the last block; it grows from 0 in the first
	Dropout    float64 `json:"-"`                      // before the classifier
	GRN        bool    `json:"-"`                      // makes it V2
	ConvMLP    bool    `json:"-"`                      // 1×1 convolutions stand for the linear layers, as in timm's smallest models
	Timm       bool    `json:"-"`                      // the parameters have timm's names, and not transformers'
}

// Tiny returns ConvNeXt-T, for ImageNet.
func Tiny() Config {
	return Config{Channels: 3, PatchSize: 4, Widths: []int{96, 192, 384, 768}, Depths: []int{3, 3, 9, 3}, Classes: 1000, LayerScale: 1e-6}
}

// A Model classifies images.
type Model struct {
	Names  blocks.Names
	Config Config

	Patches   *nn.Conv2d
	PatchNorm *ChannelNorm
	Stages    nn.Sequential // of *Stage
	Norm      *nn.LayerNorm
	Dropout   *nn.Dropout
	FC        *nn.Linear
}

// names returns those of the fields of a Model, a Stage and a Block.
func (c Config) names() (model, stage, block blocks.Names) {
	if c.Timm {
		return blocks.Names{"Patches": "stem.0", "PatchNorm": "stem.1", "Norm": "head.norm", "Dropout": "head.drop", "FC": "head.fc"}, nil,
			blocks.Names{"Depthwise": "conv_dw", "Up": "mlp.fc1", "Act": "mlp.act", "GRN": "mlp.grn", "Down": "mlp.fc2"}
	}
	in := c.prefix()
	return blocks.Names{"Patches": in + "embeddings.patch_embeddings", "PatchNorm": in + "embeddings.layernorm", "Stages": in + "encoder.stages", "Norm": in + "layernorm", "FC": "classifier"},
		blocks.Names{"Downsample": "downsampling_layer", "Blocks": "layers"},
		blocks.Names{"Depthwise": "dwconv", "Norm": "layernorm", "Up": "pwconv1", "Down": "pwconv2", "Gamma": "layer_scale_parameter"}
}

func (c Config) prefix() string {
	if c.GRN {
		return "convnextv2."
	}
	return "convnext."
}

const (
	deviation = 0.02 // of new weights
	eps       = 1e-6
)

// New returns a model with random weights. It panics if the config makes no sense.
func New(c Config) *Model {
	loading.Require(len(c.Widths) > 0 && len(c.Widths) == len(c.Depths) && slices.Min(c.Depths) > 0, "the widths %v and depths %v do not make stages", c.Widths, c.Depths)
	c.Activation, c.Eps = cmp.Or(c.Activation, "gelu"), cmp.Or(c.Eps, eps)
	names, stageNames, _ := c.names()
	m := &Model{
		Names:     names,
		Config:    c,
		Patches:   conv(c.Channels, c.Widths[0], c.PatchSize, nn.Stride(c.PatchSize)),
		PatchNorm: newChannelNorm(c.Widths[0]),
		Norm:      nn.NewLayerNorm(c.Widths[len(c.Widths)-1], nn.Eps(c.Eps)),
		Dropout:   nn.NewDropout(c.Dropout),
	}
	total, done := 0, 0
	for _, depth := range c.Depths {
		total += depth
	}
	for i, width := range c.Widths {
		stage := &Stage{Names: stageNames}
		if i > 0 {
			stage.Downsample = nn.Sequential{newChannelNorm(c.Widths[i-1]), conv(c.Widths[i-1], width, 2, nn.Stride(2))}
		}
		for range c.Depths[i] {
			stage.Blocks = append(stage.Blocks, NewBlock(c, width, c.DropPath*float64(done)/float64(max(total-1, 1))))
			done++
		}
		m.Stages = append(m.Stages, stage)
	}
	m.ResetClassifier(c.Classes)
	return m
}

// Forward maps normalised images, (batch, channels, height, width) of any size, to logits, (batch, classes).
// Without FC it gives the features.
func (m *Model) Forward(x *tensor.Tensor) *tensor.Tensor {
	return loading.Classify(m.FC, m.Features(x))
}

// Features returns what FC is given: (batch, the last of Config.Widths).
func (m *Model) Features(x *tensor.Tensor) *tensor.Tensor {
	return m.Dropout.Forward(m.Norm.Forward(m.Stages.Forward(m.stem(x)).Mean(2, 3)))
}

// HiddenStates returns the maps of the stem and of each stage.
func (m *Model) HiddenStates(x *tensor.Tensor) []*tensor.Tensor {
	return blocks.HiddenStates(m.stem(x), m.Stages...)
}

func (m *Model) stem(x *tensor.Tensor) *tensor.Tensor {
	return m.PatchNorm.Forward(m.Patches.Forward(loading.Narrowed(x, m, m.Patches)))
}

// GetClassifier returns FC.
func (m *Model) GetClassifier() *nn.Linear { return m.FC }

// ResetClassifier gives the model a new FC, or none for 0 classes.
func (m *Model) ResetClassifier(classes int) {
	m.Config.Classes, m.FC = classes, loading.Classifier(m, m.Norm.Weight.Size(), classes)
}

// A Stage halves the image, unless it is the first, and runs its blocks.
type Stage struct {
	Names      blocks.Names
	Downsample nn.Sequential
	Blocks     nn.Sequential // of *Block
	hooks      nn.Hooks
}

// Forward maps (batch, channels, height, width) to the like.
func (s *Stage) Forward(x *tensor.Tensor) *tensor.Tensor {
	return s.hooks.Call(x, func(x *tensor.Tensor) *tensor.Tensor { return s.Blocks.Forward(s.Downsample.Forward(x)) })
}

// A Block mixes the pixels of each channel, then the channels of each pixel, and adds that to its input.
type Block struct {
	Names blocks.Names

	Depthwise *nn.Conv2d
	Norm      nn.Layer
	Up        nn.Layer
	Act       nn.Layer
	GRN       *GRN // nil before V2
	Down      nn.Layer
	Gamma     *tensor.Tensor
	DropPath  *blocks.DropPath

	channelsLast bool // from Norm to Down
	hooks        nn.Hooks
}

// NewBlock returns a block as c describes them, which training skips for a share of the images.
func NewBlock(c Config, width int, dropPath float64) *Block {
	_, _, names := c.names()
	b := &Block{
		Names:        names,
		Depthwise:    conv(width, width, 7, nn.Padding(3), nn.Groups(width)),
		Act:          blocks.NewActivation(cmp.Or(c.Activation, "gelu")),
		DropPath:     &blocks.DropPath{Rate: dropPath},
		channelsLast: !c.ConvMLP,
	}
	if c.ConvMLP {
		b.Norm, b.Up, b.Down = newChannelNorm(width), conv(width, 4*width, 1), conv(4*width, width, 1)
	} else {
		b.Norm = nn.NewLayerNorm(width, nn.Eps(eps))
		b.Up, b.Down = loading.Linear(width, 4*width, deviation, true), loading.Linear(4*width, width, deviation, true)
	}
	if c.GRN {
		shape := []int{1, 1, 1, 4 * width}
		if c.Timm {
			shape = shape[3:]
		}
		b.GRN = &GRN{Weight: loading.Filled(0, shape...), Bias: loading.Filled(0, shape...), channelsLast: b.channelsLast}
	}
	if c.LayerScale > 0 {
		b.Gamma = loading.Filled(c.LayerScale, width)
	}
	return b
}

// Forward maps (batch, channels, height, width) to the same shape.
func (b *Block) Forward(x *tensor.Tensor) *tensor.Tensor { return b.hooks.Call(x, b.forward) }

func (b *Block) forward(x *tensor.Tensor) *tensor.Tensor {
	y := b.Depthwise.Forward(x)
	if b.channelsLast {
		y = b.mix(y.MoveAxis(1, 3)).MoveAxis(3, 1)
	} else {
		y = b.mix(y)
	}
	if b.Gamma != nil {
		y = y.Mul(b.Gamma.Reshape(-1, 1, 1))
	}
	return x.Add(b.DropPath.Forward(y))
}

func (b *Block) mix(x *tensor.Tensor) *tensor.Tensor {
	x = b.Act.Forward(b.Up.Forward(b.Norm.Forward(x)))
	if b.GRN != nil {
		x = b.GRN.Forward(x)
	}
	return b.Down.Forward(x)
}

// GRN is global response normalisation: it scales each channel by how its norm over the image compares with the others'.
type GRN struct {
	Weight, Bias *tensor.Tensor // (channels), or (1, 1, 1, channels) in a model of transformers

	channelsLast bool
	hooks        nn.Hooks
}

// Forward keeps the shape of x.
func (l *GRN) Forward(x *tensor.Tensor) *tensor.Tensor { return l.hooks.Call(x, l.forward) }

func (l *GRN) forward(x *tensor.Tensor) *tensor.Tensor {
	if !l.channelsLast {
		return l.normalize(x.MoveAxis(1, 3)).MoveAxis(3, 1)
	}
	return l.normalize(x)
}

func (l *GRN) normalize(x *tensor.Tensor) *tensor.Tensor {
	norms := x.NormKeep(2, 1, 2)
	return x.Mul(norms.Div(norms.MeanKeep(3).Add(eps)).Mul(l.Weight).Add(1)).Add(l.Bias)
}

// A ChannelNorm is a layer norm of each pixel of (batch, channels, height, width).
type ChannelNorm struct {
	Weight, Bias *tensor.Tensor
	hooks        nn.Hooks
}

func newChannelNorm(width int) *ChannelNorm {
	return &ChannelNorm{Weight: loading.Filled(1, width), Bias: loading.Filled(0, width)}
}

// Forward normalises x.
func (l *ChannelNorm) Forward(x *tensor.Tensor) *tensor.Tensor {
	return l.hooks.Call(x, func(x *tensor.Tensor) *tensor.Tensor {
		return x.MoveAxis(1, 3).LayerNorm(eps).Mul(l.Weight).Add(l.Bias).MoveAxis(3, 1)
	})
}

func conv(in, out, kernel int, opts ...nn.Option) *nn.Conv2d {
	l := nn.NewConv2d(in, out, kernel, opts...)
	l.Weight, l.Bias = loading.Normal(deviation, l.Weight.Shape()...), loading.Filled(0, out)
	return l
}
