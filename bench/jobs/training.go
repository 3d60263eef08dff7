package main

import (
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/models/lm"
	"github.com/tinyrepl/tinyrepl/models/resnet"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// An objective gives the loss of a batch and its targets.
type objective = func(x, y *tensor.Tensor) *tensor.Tensor

// trainer returns the objective with a step of AdamW on all of a model's weights.
func trainer(model any, lossOf objective) objective {
	nn.Unfreeze(model)
	nn.Train(model)
	opt := optim.NewAdamW(nn.Parameters(model), 1e-5)
	return jit.New(func(x, y *tensor.Tensor) *tensor.Tensor {
		opt.ZeroGrad()
		loss := lossOf(x, y)
		loss.Backward()
		opt.Step()
		return loss
	})
}

func crossEntropy(model nn.Layer) objective {
	return func(x, y *tensor.Tensor) *tensor.Tensor { return model.Forward(x).CrossEntropy(y) }
}

// onBatch returns a call that takes a step on the same batch each time, and reads the loss.
func onBatch(step objective, x, y *tensor.Tensor) func() {
	tensor.Realize(x, y)
	return func() { step(x, y).Item() }
}

func imageStep(model nn.Layer, batch, side, classes int) func() {
	return onBatch(trainer(model, crossEntropy(model)), tensor.Randn(batch, 3, side, side), tensor.RandInt(0, classes, batch))
}

func trainResNet() func() { return imageStep(resnet.New(resnet.Standard(18)), 16, 160, 1000) }

func convNorm(in, out, kernel int, opts ...nn.Option) nn.Sequential {
	return nn.Sequential{nn.NewConv2d(in, out, kernel, append(opts, nn.Padding(kernel/2), nn.NoBias())...), nn.NewBatchNorm(out)}
}

// An invertedResidual is MobileNetV2's block. One that changes the width halves the image, and has no shortcut.
type invertedResidual struct {
	body     nn.Sequential
	shortcut bool
}

func newInvertedResidual(in, out int) *invertedResidual {
	hidden, stride := 4*in, 2
	if in == out {
		stride = 1
	}
	return &invertedResidual{shortcut: in == out, body: nn.Sequential{
		convNorm(in, hidden, 1), nn.SiLU(),
		convNorm(hidden, hidden, 3, nn.Stride(stride), nn.Groups(hidden)), nn.SiLU(),
		convNorm(hidden, out, 1),
	}}
}

func (b *invertedResidual) Forward(x *tensor.Tensor) *tensor.Tensor {
	if b.shortcut {
		return x.Add(b.body.Forward(x))
	}
	return b.body.Forward(x)
}

func trainMobile() func() {
	widths := []int{16, 24, 24, 40, 40, 80, 80}
	model := nn.Sequential{convNorm(3, widths[0], 3, nn.Stride(2)), nn.SiLU()}
	for i, out := range widths[1:] {
		model = append(model, newInvertedResidual(widths[i], out))
	}
	model = append(model, nn.AdaptiveAvgPool2d(1, 1), nn.Flatten(), nn.NewLinear(widths[len(widths)-1], 100))
	return imageStep(model, 32, 128, 100)
}

func trainLSTM() func() {
	const vocabulary, time, batch = 100, 100, 32
	model := nn.Sequential{
		nn.NewEmbedding(vocabulary, 128),
		nn.NewLSTM(128, 256, nn.Layers(2)),
		nn.Func(func(states *tensor.Tensor) *tensor.Tensor { return states.Reshape(time*batch, -1) }),
		nn.NewLinear(256, vocabulary),
	}
	return onBatch(trainer(model, crossEntropy(model)), tensor.RandInt(0, vocabulary, time, batch), tensor.RandInt(0, vocabulary, time*batch))
}

// trainBERT fine-tunes a classifier. A call is four steps, and their lengths, from 20 to 96, change from call to call.
func trainBERT() func() {
	const batch = 16
	encoder, head := miniLM().Encoder, nn.NewLinear(384, 2)
	step := trainer([]any{encoder, head}, func(ids, labels *tensor.Tensor) *tensor.Tensor {
		return head.Forward(encoder.Forward(ids).Mean(1)).CrossEntropy(labels)
	})
	extra := 0
	return func() {
		for shortest := 20; shortest < 60; shortest += 10 {
			extra = (extra + 11) % 47
			step(tensor.RandInt(0, 30_000, batch, shortest+extra), tensor.RandInt(0, 2, batch)).Item()
		}
	}
}

func trainGPT2() func() {
	model, err := lm.Load("distilbert/distilgpt2")
	check(err)
	step := trainer(model.Network, func(ids, next *tensor.Tensor) *tensor.Tensor { return lm.Loss(model.Network, ids, next) })
	ids := tensor.RandInt(0, 50_000, 1, 512)
	return onBatch(step, ids, ids)
}
