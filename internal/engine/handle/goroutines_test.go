package handle_test

import (
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/enginetest"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestGoroutinesShareWeights(t *testing.T) {
	for name, wrap := range enginetest.Modes {
		t.Run(name, func(t *testing.T) {
			w := tensor.Arange(3).Mul(2.0).SetRequiresGrad(true) // pending, so that they race to realize it
			slope := wrap(func(x, _ *tensor.Tensor) *tensor.Tensor { return tensor.Gradient(w.Square().Mul(x).Sum(), w)[0] })
			enginetest.Together(8, func(i int) {
				for range 20 {
					expect.Values(t, "the slope", slope(enginetest.Vector(float32(i)), nil), 0, float64(4*i), float64(8*i))
				}
			})
		})
	}
}

func TestGoroutinesLoseNoUpdate(t *testing.T) {
	norm, w := nn.NewBatchNorm(1), enginetest.Weight(1)
	shared := norm.Forward(expect.Wave(0, 2, 1))
	enginetest.Together(8, func(int) {
		shared.Sum().Item()
		for range 20 {
			norm.Forward(expect.Wave(0, 2, 1)).Realize()
		}
		enginetest.Repeat(2000, w.Mul(2).Backward)
	})
	expect.Values(t, "the batches", norm.NumBatchesTracked, 1+8*20)
	expect.Values(t, "the gradient", w.Grad(), 2*8*2000)
}

func TestAReaderNeverSeesAWeightHalfWritten(t *testing.T) {
	for name, wrap := range enginetest.Modes {
		t.Run(name, func(t *testing.T) {
			w := tensor.Zeros(1024).SetRequiresGrad(true)
			opt := optim.NewSGD(tensors{w}, 1)
			step := wrap(func(_, _ *tensor.Tensor) *tensor.Tensor {
				opt.ZeroGrad()
				w.Sum().Backward()
				opt.Step()
				return nil
			})
			enginetest.Together(3, func(i int) {
				for range 200 {
					if i == 0 {
						step(nil, nil)
					} else if now := w.Detach(); now.Max().Item() != now.Min().Item() {
						t.Error("a value changed under its reader")
					}
				}
			})
			expect.Values(t, "the end", w.Detach().Max(), -200)
		})
	}
}

func TestAGradientMayBeRemovedWhileItIsRead(t *testing.T) {
	w, grad := enginetest.Weight(1), enginetest.Vector(2)
	enginetest.Together(4, func(i int) {
		err := tensor.Try(func() {
			for range 50_000 {
				if i%2 == 0 {
					w.Grad()
				} else {
					w.SetGrad(grad)
					w.SetGrad(nil)
				}
			}
		})
		if err != nil {
			t.Error(err)
		}
	})
}
