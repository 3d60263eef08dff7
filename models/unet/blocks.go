package unet

import (
	"cmp"

	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Block maps images, (batch, channels, height, width), in view of the embeddings of their timesteps, (batch or 1, TimeWidth).
type Block interface {
	Forward(x, time *tensor.Tensor) *tensor.Tensor
}

// A Level is the layers at one resolution on one side of the U, and what leads to the next.
type Level struct {
	Resnets                  []Block
	Attentions               []nn.Layer // each follows the residual block of its index
	Downsamplers, Upsamplers []Block
}

func (l *Level) add(c Config, in, out int, attends bool) {
	if l.Resnets = append(l.Resnets, newResidual(c, in, out)); attends {
		l.Attentions = append(l.Attentions, newAttention(c, out, c.Groups))
	}
}

func newMiddle(c Config, width int) *Level {
	before, after := newResidual(c, width, width), newResidual(c, width, width)
	before.Divisor, after.Divisor = c.MidDivisor, c.MidDivisor
	l := &Level{Resnets: []Block{before, after}}
	if c.MidAttention {
		groups := c.MidGroups
		if c.TimeMixing == "default" { // otherwise diffusers has no norm here unless it is asked for
			groups = cmp.Or(groups, c.Groups)
		}
		attention := newAttention(c, width, groups)
		attention.Divisor, l.Attentions = c.MidDivisor, []nn.Layer{attention}
	}
	return l
}

func (l *Level) layer(i int, x, time *tensor.Tensor) *tensor.Tensor {
	if x = l.Resnets[i].Forward(x, time); i < len(l.Attentions) {
		return l.Attentions[i].Forward(x)
	}
	return x
}

// A Residual block adds two convolutions to its input, and mixes in the timestep between them.
type Residual struct {
	Norm1, Conv1, TimeEmbProj, Norm2, Dropout, Conv2 nn.Layer

	ConvShortcut nn.Layer // nil if the width stays
	Resample     nn.Layer // of both branches; nil if the resolution stays
	Activation   nn.Layer
	ScaleShift   bool    // the timestep scales and shifts the output of Norm2, and is not added to its input
	Divisor      float64 // of the sum

	hooks nn.Hooks
}

func newResidual(c Config, in, out int) *Residual {
	r := &Residual{
		Norm1: c.norm(c.Groups, in), Conv1: conv3x3(in, out), TimeEmbProj: nn.NewLinear(c.TimeWidth, out),
		Norm2: c.norm(c.Groups, out), Dropout: nn.NewDropout(c.Dropout), Conv2: conv3x3(out, out),
		Activation: activations[c.Activation], ScaleShift: c.TimeMixing == "scale_shift", Divisor: 1,
	}
	if r.ScaleShift {
		r.TimeEmbProj = nn.NewLinear(c.TimeWidth, 2*out)
	}
	if in != out {
		r.ConvShortcut = nn.NewConv2d(in, out, 1)
	}
	return r
}

// Forward implements [Block].
func (r *Residual) Forward(x, time *tensor.Tensor) *tensor.Tensor {
	return r.hooks.Call(x, func(x *tensor.Tensor) *tensor.Tensor {
		h := r.Activation.Forward(r.Norm1.Forward(x))
		if r.Resample != nil {
			x, h = r.Resample.Forward(x), r.Resample.Forward(h)
		}
		h = r.Conv1.Forward(h)
		if t := r.TimeEmbProj.Forward(r.Activation.Forward(time)).Unsqueeze(2).Unsqueeze(3); r.ScaleShift {
			parts := t.Chunk(1, 2)
			h = r.Norm2.Forward(h).Mul(parts[0].Add(1)).Add(parts[1])
		} else {
			h = r.Norm2.Forward(h.Add(t))
		}
		h = r.Conv2.Forward(r.Dropout.Forward(r.Activation.Forward(h)))
		if r.ConvShortcut != nil {
			x = r.ConvShortcut.Forward(x)
		}
		return x.Add(h).Div(r.Divisor)
	})
}

// An Attention block adds to each pixel what it gathers from all the others.
type Attention struct {
	GroupNorm nn.Layer // may be nil
	Query     nn.Layer `state:"to_q"`
	Key       nn.Layer `state:"to_k"`
	Value     nn.Layer `state:"to_v"`
	Out       nn.Layer `state:"to_out.0"`
	Heads     int
	Divisor   float64 // of the sum

	hooks nn.Hooks
}

func newAttention(c Config, width, groups int) *Attention {
	dim := cmp.Or(c.HeadDim, width)
	loading.Require(0 < dim && dim <= width, "a head of %d channels does not fit a width of %d", dim, width)
	inner := width / dim * dim
	a := &Attention{
		Query: nn.NewLinear(width, inner), Key: nn.NewLinear(width, inner), Value: nn.NewLinear(width, inner), Out: nn.NewLinear(inner, width),
		Heads: width / dim, Divisor: 1,
	}
	if groups != 0 {
		a.GroupNorm = c.norm(groups, width)
	}
	return a
}

// Forward maps (batch, channels, height, width) to the same shape.
func (a *Attention) Forward(x *tensor.Tensor) *tensor.Tensor { return a.hooks.Call(x, a.forward) }

func (a *Attention) forward(x *tensor.Tensor) *tensor.Tensor {
	pixels := x.Flatten(2)
	if a.GroupNorm != nil {
		pixels = a.GroupNorm.Forward(pixels)
	}
	pixels = pixels.Transpose(1, 2) // (batch, pixels, channels)
	heads := func(l nn.Layer) *tensor.Tensor { return l.Forward(pixels).Unflatten(2, a.Heads, -1).Transpose(1, 2) }
	y := tensor.Attention(heads(a.Query), heads(a.Key), heads(a.Value)).Transpose(1, 2).Flatten(2)
	return x.Add(a.Out.Forward(y).Transpose(1, 2).Reshape(x.Shape()...)).Div(a.Divisor)
}

// A Resampler halves or doubles the resolution with a convolution.
type Resampler struct {
	Before nn.Layer // pads or enlarges; may be nil
	Conv   nn.Layer

	hooks nn.Hooks
}

// Forward implements [Block].
func (r *Resampler) Forward(x, _ *tensor.Tensor) *tensor.Tensor {
	return r.hooks.Call(x, func(x *tensor.Tensor) *tensor.Tensor {
		if r.Before != nil {
			x = r.Before.Forward(x)
		}
		return r.Conv.Forward(x)
	})
}

func (c Config) downsampler(kind string, width int) Block {
	if kind == "ResnetDownsampleBlock2D" || kind == "AttnDownBlock2D" && c.Downsample == "resnet" {
		r := newResidual(c, width, width)
		r.Resample = nn.AvgPool2d(2)
		return r
	}
	r := &Resampler{Conv: nn.NewConv2d(width, width, 3, nn.Stride(2), nn.Padding(c.DownPadding))}
	if c.DownPadding == 0 {
		r.Before = function(padEnds)
	}
	return r
}

func (c Config) upsampler(kind string, width int) Block {
	if kind == "ResnetUpsampleBlock2D" || kind == "AttnUpBlock2D" && c.Upsample == "resnet" {
		r := newResidual(c, width, width)
		r.Resample = function(enlarge)
		return r
	}
	return &Resampler{Before: function(enlarge), Conv: conv3x3(width, width)}
}

// padEnds adds a row below and a column to the right, as TensorFlow's "same" padding does for a stride of 2.
func padEnds(x *tensor.Tensor) *tensor.Tensor { return x.Pad([]int{0, 1, 0, 1}) }

func enlarge(x *tensor.Tensor) *tensor.Tensor { return x.RepeatInterleave(2, 2).RepeatInterleave(3, 2) }

func conv3x3(in, out int) *nn.Conv2d { return nn.NewConv2d(in, out, 3, nn.Padding(1)) }

func (c Config) norm(groups, width int) *nn.GroupNorm {
	return nn.NewGroupNorm(groups, width, nn.Eps(c.Eps))
}

// A function is a layer that depends on its input alone, which an nn.Func need not.
type function func(x *tensor.Tensor) *tensor.Tensor

func (f function) Forward(x *tensor.Tensor) *tensor.Tensor { return f(x) }

var activations = map[string]function{
	"silu": (*tensor.Tensor).SiLU, "swish": (*tensor.Tensor).SiLU, "mish": (*tensor.Tensor).Mish,
	"gelu": (*tensor.Tensor).GELU, "relu": (*tensor.Tensor).ReLU,
}
