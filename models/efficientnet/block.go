package efficientnet

import (
	"cmp"
	"math"

	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A BlockConfig describes a [Block]. A part whose size is 0 is left out.
type BlockConfig struct {
	Hidden    int // channels after Expand
	Expand    int // the size of that kernel
	Depthwise int // the size of that kernel
	Squeezed  int // channels within the squeeze and excitation
	Out       int // channels after Project

	Stride     int // of the first kernel that is larger than 1
	Padding    Padding
	Activation string
	HardGate   bool // the squeeze and excitation has ReLU and a hard sigmoid, as in MobileNetV3
	NoNorm     bool // an Expand of size 1 has a bias in place of a norm
	Residual   bool // the input is added to the result
}

func (b BlockConfig) width(in int) int { return cmp.Or(b.Out, b.Hidden, in) }

// Padding says where a convolution with a stride of 2 has its zeros.
type Padding int

const (
	Centred Padding = iota // as many before as after, as in PyTorch
	Same                   // one fewer before if the length is even, as in TensorFlow
	Late                   // always one fewer before, as in Keras's EfficientNet
)

// A Block is an inverted residual: it widens each pixel, mixes the pixels of each channel, weighs the channels and narrows again.
// Without Expand it is a depthwise separable convolution, without Depthwise a fused one, and with Expand alone a plain one.
type Block struct {
	Names blocks.Names
	Hooks nn.Hooks

	Expand, ExpandNorm       nn.Layer
	Depthwise, DepthwiseNorm nn.Layer
	Activation               nn.Layer `state:"-"` // after each of those norms
	SE                       nn.Layer
	Project, ProjectNorm     nn.Layer
	DropPath                 nn.Layer
	Residual                 bool
}

// NewBlock returns a block for so many channels, with the norms of c. Training skips a residual one for a share of the images.
func NewBlock(c Config, b BlockConfig, in int, dropPath float64) *Block {
	block := &Block{Names: b.timmNames(), Activation: blocks.NewActivation(b.Activation), Residual: b.Residual}
	norm := func(channels int) nn.Layer {
		return nn.NewBatchNorm(channels, nn.Eps(cmp.Or(c.Eps, 1e-5)), nn.Momentum(cmp.Or(c.Momentum, 0.1)))
	}
	stride := cmp.Or(b.Stride, 1)
	spatial := func(in, out, kernel, groups int) (l nn.Layer) {
		if kernel == 1 {
			return conv(in, out, 1, groups, b.NoNorm)
		}
		l, stride = strided(in, out, kernel, groups, stride, b.Padding), 1
		return l
	}
	if b.Expand > 0 {
		if block.Expand, in = spatial(in, b.Hidden, b.Expand, 1), b.Hidden; !b.NoNorm {
			block.ExpandNorm = norm(in)
		}
	}
	if b.Depthwise > 0 {
		block.Depthwise, block.DepthwiseNorm = spatial(in, in, b.Depthwise, in), norm(in)
	}
	loading.Require(stride == 1, "a stride of %d needs a kernel that is larger than 1", stride)
	if b.Squeezed > 0 {
		se := &SqueezeExcite{Reduce: conv(in, b.Squeezed, 1, 1, true), Expand: conv(b.Squeezed, in, 1, 1, true), Hard: b.HardGate}
		if se.Activation, block.SE = block.Activation, se; b.HardGate {
			se.Activation = blocks.NewActivation("relu")
		}
	}
	if b.Out > 0 {
		block.Project, block.ProjectNorm = conv(in, b.Out, 1, 1, false), norm(b.Out)
	}
	if b.Residual {
		block.DropPath = &blocks.DropPath{Rate: dropPath}
	}
	return block
}

func (b BlockConfig) timmNames() blocks.Names {
	switch {
	case b.Out == 0:
		return blocks.Names{"Expand": "conv", "ExpandNorm": "bn1"}
	case b.Expand == 0:
		return blocks.Names{"Depthwise": "conv_dw", "DepthwiseNorm": "bn1", "Project": "conv_pw", "ProjectNorm": "bn2"}
	case b.Depthwise == 0:
		return blocks.Names{"Expand": "conv_exp", "ExpandNorm": "bn1", "Project": "conv_pwl", "ProjectNorm": "bn2"}
	}
	return blocks.Names{"Expand": "conv_pw", "ExpandNorm": "bn1", "Depthwise": "conv_dw", "DepthwiseNorm": "bn2", "Project": "conv_pwl", "ProjectNorm": "bn3"}
}

// Forward maps (batch, channels, height, width) to the like.
func (b *Block) Forward(x *tensor.Tensor) *tensor.Tensor { return b.Hooks.Call(x, b.forward) }

func (b *Block) forward(x *tensor.Tensor) *tensor.Tensor {
	y := x
	if b.Expand != nil {
		y = through(y, b.Expand, b.ExpandNorm, b.Activation)
	}
	if b.Depthwise != nil {
		y = through(y, b.Depthwise, b.DepthwiseNorm, b.Activation)
	}
	if y = through(y, b.SE, b.Project, b.ProjectNorm, b.DropPath); b.Residual {
		return x.Add(y)
	}
	return y
}

// through applies those of the layers that are not nil.
func through(x *tensor.Tensor, layers ...nn.Layer) *tensor.Tensor {
	for _, l := range layers {
		if l != nil {
			x = l.Forward(x)
		}
	}
	return x
}

// A SqueezeExcite weighs each channel by what the means of all channels say (Hu et al., 2018).
type SqueezeExcite struct {
	Names blocks.Names
	Hooks nn.Hooks

	Reduce     *nn.Conv2d `state:"conv_reduce"`
	Activation nn.Layer   `state:"-"`
	Expand     *nn.Conv2d `state:"conv_expand"`
	Hard       bool       // the gate is a hard sigmoid
}

// Forward keeps the shape of x.
func (l *SqueezeExcite) Forward(x *tensor.Tensor) *tensor.Tensor {
	return l.Hooks.Call(x, func(x *tensor.Tensor) *tensor.Tensor {
		gate := through(x.MeanKeep(2, 3), l.Reduce, l.Activation, l.Expand)
		if l.Hard {
			return x.Mul(gate.HardSigmoid())
		}
		return x.Mul(gate.Sigmoid())
	})
}

func conv(in, out, kernel, groups int, bias bool, opts ...nn.Option) *nn.Conv2d {
	l := nn.NewConv2d(in, out, kernel, append(opts, nn.Groups(groups), nn.NoBias())...)
	if l.Weight = loading.Normal(math.Sqrt(2/float64(kernel*kernel*out/groups)), l.Weight.Shape()...); bias {
		l.Bias = loading.Filled(0, out)
	}
	return l
}

func strided(in, out, kernel, groups, stride int, padding Padding) nn.Layer {
	loading.Require(kernel%2 == 1 && (stride == 1 || stride == 2), "kernels are odd and strides are 1 or 2, not %d and %d", kernel, stride)
	half := kernel / 2
	if stride == 1 || padding == Centred {
		return conv(in, out, kernel, groups, false, nn.Stride(stride), nn.Padding(half))
	}
	late := conv(in, out, kernel, groups, false, nn.Stride(2), nn.Padding(half-1, half, half-1, half))
	if padding == Same {
		return &SameConv2d{late}
	}
	return late
}

// A SameConv2d is a convolution with a stride of 2 and the padding [Same]. It holds one whose padding is [Late].
type SameConv2d struct{ *nn.Conv2d }

// Forward halves the height and the width, rounding up.
func (l *SameConv2d) Forward(x *tensor.Tensor) *tensor.Tensor {
	if x.Rank() == 4 {
		x = x.Pad([]int{x.Dim(3) % 2, 0, x.Dim(2) % 2, 0})
	}
	return l.Conv2d.Forward(x)
}
