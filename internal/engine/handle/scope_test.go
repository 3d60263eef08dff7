package handle_test

import (
	"iter"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/enginetest"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestNoGradCoversTheGoroutinesThatItStarts(t *testing.T) {
	enginetest.Each(t, enginetest.Fresh, func(t *testing.T, run enginetest.Runner) {
		for name, wrap := range enginetest.Modes {
			w := enginetest.Weight(2)
			triple := wrap(func(x, _ *tensor.Tensor) *tensor.Tensor { return x.Mul(3) })
			triple(w, nil)
			var target *tensor.Tensor
			tensor.NoGrad(func() { run(func() { target = triple(w, nil) }) })
			if target.RequiresGrad() {
				t.Errorf("%s: the target has history", name)
			}
			w.Mul(target).Backward()
			expect.Values(t, name, w.Grad(), 6)

			run(func() { target = w.Mul(3) })
			w.SetGrad(nil)
			target.Backward()
			expect.Values(t, "afterwards", w.Grad(), 3)
		}
		w := enginetest.Weight(2)
		tensor.NoGrad(func() {
			run(func() {
				expect.Error(t, "inside NoGrad", w.Square().Backward)
				expect.Error(t, "inside NoGrad", func() { tensor.Gradient(w.Square(), w) })
			})
		})
	})
}

func TestAGoroutineThatOutlivesNoGradGivesValuesButNoGradients(t *testing.T) {
	enginetest.Each(t, enginetest.Lasting, func(t *testing.T, start func(*testing.T) enginetest.Runner) {
		first, second := enginetest.Weight(2), enginetest.Weight(3)
		var run enginetest.Runner
		var y *tensor.Tensor
		tensor.NoGrad(func() {
			run = start(t)
			run(func() { y = first.Mul(5) })
		})
		run(func() { y = y.Mul(second) })
		expect.Values(t, "the value", y, 30)
		expect.Error(t, "went on after it", y.Mul(first).Backward)
		expect.Error(t, "went on after it", func() { tensor.Gradient(y, second) })

		run(func() { tensor.NoGrad(func() { y = second.Mul(5) }) })
		y.Mul(first).Backward()
		expect.Values(t, "with a NoGrad of its own", first.Grad(), 15)

		run(func() { nn.Cast(tensors{second}, tensor.Float64) })
		second.Square().Backward()
		expect.Values(t, "a weight that it converted", second.Grad(), 6)
	})
}

func TestWorkThatNoGradLeavesToAnOlderGoroutineCannotBeDifferentiated(t *testing.T) {
	enginetest.Each(t, enginetest.Lasting, func(t *testing.T, start func(*testing.T) enginetest.Runner) {
		run, teacher, student := start(t), enginetest.Weight(2), enginetest.Weight(1)
		targets := make(tensors, 3)
		for i := range targets {
			tensor.NoGrad(func() {
				x := enginetest.Vector(1).Add(2)
				run(func() { targets[i] = teacher.Mul(x) })
				expect.Values(t, "the target", targets[i], 6)
			})
		}
		for _, target := range targets {
			expect.Error(t, "started before", student.Mul(target).Backward)
		}
		student.Mul(targets[0].Detach()).Backward()
		expect.Values(t, "detached", student.Grad(), 6)

		var y *tensor.Tensor
		run(func() { y = teacher.Mul(4) })
		y.Backward()
		expect.Values(t, "afterwards", teacher.Grad(), 4)
	})
}

func TestOthersTrainDuringNoGrad(t *testing.T) {
	enginetest.Each(t, enginetest.Lasting, func(t *testing.T, start func(*testing.T) enginetest.Runner) {
		run, student := start(t), enginetest.Weight(1)
		tensor.NoGrad(func() { run(func() { student.Mul(3).Backward() }) })
		expect.Values(t, "the worker's own gradient", student.Grad(), 3)

		for name, wrap := range enginetest.Modes {
			for _, trainable := range []bool{true, false} {
				teacher := enginetest.Weight(2).SetRequiresGrad(trainable)
				forward := wrap(func(x, _ *tensor.Tensor) *tensor.Tensor { return teacher.Mul(x) })
				for range 2 {
					var guess, target *tensor.Tensor
					tensor.NoGrad(func() {
						run(func() { guess = student.Mul(3) })
						target = forward(enginetest.Vector(5), nil)
					})
					student.SetGrad(nil)
					guess.Mul(target).Backward()
					expect.Values(t, name+" teacher beside its student", student.Grad(), 30)
				}
			}
		}
	})
}

func TestTrainersAndServersShareAProcess(t *testing.T) {
	served := enginetest.Weight(2)
	enginetest.Together(4, func(i int) {
		w := enginetest.Weight(0)
		opt := optim.NewSGD(tensors{w}, 1)
		step := func() { opt.ZeroGrad(); w.Sum().Backward(); opt.Step() }
		if i == 0 {
			step = jit.New(step)
		}
		for range 100 {
			tensor.NoGrad(func() {
				enginetest.Together(2, func(int) {
					if served.Mul(w).RequiresGrad() {
						t.Error("a served result has history")
					}
				})
			})
			step()
		}
		expect.Values(t, "the weight", w, -100)
	})
}

func TestAnIteratorThatYieldsInsideAScope(t *testing.T) {
	w := enginetest.Weight(2)
	targets := func(yield func(*tensor.Tensor) bool) { tensor.NoGrad(func() { yield(w.Mul(3)) }) }
	for target := range targets {
		expect.Error(t, "an iterator that yields there", w.Mul(target).Backward)
		break
	}
	next, stop := iter.Pull(targets)
	defer stop()
	target, _ := next()
	w.Mul(target).Backward()
	expect.Values(t, "the gradient beside a paused NoGrad", w.Grad(), 6)

	traced := jit.New(func(yield func(*tensor.Tensor) bool) { yield(w.Mul(3)) })
	for y := range traced {
		expect.Error(t, "inside a jitted function", func() { y.Item() })
	}
	next, stop = iter.Pull(traced)
	defer stop()
	y, _ := next()
	expect.Error(t, "leaked", func() { y.Item() })
}

func TestAModeBelongsToTheModel(t *testing.T) {
	enginetest.Each(t, enginetest.Fresh, func(t *testing.T, run enginetest.Runner) {
		var evaluated, other nn.Mode
		nn.Eval(&evaluated)
		run(func() {
			if evaluated.Training() || !other.Training() {
				t.Error("a goroutine saw other modes")
			}
			nn.Train(&evaluated)
		})
		if !evaluated.Training() {
			t.Error("the mode that a goroutine set was lost")
		}
	})
}
