package optim_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

type tensors = []*tensor.Tensor

// A recipe makes an optimizer as its namesake in testdata/record_optimizers.py does.
type recipe struct {
	make      func(p tensors) *optim.Optimizer
	clip      func(p tensors)
	shapes    [][]int
	dtype     tensor.DType
	tolerance float64
	jitted    bool
}

func with(constructor func(tensors, float64, ...optim.Option) *optim.Optimizer, lr float64, opts ...optim.Option) func(tensors) *optim.Optimizer {
	return func(p tensors) *optim.Optimizer { return constructor(p, lr, opts...) }
}

var adagrad = optim.Rule{State: []string{"sum"}, Update: func(u *optim.Update) {
	sum := u.State["sum"].Assign(u.State["sum"].Add(u.Grad.Square()))
	lr := u.LR.Div(u.Count().Sub(1).Mul(0.2).Add(1))
	u.Param = u.Param.Sub(lr.Mul(u.Grad).Div(sum.Sqrt().Add(1e-10)))
}}

var recipes = map[string]recipe{
	"SGD":               {make: with(optim.NewSGD, 0.1)},
	"SGD with momentum": {make: with(optim.NewSGD, 0.05, optim.Momentum(0.9), optim.WeightDecay(0.1))},
	"Nesterov":          {make: with(optim.NewSGD, 0.05, optim.Momentum(0.8), optim.Nesterov())},
	"Dampening":         {make: with(optim.NewSGD, 0.05, optim.Momentum(0.8), optim.Dampening(0.3), optim.WeightDecay(0.1)), jitted: true},
	"AMSGrad":           {make: with(optim.NewAdamW, 0.1, optim.Betas(0.9, 0.7), optim.AMSGrad())},
	"Adam":              {make: with(optim.NewAdam, 0.1)},
	"Adam, jitted":      {make: with(optim.NewAdam, 0.1), jitted: true},
	"Adam in float64": {
		make: with(optim.NewAdam, 0.1, optim.Betas(0, 0.9), optim.Eps(0.01), optim.WeightDecay(0.2)), dtype: tensor.Float64, tolerance: 1e-12,
	},
	"AdamW": {make: with(optim.NewAdamW, 0.1)},
	"groups": {make: func(p tensors) *optim.Optimizer {
		return optim.NewAdamW(p[:2], 0.1, optim.Group(p[1:], optim.LRScale(0.1), optim.WeightDecay(0), optim.Betas(0.5, 0.9)), optim.WeightDecay(0.3))
	}},
	"RMSprop": {make: with(optim.NewRMSprop, 0.01)},
	"centered RMSprop": {
		make: with(optim.NewRMSprop, 0.01, optim.Alpha(0.9), optim.Eps(0.01), optim.WeightDecay(0.1), optim.Momentum(0.5), optim.Centered()),
	},
	"LARS": {make: with(optim.NewLARS, 2, optim.Trust(0.02), optim.WeightDecay(0.1))},
	"LAMB": {make: with(optim.NewLAMB, 0.05, optim.WeightDecay(0.1))},
	// One BFloat16 that rounds the other way shows in the third digit.
	"Muon":                 {make: with(optim.NewMuon, 0.05), shapes: [][]int{{4, 3}, {2, 3}}, tolerance: 3e-3},
	"Adagrad":              {make: func(p tensors) *optim.Optimizer { return optim.New(p, 0.1, adagrad) }},
	"clipped norm":         {make: with(optim.NewSGD, 0.1), clip: func(p tensors) { optim.ClipGradNorm(append(p, p[0]), 6) }},
	"clipped norm, scaled": {make: with(optim.NewSGD, 0.1, optim.MaxGradNorm(6), optim.LossScaling(1024)), jitted: true},
	"clipped value":        {make: with(optim.NewSGD, 0.1), clip: func(p tensors) { optim.ClipGradValue(p, 1) }},
}

func TestTrajectories(t *testing.T) {
	recorded := expect.Recorded[[][]float64](t, "trajectories.json")
	for name, r := range recipes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			name, _, _ := strings.Cut(name, ",")
			if len(recorded[name]) != 20 {
				t.Fatal("20 steps should be recorded")
			}
			r.follow(t, recorded[name])
		})
	}
}

