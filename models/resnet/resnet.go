// Package resnet is the residual network of He et al. (2015), with torchvision's parameter names.
// Package vision adds the preprocessing and the labels that go with pretrained weights.
package resnet

import (
	"math"
	"slices"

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
	Classes   int    `json:"num_labels"`

	// StrideFirstStage makes the first stage halve the image, as the others do.
	StrideFirstStage bool `json:"downsample_in_first_stage"`
	// StrideEarly moves a bottleneck's stride from its 3×3 convolution to the one before, as in the paper.
	StrideEarly bool `json:"downsample_in_bottleneck"`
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
	BN1                            *nn.BatchNorm
	Layer1, Layer2, Layer3, Layer4 nn.Sequential
	FC                             *nn.Linear
}

// New returns a model with random weights, drawn as torchvision draws them. It panics if the config makes no sense.
func New(c Config) *Model {
	loading.Require(len(c.Widths) == 4 && len(c.Depths) == 4 && slices.Min(c.Depths) > 0, "the widths %v and depths %v do not make four stages", c.Widths, c.Depths)
	loading.Require(c.Block == "basic" || c.Block == "bottleneck", "the block %q is neither basic nor bottleneck", c.Block)
	m := &Model{Config: c}
	m.Conv1, m.BN1 = convNorm(c.Channels, c.StemWidth, 7, 2)
	in := c.StemWidth
	for i, stage := range []*nn.Sequential{&m.Layer1, &m.Layer2, &m.Layer3, &m.Layer4} {
		stride := 2
		if i == 0 && !c.StrideFirstStage {
			stride = 1
		}
		for range c.Depths[i] {
			*stage = append(*stage, newBlock(c, in, c.Widths[i], stride))
			in, stride = c.Widths[i], 1
		}
	}
	m.FC = nn.NewLinear(in, c.Classes)
	return m
}

// Forward maps normalised images, (batch, channels, height, width) of any size, to logits, (batch, classes).
func (m *Model) Forward(x *tensor.Tensor) *tensor.Tensor { return m.FC.Forward(m.Features(x)) }

// Features returns what FC is given: (batch, the last of Config.Widths).
func (m *Model) Features(x *tensor.Tensor) *tensor.Tensor {
	x = m.BN1.Forward(m.Conv1.Forward(x)).ReLU()            // 1/2 of the height and width
	x = x.MaxPool2d(3, tensor.Stride(2), tensor.Padding(1)) // 1/4
	x = m.Layer2.Forward(m.Layer1.Forward(x))               // 1/8
	x = m.Layer4.Forward(m.Layer3.Forward(x))               // 1/32
	return x.Mean(2, 3)
}

// A block adds two convolutions of its input to that input, or three if it is a bottleneck.
type block struct {
	conv1, conv2, conv3 *nn.Conv2d
	bn1, bn2, bn3       *nn.BatchNorm
	downsample          nn.Sequential // empty if the input has the result's shape
	hooks               nn.Hooks
}

func newBlock(c Config, in, out, stride int) *block {
	b := &block{}
	if c.Block == "basic" {
		b.conv1, b.bn1 = convNorm(in, out, 3, stride)
		b.conv2, b.bn2 = convNorm(out, out, 3, 1)
	} else {
		first, second := 1, stride
		if c.StrideEarly {
			first, second = stride, 1
		}
		b.conv1, b.bn1 = convNorm(in, out/4, 1, first)
		b.conv2, b.bn2 = convNorm(out/4, out/4, 3, second)
		b.conv3, b.bn3 = convNorm(out/4, out, 1, 1)
	}
	if in != out || stride != 1 {
		conv, norm := convNorm(in, out, 1, stride)
		b.downsample = nn.Sequential{conv, norm}
	}
	return b
}

func (b *block) Forward(x *tensor.Tensor) *tensor.Tensor { return b.hooks.Call(x, b.forward) }

func (b *block) forward(x *tensor.Tensor) *tensor.Tensor {
	y := b.bn1.Forward(b.conv1.Forward(x)).ReLU()
	y = b.bn2.Forward(b.conv2.Forward(y))
	if b.conv3 != nil {
		y = b.bn3.Forward(b.conv3.Forward(y.ReLU()))
	}
	return y.Add(b.downsample.Forward(x)).ReLU()
}

func convNorm(in, out, kernel, stride int) (*nn.Conv2d, *nn.BatchNorm) {
	conv := nn.NewConv2d(in, out, kernel, nn.Stride(stride), nn.Padding(kernel/2), nn.NoBias())
	conv.Weight = loading.Normal(math.Sqrt(2/float64(out*kernel*kernel)), conv.Weight.Shape()...)
	return conv, nn.NewBatchNorm(out)
}
