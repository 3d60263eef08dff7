package handle_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/internal/testenv/enginetest"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

const mebibyte = 1 << 20

func TestAWeightIsNeverTrainedFromItsOldValues(t *testing.T) {
	for name, update := range map[string]func(w *tensor.Tensor){
		"by an optimizer": func(w *tensor.Tensor) { optim.NewSGD(tensors{w}, 0.25).Step() },
		"by hand":         func(w *tensor.Tensor) { w.Assign(w.Sub(w.Grad().Mul(0.25))) },
		"by a jitted step": func(w *tensor.Tensor) {
			opt := optim.NewSGD(tensors{w}, 0.25)
			enginetest.Modes["frozen"](func(_, _ *tensor.Tensor) *tensor.Tensor { opt.Step(); return nil })(nil, nil)
		},
	} {
		w := enginetest.Weight(4)
		turned := w.Flip(0).Mul(1)
		step := func() {
			w.SetGrad(nil)
			turned.Square().Backward()
			update(w)
		}
		step()
		expect.Error(t, "was updated after a tensor was computed from it", step)
		expect.Error(t, "was updated after a tensor was computed from it", func() { tensor.Gradient(turned, w) })
		expect.Values(t, name, tensor.Cat(0, w, turned), 2, 4)
	}

	model := map[string]*tensor.Tensor{"w": enginetest.Weight(4)}
	early := model["w"].Neg()
	for _, text := range []string{"was updated after", "can no longer be differentiated"} {
		if err := state.Apply(model, state.Dict{"w": enginetest.Vector(1)}); err != nil {
			t.Fatal(err)
		}
		expect.Error(t, text, func() { early.Backward(); model["w"].Grad() })
	}
}

func TestALossMayBeOlderThanWeightsThatItDoesNotTrain(t *testing.T) {
	for name, wrap := range enginetest.Modes {
		g, d := enginetest.Weight(2), enginetest.Weight(3)
		optG, optD := optim.NewSGD(tensors{g}, 0.5), optim.NewSGD(tensors{d}, 0.5)
		step := wrap(func(_, _ *tensor.Tensor) *tensor.Tensor {
			lossD, lossG := g.Detach().Mul(d), g.Mul(d)
			optD.ZeroGrad()
			lossD.Backward()
			optD.Step()
			optG.ZeroGrad()
			lossG.Backward()
			optG.Step()
			return nil
		})
		enginetest.Repeat(3, func() { step(nil, nil) })
		expect.Values(t, name, tensor.Cat(0, g, d), -1.375, 2)
		expect.Error(t, "was updated after", optD.Step)
	}
}

func TestNoGradientIsDroppedInSilence(t *testing.T) {
	for mode, wrap := range enginetest.Modes {
		for name, through := range map[string]func(y *tensor.Tensor) *tensor.Tensor{
			"a buffer": func(y *tensor.Tensor) *tensor.Tensor { return enginetest.Vector(0, 0).Assign(y) },
			"a result": func(y *tensor.Tensor) *tensor.Tensor { return y.Assign(y.Add(1)) },
			"two buffers": func(y *tensor.Tensor) *tensor.Tensor {
				return enginetest.Vector(0, 0).Assign(enginetest.Vector(0, 0).Assign(y))
			},
			"a row":           func(y *tensor.Tensor) *tensor.Tensor { h := tensor.Zeros(2, 2); return h.Assign(h.Put(y, 0)) },
			"a result, muted": func(y *tensor.Tensor) *tensor.Tensor { tensor.NoGrad(func() { y.Assign(y.Abs()) }); return y },
		} {
			t.Run(mode+"/"+name, func(t *testing.T) {
				w := enginetest.Weight(1, 2)
				step := wrap(func(_, _ *tensor.Tensor) *tensor.Tensor { through(w.Mul(2)).Add(w).Sum().Backward(); return nil })
				expect.Error(t, "no gradient passes through Assign", func() { step(nil, nil) })
			})
		}
	}

	w := enginetest.Weight(1, 2)
	for _, split := range []datasets.Split{{X: w.Mul(2)}, datasets.Split{X: w}.Slice(0, 1)} {
		for x := range split.Batches(1) {
			expect.Error(t, "no gradient passes from a batch", x.Mul(w).Sum().Backward)
		}
	}

	layer := nn.NewLinear(1, 1)
	opt := optim.NewSGD(append(nn.Parameters(layer), w), 1)
	layer.Bias.Assign(w.Sum())
	layer.Forward(tensor.Ones(1, 1)).Backward()
	expect.Error(t, "parameter 2 has no gradient, since none passes through Assign", opt.Step)

	held := &struct{ w, turned *tensor.Tensor }{enginetest.Weight(1), nil}
	held.turned = held.w.Mul(3)
	nn.Cast(held, tensor.Float64)
	held.turned.Backward()
	expect.Values(t, "through a cast of the model", held.w.Grad(), 3)
}