func (r recipe) follow(t *testing.T, trajectory [][]float64) {
	if r.shapes == nil {
		r.shapes = [][]int{{4, 3}, {3}, {}}
	}
	if r.tolerance == 0 {
		r.tolerance = 5e-6
	}
	var params tensors
	for i, shape := range r.shapes {
		params = append(params, expect.Wave(i+1, shape...).Cast(max(r.dtype, tensor.Float32)).SetRequiresGrad(true))
	}
	opt := r.make(params)
	step := func(targets tensors) {
		opt.ZeroGrad()
		loss := tensor.Zeros()
		for i, target := range targets {
			if target != nil {
				loss = loss.Add(params[i].Sub(target).Square().Sum())
			}
		}
		if opt.Backward(loss); r.clip != nil {
			r.clip(params)
		}
		opt.Step()
	}
	if r.jitted {
		step = jit.New(step)
	}
	for n, want := range trajectory {
		targets := make(tensors, len(params))
		for i, shape := range r.shapes {
			if i != 1 || n%3 != 0 {
				targets[i] = expect.Wave(10+n, shape...)
			}
		}
		step(targets)
		if expect.Close(t, fmt.Sprint("step ", n), flat(params...), want, r.tolerance); t.Failed() {
			return
		}
	}
}

func flat(ts ...*tensor.Tensor) (all []float64) {
	for _, t := range ts {
		all = append(all, t.Float64s()...)
	}
	return all
}

func weight(values ...float32) *tensor.Tensor { return tensor.New(values).SetRequiresGrad(true) }

func TestSchedules(t *testing.T) {
	recorded := expect.Recorded[[]float64](t, "schedules.json")
	for name, schedule := range map[string]optim.Schedule{
		"Warmup":             optim.Warmup(5, nil),
		"Cosine":             optim.Cosine(20, 0.1),
		"Warmup then Cosine": optim.Warmup(5, optim.Cosine(15, 0)),
		"StepDecay":          optim.StepDecay(3, 0.7),
		"OneCycle":           optim.OneCycle(20),
	} {
		opt := optim.NewSGD(tensors{weight(1)}, 0.5)
		step := jit.New(optim.NewScheduler(opt, schedule).Step)
		ratios := make([]float64, 20)
		for i := range ratios {
			ratios[i] = opt.LR() / recorded[name][i]
			step()
		}
		expect.Close(t, name+" over PyTorch's", ratios, slices.Repeat([]float64{1}, 20), 1e-5)
	}
	expect.Values(t, "Cosine past its end", optim.Cosine(20, 0.1)(tensor.New(35.0)), 0.1)
}

func TestStateResumesARun(t *testing.T) {
	type run struct {
		w         *tensor.Tensor
		opt       *optim.Optimizer
		scheduler *optim.Scheduler
	}
	start := func(lr float64) run {
		r := run{w: weight(1, 2)}
		r.opt = optim.NewAdam(tensors{r.w}, lr, optim.LossScaling(4))
		r.scheduler = optim.NewScheduler(r.opt, optim.Cosine(10, 0))
		return r
	}
	train := func(r run) {
		for range 3 {
			r.opt.ZeroGrad()
			r.opt.Backward(r.w.Square().Sum())
			r.opt.Step()
			r.scheduler.Step()
		}
	}
	first, second := start(0.1), start(7)
	train(first)
	var names []string
	into := walk.Find[tensor.Tensor](second)
	for i, saved := range walk.Find[tensor.Tensor](first) {
		names = append(names, saved.Name)
		into[i].Value.Assign(saved.Value)
	}
	const want = "w opt.lr opt.step opt.state.0.exp_avg opt.state.0.exp_avg_sq opt.scaler.scale opt.scaler.growth_tracker scheduler.last_epoch scheduler.base_lr"
	if got := strings.Join(names, " "); got != want {
		t.Errorf("the state is %s, want %s", got, want)
	}
	train(first)
	train(second)
	expect.Close(t, "resumed", flat(second.w), flat(first.w), 0)
}

func TestMasterWeightsKeepSmallUpdates(t *testing.T) {
	w := tensor.NewAs(tensor.BFloat16, []float32{1}).SetRequiresGrad(true)
	opt := optim.NewSGD(tensors{w}, 1.0/1024) // a quarter of the gap below 1
	train := func() {
		for range 64 {
			opt.ZeroGrad()
			w.Sum().Backward()
			opt.Step()
		}
	}
	train()
	expect.Values(t, "w", w, 1-1.0/16)
	w.Assign(tensor.New(4.0))
	train()
	expect.Values(t, "w after Assign", w, 4-1.0/16)
	if w.DType() != tensor.BFloat16 {
		t.Errorf("w became %v", w.DType())
	}
}

