package optim_test

import (
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// resume saves one run, and restores it into another.
func resume(t *testing.T, from, to state.Checkpoint) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "run")
	if err := from.Save(path); err != nil {
		t.Fatal(err)
	}
	if err := to.Restore(path); err != nil {
		t.Fatal(err)
	}
}

func TestPlateausAgreeWithPyTorch(t *testing.T) {
	recorded := expect.Recorded[[]float64](t, "plateaus.json")
	metrics := slices.Repeat([]float64{5, 4, 3.9999, 4.1, 3.8, 3.85, 3.79, math.NaN(), 3.9, 4, 4, 4, 2, 6, 2, 2}, 2)
	for name, opts := range map[string][]optim.Option{
		"defaults":  nil,
		"impatient": {optim.Patience(0)},
		"cooldown":  {optim.Factor(0.5), optim.Patience(1), optim.Cooldown(2), optim.MinLR(0.02)},
		"share":     {optim.Factor(0.5), optim.Patience(2), optim.Threshold(0.1), optim.Eps(0.05)},
		"maximum":   {optim.Maximize(), optim.Factor(0.5), optim.Patience(3), optim.Threshold(0.1)},
		"amount":    {optim.Factor(0.5), optim.Patience(2), optim.AbsThreshold(0.1)},
	} {
		first, second := optim.NewSGD(tensors{weight(1)}, 0.5), optim.NewSGD(tensors{weight(1)}, 7)
		plain, resumed := optim.NewReduceLROnPlateau(first, opts...), optim.NewReduceLROnPlateau(second, opts...)
		var ratios []float64
		for i, metric := range metrics[:10] {
			plain.Step(metric)
			ratios = append(ratios, first.LR()/recorded[name][i])
		}
		resume(t, state.Checkpoint{Optimizer: first, Schedule: plain}, state.Checkpoint{Optimizer: second, Schedule: resumed})
		step := jit.New(resumed.Step, jit.Frozen())
		for i, metric := range metrics[10:] {
			step(tensor.New([]float64{metric}))
			ratios = append(ratios, second.LR()/recorded[name][10+i])
		}
		expect.Close(t, name+" over PyTorch's", ratios, slices.Repeat([]float64{1}, len(metrics)), 1e-6)
	}
}

func TestPlateauKeepsTheDigitsOfMetricsAndRates(t *testing.T) {
	opt := optim.NewSGD(tensors{weight(1)}, 1)
	plateau := optim.NewReduceLROnPlateau(opt, optim.Patience(0), optim.Threshold(0))
	step := jit.New(plateau.Step)
	for i, want := range []float64{1, 1, 1, 0.1, 0.01, 0.001, 0.0001} {
		if step(1 - 1e-12*float64(min(i, 2))); opt.LR() != want {
			t.Errorf("after step %d the rate is %v, want %v", i, opt.LR(), want)
		}
	}
	opt.SetLR(5)
	if step(1); opt.LR() != 0.5 {
		t.Errorf("after SetLR the rate is %v, want 0.5", opt.LR())
	}
	expect.Error(t, "a metric of one element, not shape (2,)", func() { plateau.Step(tensor.Ones(2)) })
	expect.Error(t, `"LRScale" does not apply`, func() { optim.NewReduceLROnPlateau(opt, optim.LRScale(2)) })
	expect.Error(t, "Patience: -1 is out of range", func() { optim.Patience(-1) })
}
