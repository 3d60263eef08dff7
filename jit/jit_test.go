package jit_test

import (
	"errors"
	"sync"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

type tensors = []*tensor.Tensor

func vector(values ...float32) *tensor.Tensor { return tensor.New(values) }

func weight(values ...float32) *tensor.Tensor { return vector(values...).SetRequiresGrad(true) }

func inBothModes(t *testing.T, test func(t *testing.T, mode jit.Option)) {
	t.Run("default", func(t *testing.T) { test(t, jit.Option{}) })
	t.Run("frozen", func(t *testing.T) { test(t, jit.Frozen()) })
}

func TestResultsBelongToTheCaller(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode jit.Option) {
		count := vector(0)
		step := jit.New(func() (before, after, constant *tensor.Tensor) {
			return count.Detach(), count.Assign(count.Add(1)), vector(7)
		}, mode)
		var all tensors
		for range 4 {
			before, after, constant := step()
			all = append(all, before, after, constant.Assign(constant.Add(1)))
		}
		expect.Values(t, "the results", tensor.Cat(0, all...), 0, 1, 8, 1, 2, 8, 2, 3, 8, 3, 4, 8)
	})
}

func TestAnOldValueMayBeReturned(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode jit.Option) {
		count := vector(0)
		next := jit.New(func() *tensor.Tensor {
			defer func() { count.Assign(count.Add(1)) }()
			return count.Detach()
		}, mode)
		expect.Values(t, "the results", tensor.Cat(0, next(), next(), next(), next(), next()), 0, 1, 2, 3, 4)
	})
}

func TestAReplayOverwritesNothingThatIsStillSeen(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode jit.Option) {
		for name, look := range map[string]func(w *tensor.Tensor) *tensor.Tensor{
			"a second handle": (*tensor.Tensor).Detach,
			"an expression":   (*tensor.Tensor).Abs,
			"an assignee":     func(w *tensor.Tensor) *tensor.Tensor { return vector(0, 0).Assign(w) },
			"a jitted result": jit.New(func(w *tensor.Tensor) *tensor.Tensor { return w }, mode),
			"a jitted assignee": func(w *tensor.Tensor) *tensor.Tensor {
				other := vector(0, 0)
				jit.New(func() { other.Assign(w) }, mode)()
				return other
			},
		} {
			w := vector(0, 10)
			step := jit.New(func() { w.Assign(w.Add(1)) }, mode)
			var seen *tensor.Tensor
			for i := range 9 {
				if step(); i == 2 {
					seen = look(w)
				}
			}
			expect.Values(t, name, seen, 3, 13)
			expect.Values(t, "w", w, 9, 19)
		}
	})
}

func TestUpdatesThatReadEachOther(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode jit.Option) {
		a, b, twin, turned := vector(0), vector(1), vector(0), vector(1, 2, 3)
		step := jit.New(func() {
			sum := a.Add(b)
			a.Assign(b)
			b.Assign(sum)
			twin.Assign(sum)
			turned.Assign(turned.Flip(0).Add(1))
		}, mode)
		bump := jit.New(func() { twin.Assign(twin.Add(1)) }, mode)
		for range 7 {
			step()
			bump()
		}
		expect.Values(t, "all four", tensor.Cat(0, a, b, twin, turned), 13, 21, 22, 10, 9, 8)
	})
}

func TestGradientsDoNotCrossTheBorder(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode jit.Option) {
		w := weight(1)
		result := jit.New(func() *tensor.Tensor { return w.Mul(2) }, mode)()
		expect.Error(t, "through the result of a jitted function", result.Mul(w).Backward)
		result.Detach().Mul(w).Backward()
		expect.Values(t, "with the result detached", w.Grad(), 2)

		backward := jit.New((*tensor.Tensor).Backward, mode)
		backward(w)
		expect.Values(t, "of a leaf argument", w.Grad(), 3)
		expect.Error(t, "to what was computed outside it", func() { backward(w.Mul(2)) })
	})
}

func TestArgumentsSelectACapture(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode jit.Option) {
		scale := jit.New(func(x *tensor.Tensor, factors ...int) *tensor.Tensor { return x.Sum().Mul(factors[0] * len(factors)) }, mode)
		for range 3 {
			for _, x := range (tensors{vector(3), vector(1, 2), tensor.New([]int{3}), vector(3).To("cpu:1")}) {
				y := scale(x, 2)
				if y.Item() != 6 || scale(x, 5).Item() != 15 || scale(x, 2, 2).Item() != 12 || y.DType() != x.DType() || y.Device() != x.Device() {
					t.Errorf("%v gave %v", x, y)
				}
			}
		}
	})
}

