package train

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/datasets"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestFitResumesAsIfItHadNotStopped(t *testing.T) {
	x := expect.Wave(0, 14, 2)
	samples := datasets.Split{X: x, Y: x.MatMul(tensor.New([][]float32{{2}, {-1}}))}
	lr := 0.3
	// The loss is traced at steps 1, 2, 4, 8 and so on, which gives a moment for Ctrl-C.
	fit := func(path string, resume bool, interruptedTrace int) (*tensor.Tensor, error) {
		tensor.Seed(1)
		r, _ := newRun(path, resume, "")
		model, traces := nn.NewLinear(2, 1, nn.NoBias()), 0
		r.Model = model
		return model.Weight, r.Fit(optim.NewAdam(nn.Parameters(model), lr), samples, 4, 80, func(x, y *tensor.Tensor) *tensor.Tensor {
			if traces++; traces == interruptedTrace {
				r.signals <- os.Interrupt
			}
			return model.Forward(x).MSELoss(y)
		})
	}
	path := filepath.Join(t.TempDir(), "run.safetensors")
	whole, err := fit(path, false, 0)
	wantError(t, err, "")
	expect.Close(t, "the weight", whole.Float64s(), []float64{2, -1}, 0.05)
	_, err = fit(path, false, 4)
	wantError(t, err, "interrupted")
	resumed, err := fit(path, true, 0)
	if wantError(t, err, ""); !slices.Equal(resumed.Float32s(), whole.Float32s()) {
		t.Errorf("resumed, the weight is %v, want %v", resumed, whole)
	}
	lr = 0.01
	_, err = fit(path, true, 0)
	wantError(t, err, `the learning rate "0.3", not "0.01"`)
}

func TestFitEpochsResumesOnlyWithItsRateAndBatch(t *testing.T) {
	x, path := expect.Wave(0, 4, 2), filepath.Join(t.TempDir(), "run.safetensors")
	fit := func(resume bool, lr float64, batch int) error {
		r, _ := newRun(path, resume, "")
		model := nn.NewLinear(2, 2)
		r.Model = model
		loss := func(x, y *tensor.Tensor) *tensor.Tensor { return model.Forward(x).MSELoss(y) }
		return r.FitEpochs(optim.NewSGD(nn.Parameters(model), lr), datasets.Split{X: x, Y: x}, batch, 1, loss)
	}
	wantError(t, fit(false, 0.1, 2), "")
	wantError(t, fit(true, 0.2, 2), `the learning rate "0.1", not "0.2"`)
	wantError(t, fit(true, 0.1, 4), `the batch size "2", not "4"`)
	wantError(t, fit(true, 0.1, 2), "")
}

func TestFitTwiceTrainsTwice(t *testing.T) {
	r, weight := newRun(filepath.Join(t.TempDir(), "run.safetensors"), false, "")
	opt, x := optim.NewSGD([]*tensor.Tensor{weight.SetRequiresGrad(true)}, 1), tensor.Zeros(2, 1)
	fit := func() float64 {
		wantError(t, r.Fit(opt, datasets.Split{X: x, Y: x}, 1, 3, func(_, _ *tensor.Tensor) *tensor.Tensor { return weight.Sum() }), "")
		return weight.Item()
	}
	expect.Close(t, "the weight", []float64{fit(), fit()}, []float64{-2.55, -5.1}, 1e-6) // rates of 1, 1 and 0.55
}

func TestFitScalesTheLoss(t *testing.T) {
	x := expect.Wave(0, 4, 2)
	fit := func(opts ...optim.Option) []float64 {
		tensor.Seed(1)
		r, _ := newRun(filepath.Join(t.TempDir(), "run.safetensors"), false, "")
		model := nn.NewLinear(2, 2, nn.NoBias())
		r.Model = model
		loss := func(x, y *tensor.Tensor) *tensor.Tensor { return model.Forward(x).MSELoss(y) }
		wantError(t, r.Fit(optim.NewSGD(nn.Parameters(model), 0.1, opts...), datasets.Split{X: x, Y: x}, 4, 3, loss), "")
		return model.Weight.Float64s()
	}
	expect.Close(t, "the weight", fit(optim.LossScaling(1024)), fit(), 1e-6)
}

func TestARunThatDivergesKeepsItsLastGoodCheckpoint(t *testing.T) {
	path := filepath.Join(t.TempDir(), "run.safetensors")
	r, model := &Run{Path: path}, nn.NewLinear(2, 1)
	r.Model = model
	x := expect.Wave(0, 4, 2)
	loss := func(x, y *tensor.Tensor) *tensor.Tensor { return model.Forward(x).MSELoss(y) }
	err := r.Fit(optim.NewSGD(nn.Parameters(model), 1e6), datasets.Split{X: x, Y: tensor.Ones(4, 1)}, 4, 100, loss)
	wantError(t, err, "the weights are NaN")

	diverged := r.Step
	wantError(t, r.Restore(path), "")
	if r.Step != diverged-1 || r.diverged() {
		t.Errorf("after NaN at step %d, the checkpoint is of step %d, with %v", diverged, r.Step, model.Weight)
	}
}
