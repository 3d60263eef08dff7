// Package resnet is the residual network of He et al. (2015), with torchvision's parameter names.
// Package vision adds the preprocessing and the labels that go with pretrained weights.
package resnet

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Config describes a network of four stages, in the terms of transformers' config.json.
type Config struct {
	Channels  int    `json:"num_channels"`   // of an image
	StemWidth int    `json:"embedding_size"` // channels after the first convolution
	Widths    []int  `json:"hidden_sizes"`   // channels after each stage
	Depths    []int  `json:"depths"`         // blocks in each stage
	Block     string `json:"layer_type"`     // "basic" or "bottleneck"
	Classes   int    `json:"num_labels"`     // 0 for no FC

	// StrideFirstStage makes the first stage halve the image, as the others do.
	StrideFirstStage bool `json:"downsample_in_first_stage"`
	// StrideEarly moves a bottleneck's stride from its 3×3 convolution to the one before, as in the paper.
	StrideEarly bool `json:"downsample_in_bottleneck"`
	// Dilate makes the last stage spread its kernels in place of halving the image.
	Dilate bool `json:"-"`
	// FrozenNorm makes each norm a [FrozenBatchNorm], as detectors have them.
	FrozenNorm bool `json:"-"`
}

// Standard returns the network for ImageNet that has 18, 34, 50, 101 or 152 layers. It panics for any other number.
func Standard(layers int) Config {
	depths, ok := map[int][]int{18: {2, 2, 2, 2}, 34: {3, 4, 6, 3}, 50: {3, 4, 6, 3}, 101: {3, 4, 23, 3}, 152: {3, 8, 36, 3}}[layers]
	loading.Require(ok, "there are ResNets of 18, 34, 50, 101 and 152 layers, not %d", layers)
	c := Config{Channels: 3, StemWidth: 64, Widths: []int{64, 128, 256, 512}, Depths: depths, Block: "basic", Classes: 1000}
	if layers >= 50 {
		c.Block, c.Widths = "bottleneck", []int{256, 512, 1024, 2048}
	}
	return c
}

// A Model classifies images. For other classes, replace FC.
type Model struct {
	Config Config

	Conv1                          *nn.Conv2d
	BN1                            nn.Layer
	Layer1, Layer2, Layer3, Layer4 nn.Sequential // of *Block
	FC                             *nn.Linear
}