func TestModesAndGradientsSelectACapture(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode jit.Option) {
		w, layer := weight(1), &nn.Mode{}
		forward := jit.New(func() *tensor.Tensor {
			if layer.Training() {
				return w.Mul(2)
			}
			return w.Mul(3)
		}, mode)
		accumulate := jit.New(func() { w.Mul(5).Backward() }, mode)
		for range 4 {
			nn.Eval(layer)
			expect.Values(t, "evaluating", forward(), 3)
			nn.Train(layer)
			expect.Values(t, "training", forward(), 2)
			tensor.NoGrad(func() {
				if forward().RequiresGrad() {
					t.Error("a result inside NoGrad has history")
				}
			})
			w.SetGrad(nil)
			accumulate()
			accumulate()
			accumulate()
			expect.Values(t, "the gradient", w.Grad(), 15)
		}
	})
}

func TestCapturedTensorsAreReadAtEachCall(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode jit.Option) {
		model := &struct{ w, b *tensor.Tensor }{weight(0), weight(0)}
		opt := optim.NewSGD(nn.Parameters(model), 1)
		step := jit.New(func() {
			opt.ZeroGrad()
			model.w.Add(model.b).Backward()
			opt.Step()
		}, mode)
		for range 4 {
			step()
		}
		if work := expect.Work(func() { opt.SetLR(10); step() }); work.Plans != 0 {
			t.Errorf("another rate did %+v", work)
		}
		saved := state.Of(model)
		step()
		if err := state.Apply(model, saved); err != nil {
			t.Fatal(err)
		}
		model.w.Assign(model.w.Neg())
		step()
		nn.Freeze(model.b)
		step()
		expect.Values(t, "w and b", tensor.Cat(0, model.w, model.b), -6, -24)
	})
}

func TestCapturedTensorsAreRealizedOnce(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode jit.Option) {
		table := tensor.Arange(2).Mul(1.5)
		add := jit.New(table.Add, mode)
		add(1)
		if work := expect.Work(func() { table.Realize() }); work.Runs != 0 {
			t.Errorf("the first call did not store it: %+v", work)
		}
	})
}

func TestNestedValues(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode jit.Option) {
		type batch struct {
			parts  tensors
			byName map[string]*tensor.Tensor
			label  string
		}
		failure := errors.New("kept as it is")
		fn := jit.New(func(in batch) (*batch, error) {
			return &batch{tensors{in.parts[0].Sub(in.byName["b"]), nil}, map[string]*tensor.Tensor{"first": in.parts[0]}, in.label}, failure
		}, mode)
		var results []*batch
		for i := range 7 {
			a, b := vector(float32(10*i)), vector(float32(i))
			if i%3 == 0 {
				b = a
			}
			out, err := fn(batch{tensors{a}, map[string]*tensor.Tensor{"b": b}, "x"})
			if results = append(results, out); !errors.Is(err, failure) || out.label != "x" || out.parts[1] != nil {
				t.Errorf("got %v and %v", out, err)
			}
		}
		for i, want := range []float64{0, 9, 18, 0, 36, 45, 0} {
			expect.Values(t, "the difference", results[i].parts[0], want)
			expect.Values(t, "what was passed through", results[i].byName["first"], float64(10*i))
		}
	})
}

func TestMapsWhoseKeysPrintAlike(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode jit.Option) {
		a, b, c := vector(0), vector(0), vector(0)
		byTensor := map[*tensor.Tensor]*tensor.Tensor{a: vector(1), b: vector(2), c: vector(3)}
		byAny := map[any]*tensor.Tensor{1: vector(10), "1": vector(20), 1.0: vector(30), nil: vector(40), [1]bool{}: vector(50), struct{ int }{1}: vector(60)}
		fn := jit.New(func(byTensor map[*tensor.Tensor]*tensor.Tensor, byAny map[any]*tensor.Tensor, key *tensor.Tensor) *tensor.Tensor {
			return byTensor[key].Add(byAny["1"])
		}, mode)
		for range 10 {
			for i, key := range (tensors{a, b, c}) {
				expect.Values(t, "the sum of two entries", fn(byTensor, byAny, key), float64(21+i))
			}
		}
	})
}

func TestAnArgumentThatIsAlsoCaptured(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode jit.Option) {
		w, other, traces := vector(100), vector(1), 0
		fn := jit.New(func(a, b *tensor.Tensor) *tensor.Tensor {
			traces++
			return a.Mul(2).Add(b).Sub(w)
		}, mode)
		for range 64 {
			expect.Values(t, "first", fn(w, other), 101)
			expect.Values(t, "second", fn(other, w), 2)
			expect.Values(t, "not passed", fn(vector(3), other), -93)
		}
		if mode == jit.Frozen() && traces > 6 {
			t.Errorf("three kinds of call took %d traces", traces)
		}
	})
}

func TestArgumentsMaySwap(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode jit.Option) {
		a, b, captured := vector(1), vector(2), vector(3)
		fn := jit.New(func(x, y *tensor.Tensor) *tensor.Tensor {
			captured.Realize() // which leaves no mark on the plan while it is an argument
			return x.Sub(y)
		}, mode)
		expect.Values(t, "the differences", tensor.Cat(0, fn(a, captured), fn(captured, a), fn(a, b), fn(b, a), fn(a, b)), -2, 2, -1, 1, -1)
	})
}

