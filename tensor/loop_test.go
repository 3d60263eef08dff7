package tensor_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

type (
	tensors = []*tensor.Tensor
	scanner = func(step tensor.Step, states, sequences tensors, reverse bool) (last, stacked tensors)
)

func scanned(step tensor.Step, states, sequences tensors, reverse bool) (last, stacked tensors) {
	if reverse {
		return tensor.Scan(step, states, sequences, tensor.Reverse())
	}
	return tensor.Scan(step, states, sequences)
}

// writtenOut is Scan by Go's own loop.
func writtenOut(step tensor.Step, states, sequences tensors, reverse bool) (last, stacked tensors) {
	steps := make([]tensors, sequences[0].Dim(0))
	for t := range steps {
		if reverse {
			t = len(steps) - 1 - t
		}
		var elements tensors
		for _, x := range sequences {
			elements = append(elements, x.Index(t))
		}
		states, steps[t] = step(states, elements)
	}
	for i := range steps[0] {
		var rows tensors
		for _, outputs := range steps {
			rows = append(rows, outputs[i])
		}
		stacked = append(stacked, tensor.Stack(0, rows...))
	}
	return states, stacked
}

// A recurrence is given h and c of (batch, width), x of (steps, batch, width) and w of (width, width).
type recurrence func(scan scanner, h, c, x, w *tensor.Tensor) (last, stacked tensors)

var recurrences = map[string]recurrence{
	"gates": func(scan scanner, h, c, x, w *tensor.Tensor) (tensors, tensors) {
		return scan(func(s, e tensors) (tensors, tensors) {
			gate := e[0].Add(s[0].Linear(w, w.Index(0))).Sigmoid()
			c := gate.Mul(s[1]).Add(e[0].Tanh())
			h := c.Tanh().Mul(gate)
			return tensors{h, c}, tensors{h, gate.Sum(1)}
		}, tensors{h, c}, tensors{x}, false)
	},
	"backward, with a weight used twice": func(scan scanner, h, _, x, w *tensor.Tensor) (tensors, tensors) {
		return scan(func(s, e tensors) (tensors, tensors) {
			h := s[0].MatMul(w).Add(e[0].MatMul(w.T())).Add(e[1].MatMul(w)).LayerNorm(0.1).Mul(0.5)
			return tensors{h}, tensors{h.Softmax(1)}
		}, tensors{h}, tensors{x, x.Cos()}, true)
	},
	"states that swap, stay and count": func(scan scanner, h, c, x, w *tensor.Tensor) (tensors, tensors) {
		last, stacked := scan(func(s, e tensors) (tensors, tensors) {
			return tensors{s[1], s[0].Mul(e[0]).Add(s[3]), s[2], s[3].Add(1), c}, tensors{s[0], e[0], w, s[4].Mul(s[2])}
		}, tensors{h, c, h, tensor.New(0), h}, tensors{x}, false)
		return slices.Delete(last, 3, 4), stacked
	},
	"only the last state": func(scan scanner, h, _, x, w *tensor.Tensor) (tensors, tensors) {
		return scan(func(s, e tensors) (tensors, tensors) {
			return tensors{s[0].Mul(0.9).Add(e[0]).Add(w.Mul(s[0].Mean()).Sin().Mean(0))}, nil
		}, tensors{tensor.ZerosLike(h)}, tensors{x}, false)
	},
	"no state": func(scan scanner, _, _, x, w *tensor.Tensor) (tensors, tensors) {
		return scan(func(_, e tensors) (tensors, tensors) { return nil, tensors{e[0].MatMul(w).Exp()} }, nil, tensors{x}, false)
	},
	"convolution and attention": func(scan scanner, h, _, x, w *tensor.Tensor) (tensors, tensors) {
		return scan(func(s, e tensors) (tensors, tensors) {
			y := s[0].Unsqueeze(2).Conv1d(w.Unsqueeze(2), nil).Squeeze(2)
			return tensors{tensor.Attention(y, e[0], e[0], tensor.Causal())}, tensors{y}
		}, tensors{h}, tensors{x}, false)
	},
	"a loop in a loop": func(scan scanner, h, _, x, w *tensor.Tensor) (tensors, tensors) {
		return scan(func(s, e tensors) (tensors, tensors) {
			inner := func(s, e tensors) (tensors, tensors) { return tensors{s[0].Mul(e[0]).Sin()}, nil }
			last, _ := scan(inner, tensors{s[0].Add(e[0])}, tensors{w.Narrow(0, 0, 2)}, false)
			return last, last
		}, tensors{h}, tensors{x}, false)
	},
	"indices that are checked": func(scan scanner, h, _, x, w *tensor.Tensor) (tensors, tensors) {
		return scan(func(s, e tensors) (tensors, tensors) {
			return tensors{s[0].Mul(w.Embedding(e[0]))}, nil
		}, tensors{h}, tensors{x.Sum(2).Gt(0).Cast(tensor.Int64)}, false)
	},
}