func TestClippingSeesThroughLossScaling(t *testing.T) {
	for name, clip := range map[string]func(tensors){
		"norm":  func(ps tensors) { optim.ClipGradNorm(ps, 0.5) },
		"value": func(ps tensors) { optim.ClipGradValue(ps, 0.5) },
	} {
		w := tensor.NewAs(tensor.Float16, []float32{1}).SetRequiresGrad(true)
		opt := optim.NewSGD(tensors{w}, 1, optim.LossScaling(1024))
		step := jit.New(func(slope float64) {
			opt.ZeroGrad()
			opt.Backward(w.Cast(tensor.Float32).Mul(slope).Sum())
			clip(tensors{w})
			opt.Step()
		})
		for _, c := range []struct{ slope, want float64 }{{2, 0.5}, {0.25, 0.25}, {100, 0.25}, {100, -0.25}} { // the third overflows
			step(c.slope)
			expect.Close(t, name, w.Float64s(), []float64{c.want}, 1e-3)
		}
		opt = optim.NewSGD(tensors{w}, 1)
		step(2)
		expect.Close(t, name+", no longer scaled", w.Float64s(), []float64{-0.75}, 1e-3)
	}
}

func TestLossScaling(t *testing.T) {
	w := tensor.NewAs(tensor.Float16, []float32{0}).SetRequiresGrad(true)
	opt := optim.NewSGD(tensors{w}, 0x1p30, optim.LossScaling(65536), optim.Momentum(0.5))
	state := walk.Find[tensor.Tensor](opt)
	count, scale, streak := state[1].Value, state[len(state)-2].Value, state[len(state)-1].Value
	step := func(slope float64) {
		opt.ZeroGrad()
		opt.Backward(w.Cast(tensor.Float32).Mul(slope).Sum())
		opt.Step()
	}
	check := func(what string, want ...float64) {
		t.Helper()
		expect.Close(t, what, flat(w, count, scale, streak), want, 0)
	}
	step(0x1p-30) // which is 0 as a Float16
	check("a tiny gradient", -1, 1, 65536, 1)
	step(2)
	check("an overflow", -1, 1, 32768, 0)
	streak.Assign(tensor.New(1999))
	step(0)
	check("the 2000th good step", -1.5, 2, 65536, 0)

	opt.ZeroGrad()
	w.Sum().Backward()
	expect.Error(t, "needs opt.Backward(loss)", opt.Step)
}

func TestZeroNormsGiveAPlainStep(t *testing.T) {
	for want, constructor := range map[float64]func(tensors, float64, ...optim.Option) *optim.Optimizer{-1.5: optim.NewLARS, -0.5: optim.NewLAMB} {
		w := weight(0)
		w.Mul(3).Sum().Backward()
		constructor(tensors{w}, 0.5).Step()
		expect.Values(t, "w", w, want)
	}
}

func TestAWeightThatOnlyAClosureHoldsIsAnError(t *testing.T) {
	hidden, x := nn.NewLinear(2, 2), tensor.Ones(1, 2)
	model := nn.Sequential{nn.NewLinear(2, 2), nn.Func(hidden.Forward)}
	opt := optim.NewSGD(nn.Parameters(model), 0.1)
	model.Forward(x).Sum().Backward()
	expect.Error(t, "only an nn.Func holds it", opt.Step)
	nn.Freeze(hidden)
	opt.Step()
}

func TestStepIsQuietAboutWhatIsNotMeantToBeTrained(t *testing.T) {
	x, backbone, tied := tensor.Ones(1, 2).SetRequiresGrad(true), nn.NewLinear(2, 2), nn.NewLinear(2, 2)
	head := nn.Sequential{tied, nn.Func(tied.Forward), nn.Func(func(h *tensor.Tensor) *tensor.Tensor { return h.Sin().Mul(x) })}
	opt := optim.NewSGD(nn.Parameters(head), 0.1)
	if printed := expect.Stderr(t, func() {
		slope := tensor.Gradient(head.Forward(backbone.Forward(x)).Sum(), x)[0]
		slope.Square().Sum().Backward()
		opt.Step()
	}); printed != "" {
		t.Errorf("it printed %q", printed)
	}
}

