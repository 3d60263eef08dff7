package engine_test

import (
	"iter"
	"runtime"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A runner runs a job on another goroutine, and waits for it.
type runner func(job func())

// fresh has the ways to run a job on a goroutine that is started for it.
var fresh = map[string]runner{
	"errgroup": func(job func()) {
		var group errgroup.Group
		group.Go(func() error { return tensor.Try(job) })
		if err := group.Wait(); err != nil {
			panic(err)
		}
	},
	"grandchild": func(job func()) { together(1, func(int) { together(1, func(int) { job() }) }) },
	"pull": func(job func()) {
		next, stop := iter.Pull(func(func(int) bool) { job() })
		defer stop()
		next()
	},
}

// lasting has the ways to start a goroutine that runs jobs until the test ends.
var lasting = map[string]func(*testing.T) runner{
	"pool": func(t *testing.T) runner {
		jobs, done := make(chan func()), make(chan struct{})
		t.Cleanup(func() { close(jobs) })
		go func() {
			for job := range jobs {
				job()
				done <- struct{}{}
			}
		}()
		return func(job func()) { jobs <- job; <-done }
	},
	"pull": func(t *testing.T) runner {
		var job func()
		next, stop := iter.Pull(func(yield func(int) bool) {
			for job(); yield(0); {
				job()
			}
		})
		t.Cleanup(stop)
		return func(j func()) { job = j; next() }
	},
}

func each[T any](t *testing.T, ways map[string]T, test func(*testing.T, T)) {
	if runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		t.Skip("goroutines inherit nothing on " + runtime.GOARCH)
	}
	for name, way := range ways {
		t.Run(name, func(t *testing.T) { test(t, way) })
	}
}

func TestNoGradCoversTheGoroutinesThatItStarts(t *testing.T) {
	each(t, fresh, func(t *testing.T, run runner) {
		for name, wrap := range modes {
			w := weight(2)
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
		w := weight(2)
		tensor.NoGrad(func() {
			run(func() {
				expect.Error(t, "inside NoGrad", w.Square().Backward)
				expect.Error(t, "inside NoGrad", func() { tensor.Gradient(w.Square(), w) })
			})
		})
	})
}

func TestAGoroutineThatOutlivesNoGradGivesValuesButNoGradients(t *testing.T) {
	each(t, lasting, func(t *testing.T, start func(*testing.T) runner) {
		first, second := weight(2), weight(3)
		var run runner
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
	each(t, lasting, func(t *testing.T, start func(*testing.T) runner) {
		run, teacher, student := start(t), weight(2), weight(1)
		targets := make(tensors, 3)
		for i := range targets {
			tensor.NoGrad(func() {
				x := vector(1).Add(2)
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
	each(t, lasting, func(t *testing.T, start func(*testing.T) runner) {
		run, student := start(t), weight(1)
		tensor.NoGrad(func() { run(func() { student.Mul(3).Backward() }) })
		expect.Values(t, "the worker's own gradient", student.Grad(), 3)

		for name, wrap := range modes {
			for _, trainable := range []bool{true, false} {
				teacher := weight(2).SetRequiresGrad(trainable)
				forward := wrap(func(x, _ *tensor.Tensor) *tensor.Tensor { return teacher.Mul(x) })
				for range 2 {
					var guess, target *tensor.Tensor
					tensor.NoGrad(func() {
						run(func() { guess = student.Mul(3) })
						target = forward(vector(5), nil)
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
	served := weight(2)
	together(4, func(i int) {
		w := weight(0)
		opt := optim.NewSGD(tensors{w}, 1)
		step := func() { opt.ZeroGrad(); w.Sum().Backward(); opt.Step() }
		if i == 0 {
			step = jit.New(step)
		}
		for range 100 {
			tensor.NoGrad(func() {
				together(2, func(int) {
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
	w := weight(2)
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
	each(t, fresh, func(t *testing.T, run runner) {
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

func TestAJittedFunctionAndItsGoroutinesKeepTheirOrderOrFail(t *testing.T) {
	each(t, fresh, func(t *testing.T, run runner) {
		w, mode := weight(2), new(nn.Mode)
		opt := optim.NewSGD(tensors{w}, 1)
		backward := func() { w.Square().Backward() }
		for name, fn := range map[string]func(){
			"reads what was assigned": func() { w.Assign(w.Add(1)); run(func() { w.Item() }) },
			"reads a gradient":        func() { backward(); run(func() { w.Grad() }) },
			"assigns what was read":   func() { w.Mul(2).Realize(); run(func() { w.Assign(vector(2)) }) },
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

		average := vector(1)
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
	refuses := func(t *testing.T, run runner) {
		double := func(x, _ *tensor.Tensor) (y *tensor.Tensor) {
			run(func() { y = x.Mul(2) })
			return y.Add(1)
		}
		expect.Error(t, "a replay would leave out", func() { modes["frozen"](double)(vector(1), nil) })
		checked := jit.New(double)
		for i := range 3 {
			expect.Values(t, "without Frozen", checked(vector(float32(i)), nil), float64(2*i+1))
		}
	}
	each(t, fresh, refuses)
	each(t, lasting, func(t *testing.T, start func(*testing.T) runner) { refuses(t, start(t)) })
}

func TestAJittedStepLosesNoGradientOfAnOlderGoroutine(t *testing.T) {
	each(t, lasting, func(t *testing.T, start func(*testing.T) runner) {
		run, w, other := start(t), weight(2), weight(1)
		opt := optim.NewSGD(tensors{w}, 1)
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
	each(t, lasting, func(t *testing.T, start func(*testing.T) runner) {
		count, monitor := vector(0), sync.OnceValue(func() runner { return start(t) })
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