func inputsOf(steps, batch, width int) tensors {
	return tensors{expect.Wave(1, batch, width), expect.Wave(2, batch, width), expect.Wave(3, steps, batch, width), expect.Wave(4, width, width).Mul(0.3).Realize()}
}

// answers returns the results of a recurrence, and so many orders of gradients.
func (r recurrence) answers(scan scanner, inputs tensors, orders int) (all tensors) {
	var in tensors
	for _, x := range inputs {
		in = append(in, x.Detach().SetRequiresGrad(true))
	}
	last, stacked := r(scan, in[0], in[1], in[2], in[3])
	latest := slices.Concat(last, stacked)
	for all = latest; orders > 0; orders-- {
		loss := tensor.Zeros()
		for _, y := range latest {
			loss = loss.Add(y.Sin().Mean())
		}
		latest = tensor.Gradient(loss, in...)
		all = append(all, latest...)
	}
	return all
}

func wantAlike(t *testing.T, got, want tensors) {
	t.Helper()
	tensor.Realize(got...)
	tensor.Realize(want...)
	for i := range want {
		if !slices.Equal(got[i].Shape(), want[i].Shape()) {
			t.Fatalf("result %d is %v, not %v", i, got[i].Shape(), want[i].Shape())
		}
		expect.Close(t, fmt.Sprint("result ", i), got[i].Float64s(), want[i].Float64s(), 1e-4)
	}
}

func TestScanGivesWhatGosLoopGives(t *testing.T) {
	for name, r := range recurrences {
		for _, s := range [][3]int{{1, 2, 3}, {4, 3, 5}, {3, 4, 16}} {
			t.Run(fmt.Sprint(name, s), func(t *testing.T) {
				inputs := inputsOf(s[0], s[1], s[2])
				wantAlike(t, r.answers(scanned, inputs, 2), r.answers(writtenOut, inputs, 2))
			})
		}
	}
}

func TestScanIsDifferentiatedTwiceInAJittedFunction(t *testing.T) {
	inputs := inputsOf(4, 3, 5)
	for name, r := range recurrences {
		t.Run(name, func(t *testing.T) {
			stackedOnly := recurrence(func(scan scanner, h, c, x, w *tensor.Tensor) (tensors, tensors) {
				last, stacked := r(scan, h, c, x, w)
				if len(stacked) == 0 {
					return last, nil
				}
				return nil, stacked
			})
			jitted, want := jit.New(stackedOnly.answers), stackedOnly.answers(writtenOut, inputs, 2)
			for range 2 {
				wantAlike(t, jitted(scanned, inputs, 2), want)
			}
		})
	}
}

func TestAStateThatIsNotUsedGivesNoGradient(t *testing.T) {
	w, idle := tensor.Ones(1).SetRequiresGrad(true), tensor.Ones(1).SetRequiresGrad(true)
	last, _ := tensor.Scan(func(s, e tensors) (tensors, tensors) {
		h := s[0].Add(e[0]).Mul(w)
		return tensors{h, s[1].Mul(idle).Add(h.Sub(1).Sqrt())}, nil // whose derivative is infinite at the first step
	}, tensors{tensor.Zeros(1), tensor.Zeros(1)}, tensors{tensor.New([]float32{1, 2, 3, 4}, 4, 1)})
	last[0].Sum().Backward()
	if expect.Values(t, "the gradient", w.Grad(), 20); idle.Grad() != nil {
		t.Errorf("a weight of the other state has the gradient %v", idle.Grad())
	}
}