func TestASnapshotCannotStandForAParameter(t *testing.T) {
	layer := nn.NewLinear(2, 2)
	params, snapshot := nn.Parameters(layer), state.Of(layer)
	bias := tensors{snapshot["bias"]}
	for _, call := range []func(){
		func() { optim.NewSGD(bias, 1) },
		func() { optim.NewSGD(params, 1, optim.Group(bias, optim.LRScale(0))) },
		func() { optim.NewSGD(params, 1, optim.Group(tensors{layer.Bias.Detach()})) },
		func() { optim.ClipGradNorm(bias, 1) },
		func() { bias[0].SetRequiresGrad(false) },
		func() { nn.Freeze(append(bias, layer.Weight)) },
		func() { bias[0].SetRequiresGrad(true) },
		func() { nn.Freeze(snapshot) },
		func() { nn.Unfreeze(snapshot) },
		func() { nn.Freeze(layer.Bias.Detach()) },
		func() { nn.Freeze(layer.Weight.Index(0)) },
	} {
		expect.Error(t, "nn.NamedParameters", call)
	}
	nn.Freeze([]any{nn.NewLinear(1, 1), snapshot}) // as a model may keep one

	nn.Freeze(nn.NamedParameters(layer)["weight"])
	if named := nn.NamedParameters([]any{layer, layer, nn.NewBatchNorm(1, nn.NoAffine())}); len(named) != 2 || named["0.weight"] != layer.Weight ||
		!slices.Equal(nn.Parameters(layer), tensors{named["0.bias"]}) {
		t.Errorf("with the weight frozen, the named parameters are %v", named)
	}
}

func TestLRIsWhatWasSet(t *testing.T) {
	opt := optim.NewSGD(tensors{weight(1)}, 0.1)
	first := opt.LR()
	if opt.SetLR(3e-4); first != 0.1 || opt.String() != "NewSGD(1 parameters, lr 0.0003)" {
		t.Errorf("got %v and %v", first, opt)
	}
}

func TestMisuse(t *testing.T) {
	p := tensors{weight(1, 2)}
	p[0].Sum().Backward()
	ruled := func(update func(u *optim.Update)) func() { return optim.New(p, 1, optim.Rule{Update: update}).Step }
	for text, fn := range map[string]func(){
		"NewAdam: there are no parameters":     func() { optim.NewAdam(nil, 1) },
		"parameter 0 is nil":                   func() { optim.NewAdam(tensors{nil}, 1) },
		"is int64, which has no gradients":     func() { optim.NewAdam(tensors{tensor.New(1)}, 1) },
		"is computed from other tensors":       func() { optim.NewAdam(tensors{p[0].Mul(0.01)}, 1) },
		"must be finite and not negative":      func() { optim.NewAdam(p, math.NaN()) },
		`the option "Momentum" does not apply`: func() { optim.NewAdam(p, 1, optim.Momentum(0.9)) },
		"does not apply to a group":            func() { optim.NewAdam(p, 1, optim.Group(p, optim.MaxGradNorm(1))) },
		"is in two groups":                     func() { optim.NewAdam(nil, 1, optim.Group(p), optim.Group(p)) },
		"Betas: 1 is out of range":             func() { optim.Betas(0.9, 1) },
		"Nesterov needs Momentum":              func() { optim.NewSGD(p, 1, optim.Nesterov()) },
		"and no Dampening":                     func() { optim.NewSGD(p, 1, optim.Nesterov(), optim.Momentum(0.9), optim.Dampening(0.1)) },
		"which is not a matrix":                func() { optim.NewMuon(p, 1) },
		"must be positive":                     func() { optim.Cosine(0, 0) },
		"the parameter from (2,)":              ruled(func(u *optim.Update) { u.Param = u.Param.Assign(u.Grad).Sum() }),
		`left the state ["m"]`:                 ruled(func(u *optim.Update) { u.State["m"] = u.Grad }),
	} {
		expect.Error(t, text, fn)
	}
	expect.Values(t, "after all that", p[0], 1, 2)
}

func TestNoScheduleTurnsTheRateNegative(t *testing.T) {
	expect.Error(t, "Cosine: the floor must be finite and not negative", func() { optim.Cosine(10, -0.1) })
	expect.Error(t, "StepDecay: gamma must be finite and not negative", func() { optim.StepDecay(10, -0.1) })
}
