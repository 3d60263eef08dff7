package optim_test

import (
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestAveragesAgreeWithPyTorch(t *testing.T) {
	recorded, target := expect.Recorded[map[string][]float64](t, "averages.json"), expect.Wave(20, 4, 2)
	for name, opts := range map[string][]optim.Option{"SWA": nil, "EMA": {optim.EMA(0.7)}, "EMA of buffers": {optim.EMA(0.7), optim.UseBuffers()}} {
		start := func() (state.Checkpoint, *optim.AveragedModel, func(x *tensor.Tensor)) {
			model := nn.Sequential{nn.NewLinear(3, 2), nn.NewBatchNorm(2)}
			params := nn.NamedParameters(model)
			for i, name := range slices.Sorted(maps.Keys(params)) {
				params[name].Assign(expect.Wave(i, params[name].Shape()...))
			}
			opt, average := optim.NewSGD(nn.Parameters(model), 0.1), optim.NewAveragedModel(model, opts...)
			return state.Checkpoint{Model: []any{model, average}, Optimizer: opt}, average, func(x *tensor.Tensor) {
				opt.ZeroGrad()
				model.Forward(x).MSELoss(target).Backward()
				opt.Step()
				average.UpdateParameters(model)
			}
		}
		first, _, plain := start()
		second, average, jitted := start()
		jitted = jit.New(jitted)
		plain(expect.Wave(10, 4, 3))
		plain(expect.Wave(11, 4, 3))
		resume(t, first, second)
		for i := range 3 {
			jitted(expect.Wave(12+i, 4, 3))
		}
		check := func(prefix string) {
			got := state.Of(average)
			if 2*len(got) != len(recorded[name]) {
				t.Errorf("the state is %v", got.Names())
			}
			for key, x := range got {
				expect.Values(t, name+": "+prefix+key, x, recorded[name][prefix+key]...)
			}
		}
		check("")

		nn.Eval(average)
		forward := jit.New(average.Forward, jit.Frozen())
		nn.UpdateBN(average, func() {
			average.Forward(expect.Wave(4, 4, 3))
			forward(expect.Wave(6, 6, 3))
			forward(expect.Wave(4, 4, 3))
		})
		forward(expect.Wave(0, 4, 3)) // in evaluation mode again
		check("refreshed ")
	}
}

func TestUpdateBNKeepsWhatItDoesNotMeasure(t *testing.T) {
	used, idle, x := nn.NewBatchNorm(1), nn.NewBatchNorm(1), tensor.New([][]float32{{9}, {11}})
	model := []*nn.BatchNorm{used, idle}
	used.Forward(x)
	idle.Forward(x)
	means := func() *tensor.Tensor { return tensor.Cat(0, used.RunningMean, idle.RunningMean) }
	expect.Error(t, "no batch reached", func() { nn.UpdateBN(model, func() {}) })
	expect.Error(t, "does not have 1 channels", func() { nn.UpdateBN(model, func() { used.Forward(x); used.Forward(x.T()) }) })
	expect.Error(t, "inside a jitted", jit.New(func() { nn.UpdateBN(model, func() { used.Forward(x) }) }))
	expect.Values(t, "after failures", means(), 1, 1)
	nn.UpdateBN(model, func() { used.Forward(x) })
	expect.Values(t, "after a pass", means(), 10, 1)
	used.Forward(x.Mul(2))
	expect.Values(t, "with momentum again", means(), 11, 1)
}

func TestAnAverageOfHalvesKeepsSmallSteps(t *testing.T) {
	model := &struct {
		w      *tensor.Tensor
		hidden *tensor.Tensor `state:"-"`
		mask   *tensor.Tensor
	}{tensor.NewAs(tensor.BFloat16, []float32{1}).SetRequiresGrad(true), weight(1), tensor.Full(math.Inf(-1), 1)}
	average := optim.NewAveragedModel(model, optim.EMA(0.999), optim.UseBuffers())
	update := jit.New(func() { average.UpdateParameters(model) }, jit.Frozen())
	update()
	model.w.Assign(tensor.New(2.0))
	model.hidden.Assign(tensor.New(2.0))
	for range 100 {
		update()
	}
	nn.Unfreeze(average)
	want := 2 - math.Pow(0.999, 100)
	expect.Close(t, "the averages", flat(append(nn.Parameters(average), state.Of(average)["module.mask"])...), []float64{want, want, math.Inf(-1)}, 0x1p-8)
}

func TestAverageMisuse(t *testing.T) {
	average := optim.NewAveragedModel(nn.NewLinear(2, 2))
	for text, fn := range map[string]func(){
		`"weight" of shape (2, 3) where the average has "weight" of shape (2, 2)`: func() { average.UpdateParameters(nn.NewLinear(3, 2)) },

		"has 1 tensors, but the average has 2": func() { average.UpdateParameters(nn.NewLinear(2, 2, nn.NoBias())) },
		"pass the model that is being trained": func() { average.UpdateParameters(average.Module) },
		"holds no parameters":                  func() { optim.NewAveragedModel(nn.ReLU()) },
		"assert the type of Module":            func() { optim.NewAveragedModel(nn.NewGRUCell(1, 1)).Forward(tensor.Ones(1)) },
		"EMA: 1.5 is out of range":             func() { optim.EMA(1.5) },
	} {
		expect.Error(t, text, fn)
	}
}