func TestTheLastStepGivesNoGradientThroughAStateThatOnlyLaterStepsUse(t *testing.T) {
	step := func(w *tensor.Tensor, s, e tensors) (tensors, tensors) { // whose derivatives are infinite at the last step, and then at the last two
		return tensors{e[0].Mul(w).Sqrt().Add(s[1]), e[0].Sub(1).ReLU().Mul(w).Sqrt()}, tensors{s[0].Mul(2)}
	}
	w := tensor.Ones(1).SetRequiresGrad(true)
	_, y := tensor.Scan(func(s, e tensors) (tensors, tensors) { return step(w, s, e) },
		tensors{tensor.Zeros(1), tensor.Zeros(1)}, tensors{tensor.New([]float32{10, 5, 1, 0}, 4, 1)}, tensor.Pure())
	y[0].Sum().Backward()
	expect.Values(t, "the gradient", w.Grad(), math.Sqrt(10)+math.Sqrt(5)+1+3+2)
}

func TestScanOnGPUs(t *testing.T) {
	devices.EachGPU(t, func(t *testing.T) {
		for _, width := range []int{5, 16} {
			inputs := inputsOf(3, 3, width)
			wantAlike(t, recurrences["gates"].answers(scanned, inputs, 1), recurrences["gates"].answers(writtenOut, inputs, 1))
		}
	})
}

func TestScanCompilesNothingForANewLengthOrBatch(t *testing.T) {
	for _, name := range []string{"gates", "backward, with a weight used twice"} {
		for _, width := range []int{6, 16} {
			plain := func(inputs tensors) tensors { return recurrences[name].answers(scanned, inputs, 1) }
			for how, fn := range map[string]func(tensors) tensors{"plain": plain, "jitted": jit.New(plain)} {
				for i, s := range [][2]int{{20, 17}, {23, 19}, {29, 22}, {31, 18}, {17, 30}, {17, 30}, {17, 30}} {
					inputs := inputsOf(s[0], s[1], width)
					tensor.Realize(inputs...)
					var got tensors
					if work := expect.Work(func() { got = fn(inputs); tensor.Realize(got...) }); i >= 3 && i < 5 && work.Plans > 0 {
						t.Errorf("%s, %s, width %d: %v took %d new plans", name, how, width, s, work.Plans)
					}
					if i == 3 || i == 6 {
						wantAlike(t, got, recurrences[name].answers(writtenOut, inputs, 1))
					}
				}
			}
		}
	}
}

func TestScanTakesAsFewKernelsForAnyLength(t *testing.T) {
	inputs := inputsOf(3000, 2, 7)
	if work := expect.Work(func() { tensor.Realize(recurrences["gates"].answers(scanned, inputs, 1)...) }); work.Kernels > 60 {
		t.Errorf("it compiled %d kernels", work.Kernels)
	}
}

func TestScanDrawsAnewAtEachStep(t *testing.T) {
	draw := func() *tensor.Tensor {
		_, stacked := tensor.Scan(func(_, e tensors) (tensors, tensors) { return nil, tensors{e[0].Dropout(0.5)} }, nil, tensors{tensor.Ones(3, 200)})
		return stacked[0]
	}
	for _, y := range (tensors{draw(), jit.New(draw)()}) {
		if y.Index(0).Eq(y.Index(1)).All().Item() != 0 {
			t.Error("two steps dropped the same elements")
		}
	}
}

