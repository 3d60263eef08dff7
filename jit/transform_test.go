package jit_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

type unary = func(*tensor.Tensor) *tensor.Tensor

func vmapped(fn unary) unary {
	return func(xs *tensor.Tensor) *tensor.Tensor {
		return tensor.Vmap(func(x ...*tensor.Tensor) *tensor.Tensor { return fn(x[0]) }, xs)
	}
}

func looped(fn unary) unary {
	return func(xs *tensor.Tensor) *tensor.Tensor {
		ys := xs.Unbind(0)
		for i, x := range ys {
			ys[i] = fn(x)
		}
		return tensor.Stack(0, ys...)
	}
}

func checkpointed(fn unary) unary {
	return func(x *tensor.Tensor) *tensor.Tensor { return tensor.Checkpoint(fn, x) }
}

func inHalf(fn unary) unary {
	return func(x *tensor.Tensor) (y *tensor.Tensor) {
		tensor.Autocast(tensor.BFloat16, func() { y = fn(x) })
		return y.Cast(tensor.Float32)
	}
}

func derivative(fn unary) unary {
	return func(x *tensor.Tensor) *tensor.Tensor {
		_, dy := tensor.JVP(fn, x, x.Cos())
		return dy
	}
}

// trained returns the losses of some steps of a small model under a transform, and what a last call gives. mode may be nil.
func trained(newModel func() nn.Layer, transform func(unary, tensors) unary, mode *jit.Option, factors ...float64) (results []float64) {
	tensor.Seed(3)
	model, factor := newModel(), 0.0
	params := nn.Parameters(model)
	opt := optim.NewSGD(params, 0.1)
	step := func(x *tensor.Tensor) *tensor.Tensor {
		loss := transform(func(x *tensor.Tensor) *tensor.Tensor { return model.Forward(x.Mul(factor)).Mul(factor).Sigmoid() }, params)(x).Square().Mean()
		opt.ZeroGrad()
		loss.Backward()
		opt.Step()
		return loss
	}
	if mode != nil {
		step = jit.New(step, *mode)
	}
	for i := range factors {
		factor = factors[i]
		results = append(results, step(expect.Wave(i, 3, 4, 2, 4)).Float64s()...)
	}
	nn.Eval(model)
	return append(results, model.Forward(expect.Wave(9, 4, 2, 4)).Float64s()...)
}

func TestTransformsUnderJIT(t *testing.T) {
	perSample := func(each func(unary) unary, inner func(unary) unary) func(unary, tensors) unary {
		return func(fn unary, params tensors) unary {
			return each(func(x *tensor.Tensor) *tensor.Tensor { return tensor.Gradient(inner(fn)(x).Sum(), params[0])[0] })
		}
	}
	chain := func(wrappers ...func(unary) unary) func(unary, tensors) unary {
		return func(fn unary, _ tensors) unary {
			for _, wrap := range wrappers {
				fn = wrap(fn)
			}
			return fn
		}
	}
	same, jitted := func(fn unary) unary { return fn }, func(fn unary) unary { return jit.New(fn) }
	dense := func() nn.Layer { return nn.Sequential{nn.NewLinear(4, 5), nn.NewLayerNorm(5), nn.NewLinear(5, 3)} }
	random := func() nn.Layer { return nn.Sequential{nn.NewLinear(4, 5), nn.NewDropout(0.3), nn.NewLinear(5, 3)} }
	recurrent := func() nn.Layer { return nn.NewLSTM(4, 3) }
	normed := func() nn.Layer { return nn.Sequential{nn.NewLinear(4, 4), nn.NewBatchNorm(2), nn.NewDropout(0.3)} }
	encoder := func() nn.Layer { return nn.NewTransformerEncoderLayer(4, 2, nn.FeedForward(6)) }

	for name, c := range map[string]struct {
		model           func() nn.Layer
		transform, same func(unary, tensors) unary
		tolerance       float64
	}{
		"Vmap":                   {dense, chain(jitted, vmapped), chain(looped), 1e-5},
		"Vmap of a loop":         {recurrent, chain(vmapped), chain(looped), 1e-5},
		"Vmap with draws":        {random, chain(checkpointed, vmapped, vmapped), chain(vmapped, vmapped), 1e-5},
		"per-sample gradients":   {dense, perSample(vmapped, checkpointed), perSample(looped, same), 1e-5},
		"Checkpoint":             {normed, chain(jitted, checkpointed, looped, checkpointed), chain(looped), 1e-5},
		"Checkpoint of a loop":   {recurrent, chain(checkpointed, looped), chain(looped), 1e-5},
		"Checkpoint in Autocast": {encoder, chain(checkpointed, vmapped, inHalf), chain(vmapped, inHalf), 2e-2},
		"Autocast of a loop":     {recurrent, chain(inHalf, vmapped), chain(vmapped), 2e-2},
		"JVP":                    {dense, chain(checkpointed, jitted, vmapped, derivative), chain(derivative, looped), 1e-5},
	} {
		t.Run(name, func(t *testing.T) {
			changing, fixed := []float64{1, 1, 0.5, 2}, []float64{1, 1, 1}
			want := trained(c.model, c.same, nil, changing...)
			expect.Close(t, "plain", trained(c.model, c.transform, nil, changing...), want, c.tolerance)
			expect.Close(t, "jitted", trained(c.model, c.transform, &jit.Option{}, changing...), want, c.tolerance)
			expect.Close(t, "frozen", trained(c.model, c.transform, new(jit.Frozen()), fixed...), trained(c.model, c.same, nil, fixed...), c.tolerance)
		})
	}
}