func TestModelsAndOptimizersAsArguments(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode jit.Option) {
		step := jit.New(func(norm *nn.BatchNorm, opt *optim.Optimizer) {
			nn.Train(norm)
			opt.ZeroGrad()
			norm.Forward(tensor.New([]float32{1, 3}, 2, 1)).Sum().Backward()
			opt.Step()
			nn.Eval(norm)
		}, mode)
		a, b := nn.NewBatchNorm(1), nn.NewBatchNorm(1)
		optA, optB := optim.NewSGD(nn.Parameters(a), 1), optim.NewSGD(nn.Parameters(b), 10)
		for range 5 {
			step(a, optA)
			step(b, optB)
		}
		expect.Values(t, "the biases and counts", tensor.Stack(0, a.Bias.Sum(), b.Bias.Sum(), a.NumBatchesTracked, b.NumBatchesTracked), -10, -100, 5, 5)

		evaluate := jit.New(func(mode *nn.Mode) { nn.Eval(mode) }, mode)
		for i := range 4 {
			mode := &nn.Mode{}
			if evaluate(mode); mode.Training() {
				t.Errorf("call %d set the mode of another argument", i)
			}
		}
	})
}

func TestRandomNumbersMatchThePlainLoop(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode jit.Option) {
		draw := func() *tensor.Tensor {
			tensor.Rand(1) // drawn, though not used
			return tensor.Rand(1).Sub(tensor.Rand(1))
		}
		run := func(draw func() *tensor.Tensor) (all []float64) {
			tensor.Seed(3)
			for range 5 {
				all = append(all, draw().Item(), tensor.Rand(1).Item())
			}
			return all
		}
		jitted, want := jit.New(draw, mode), run(draw)
		expect.Close(t, "jitted", run(jitted), want, 0)
		expect.Close(t, "seeded again", run(jitted), want, 0)
	})
}

// Each call here is overtaken, between choosing its capture and replaying it, by another that leaves a gradient.
func TestGoroutinesLoseNoGradient(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode jit.Option) {
		for name, overtakenAfterReading := range map[string]bool{"before it reads the gradient": false, "after": true} {
			for earlierCalls := range 2 {
				w, overtake := weight(1), false
				backward := func(x *tensor.Tensor) { w.Mul(x).Sum().Backward() }
				var wg sync.WaitGroup
				start := make(chan struct{})
				wg.Go(func() { <-start; jit.New(backward, mode)(vector(10)) })
				other := func(now bool) {
					if now && overtake {
						overtake = false
						close(start)
						wg.Wait()
					}
				}
				fn := jit.New(func(x *tensor.Tensor) {
					other(!overtakenAfterReading)
					backward(x)
					other(overtakenAfterReading)
				}, mode)
				for range earlierCalls {
					fn(vector(1))
					w.SetGrad(nil)
				}
				overtake = true
				fn(vector(1))
				expect.Values(t, "the gradient of a call overtaken "+name, w.Grad(), 11)
			}
		}
	})
}

func TestAJittedFunctionMayCallAnother(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode jit.Option) {
		w := weight(3)
		square := jit.New((*tensor.Tensor).Square, mode)
		slope := jit.New(func(x *tensor.Tensor) *tensor.Tensor { return tensor.Gradient(square(w.Mul(x)), w)[0] }, mode)
		for i := range 4 {
			expect.Values(t, "alone", square(vector(float32(i))), float64(i*i))
			expect.Values(t, "nested", slope(vector(float32(i))), float64(6*i*i))
		}
	})
}

func TestWhatHasNoValueIsAnError(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode jit.Option) {
		w := vector(1)
		var leaked *tensor.Tensor
		jit.New(func() { leaked = w.Add(1) }, mode)()
		for _, c := range []struct {
			text string
			call func()
		}{
			{"cannot read a tensor inside", jit.New(func() { w.Assign(vector(5)); w.Add(tensor.Rand(1)).Item() }, mode)},
			{"cannot read a tensor inside", jit.New(func() { w.Item() }, mode)},
			{"cannot seed inside", jit.New(func() { tensor.Seed(1) }, mode)},
			{"leaked out of a jitted function", func() { leaked.Item() }},
			{"leaked out of a jitted function", func() { leaked.Add(1) }},
			{"leaked out of a jitted function", jit.New(func() { w.Assign(leaked) }, mode)},
			{"leaked out of a jitted function", func() { jit.New((*tensor.Tensor).Neg, mode)(leaked) }},
			{"needs a function", func() { jit.New(3, mode) }},
		} {
			expect.Error(t, c.text, c.call)
		}
		expect.Values(t, "after the failures", w, 1)
		expect.Values(t, "a constant may be read", jit.New(func() *tensor.Tensor { return w.Mul(vector(4).Neg().Item()) }, mode)(), -4)
	})
}