func TestScanRefuses(t *testing.T) {
	x, w := tensor.Ones(3, 2), tensor.Ones(2).SetRequiresGrad(true)
	with := func(next func(h *tensor.Tensor) *tensor.Tensor) func() {
		return func() {
			last, _ := tensor.Scan(func(s, _ tensors) (tensors, tensors) { return tensors{next(s[0])}, nil }, tensors{x.Index(0)}, tensors{x})
			last[0].Realize()
		}
	}
	calls, leaked := 0, (*tensor.Tensor)(nil)
	for text, fn := range map[string]func(){
		"does not do the same each time":   with(func(h *tensor.Tensor) *tensor.Tensor { calls++; return h.Add(calls) }),
		"has no value of its own":          with(func(h *tensor.Tensor) *tensor.Tensor { return h.Add(h.Sum().Item()) }),
		"(2,) on cpu before a step":        with(func(h *tensor.Tensor) *tensor.Tensor { return h.Sum() }),
		"from inside a step of Scan":       with(func(h *tensor.Tensor) *tensor.Tensor { return tensor.Gradient(h.Mul(w).Sum(), w)[0] }),
		"the step must return it":          func() { with(func(h *tensor.Tensor) *tensor.Tensor { leaked = h.Neg(); return h })(); leaked.Realize() },
		"have shapes (3, 2) and (2,)":      func() { tensor.Scan(nil, nil, tensors{x, w}) },
		"needs at least one sequence":      func() { tensor.Scan(nil, tensors{x}, nil) },
		"is given 1 states, but returns 0": func() { tensor.Scan(func(_, _ tensors) (_, _ tensors) { return nil, nil }, tensors{x}, tensors{x}) },
	} {
		expect.Error(t, text, fn)
	}
}

func TestAStepMayNotChangeATensor(t *testing.T) {
	count, w := tensor.Zeros(), tensor.Ones(2).SetRequiresGrad(true)
	for _, change := range []func(){
		func() { count.Assign(count.Add(1)) },
		func() { w.WithUpdate(count, func(old *tensor.Tensor) *tensor.Tensor { return old.Add(1) }) },
		func() { tensor.Update("Step", nil, tensors{count}, func() tensors { return tensors{count.Add(1)} }) },
		func() { w.Sum().Backward() },
		func() { w.SetGrad(w) },
	} {
		scan := func() {
			tensor.Scan(func(_, e tensors) (tensors, tensors) { change(); return nil, e }, nil, tensors{tensor.Ones(3)})
		}
		expect.Error(t, "may not change a tensor", scan)
		expect.Error(t, "may not change a tensor", jit.New(scan))
	}
	expect.Values(t, "the count", count, 0)
}

func TestAStepMayNotCountItsCalls(t *testing.T) {
	stored := tensors{expect.Wave(1, 2).Realize(), expect.Wave(2, 2).Realize()}
	weights := tensors{tensor.Randn(2).SetRequiresGrad(true), tensor.Randn(2).SetRequiresGrad(true)}
	with := func(term func(call int) *tensor.Tensor) func() *tensor.Tensor {
		return func() *tensor.Tensor {
			calls := 0
			last, _ := tensor.Scan(func(s, _ tensors) (tensors, tensors) {
				calls++
				return tensors{s[0].Add(term(calls))}, nil
			}, tensors{tensor.Zeros(2)}, tensors{tensor.Ones(3)})
			return last[0]
		}
	}
	for _, term := range []func(int) *tensor.Tensor{
		func(call int) *tensor.Tensor { return tensor.New([]int{call, 0}) },
		func(call int) *tensor.Tensor { return stored[call%2] },
		func(call int) *tensor.Tensor { return weights[call%2] },
		func(call int) *tensor.Tensor { return stored[call/3] },
	} {
		expect.Error(t, "does not do the same each time", func() { with(term)() })
		expect.Error(t, "does not do the same each time", func() { jit.New(with(term))() })
	}
	same := with(func(int) *tensor.Tensor { return tensor.New([]int{1, 2}) })
	jitted := jit.New(same)
	for _, sum := range (tensors{same(), jitted(), jitted()}) {
		expect.Values(t, "the sum", sum, 3, 6)
	}
}

func TestAStepMayCallAJittedFunction(t *testing.T) {
	add := jit.New(func(a, b *tensor.Tensor) *tensor.Tensor { return a.Add(b) })
	last, _ := tensor.Scan(func(s, e tensors) (tensors, tensors) { return tensors{add(s[0], e[0])}, nil }, tensors{tensor.Zeros()}, tensors{tensor.Ones(3)})
	expect.Values(t, "the sum", last[0], 3)
}