func TestAnAssignedStateIsAConstantAfterTheStep(t *testing.T) {
	for name, wrap := range enginetest.Modes {
		w, h, total, target := enginetest.Weight(1), enginetest.Vector(1), enginetest.Vector(0), enginetest.Weight(0)
		nn.Freeze(target)
		opt := optim.NewSGD(tensors{w}, 0.5)
		step := wrap(func(_, _ *tensor.Tensor) *tensor.Tensor {
			opt.ZeroGrad()
			next := h.Mul(w).Add(target.Assign(w))
			h.Assign(next)
			total.Assign(total.Add(next))
			next.Backward()
			opt.Step()
			return nil
		})
		enginetest.Repeat(3, func() { step(nil, nil) })
		expect.Values(t, name, tensor.Cat(0, w, h, total), -1.25, -1.25, 2.25)
		if h.RequiresGrad() || total.RequiresGrad() {
			t.Errorf("%s: history is left", name)
		}
	}
}

func TestAStateMayBeCarriedAcrossAJittedStep(t *testing.T) {
	for name, wrap := range enginetest.Modes {
		for _, stepsInside := range []bool{false, true} {
			w, h, returned := enginetest.Weight(1), enginetest.Vector(1), enginetest.Vector(0)
			opt := optim.NewSGD(tensors{w}, 0.5)
			step := wrap(func(_, _ *tensor.Tensor) *tensor.Tensor {
				opt.ZeroGrad()
				next := h.Mul(w).Add(returned)
				h.Assign(next)
				if next.Backward(); stepsInside {
					opt.Step()
				}
				return next
			})
			for range 3 {
				if returned.Assign(step(nil, nil)); !stepsInside {
					opt.Step()
				}
			}
			expect.Values(t, name, tensor.Cat(0, w, h), -0.75, 1.5)
		}
	}
}

func TestAnExpiredBarrierSurvivesACollection(t *testing.T) {
	w, bank := enginetest.Weight(1), enginetest.Vector(1).Mul(0)
	opt := optim.NewSGD(tensors{w}, 1)
	train := func() { opt.ZeroGrad(); w.Mul(1).Backward(); opt.Step(); enginetest.LiveObjects() }
	enginetest.Repeat(2, train)
	bank = bank.Add(1).Assign(w.Mul(3))
	enginetest.Repeat(6, train)
	opt.ZeroGrad()
	w.Mul(bank).Backward()
	expect.Values(t, "the gradient", w.Grad(), -3)
}

func TestAssigningToACopyOfAGradientIsAnError(t *testing.T) {
	w := enginetest.Weight(1)
	opt := optim.NewSGD(tensors{w}, 1)
	w.Mul(2).Backward()
	half := w.Grad()
	half.Assign(half.Div(2))
	expect.Error(t, "use SetGrad", opt.Step)
	expect.Error(t, "use SetGrad", w.Mul(2).Backward)
	w.SetGrad(half)
	opt.Step()
	expect.Values(t, "the weight", w, 0)
}

func TestWhatALoopKeepsHoldsNoOldWeights(t *testing.T) {
	const steps, bytes = 200, mebibyte
	type step struct{ loss, logits *tensor.Tensor } // both have the value of the step's number
	list := func(of func(step) *tensor.Tensor) func(tensors, step) tensors {
		return func(kept tensors, s step) tensors { return append(kept, of(s)) }
	}
	sum := func(of func(step) *tensor.Tensor) func(tensors, step) tensors {
		return func(kept tensors, s step) tensors { return tensors{kept[0].Add(of(s))} }
	}
	for name, keep := range map[string]func(tensors, step) tensors{
		"losses":          list(func(s step) *tensor.Tensor { return s.loss }),
		"detached losses": list(func(s step) *tensor.Tensor { return s.loss.Detach() }),
		"logits":          list(func(s step) *tensor.Tensor { return s.logits }),
		"metrics":         list(func(s step) *tensor.Tensor { return s.logits.Detach().Mean() }),
		"a total loss":    sum(func(s step) *tensor.Tensor { return s.loss }),
		"a negated total": func(kept tensors, s step) tensors { return tensors{kept[0].Sub(s.loss.Neg())} },
		"a chosen total": func(kept tensors, s step) tensors {
			return tensors{tensor.Where(s.loss.IsNaN(), kept[0], s.loss.Add(kept[0]))}
		},
		"a total metric": sum(func(s step) *tensor.Tensor { return s.logits.Cast(tensor.Int64).Max() }),
	} {
		for _, byHand := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " by hand ", byHand), func(t *testing.T) {
				m := enginetest.NewMeter(t, 1000*mebibyte)
				w := m.Store(bytes).SetRequiresGrad(true)
				opt, kept := optim.NewSGD(tensors{w}, bytes/4), tensors{tensor.Zeros().To(m.Name)}
				for range steps {
					opt.ZeroGrad()
					logits := w.Reshape(2, -1).Mean(1).Neg()
					loss := logits.Mean().Neg()
					loss.Backward()
					if kept = keep(kept, step{loss.Neg(), logits}); byHand {
						w.Assign(w.Sub(w.Grad().Mul(bytes / 4)))
					} else {
						opt.Step()
					}
				}
				if m.Peak > 60*bytes {
					t.Errorf("it took %d times the weights", m.Peak/bytes)
				}
				total := 0.0
				for _, x := range kept {
					total += x.Mean().Item()
				}
				expect.Close(t, "the total", []float64{total}, []float64{steps * (steps - 1) / 2}, 1e-5)
			})
		}
	}
}

