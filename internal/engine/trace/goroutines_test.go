package trace_test

import (
	"sync"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/enginetest"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestATraceHoldsOnlyItsGoroutine(t *testing.T) {
	w, count := enginetest.Weight(2), enginetest.Vector(0)
	enginetest.Repeat(3, jit.New(func() {
		enginetest.Together(1, func(int) {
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
	w := enginetest.Weight(1)
	backward := func() { w.Mul(2).Backward() }
	ways := []func(){backward, jit.New(backward), jit.New(backward, jit.Frozen())}
	enginetest.Together(8, func(i int) { enginetest.Repeat(2000, ways[i%3]) })
	expect.Values(t, "the gradient", w.Grad(), 2*8*2000)
}

func TestAJittedFunctionAndItsGoroutinesKeepTheirOrderOrFail(t *testing.T) {
	enginetest.Each(t, enginetest.Fresh, func(t *testing.T, run enginetest.Runner) {
		w, mode := enginetest.Weight(2), new(nn.Mode)
		opt := optim.NewSGD([]*tensor.Tensor{w}, 1)
		backward := func() { w.Square().Backward() }
		for name, fn := range map[string]func(){
			"reads what was assigned": func() { w.Assign(w.Add(1)); run(func() { w.Item() }) },
			"reads a gradient":        func() { backward(); run(func() { w.Grad() }) },
			"assigns what was read":   func() { w.Mul(2).Realize(); run(func() { w.Assign(enginetest.Vector(2)) }) },
			"differentiates":          func() { opt.ZeroGrad(); run(backward); opt.Step() },
			"calls a jitted function": func() { opt.ZeroGrad(); run(jit.New(backward)); opt.Step() },
			"reads a mode":            func() { nn.Eval(mode); run(func() { mode.Training() }); nn.Train(mode) },
			"draws":                   func() { tensor.Rand(1); run(func() { tensor.Rand(1) }) },
		} {
			t.Run(name, func(t *testing.T) {
				expect.Error(t, "that it started", jit.New(fn))
				expect.Values(t, "the weight", w, 2)
			})
		}
		jit.New(func() {
			y := w.Mul(2)
			run(func() { expect.Error(t, "that a jitted function started", func() { y.Add(1) }) })
		})()

		average := enginetest.Vector(1)
		step := jit.New(func() *tensor.Tensor {
			var y *tensor.Tensor
			tensor.NoGrad(func() { run(func() { y = average.Mul(w) }) })
			average.Assign(average.Add(y))
			return y.Add(w)
		})
		for _, want := range []float64{4, 8, 20} {
			expect.Values(t, "work that comes before the change", step().Detach(), want)
		}
	})
}

func TestAFrozenFunctionRefusesWorkThatAReplayWouldLeaveOut(t *testing.T) {
	refuses := func(t *testing.T, run enginetest.Runner) {
		double := func(x, _ *tensor.Tensor) (y *tensor.Tensor) {
			run(func() { y = x.Mul(2) })
			return y.Add(1)
		}
		expect.Error(t, "a replay would leave out", func() { enginetest.Modes["frozen"](double)(enginetest.Vector(1), nil) })
		checked := jit.New(double)
		for i := range 3 {
			expect.Values(t, "without Frozen", checked(enginetest.Vector(float32(i)), nil), float64(2*i+1))
		}
	}
	enginetest.Each(t, enginetest.Fresh, refuses)
	enginetest.Each(t, enginetest.Lasting, func(t *testing.T, start func(*testing.T) enginetest.Runner) { refuses(t, start(t)) })
}

func TestAJittedStepLosesNoGradientOfAnOlderGoroutine(t *testing.T) {
	enginetest.Each(t, enginetest.Lasting, func(t *testing.T, start func(*testing.T) enginetest.Runner) {
		run, w, other := start(t), enginetest.Weight(2), enginetest.Weight(1)
		opt := optim.NewSGD([]*tensor.Tensor{w}, 1)
		step := jit.New(func(trained *tensor.Tensor) {
			opt.ZeroGrad()
			w.Sum().Backward()
			run(func() { trained.Mul(3).Backward() })
			opt.Step()
		})
		expect.Error(t, "another goroutine called Backward", func() { step(w) })
		step(other)
		expect.Values(t, "the weight", w, 1)
		expect.Values(t, "the other gradient", other.Grad(), 3)
	})
}

func TestAGoroutineOutlivesTheJittedCallThatStartedIt(t *testing.T) {
	enginetest.Each(t, enginetest.Lasting, func(t *testing.T, start func(*testing.T) enginetest.Runner) {
		count, monitor := enginetest.Vector(0), sync.OnceValue(func() enginetest.Runner { return start(t) })
		step := jit.New(func(looks bool) {
			count.Assign(count.Add(1))
			if run := monitor(); looks {
				run(func() { count.Item() })
			}
		})
		for i := range 3 {
			step(i > 0)
		}
		monitor()(func() { expect.Values(t, "the count", count, 3) })
	})
}