func TestAJittedFunctionFollowsAutocast(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode jit.Option) {
		x := expect.Wave(0, 2, 2)
		square := jit.New(func(x *tensor.Tensor) *tensor.Tensor { return x.MatMul(x) }, mode)
		for _, dtype := range []tensor.DType{tensor.Float32, tensor.Float16, tensor.BFloat16, tensor.Float32, tensor.Float16} {
			tensor.Autocast(dtype, func() {
				if got := square(x).DType(); got != dtype {
					t.Errorf("got %v, want %v", got, dtype)
				}
			})
		}
	})
}

func TestCheckpointHalvesTheMemoryOfAStep(t *testing.T) {
	devices := 20
	peak := func(wrap func(unary) unary, jitted bool) int64 {
		devices++
		device := fmt.Sprint("cpu:", devices)
		model := nn.NewTransformerEncoder(nn.NewTransformerEncoderLayer(16, 2, nn.FeedForward(64), nn.BatchFirst()), 6, nil)
		nn.To(model, device)
		opt := optim.NewSGD(nn.Parameters(model), 0.1, optim.MaxGradNorm(1)) // which needs all the gradients before any update
		step := func(x *tensor.Tensor) {
			for _, layer := range model.Layers {
				x = wrap(layer.Forward)(x)
			}
			x.Square().Mean().Backward()
			opt.Step()
		}
		if jitted {
			step = jit.New(step)
		}
		step(expect.Wave(0, 8, 64, 16).To(device).Realize())
		return accel.Memory(device).Peak
	}
	for _, jitted := range []bool{false, true} {
		if plain, saved := peak(func(fn unary) unary { return fn }, jitted), peak(checkpointed, jitted); 2*saved > plain {
			t.Errorf("jitted %v: the peak is %d bytes with checkpoints, and %d without", jitted, saved, plain)
		}
	}
}

func TestLossScalingUnderAutocast(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode jit.Option) {
		w := weight(1, 2)
		opt := optim.NewSGD(tensors{w}, 0.5, optim.LossScaling(65536))
		step := jit.New(func(x *tensor.Tensor) {
			var loss *tensor.Tensor
			tensor.Autocast(tensor.Float16, func() { loss = x.MatMul(w).MSELoss(tensor.Zeros()) })
			opt.ZeroGrad()
			opt.Backward(loss)
			opt.Step()
		}, mode)
		var scales []float64
		for range 4 {
			step(vector(0.5, 0.25))
			scales = append(scales, opt.LossScale().Float64s()...)
		}
		// As torch.amp.GradScaler does it: the first two steps overflow.
		expect.Close(t, "the scales", scales, []float64{32768, 16384, 16384, 16384}, 0)
		expect.Values(t, "w", w, 0.15625, 1.578125)
	})
}

func TestAutocastWidensEveryFourierTransform(t *testing.T) {
	x := tensor.Ones(3, 5).Cast(tensor.Float16)
	first := func(re, _ *tensor.Tensor) *tensor.Tensor { return re }
	tensor.Autocast(tensor.Float16, func() {
		for name, y := range map[string]*tensor.Tensor{
			"FFT": first(x.FFT(x, 1)), "IFFT": first(x.IFFT(x, 1)), "RFFT": first(x.RFFT(1)), "IRFFT": x.IRFFT(x, 1, 8),
			"STFT": first(x.STFT(4)), "ISTFT": x.ISTFT(x, 4),
		} {
			if y.DType() != tensor.Float32 {
				t.Errorf("%s gives %v", name, y.DType())
			}
		}
	})
}

