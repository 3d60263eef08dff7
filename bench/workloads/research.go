package main

import (
	"fmt"

	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// These run without the JIT, as a first draft does.

func init() {
	add := func(name string, build func() func() *tensor.Tensor) {
		workloads = append(workloads, workload{"research/" + name, build})
	}
	for _, n := range []int{128, 512} {
		add(fmt.Sprint("cholesky-", n), func() func() *tensor.Tensor {
			a := definite(n)
			return func() *tensor.Tensor { return a.Cholesky().Realize() }
		})
		add(fmt.Sprint("solve-", n), func() func() *tensor.Tensor {
			a, b := tensor.Randn(n, n).Realize(), tensor.Randn(n, 16).Realize()
			return func() *tensor.Tensor { return a.Solve(b).Realize() }
		})
	}
	add("fft", fft)
	add("rfft", rfft)
	add("ctc", ctc)
	add("step", func() func() *tensor.Tensor { return transformerStep(false, false) })
	add("step-norms", func() func() *tensor.Tensor { return transformerStep(true, false) })
	add("step-checkpoint", func() func() *tensor.Tensor { return transformerStep(false, true) })
}

func definite(n int) *tensor.Tensor {
	a := tensor.Randn(n, n)
	return a.MatMul(a.T()).Add(tensor.Eye(n).Mul(n)).Realize()
}

func fft() func() *tensor.Tensor {
	x, y := tensor.Randn(64, 4096).Realize(), tensor.Randn(64, 4096).Realize()
	return func() *tensor.Tensor {
		re, im := x.FFT(y, -1)
		tensor.Realize(re, im)
		return re
	}
}

func rfft() func() *tensor.Tensor {
	x := tensor.Randn(64, 4096).Realize()
	return func() *tensor.Tensor {
		re, im := x.RFFT(-1)
		tensor.Realize(re, im)
		return re
	}
}

// ctc is the loss of 200 frames of 32 samples in 30 classes, with 20 labels each, and its gradient.
func ctc() func() *tensor.Tensor {
	logits, targets := tensor.Randn(200, 32, 30).SetRequiresGrad(true).Realize(), tensor.RandInt(1, 30, 32, 20).Realize()
	frames, labels := tensor.Full(200, 32).Realize(), tensor.Full(20, 32).Realize()
	return func() *tensor.Tensor {
		loss := logits.LogSoftmax(-1).CTCLoss(targets, frames, labels)
		tensor.Realize(loss, tensor.Gradient(loss, logits)[0])
		return loss
	}
}

// transformerStep trains twelve layers of width 128 on 8×128 tokens. It may read each gradient's norm, or checkpoint each layer.
func transformerStep(readsNorms, checkpoints bool) func() *tensor.Tensor {
	blocks := make([]*block, 12)
	for i := range blocks {
		blocks[i] = newBlock(128, 4)
	}
	params, x := nn.Parameters(blocks), tensor.Randn(8, 128, 128).Realize()
	opt := optim.NewAdam(params, 1e-4)
	return func() *tensor.Tensor {
		h := x
		for _, b := range blocks {
			if checkpoints {
				h = tensor.Checkpoint(b.Forward, h)
			} else {
				h = b.Forward(h)
			}
		}
		loss := h.Square().Mean()
		opt.ZeroGrad()
		loss.Backward()
		if readsNorms {
			for _, p := range params {
				p.Grad().Norm(2).Item()
			}
		}
		opt.Step()
		return loss
	}
}
