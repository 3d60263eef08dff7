// Package diffusion draws images with a denoising diffusion model, and trains one. It reads and writes diffusers' DDPMPipeline and DDIMPipeline.
//
//	model, err := diffusion.Load("google/ddpm-cifar10-32")
//	model.Scheduler.Method = "DDIMScheduler"
//	images, err := model.Sample(ctx, 4, diffusion.Steps(20))
package diffusion

import (
	"context"
	"errors"
	"fmt"

	"github.com/tinyrepl/tinyrepl/models/internal/frozen"
	"github.com/tinyrepl/tinyrepl/models/unet"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Model is a network and its scheduler. Several goroutines may sample with one at once.
type Model struct {
	UNet      *unet.Model `state:""`
	Scheduler Scheduler   `state:"-"`

	predict frozen.Func[func(x, t, labels *tensor.Tensor) *tensor.Tensor]
}

// New returns a model with random weights, to train. It panics if the config or the scheduler makes no sense.
func New(c unet.Config, s Scheduler) *Model {
	s.require()
	return &Model{UNet: unet.New(c), Scheduler: s}
}

// An Option changes how [Model.Sample] draws.
type Option func(*settings)

type settings struct {
	steps    int
	labels   *tensor.Tensor
	noise    func(shape ...int) *tensor.Tensor
	progress func(done, steps int)
}

// Steps sets how often the network runs. By default that is at every timestep for DDPM, and 50 times for DDIM.
func Steps(n int) Option { return func(s *settings) { s.steps = n } }

// Labels gives the class of each image, which a model with classes needs.
func Labels(labels *tensor.Tensor) Option { return func(s *settings) { s.labels = labels } }

// Noise replaces tensor.Randn as the source of noise. It is called for the start, and then for each step that adds noise, as diffusers draws.
func Noise(draw func(shape ...int) *tensor.Tensor) Option {
	return func(s *settings) { s.noise = draw }
}

// Progress calls fn after each step.
func Progress(fn func(done, steps int)) Option { return func(s *settings) { s.progress = fn } }

// Sample draws so many images, (count, channels, height, width), from 0 to 1. tensor.Seed fixes them.
// After training a model with dropout, call nn.Eval first.
func (m *Model) Sample(ctx context.Context, count int, opts ...Option) (images *tensor.Tensor, err error) {
	how := settings{steps: m.Scheduler.TrainSteps, noise: tensor.Randn, progress: func(int, int) {}}
	if m.Scheduler.Method == ddim {
		how.steps = min(how.steps, 50)
	}
	for _, set := range opts {
		set(&how)
	}
	switch {
	case count < 1:
		return nil, fmt.Errorf("cannot draw %d images", count)
	case len(m.UNet.Config.Size) != 2:
		return nil, errors.New("the network's config has no sample_size; set Config.Size to a height and a width")
	}
	if failure := tensor.Try(func() { tensor.NoGrad(func() { images, err = m.sample(ctx, count, how) }) }); failure != nil {
		return nil, failure
	}
	return images, err
}

func (m *Model) sample(ctx context.Context, count int, how settings) (*tensor.Tensor, error) {
	s, c, device := m.Scheduler, m.UNet.Config, m.device()
	predict, visited := m.predict.Of(m.UNet, m.UNet.Forward), s.Timesteps(how.steps)
	draw := func() *tensor.Tensor { return how.noise(count, c.In, c.Size[0], c.Size[1]).To(device) }
	if how.labels != nil {
		how.labels = how.labels.To(device)
	}
	x := draw()
	for i, t := range visited {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		var noise *tensor.Tensor
		if s.Method == ddpm && t > 0 || s.Method == ddim && s.Eta > 0 {
			noise = draw()
		}
		x = s.Step(predict(x, tensor.New(t).To(device), how.labels), x, noise, i, how.steps).Realize()
		how.progress(i+1, how.steps)
	}
	if !x.IsFinite().All().Bools()[0] {
		return nil, errors.New("the images are not finite: the weights are not, or the scheduler does not suit the network")
	}
	return x.Div(2).Add(0.5).Clamp(0, 1).Realize(), nil
}

func (m *Model) device() string {
	for _, weight := range nn.NamedParameters(m.UNet.ConvIn) {
		return weight.Device()
	}
	return tensor.DefaultDevice()
}

// Loss returns the loss to train on: [Scheduler.Loss] at a random timestep for each image. The images are (batch, channels, height, width),
// of Uint8 or else from 0 to 1, and computing the loss panics if they are far outside that. labels is nil for a model without classes.
func (m *Model) Loss(images, labels *tensor.Tensor) *tensor.Tensor {
	if images.DType() == tensor.Uint8 {
		images = images.Cast(tensor.Float32).Div(255)
	} else { // resizing may overshoot a little
		images = images.Assert(images.Sub(0.5).Abs().Le(0.9), "Loss", "the images must be Uint8, or from 0 to 1")
	}
	x0 := images.Mul(2).Sub(1)
	noise, t := tensor.RandnLike(x0), tensor.RandInt(0, m.Scheduler.TrainSteps, x0.Dim(0)).To(x0.Device())
	return m.Scheduler.Loss(m.UNet.Forward(m.Scheduler.AddNoise(x0, noise, t), t, labels), x0, noise, t)
}