func TestAutocastAndGoroutines(t *testing.T) {
	x := tensor.Ones(2, 2)
	check := func(who string, want tensor.DType) {
		if got := x.MatMul(x).DType(); got != want {
			t.Errorf("%s computes in %v, want %v", who, got, want)
		}
	}
	var inside, after sync.WaitGroup
	began, ended := make(chan struct{}), make(chan struct{})
	inside.Go(func() { <-began; check("an older goroutine", tensor.Float32) })
	tensor.Autocast(tensor.Float16, func() {
		close(began)
		inside.Go(func() { check("a new goroutine", tensor.Float16) })
		tensor.NoGrad(func() { inside.Go(func() { check("one of NoGrad", tensor.Float16) }) })
		after.Go(func() {
			<-ended
			expect.Error(t, "went on after it", func() { x.MatMul(x) })
			tensor.Autocast(tensor.Float32, func() { check("one that says", tensor.Float32) })
		})
		inside.Wait()
	})
	close(ended)
	after.Wait()
	expect.Error(t, "MatMul", func() { tensor.Autocast(tensor.Float16, func() { x.MatMul(tensor.Ones(3)) }) })
	check("the caller", tensor.Float32)
}

func TestEachSampleDrawsItsOwnNumbers(t *testing.T) {
	draws := vmapped(vmapped(func(*tensor.Tensor) (u *tensor.Tensor) {
		var worker sync.WaitGroup
		worker.Go(func() { u = tensor.RandInt(0, 1<<50, 2) })
		worker.Wait()
		return u
	}))(tensor.Zeros(3, 4)).Ints()
	distinct := map[int]bool{}
	for _, u := range draws {
		distinct[u] = true
	}
	if len(draws) != 24 || len(distinct) != 24 {
		t.Errorf("drew %v", draws)
	}

	// The rows of one Jacobian are of one mask, though each computes it again.
	x := tensor.Ones(8).SetRequiresGrad(true)
	y := tensor.Checkpoint(func(x *tensor.Tensor) *tensor.Tensor { return x.Dropout(0.5) }, x)
	rows := vmapped(func(v *tensor.Tensor) *tensor.Tensor { return tensor.VJP(y, v, x)[0] })(tensor.Ones(2, 8))
	expect.Values(t, "the rows", rows, tensor.Stack(0, y, y).Float64s()...)
}

func TestVmapLaunchesNoKernelForEachSample(t *testing.T) {
	layer := nn.NewLinear(4, 4)
	tensor.Realize(nn.Parameters(layer)...)
	grads := vmapped(func(x *tensor.Tensor) *tensor.Tensor {
		return tensor.Gradient(layer.Forward(x).Tanh().Sum(), layer.Weight)[0]
	})
	if x := expect.Wave(0, 500, 3, 4); expect.Work(func() { grads(x).Realize() }).Launches > 10 {
		t.Error("there were more than 10 launches")
	}
}

func TestACheckpointHidesNothingFromGradients(t *testing.T) {
	x := weight(1, 2)
	var h *tensor.Tensor
	y := tensor.Checkpoint(func(x *tensor.Tensor) *tensor.Tensor { h = x.Mul(3); return h.Square() }, x).Realize()
	grads := tensor.Gradient(y.Sum().Add(h.Sum()), x, h)
	expect.Values(t, "of x", grads[0], 21, 39)
	expect.Values(t, "of a value in between", grads[1], 7, 13)
	expect.Values(t, "of that in turn", tensor.Gradient(grads[0].Sum(), h)[0], 6, 6)
}

func TestAnomaliesInsideTransforms(t *testing.T) {
	tensor.DetectAnomaly(func() {
		expect.Error(t, "Log at", func() {
			vmapped(func(x *tensor.Tensor) *tensor.Tensor { return x.Log().Sin() })(vector(1, -1)).Realize()
		})
		root := checkpointed(func(x *tensor.Tensor) *tensor.Tensor { return x.Sqrt().Sum() })
		expect.Error(t, "the gradient of Sqrt at", func() { root(checkpointed((*tensor.Tensor).Sin)(weight(0, 1))).Backward() })
	})
}

func TestJVPInsideNoGrad(t *testing.T) {
	w := weight(2, 3)
	tensor.NoGrad(func() {
		y, dy := tensor.JVP(func(x *tensor.Tensor) *tensor.Tensor { return x.Square().Mul(w) }, vector(1, 2), vector(1, -1))
		expect.Values(t, "dy", dy, 4, -12)
		if y.RequiresGrad() || dy.RequiresGrad() || w.Mul(2).RequiresGrad() {
			t.Error("something has history")
		}
	})
	if y, dy := tensor.JVP((*tensor.Tensor).Exp, vector(1), vector(1)); y.RequiresGrad() || dy.RequiresGrad() {
		t.Error("results have history, though nothing that they depend on has")
	}
}