// New returns a model with random weights, drawn as torchvision draws them. It panics if the config makes no sense.
func New(c Config) *Model {
	loading.Require(len(c.Widths) == 4 && len(c.Depths) == 4 && slices.Min(c.Depths) > 0, "the widths %v and depths %v do not make four stages", c.Widths, c.Depths)
	m := &Model{Config: c}
	m.Conv1, m.BN1 = c.convNorm(c.Channels, c.StemWidth, 7, 2, 1)
	in := c.StemWidth
	for i, stage := range []*nn.Sequential{&m.Layer1, &m.Layer2, &m.Layer3, &m.Layer4} {
		stride, before, after := 2, 1, 1
		if i == 0 && !c.StrideFirstStage {
			stride = 1
		} else if i == 3 && c.Dilate {
			stride, after = 1, 2
		}
		for range c.Depths[i] {
			*stage = append(*stage, newBlock(c, in, c.Widths[i], stride, before, after))
			in, stride, before = c.Widths[i], 1, after
		}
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
func (m *Model) Features(x *tensor.Tensor) *tensor.Tensor { return m.HiddenStates(x)[4].Mean(2, 3) }

// HiddenStates returns the maps of the stem and of each stage, at 1/4, 1/4, 1/8, 1/16 and 1/32 of the height and width.
func (m *Model) HiddenStates(x *tensor.Tensor) []*tensor.Tensor {
	x = m.BN1.Forward(m.Conv1.Forward(loading.Narrowed(x, m, m.Conv1))).ReLU().MaxPool2d(3, tensor.Stride(2), tensor.Padding(1))
	return blocks.HiddenStates(x, m.Layer1, m.Layer2, m.Layer3, m.Layer4)
}

// GetClassifier returns FC.
func (m *Model) GetClassifier() *nn.Linear { return m.FC }

// ResetClassifier gives the model a new FC, or none for 0 classes.
func (m *Model) ResetClassifier(classes int) {
	m.Config.Classes, m.FC = classes, loading.Classifier(m, m.Config.Widths[3], classes)
}

// A Block adds two convolutions of its input to that input, or three if it is a bottleneck.
type Block struct {
	Conv1, Conv2, Conv3 *nn.Conv2d
	BN1, BN2, BN3       nn.Layer
	Downsample          nn.Sequential // empty if the input has the result's shape
	hooks               nn.Hooks
}

// NewBlock returns a block of the kind that c names. It panics if there is no such kind.
func NewBlock(c Config, in, out, stride int) *Block { return newBlock(c, in, out, stride, 1, 1) }

// newBlock also takes the dilations up to its stride and after it.
func newBlock(c Config, in, out, stride, before, after int) *Block {
	loading.Require(c.Block == "basic" || c.Block == "bottleneck", "the block %q is neither basic nor bottleneck", c.Block)
	b := &Block{}
	if c.Block == "basic" {
		b.Conv1, b.BN1 = c.convNorm(in, out, 3, stride, before)
		b.Conv2, b.BN2 = c.convNorm(out, out, 3, 1, after)
	} else {
		first, second := 1, stride
		if c.StrideEarly {
			first, second = stride, 1
		}
		b.Conv1, b.BN1 = c.convNorm(in, out/4, 1, first, 1)
		b.Conv2, b.BN2 = c.convNorm(out/4, out/4, 3, second, before)
		b.Conv3, b.BN3 = c.convNorm(out/4, out, 1, 1, 1)
	}
	if in != out || stride != 1 {
		conv, norm := c.convNorm(in, out, 1, stride, 1)
		b.Downsample = nn.Sequential{conv, norm}
	}
	return b
}

// Forward maps (batch, in, height, width) to (batch, out, height/stride, width/stride).
func (b *Block) Forward(x *tensor.Tensor) *tensor.Tensor { return b.hooks.Call(x, b.forward) }

func (b *Block) forward(x *tensor.Tensor) *tensor.Tensor {
	y := b.BN1.Forward(b.Conv1.Forward(x)).ReLU()
	y = b.BN2.Forward(b.Conv2.Forward(y))
	if b.Conv3 != nil {
		y = b.BN3.Forward(b.Conv3.Forward(y.ReLU()))
	}
	return y.Add(b.Downsample.Forward(x)).ReLU()
}

func (c Config) convNorm(in, out, kernel, stride, dilation int) (*nn.Conv2d, nn.Layer) {
	conv := nn.NewConv2d(in, out, kernel, nn.Stride(stride), nn.Padding(kernel/2*dilation), nn.Dilation(dilation), nn.NoBias())
	conv.Weight = loading.Normal(math.Sqrt(2/float64(out*kernel*kernel)), conv.Weight.Shape()...)
	if c.FrozenNorm {
		return conv, &FrozenBatchNorm{Weight: tensor.Ones(out), Bias: tensor.Zeros(out), RunningMean: tensor.Zeros(out), RunningVar: tensor.Ones(out)}
	}
	return conv, nn.NewBatchNorm(out)
}

// A FrozenBatchNorm is a batch norm that neither learns nor looks at the batch, even in training.
type FrozenBatchNorm struct {
	Weight, Bias, RunningMean, RunningVar *tensor.Tensor
	hooks                                 nn.Hooks
}

// Forward normalises x.
func (l *FrozenBatchNorm) Forward(x *tensor.Tensor) *tensor.Tensor {
	return l.hooks.Call(x, func(x *tensor.Tensor) *tensor.Tensor {
		return x.BatchNorm(l.RunningMean, l.RunningVar, l.Weight, l.Bias, 1e-5)
	})
}
