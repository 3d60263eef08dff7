package main

import (
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/models/gpt2"
	"github.com/tinyrepl/tinyrepl/models/llama"
	"github.com/tinyrepl/tinyrepl/models/resnet"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Each of models builds a model, and returns the step to record.
var models = map[string]func() (step func()){
	"mlp-train":         func() func() { return training(mlp(), floats(128, 784)) },
	"mlp-infer":         func() func() { return inference(mlp(), floats(37, 784)) },
	"convnet-train":     func() func() { return training(convnet(), floats(16, 3, 32, 32)) },
	"convnet-infer":     func() func() { return inference(convnet(), floats(3, 3, 45, 38)) },
	"resnet18-train":    func() func() { return training(resnet.New(resnet.Standard(18)), floats(16, 3, 64, 64)) },
	"resnet18-infer":    func() func() { return inference(resnet.New(resnet.Standard(18)), floats(1, 3, 224, 224)) },
	"transformer-train": func() func() { return training(transformer(), integers(4, 512)) },
	"transformer-infer": func() func() { return inference(transformer(), integers(1, 1000)) },
	"half-train":        func() func() { return training(in(tensor.BFloat16, encoder()), blank(tensor.BFloat16, 4, 256, 256)) },
	"half-infer":        func() func() { return inference(in(tensor.Float16, encoder()), blank(tensor.Float16, 2, 197, 256)) },
	"lstm-train":        func() func() { return training(lstm(), floats(12, 32, 64)) },
	"lstm-infer":        func() func() { return inference(lstm(), floats(9, 1, 64)) },
	"decode-f16":        func() func() { return decoding(in(tensor.Float16, language()), 1) },
	"decode-q8":         func() func() { return decoding(quantised(8), 1) },
	"decode-q4":         func() func() { return decoding(quantised(4), 1) },
	"prefill-bf16":      func() func() { return decoding(in(tensor.BFloat16, language()), 128) },
	"prefill-q4":        func() func() { return decoding(quantised(4), 16) },
	"sort-scan-scatter": sortScanScatter,
}

func floats(shape ...int) *tensor.Tensor { return blank(tensor.Float32, shape...) }

func integers(shape ...int) *tensor.Tensor { return blank(tensor.Int64, shape...) }

// blank returns a stored tensor that took no kernel to make.
func blank(dtype tensor.DType, shape ...int) *tensor.Tensor {
	bytes := dtype.Size()
	for _, size := range shape {
		bytes *= size
	}
	return tensor.FromBytes(dtype, make([]byte, bytes), shape...).Realize()
}

func mlp() nn.Layer {
	return nn.Sequential{nn.NewLinear(784, 512), nn.ReLU(), nn.NewDropout(0.1), nn.NewLinear(512, 250), nn.GELU(), nn.NewLinear(250, 10)}
}

func convnet() nn.Layer {
	return nn.Sequential{
		nn.NewConv2d(3, 32, 5, nn.Padding(2)), nn.ReLU(),
		nn.NewConv2d(32, 64, 3, nn.Padding(1)), nn.NewBatchNorm(64), nn.ReLU(), // by Winograd's method
		nn.NewConv2d(64, 96, 3, nn.Stride(2), nn.Padding(1)), nn.NewGroupNorm(8, 96), nn.SiLU(),
		nn.NewConv2d(96, 96, 3, nn.Groups(96), nn.Padding(1)), nn.MaxPool2d(2),
		nn.NewConvTranspose2d(96, 48, 4, nn.Stride(2), nn.Padding(1)), nn.ReLU(),
		nn.NewConv2d(48, 24, 1), nn.AdaptiveAvgPool2d(1, 1), nn.Flatten(), nn.NewLinear(24, 10),
	}
}

func transformer() nn.Layer {
	return gpt2.New(gpt2.Config{Vocabulary: 1000, Context: 1024, Width: 256, Layers: 2, Heads: 4})
}

// encoder keeps the type of its input, so that on halves it is work for matrix units.
func encoder() nn.Layer {
	return nn.Sequential{
		nn.NewMultiheadAttention(256, 4, nn.BatchFirst()), nn.NewLayerNorm(256), nn.NewLinear(256, 1024), nn.GELU(), nn.NewLinear(1024, 100),
	}
}

func lstm() nn.Layer {
	return nn.Sequential{nn.NewLSTM(64, 128, nn.Bidirectional()), nn.NewLinear(256, 20)}
}

func language() *llama.Model {
	return llama.New(llama.Config{Vocabulary: 4096, Context: 2048, Width: 576, Inner: 1536, Layers: 2, Heads: 9, KeyHeads: 3})
}

func in[Model any](dtype tensor.DType, model Model) Model {
	nn.Cast(model, dtype)
	return model
}

func quantised(bits int) *llama.Model {
	model := language()
	nn.Quantize(model, bits)
	return model
}

func training(model nn.Layer, x *tensor.Tensor) func() {
	nn.Train(model)
	tensor.Realize(nn.Parameters(model)...)
	opt := optim.NewAdamW(nn.Parameters(model), 1e-3)
	rows := x.Dim(0)
	if x.Rank() == 3 || !x.DType().IsFloat() { // a sequence has a label at each position
		rows *= x.Dim(1)
	}
	labels := integers(rows)
	step := jit.New(func(x, labels *tensor.Tensor) *tensor.Tensor {
		opt.ZeroGrad()
		loss := model.Forward(x).Reshape(rows, -1).CrossEntropy(labels)
		loss.Backward()
		opt.Step()
		return loss
	})
	return func() { step(x, labels).Realize() }
}

// inference makes the first call plainly, and the others jitted.
func inference(model nn.Layer, x *tensor.Tensor) func() {
	nn.Eval(model)
	tensor.Realize(nn.Parameters(model)...)
	forward, jitted := model.Forward, jit.New(model.Forward)
	return func() {
		tensor.NoGrad(func() { forward(x).Realize() })
		forward = jitted
	}
}

// decoding feeds a model so many tokens at a time, at a position that is known only when it runs.
func decoding(model *llama.Model, tokens int) func() {
	nn.Eval(model)
	tensor.Realize(nn.Parameters(model)...)
	caches, ids, start := model.NewCaches(1024), integers(1, tokens), integers()
	step := jit.New(func(ids, start *tensor.Tensor) *tensor.Tensor {
		return model.Head(model.Hidden(ids, start, caches).Narrow(1, tokens-1, 1))
	})
	return func() { tensor.NoGrad(func() { step(ids, start).Realize() }) }
}

func sortScanScatter() func() {
	x, long, places := floats(64, 1000), floats(1<<20), integers(64, 1000)
	return func() {
		sorted, order := x.Sort(1)
		best, _ := long.TopK(40, 0)
		highest, _ := x.CumMax(0)
		tensor.Realize(sorted, order, best, highest, x.CumSum(1), long.CumSum(0), long.Sum(), long.ArgMax(0), x.T().Add(1),
			x.Gather(1, places), x.Scatter(1, places, sorted), x.ScatterAdd(0, places, highest))
	}
}