// The values are those of torch.func.jvp.
func TestNoGradInsideJVPStopsOnlyGradients(t *testing.T) {
	w := weight(3, 5)
	all := func(x *tensor.Tensor) *tensor.Tensor {
		x = x.Detach().SetRequiresGrad(true)
		y, dy := tensor.JVP(func(x *tensor.Tensor) (h *tensor.Tensor) {
			tensor.NoGrad(func() { h = x.Mul(w).Square() })
			return h.Mul(x).Mul(w)
		}, x, vector(1, 1))
		return tensor.Cat(0, tensor.Cat(0, y, dy), tensor.Cat(0, tensor.Gradient(y.Sum(), x, w)...), tensor.Cat(0, tensor.Gradient(dy.Sum(), x, w)...))
	}
	jitted := jit.New(all)
	for _, fn := range []unary{all, jitted, jitted, jitted} {
		expect.Values(t, "y, dy and their gradients", fn(vector(1, 2)), 27, 1000, 81, 1500, 27, 500, 9, 200, 54, 500, 27, 300)
	}
}

func TestMisusedTransforms(t *testing.T) {
	w, state, x := weight(1, 2), vector(0, 0), tensor.Ones(3, 2)
	var leaked *tensor.Tensor
	withRule := func(rule unary) unary {
		return func(x *tensor.Tensor) *tensor.Tensor {
			return x.WithGradient(func(g, _ *tensor.Tensor, _ tensors) tensors { return tensors{rule(g)} }, x)
		}
	}
	for _, c := range []struct {
		text string
		fn   unary
	}{
		{"no value of its own", vmapped(func(x *tensor.Tensor) *tensor.Tensor { x.Sum().Item(); return x })},
		{"no value of its own", func(x *tensor.Tensor) *tensor.Tensor {
			vmapped(func(x *tensor.Tensor) *tensor.Tensor { leaked = x; return x })(x)
			return vmapped(leaked.MatMul)(x)
		}},
		{"Assign: a tensor from inside Vmap", vmapped(state.Assign)},
		{"call Gradient", vmapped(func(x *tensor.Tensor) *tensor.Tensor { x.Mul(w).Sum().Backward(); return x })},
		{"batch norm", vmapped(func(x *tensor.Tensor) *tensor.Tensor { return nn.NewBatchNorm(1).Forward(x.Unsqueeze(1)) })},
		{"what its arguments were computed from", func(x *tensor.Tensor) *tensor.Tensor {
			return vmapped(func(x *tensor.Tensor) *tensor.Tensor { return tensor.Gradient(x.Sum(), w)[0] })(x.Mul(w))
		}},
		{"same one", vmapped(func(x *tensor.Tensor) *tensor.Tensor { tensor.DrawKey(); return x })},
		{"first axes of one length", func(x *tensor.Tensor) *tensor.Tensor {
			return tensor.Vmap(func(xs ...*tensor.Tensor) *tensor.Tensor { return xs[0] }, x, w)
		}},
		{"out of range", vmapped(func(x *tensor.Tensor) *tensor.Tensor { return w.Embedding(x.Mul(2).Cast(tensor.Int64)) })},
		{"Checkpoint: a tensor is nil", checkpointed(func(*tensor.Tensor) *tensor.Tensor { return nil })},
		{"Checkpoint: the function is nil", checkpointed(nil)},
		{"the direction is", func(x *tensor.Tensor) *tensor.Tensor { _, dy := tensor.JVP((*tensor.Tensor).Exp, x, w); return dy }},
		{"not a linear function", derivative(withRule(func(g *tensor.Tensor) *tensor.Tensor { return g.Clamp(-1, 1) }))},
		{"not a linear function", derivative(withRule((*tensor.Tensor).Detach))},
		{"no gradient passes through Assign", derivative(tensor.Zeros(3, 2).Assign)},
		{"needs Float16", func(x *tensor.Tensor) *tensor.Tensor { tensor.Autocast(tensor.Int8, func() {}); return x }},
	} {
		expect.Error(t, c.text, func() { c.fn(x).Realize() })
	}
	expect.Values(t, "a linear rule", derivative(withRule((*tensor.Tensor).Neg))(vector(0)), -1)
	expect.Values(t, "the state", state, 0, 0)
}