func TestARunningMetricIsComputedAsItGrows(t *testing.T) {
	model := nn.NewLinear(2, 3)
	nn.Freeze(model)
	for name, add := range map[string]func(total, logits *tensor.Tensor) *tensor.Tensor{
		"a sum":     func(total, logits *tensor.Tensor) *tensor.Tensor { return total.Add(logits.Sum(0)) },
		"a maximum": func(total, logits *tensor.Tensor) *tensor.Tensor { return total.Maximum(logits.Max(0)) },
		"a decay":   func(total, logits *tensor.Tensor) *tensor.Tensor { return total.Mul(0.9).Add(logits.Sum(0).Mul(0.1)) },
		"a mean":    func(total, logits *tensor.Tensor) *tensor.Tensor { return total.Add(logits.Sum(0).Sub(total).Div(2)) },
		"counts": func(total, logits *tensor.Tensor) *tensor.Tensor {
			return total.ScatterAdd(0, logits.ArgMax(1), tensor.Ones(4))
		},
		"of what is stored": func(total, logits *tensor.Tensor) *tensor.Tensor { return total.Add(logits.Sum(0).Realize()) },
	} {
		t.Run(name, func(t *testing.T) {
			lazy, eager := tensor.Zeros(3), tensor.Zeros(3)
			for i := range 70 {
				lazy = add(lazy, model.Forward(expect.Wave(i, 4, 2)))
				eager = add(eager, model.Forward(expect.Wave(i, 4, 2))).Realize()
			}
			expect.Close(t, "the total", lazy.Float64s(), eager.Float64s(), 1e-5)
			batch := func() { lazy = add(lazy, model.Forward(expect.Wave(0, 4, 2))) }
			enginetest.Repeat(200, batch)
			before := enginetest.LiveObjects()
			if work := expect.Work(func() { enginetest.Repeat(1000, batch) }); work.Plans != 0 || enginetest.LiveObjects() > before+100*64 {
				t.Errorf("1000 more batches did %+v, and left %d more objects", work, enginetest.LiveObjects()-before)
			}
			runtime.KeepAlive(lazy)
		})
	}
}

func TestKeptPredictionsHoldNoBatches(t *testing.T) {
	batch, predictions := make([]float32, mebibyte/4), tensors{}
	var heap runtime.MemStats
	for i := range 300 {
		batch[0] = float32(i)
		if predictions = append(predictions, tensor.New(batch).Sum()); i%20 == 0 {
			enginetest.LiveObjects()
		}
	}
	if runtime.ReadMemStats(&heap); heap.HeapAlloc > 150*mebibyte {
		t.Errorf("they hold %d MiB", heap.HeapAlloc/mebibyte)
	}
	expect.Values(t, "the first and the last", tensor.Stack(0, predictions[0], predictions[299]), 0, 299)
}

func TestOtherSumsStayOnePlan(t *testing.T) {
	w := expect.Wave(0, 4, 4).Realize()
	if work := expect.Work(func() {
		x, norm, deep := w, tensor.Zeros(), w
		for range 20 {
			x, deep = x.Add(x.MatMul(w).Tanh()), deep.MatMul(w)
		}
		for i := range 20 {
			norm = norm.Add(deep.Mul(i).Sum()).Add(w.Mul(i).Sum())
		}
	}); work.Runs != 0 {
		t.Errorf("writing residual blocks and a norm did %+v", work)
	}
}
