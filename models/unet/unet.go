// Package unet is the U-Net of diffusion models (Ho et al., 2020), with the parameter names of diffusers' UNet2DModel.
// Package diffusion adds the schedulers, to sample and to train with it.
package unet

import (
	"cmp"
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Model predicts, from noisy images and their timesteps, the noise or whatever else it was trained to.
type Model struct {
	Config Config

	TimeProj       nn.Layer // timesteps to features
	TimeEmbedding  nn.Layer
	ClassEmbedding nn.Layer // nil without classes

	ConvIn      nn.Layer
	DownBlocks  []*Level
	MidBlock    *Level // may be nil
	UpBlocks    []*Level
	ConvNormOut nn.Layer
	ConvOut     nn.Layer
}

// New returns a model with random weights. It panics if the config makes no sense.
func New(c Config) *Model {
	c.check()
	first, last := c.Widths[0], len(c.Widths)-1
	c.TimeWidth = cmp.Or(c.TimeWidth, 4*first)
	m := &Model{
		Config:        c,
		TimeProj:      &sinusoids{width: first, shift: c.FrequencyShift, cosFirst: c.CosFirst},
		TimeEmbedding: newEmbedder(first, c.TimeWidth),
		ConvIn:        conv3x3(c.In, first),
		ConvNormOut:   c.norm(c.Groups, first),
		ConvOut:       conv3x3(first, c.Out),
	}
	if c.TimeKind == "learned" {
		m.TimeProj = nn.NewEmbedding(c.Timesteps, first)
	}
	switch {
	case c.ClassKind == "timestep":
		m.ClassEmbedding = newEmbedder(first, c.TimeWidth)
	case c.ClassKind == "identity":
		m.ClassEmbedding = nn.Sequential{}
	case c.Classes > 0:
		m.ClassEmbedding = nn.NewEmbedding(c.Classes, c.TimeWidth)
	}

	width, skips := first, []int{first} // the widths of what crosses the U
	for i, kind := range c.Down {
		level := &Level{}
		for range c.Layers {
			level.add(c, width, c.Widths[i], kind == "AttnDownBlock2D")
			width, skips = c.Widths[i], append(skips, c.Widths[i])
		}
		if i < last {
			level.Downsamplers, skips = []Block{c.downsampler(kind, width)}, append(skips, width)
		}
		m.DownBlocks = append(m.DownBlocks, level)
	}
	if c.Mid != "" {
		m.MidBlock = newMiddle(c, width)
	}
	for i, kind := range c.Up {
		level := &Level{}
		for range c.Layers + 1 {
			level.add(c, width+pop(&skips), c.Widths[last-i], kind == "AttnUpBlock2D")
			width = c.Widths[last-i]
		}
		if i < last {
			level.Upsamplers = []Block{c.upsampler(kind, width)}
		}
		m.UpBlocks = append(m.UpBlocks, level)
	}
	return m
}

// Forward maps images x, (batch, In, height, width), to (batch, Out, height, width). t has a timestep for each image, or one for all.
// labels has the class of each, and is nil for a model without classes. It panics unless every level can halve the height and the width.
func (m *Model) Forward(x, t, labels *tensor.Tensor) *tensor.Tensor {
	m.check(x, t, labels)
	if m.Config.CenterInput {
		x = x.Mul(2).Sub(1)
	}
	time := m.TimeEmbedding.Forward(loading.Narrowed(m.TimeProj.Forward(t.Reshape(-1)), m, m.ConvIn)) // (batch or 1, TimeWidth)
	if labels != nil {
		if m.Config.ClassKind == "timestep" {
			labels = loading.Narrowed(m.TimeProj.Forward(labels), m, m.ConvIn)
		}
		time = time.Add(loading.Trainable(m.ClassEmbedding.Forward(labels)))
	}

	x = m.ConvIn.Forward(loading.Narrowed(x, m, m.ConvIn))
	skips := []*tensor.Tensor{x}
	for _, level := range m.DownBlocks {
		for i := range level.Resnets {
			x = level.layer(i, x, time)
			skips = append(skips, x)
		}
		for _, halve := range level.Downsamplers {
			x = halve.Forward(x, time)
			skips = append(skips, x)
		}
	}
	if level := m.MidBlock; level != nil {
		for i := range level.Resnets {
			x = level.layer(i, x, time)
		}
	}
	for _, level := range m.UpBlocks {
		for i := range level.Resnets {
			x = level.layer(i, tensor.Cat(1, x, pop(&skips)), time)
		}
		for _, double := range level.Upsamplers {
			x = double.Forward(x, time)
		}
	}
	return loading.Widened(m.ConvOut.Forward(m.ConvNormOut.Forward(x).SiLU()))
}

func (m *Model) check(x, t, labels *tensor.Tensor) {
	switch unit := 1 << (len(m.DownBlocks) - 1); {
	case x.Rank() != 4 || x.Dim(1) != m.Config.In || x.Dim(2)%unit != 0 || x.Dim(3)%unit != 0:
		panic(tensor.Errorf("UNet", "needs a batch of images of %d channels, whose height and width are multiples of %d, not shape %s",
			m.Config.In, unit, tensor.Shape(x.Shape())))
	case t.Size() != 1 && !slices.Equal(t.Shape(), x.Shape()[:1]):
		panic(tensor.Errorf("UNet", "needs one timestep, or one for each of %d images, not shape %s", x.Dim(0), tensor.Shape(t.Shape())))
	case labels == nil && m.ClassEmbedding != nil:
		panic(tensor.Errorf("UNet", "the model has classes, and needs a label for each image"))
	case labels != nil && m.ClassEmbedding == nil:
		panic(tensor.Errorf("UNet", "the model has no classes, and takes no labels"))
	case labels != nil && (labels.Rank() == 0 || labels.Dim(0) != x.Dim(0)):
		panic(tensor.Errorf("UNet", "needs a label for each of %d images, not shape %s", x.Dim(0), tensor.Shape(labels.Shape())))
	}
}

func pop[T any](stack *[]T) T {
	top := (*stack)[len(*stack)-1]
	*stack = (*stack)[:len(*stack)-1]
	return top
}

// sinusoids turns each timestep into the sines and cosines of its products with frequencies from 1 down to about 1/10,000.
type sinusoids struct {
	width    int
	shift    float64
	cosFirst bool
}

func (s *sinusoids) Forward(t *tensor.Tensor) *tensor.Tensor {
	half := s.width / 2
	loading.Require(float64(half) != s.shift, "freq_shift cannot be half of the first width, %d", s.width)
	frequencies := tensor.Arange(half).To(t.Device()).Mul(-math.Log(10000)).Div(float64(half) - s.shift).Exp()
	angles := t.Cast(tensor.Float32).Unsqueeze(1).Mul(frequencies)
	waves := []*tensor.Tensor{angles.Sin(), angles.Cos()}
	if s.cosFirst {
		slices.Reverse(waves)
	}
	return tensor.Cat(1, waves...).Pad([]int{0, s.width % 2})
}

type embedder struct {
	Linear1 nn.Layer `state:"linear_1"`
	Linear2 nn.Layer `state:"linear_2"`
}

func newEmbedder(in, out int) *embedder {
	return &embedder{nn.NewLinear(in, out), nn.NewLinear(out, out)}
}

func (e *embedder) Forward(x *tensor.Tensor) *tensor.Tensor {
	return e.Linear2.Forward(e.Linear1.Forward(x).SiLU())
}
