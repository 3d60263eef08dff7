package engine_test

import (
	"sync"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

type binary = func(x, y *tensor.Tensor) *tensor.Tensor

var modes = map[string]func(binary) binary{
	"plain":  func(fn binary) binary { return fn },
	"jitted": func(fn binary) binary { return jit.New(fn) },
	"frozen": func(fn binary) binary { return jit.New(fn, jit.Frozen()) },
}

func together(n int, fn func(i int)) {
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() { fn(i) })
	}
	group.Wait()
}

func TestGoroutinesShareWeights(t *testing.T) {
	for name, wrap := range modes {
		t.Run(name, func(t *testing.T) {
			w := tensor.Arange(3).Mul(2.0).SetRequiresGrad(true) // pending, so that they race to realize it
			slope := wrap(func(x, _ *tensor.Tensor) *tensor.Tensor { return tensor.Gradient(w.Square().Mul(x).Sum(), w)[0] })
			together(8, func(i int) {
				for range 20 {
					expect.Values(t, "the slope", slope(vector(float32(i)), nil), 0, float64(4*i), float64(8*i))
				}
			})
		})
	}
}

func TestGoroutinesLoseNoUpdate(t *testing.T) {
	norm, w := nn.NewBatchNorm(1), weight(1)
	shared := norm.Forward(expect.Wave(0, 2, 1))
	together(8, func(int) {
		shared.Sum().Item()
		for range 20 {
			norm.Forward(expect.Wave(0, 2, 1)).Realize()
		}
		repeat(2000, w.Mul(2).Backward)
	})
	expect.Values(t, "the batches", norm.NumBatchesTracked, 1+8*20)
	expect.Values(t, "the gradient", w.Grad(), 2*8*2000)
}

func TestAReaderNeverSeesAWeightHalfWritten(t *testing.T) {
	for name, wrap := range modes {
		t.Run(name, func(t *testing.T) {
			w := tensor.Zeros(1024).SetRequiresGrad(true)
			opt := optim.NewSGD(tensors{w}, 1)
			step := wrap(func(_, _ *tensor.Tensor) *tensor.Tensor {
				opt.ZeroGrad()
				w.Sum().Backward()
				opt.Step()
				return nil
			})
			together(3, func(i int) {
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

func TestATraceHoldsOnlyItsGoroutine(t *testing.T) {
	w, count := weight(2), vector(0)
	repeat(3, jit.New(func() {
		together(1, func(int) {
			y := w.Mul(3)
			if expect.Values(t, "beside a trace", y, 6); !y.RequiresGrad() {
				t.Error("another goroutine lost its history")
			}
			count.Assign(count.Add(1))
		})
	}))
	expect.Values(t, "the count", count, 3)
}

func TestPlainAndJittedBackwardLoseNoGradient(t *testing.T) {
	w := weight(1)
	backward := func() { w.Mul(2).Backward() }
	ways := []func(){backward, jit.New(backward), jit.New(backward, jit.Frozen())}
	together(8, func(i int) { repeat(2000, ways[i%3]) })
	expect.Values(t, "the gradient", w.Grad(), 2*8*2000)
}

func TestAGradientMayBeRemovedWhileItIsRead(t *testing.T) {
	w, grad := weight(1), vector(2)
	together(4, func(i int) {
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
