package handle_test

import (
	"math"
	"runtime"
	"testing"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/internal/testenv/enginetest"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// settles checks that a loop soon needs no new plan, and holds on to no earlier step.
func settles(t *testing.T, step func()) {
	t.Helper()
	enginetest.Repeat(6, step)
	if work := expect.Work(func() { enginetest.Repeat(6, step) }); work.Plans != 0 || work.Runs == 0 {
		t.Fatalf("after six steps, six more did %+v", work)
	}
	const steps = 500
	before := enginetest.LiveObjects()
	enginetest.Repeat(steps, step)
	if grown := enginetest.LiveObjects() - before; grown > 3*steps {
		t.Errorf("%d steps left %d more objects on the heap", steps, grown)
	}
	runtime.KeepAlive(step)
}

func TestNoGraphGrows(t *testing.T) {
	// carrying is truncated backpropagation, in which carry makes the next state.
	carrying := func(carry func(h *tensor.Tensor) *tensor.Tensor) func(w *tensor.Tensor) func() {
		return func(w *tensor.Tensor) func() {
			opt, state := optim.NewSGD(tensors{w}, 0.01), tensor.Ones(2)
			return func() {
				h := state.Mul(w).Tanh()
				opt.ZeroGrad()
				h.Sum().Backward()
				opt.Step()
				state = carry(h).Detach()
			}
		}
	}
	for name, loop := range map[string]func(w *tensor.Tensor) func(){
		"assigning, never read": func(w *tensor.Tensor) func() { return func() { w.Assign(w.Add(1)) } },
		"assigning in turns": func(w *tensor.Tensor) func() {
			other := enginetest.Vector(0, 0)
			return func() { other.Assign(w.Assign(other.Add(1)).Neg()) }
		},
		"accumulating gradients": func(w *tensor.Tensor) func() { return func() { w.Square().Sum().Backward() } },
		"descent by hand": func(w *tensor.Tensor) func() {
			b := enginetest.Weight(0)
			return func() {
				w.Add(b).Square().Sum().Backward()
				for _, p := range (tensors{w, b}) {
					p.Assign(p.Sub(p.Grad().Mul(0.01))).SetGrad(nil)
				}
			}
		},
		"printing first, and a moving average": func(w *tensor.Tensor) func() {
			opt, average := optim.NewSGD(tensors{w}, 0.01), enginetest.Vector(0, 0)
			return func() {
				logits := w.Exp()
				loss := logits.Sum()
				loss.Item()
				logits.Max().Item()
				opt.ZeroGrad()
				loss.Backward()
				opt.Step()
				average.Assign(average.Mul(0.9).Add(w))
			}
		},
		"a carried state":             carrying(func(h *tensor.Tensor) *tensor.Tensor { return h }),
		"a carried view":              carrying(func(h *tensor.Tensor) *tensor.Tensor { return h.Flip(0) }),
		"a carried function":          carrying(func(h *tensor.Tensor) *tensor.Tensor { return h.Add(1) }),
		"a function of what was read": carrying(func(h *tensor.Tensor) *tensor.Tensor { return h.Realize().Add(1) }),
		"a state carried by inference": func(*tensor.Tensor) func() {
			state := tensor.Ones(2)
			return func() {
				h := state.Sin()
				state = h.Add(1)
				h.Sum().Item()
			}
		},
		"feeding back a choice": func(w *tensor.Tensor) func() {
			choice := tensor.New(0)
			return func() {
				scores := w.Mul(choice.Add(1)).Realize()
				choice = scores.ArgMax(0)
			}
		},
	} {
		t.Run(name, func(t *testing.T) { settles(t, loop(enginetest.Weight(1, 2))) })
	}
}

func TestTensorsThatOutliveACollectionLeaveNothingBehind(t *testing.T) {
	w := enginetest.Weight(1, 2)
	enginetest.Repeat(3, func() { w.Assign(w.Add(1)).Realize() })
	kept := make(tensors, 5000)
	before := enginetest.LiveObjects()
	for i := range kept {
		kept[i] = w.Exp()
	}
	enginetest.LiveObjects()
	clear(kept)
	if grown := enginetest.LiveObjects() - before; grown > len(kept)/10 {
		t.Errorf("%d tensors left %d objects on the heap", len(kept), grown)
	}
}

func TestARecurrentLayerCarriesItsStateAtNoCost(t *testing.T) {
	gru, x := nn.NewGRU(2, 2), expect.Wave(0, 2, 1, 2)
	opt := optim.NewSGD(nn.Parameters(gru), 0.01)
	var state *tensor.Tensor
	step := func() {
		y, last := gru.Run(x, state)
		opt.ZeroGrad()
		y.Sum().Backward()
		opt.Step()
		state = last.Detach()
	}
	enginetest.Repeat(2, step)
	if work := expect.Work(func() { enginetest.Repeat(4, step) }); work.Plans != 0 || work.Runs != 4 {
		t.Errorf("four steps did %+v", work)
	}
	settles(t, step)
}

func TestAccumulatedGradientsAreThoseOfTheWholeBatch(t *testing.T) {
	w := enginetest.Weight(1, 2)
	opt := optim.NewSGD(tensors{w}, 1)
	var losses tensors
	for i := range 3 {
		losses = append(losses, w.Mul(i+1).Sum())
		losses[i].Backward()
	}
	opt.Step()
	expect.Values(t, "the weights", w, -5, -4)
	if work := expect.Work(func() { tensor.Realize(losses...) }); work.Runs != 0 {
		t.Errorf("reading the losses did %+v", work)
	}
}

func TestStepIsOnePlan(t *testing.T) {
	model := nn.Sequential{nn.NewLinear(2, 2), nn.NewBatchNorm(2)}
	params, x := nn.Parameters(model), expect.Wave(0, 3, 2)
	opt := optim.NewAdam(params, 0.1)
	for step := range 3 {
		opt.ZeroGrad()
		loss := model.Forward(x).Max()
		loss.Backward()
		norm := optim.ClipGradNorm(params, 1)
		if work := expect.Work(opt.Step); step > 0 && (work.Runs != 1 || work.Plans != 0) {
			t.Errorf("step %d did %+v", step, work)
		}
		if work := expect.Work(func() { tensor.Realize(append(params, loss, norm, model[1].(*nn.BatchNorm).RunningVar)...) }); work.Runs != 0 {
			t.Errorf("reading after step %d did %+v", step, work)
		}
	}
}

func TestRunningStatisticsAreCommittedOnce(t *testing.T) {
	norm := nn.NewBatchNorm(1, nn.Momentum(0.5))
	batch := func(mean float32) *tensor.Tensor {
		return norm.Forward(tensor.New([]float32{mean - 1, mean + 1}, 2, 1))
	}
	check := func(what string, count, mean float64) {
		t.Helper()
		expect.Close(t, what, []float64{norm.NumBatchesTracked.Item(), norm.RunningMean.Item()}, []float64{count, mean}, 0)
	}
	y := batch(8)
	y.Sum().Item()
	check("after the first", 1, 4)
	y.Max().Item()
	y.Realize()
	check("after others", 1, 4)
	first, second := batch(12), batch(2)
	second.Add(first).Realize()
	check("two in one plan, in the order written", 3, 5)
	unread := batch(11)
	batch(4).Realize()
	check("after one that was not read", 5, 6)
	unread.Realize()
	batch(2)
	check("with the last not read", 6, 4)
	batch(100)
	norm.RunningMean.Assign(enginetest.Vector(0))
	check("assigned since", 7, 0)
}

func TestRecalibrationNeedsNoResult(t *testing.T) {
	for name, wrap := range enginetest.Modes {
		model := nn.Sequential{nn.NewBatchNorm(1, nn.Momentum(0.5)), nn.NewBatchNorm(1)}
		pass := wrap(func(x, _ *tensor.Tensor) *tensor.Tensor { model.Forward(x); return nil })
		feed := func() { tensor.NoGrad(func() { pass(tensor.New([]float32{7, 9}, 2, 1), nil) }) }
		enginetest.Repeat(3, feed)
		first := model[0].(*nn.BatchNorm)
		expect.Values(t, name, tensor.Stack(0, first.RunningMean.Sum(), first.NumBatchesTracked), 7, 3)
		if work := expect.Work(func() { enginetest.Repeat(20, feed) }); work.Plans > 0 || work.Runs < 19 {
			t.Errorf("%s: 20 more passes did %+v", name, work)
		}
	}
}

func TestInitialisersRunOnce(t *testing.T) {
	l, x := nn.NewLinear(3, 2), expect.Wave(0, 1, 3).Cast(tensor.Float64).Realize()
	nn.Cast(l, tensor.Float64)
	l.Forward(x).Realize()
	if work := expect.Work(func() { tensor.Realize(l.Weight, l.Bias) }); work.Runs != 0 {
		t.Errorf("the first use did not store the weights: %+v", work)
	}
	if work := expect.Work(func() { l.Forward(x).Realize() }); work.Plans != 0 || work.Runs != 1 {
		t.Errorf("the second use did %+v", work)
	}
}

func TestWhatALoopReusesIsStored(t *testing.T) {
	table := tensor.Arange(3).Exp()
	enginetest.Repeat(2, func() { table.Sum().Item() })
	if work := expect.Work(func() { table.Realize() }); work.Runs != 0 {
		t.Errorf("it is still computed each time: %+v", work)
	}
}

func TestChangingNumbersReuseThePlan(t *testing.T) {
	w := enginetest.Weight(0)
	opt, seen := optim.NewSGD(tensors{w}, 1), map[float64]bool{}
	for i := range 8 {
		work := expect.Work(func() {
			opt.SetLR(1 / float64(i+1))
			opt.ZeroGrad()
			w.Mul(i * (i + 1)).Backward() // 0 and 1 are no special cases
			opt.Step()
			seen[tensor.Rand(1).Item()] = true
		})
		if i > 0 && (work.Plans != 0 || work.Kernels != 0) || work.Runs != 2 {
			t.Errorf("step %d did %+v", i, work)
		}
	}
	expect.Values(t, "w", w, -28)
	if len(seen) != 8 {
		t.Errorf("8 draws gave %v", seen)
	}
}

func TestRandomNumbersAreDrawnWhenWritten(t *testing.T) {
	tensor.Seed(5)
	a, b := tensor.Rand(1).Item(), tensor.Rand(1).Item()
	tensor.Seed(5)
	first, second := tensor.Rand(1), tensor.Rand(1)
	tensor.Seed(6)
	expect.Close(t, "read in the other order", []float64{second.Item(), first.Item()}, []float64{b, a}, 0)
}

func TestAFailedStepChangesNothing(t *testing.T) {
	for name, wrap := range enginetest.Modes {
		t.Run(name, func(t *testing.T) {
			run := func(labels ...int) (all []float64) {
				norm := nn.NewBatchNorm(2)
				opt := optim.NewAdam(nn.Parameters(norm), 0.1)
				step := wrap(func(x, y *tensor.Tensor) *tensor.Tensor {
					opt.ZeroGrad()
					loss := norm.Forward(x).CrossEntropy(y)
					loss.Backward()
					opt.Step()
					return loss
				})
				for i, label := range labels {
					if err := tensor.Try(func() { step(expect.Wave(0, 3, 2), tensor.New([]int{0, 1, label})) }); (err != nil) != (label > 1) {
						t.Errorf("step %d: %v", i, err)
					}
				}
				for _, x := range (tensors{norm.Weight, norm.Bias, norm.RunningMean, norm.NumBatchesTracked}) {
					all = append(all, x.Float64s()...)
				}
				return all
			}
			got := run(7, 0, 1, 0, 7, 1, 7)
			expect.Close(t, "with failures in between", got, run(0, 1, 0, 1), 0)
			if math.IsNaN(got[0]) || got[0] == 1 {
				t.Errorf("the weight is %v", got[0])
			}
		})
	}
}

func TestLoadingAnInputMayUpdateTheSameStatistics(t *testing.T) {
	norm := nn.NewBatchNorm(1)
	rows := datasets.Split{X: norm.Forward(tensor.New([]float32{1, 3}, 2, 1))}.Slice(0, 2).X // which are read when they are needed
	expect.Close(t, "normalised twice", norm.Forward(rows).Float64s(), []float64{-1, 1}, 1e-4)
	expect.Values(t, "the mean and the count", tensor.Stack(0, norm.RunningMean.Sum(), norm.NumBatchesTracked), 0.18, 2)
}
