package optim_test

import (
	"fmt"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// The losses are those of testdata/record_optimizers.py.

func rosenbrock(p tensors) *tensor.Tensor {
	x := tensor.Cat(0, p[0].Flatten(), p[1].Reshape(1))
	before, after := x.Narrow(0, 0, 6), x.Narrow(0, 1, 6)
	return after.Sub(before.Square()).Square().Mul(100).Add(before.RSub(1).Square()).Sum()
}

func ripples(p tensors) *tensor.Tensor {
	return p[0].Mul(5).Sin().Sum().Add(p[0].Sub(p[1]).Square().Sum().Mul(0.1)).Add(p[1].Abs())
}

func valley(p tensors) *tensor.Tensor {
	x := p[0].Sum().Add(p[1])
	return x.Square().Add(1e-4).Sqrt().Add(x.Mul(0.8))
}

func pinn(points *tensor.Tensor) func(p tensors) *tensor.Tensor {
	return func(p tensors) *tensor.Tensor {
		x := points.Cast(p[0].DType()).SetRequiresGrad(true)
		u := x.Mul(p[0].Index(0)).Add(p[0].Index(1)).Tanh().SumKeep(1).Mul(p[1])
		bend := tensor.Gradient(tensor.Gradient(u.Sum(), x)[0].Sum(), x)[0]
		return bend.Add(u).Square().Mean().Add(p[0].Index(1).Tanh().Sum().Mul(p[1]).Sub(1).Square())
	}
}

func closureOf(loss func(tensors) *tensor.Tensor, params tensors) func() *tensor.Tensor {
	return func() *tensor.Tensor {
		value := loss(params)
		value.Backward()
		return value
	}
}

func TestLBFGSAgreesWithPyTorchAndResumes(t *testing.T) {
	type options = []optim.Option
	recorded, wolfe := expect.Recorded[[][]float64](t, "descents.json"), optim.StrongWolfe()
	for name, c := range map[string]struct {
		loss func(tensors) *tensor.Tensor
		lr   float64
		opts options
	}{
		"fixed steps":       {rosenbrock, 0.2, options{optim.MaxIter(5)}},
		"line search":       {rosenbrock, 1, options{wolfe, optim.MaxIter(8), optim.HistorySize(3)}},
		"short first trial": {rosenbrock, 0.001, options{wolfe, optim.MaxIter(3), optim.MaxEval(7)}},
		"long first trial":  {ripples, 30, options{wolfe, optim.MaxIter(3), optim.MaxEval(30)}},
		"narrow valley":     {valley, 7, options{wolfe, optim.MaxIter(1), optim.MaxEval(20)}},
		"trials run out":    {valley, 40, options{wolfe, optim.MaxIter(1), optim.MaxEval(4)}},
		"one iteration":     {ripples, 2, options{wolfe, optim.MaxIter(1)}},
		"flat enough":       {rosenbrock, 1, options{wolfe, optim.ToleranceGrad(0.5)}},
		"still enough":      {rosenbrock, 1, options{wolfe, optim.ToleranceChange(0.01)}},
		"PINN":              {pinn(expect.Wave(7, 8, 1)), 1, options{wolfe, optim.MaxIter(5)}},
		"float32":           {rosenbrock, 1, options{wolfe, optim.MaxIter(3), optim.MaxEval(9)}},
	} {
		t.Run(name, func(t *testing.T) {
			dtype, tolerance := tensor.Float64, 1e-8
			if name == "float32" {
				dtype, tolerance = tensor.Float32, 1e-4
			}
			start := func() (state.Checkpoint, func() []float64, *float64) {
				var params tensors
				for i, shape := range [][]int{{2, 3}, {}, {1}} {
					params = append(params, expect.Wave(i+1, shape...).Cast(dtype).SetRequiresGrad(true))
				}
				opt, closure, calls := optim.NewLBFGS(params, c.lr, c.opts...), closureOf(c.loss, params), new(float64)
				if name == "PINN" || name == "line search" {
					closure = jit.New(closure, jit.Frozen())
				}
				return state.Checkpoint{Model: params, Optimizer: opt}, func() []float64 {
					loss := opt.Step(func() *tensor.Tensor { *calls++; return closure() })
					return append([]float64{loss.Item(), *calls}, flat(params...)...)
				}, calls
			}
			first, step, calls := start()
			second, resumed, resumedCalls := start()
			for i := range 4 {
				if i == 2 {
					resume(t, first, second)
					*resumedCalls = *calls
				}
				got := step()
				if expect.Close(t, fmt.Sprint("step ", i), got, recorded[name][i], tolerance); i >= 2 {
					expect.Close(t, "resumed", resumed(), got, 0)
				}
			}
		})
	}
}

func TestALongerHistoryNeedsNoPlan(t *testing.T) {
	params := tensors{expect.Wave(1, 6).SetRequiresGrad(true), weight(0)}
	opt, closure := optim.NewLBFGS(params, 1, optim.StrongWolfe(), optim.MaxIter(4), optim.MaxEval(20)), closureOf(rosenbrock, params)
	opt.Step(closure)
	if work := expect.Work(func() { opt.Step(closure); opt.Step(closure) }); work.Plans != 0 {
		t.Errorf("later steps took %d plans", work.Plans)
	}
}

func TestTheLineSearchBacksAwayFromNaN(t *testing.T) {
	params := tensors{weight(3)}
	opt := optim.NewLBFGS(params, 1, optim.StrongWolfe(), optim.MaxEval(200))
	if opt.SetLR(50); opt.String() != "NewLBFGS(1 parameters, lr 50)" {
		t.Errorf("got %v", opt)
	}
	opt.Step(closureOf(func(p tensors) *tensor.Tensor { return p[0].Sub(p[0].Log()).Sum() }, params))
	expect.Close(t, "the minimum of x - log x", flat(params...), []float64{1}, 1e-3)
}

func TestAFailedStepOfLBFGSChangesNothing(t *testing.T) {
	params := tensors{expect.Wave(1, 6).SetRequiresGrad(true), weight(0)}
	opt, closure, calls := optim.NewLBFGS(params, 0.1, optim.MaxIter(4), optim.HistorySize(2)), closureOf(rosenbrock, params), 0
	opt.Step(closure)
	values := func() (all []float64) {
		d := state.Of([]any{params, opt})
		for _, name := range d.Names() {
			all = append(all, d[name].Float64s()...)
		}
		return all
	}
	before := values()
	for text, fn := range map[string]func(){
		"must return the loss": func() {
			opt.Step(func() *tensor.Tensor {
				if calls++; calls == 4 {
					return closure().Expand(2)
				}
				return closure()
			})
		},
		"it must call Backward":      func() { opt.Step(func() *tensor.Tensor { return rosenbrock(params) }) },
		"the loss is NaN":            func() { opt.Step(func() *tensor.Tensor { return closure().Neg().Log() }) },
		"jit the closure instead":    jit.New(func() { opt.Step(closure) }),
		"need Float32 or Float64":    func() { optim.NewLBFGS(tensors{tensor.NewAs(tensor.Float16, 1)}, 1) },
		"there are no parameters":    func() { optim.NewLBFGS(nil, 1) },
		`"Group" does not apply`:     func() { optim.NewLBFGS(params, 1, optim.Group(params)) },
		"MaxIter: 0 is out of range": func() { optim.MaxIter(0) },
	} {
		expect.Error(t, text, fn)
	}
	expect.Close(t, "the state", values(), before, 0)
}
