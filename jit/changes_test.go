package jit_test

import (
	"fmt"
	"iter"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestWhatAFunctionCapturesMayChangeAtAnyCall(t *testing.T) {
	n, pair, big := 0, tensors{vector(1, 5), vector(2, 7)}, expect.Wave(0, 64, 64).Realize()
	gradient := func(f func(w *tensor.Tensor) *tensor.Tensor) *tensor.Tensor {
		w := weight(3)
		f(w).Backward()
		return w.Grad()
	}
	for name, c := range map[string]struct {
		fn    func(x *tensor.Tensor) *tensor.Tensor
		plans int64 // that the changes may take
	}{
		"a number":           {func(x *tensor.Tensor) *tensor.Tensor { return x.Add(n) }, 0},
		"data":               {func(x *tensor.Tensor) *tensor.Tensor { return x.Add(vector(float32(n), 1).Exp()) }, 0},
		"a constant result":  {func(*tensor.Tensor) *tensor.Tensor { return tensor.Full(n, 2) }, 0},
		"which tensor":       {func(x *tensor.Tensor) *tensor.Tensor { return x.Add(pair[n%2]) }, 0},
		"whether it is one":  {func(*tensor.Tensor) *tensor.Tensor { return pair[0].Sub(pair[n%2].Neg()) }, 1},
		"which is returned":  {func(x *tensor.Tensor) *tensor.Tensor { return tensors{x.Neg(), x.Exp()}[n%2] }, 1},
		"an offset":          {func(*tensor.Tensor) *tensor.Tensor { return pair[0].Narrow(0, n%2, 1) }, 1},
		"a size":             {func(x *tensor.Tensor) *tensor.Tensor { return tensor.Ones(n%2+1, 1).Mul(x) }, 1},
		"a number in a pack": {func(x *tensor.Tensor) *tensor.Tensor { return big.Mul(x.Sum()).MatMul(big.Mul(n).Tanh()) }, 0},
		"a branch": {func(x *tensor.Tensor) *tensor.Tensor {
			if x = x.Exp(); n%2 == 1 {
				x = x.Neg()
			}
			return x.Mul(2)
		}, 1},
		"a number in a gradient": {func(*tensor.Tensor) *tensor.Tensor {
			return gradient(func(w *tensor.Tensor) *tensor.Tensor { return w.HuberLoss(vector(0), float64(1+n)).Mul(n) })
		}, 0},
		"a number that only a rule uses": {func(*tensor.Tensor) *tensor.Tensor {
			return gradient(func(w *tensor.Tensor) *tensor.Tensor {
				return w.WithGradient(func(g, _ *tensor.Tensor, _ tensors) tensors { return tensors{g.Mul(-n)} }, w)
			})
		}, 0},
		"a branch in a rule": {func(*tensor.Tensor) *tensor.Tensor {
			return gradient(func(w *tensor.Tensor) *tensor.Tensor {
				return w.WithGradient(func(g, _ *tensor.Tensor, _ tensors) tensors { return tensors{tensors{g, g.Neg()}[n%2]} }, w)
			})
		}, 1},
	} {
		jitted, plans := jit.New(c.fn), int64(0)
		for call, value := range []int{0, 0, 0, 0, 1, 0, 0, 2, 3, 3, 0} {
			n = value
			x, got := vector(float32(call), 1), []float64(nil)
			if work := expect.Work(func() { got = jitted(x).Float64s() }); call > 0 {
				plans += work.Plans
			}
			expect.Close(t, fmt.Sprint(name, " at call ", call), got, c.fn(x).Float64s(), 1e-5)
		}
		if plans > c.plans {
			t.Errorf("%s took %d more plans", name, plans)
		}
	}
}

func TestATrainingStepMayTakeAnotherCourse(t *testing.T) {
	run := func(wrap func(func(*tensor.Tensor)) func(*tensor.Tensor)) []float64 {
		tensor.Seed(1)
		model, count := nn.Sequential{nn.NewLinear(2, 3), nn.NewBatchNorm(3), nn.NewDropout(0.5)}, 0
		params := nn.Parameters(model)
		adam, own := optim.NewAdam(params[:2], 0.1), optim.New(params[2:], 0.1, optim.Rule{Update: func(u *optim.Update) {
			u.Param = u.Param.Sub(u.Grad.Div(count))
		}})
		step := wrap(func(x *tensor.Tensor) {
			count++
			model.Forward(x).Square().Mean().Mul(count).Backward()
			if count%3 == 0 {
				adam.SetLR(1 / float64(count))
				adam.Step()
				adam.ZeroGrad()
			}
			own.Step()
			own.ZeroGrad()
		})
		for i := range 13 {
			step(expect.Wave(i, 4, 2))
		}
		return tensor.Cat(0, params[0].Flatten(), params[2], params[3]).Float64s()
	}
	expect.Close(t, "the weights", run(func(fn func(*tensor.Tensor)) func(*tensor.Tensor) { return jit.New(fn) }),
		run(func(fn func(*tensor.Tensor)) func(*tensor.Tensor) { return fn }), 1e-3)
}

func TestARepeatedCallCapturesNothing(t *testing.T) {
	model := nn.Sequential{
		nn.NewConvTranspose1d(4, 4, 3, nn.Padding(1)), nn.NewBatchNorm(4), nn.NewLSTM(8, 8), transformer(1, 8),
		nn.Func(func(x *tensor.Tensor) *tensor.Tensor {
			return tensor.Attention(x, x, x, tensor.Mask(tensor.New([]bool{true, false, true, true}))).Interpolate([]int{5}, "linear")
		}),
	}
	opt := optim.NewAdam(nn.Parameters(model), 0.1, optim.MaxGradNorm(1))
	step := jit.New(func(x *tensor.Tensor) {
		opt.ZeroGrad()
		model.Forward(x).Max().Backward()
		opt.Step()
	})
	for call := range 5 {
		if work := expect.Work(func() { step(expect.Wave(call, 2, 4, 8)) }); call > 1 && work.Captures > 0 {
			t.Errorf("call %d did %+v", call, work)
		}
	}
}

func TestAGoroutineCannotMissWhatTheFunctionChanged(t *testing.T) {
	count, layer := vector(0), nn.NewDropout(0.5)
	for _, change := range []func(){func() { count.Assign(count.Add(1)) }, func() { nn.Eval(layer) }} {
		expect.Error(t, "another goroutine", jit.New(func() {
			change()
			result := make(chan *tensor.Tensor)
			go func() { result <- layer.Forward(count) }()
			(<-result).Neg()
		}))
	}
}

type cache struct {
	position int
	last     *tensor.Tensor
}

func TestAnotherFunctionMayReadTheSameTensorsMeanwhile(t *testing.T) {
	a, b := vector(1), vector(10)
	other := jit.New(func() *tensor.Tensor { return b.Sub(a) })
	runOther, stop := iter.Pull(func(yield func(*tensor.Tensor) bool) {
		for more := true; more; {
			more = yield(other())
		}
	})
	defer stop()
	step := jit.New(func() *tensor.Tensor {
		a.Assign(a.Add(1))
		runOther()
		return a.Add(b)
	})
	for i := range 3 {
		expect.Values(t, "the sum", step(), float64(12+i))
	}
}

func TestGoValuesComeOutAsTheyWouldWithoutIt(t *testing.T) {
	var kept tensors
	step := jit.New(func(c *cache) (*cache, int, *tensor.Tensor) {
		c.position++
		c.last = c.last.Add(c.position)
		kept = append(kept, c.last.Neg())
		return c, c.position, kept[len(kept)-1]
	})
	c := &cache{last: vector(0)}
	for i := range 4 {
		if same, position, _ := step(c); same != c || position != i+1 {
			t.Errorf("call %d gave %v and %d", i, same, position)
		}
	}
	expect.Values(t, "what it kept, and the argument", tensor.Cat(0, append(kept, c.last)...), -1, -3, -6, -10, 10)
}

func TestATensorOfAnEarlierCallHasNoValue(t *testing.T) {
	var last *tensor.Tensor
	step := jit.New(func(x *tensor.Tensor) *tensor.Tensor {
		y := x.Neg()
		defer func() { last = y }()
		if last == nil {
			return x
		}
		return last.Add(x)
	})
	step(vector(1))
	expect.Error(t, "leaked out", func() { step(vector(2)) })
}

func TestEndlessVarietyIsRightAndQuiet(t *testing.T) {
	inBothModes(t, func(t *testing.T, mode jit.Option) {
		pad := jit.New(func(x *tensor.Tensor, n int) *tensor.Tensor { return x.Expand(n).Sum() }, mode)
		if printed := expect.Stderr(t, func() {
			for n := range 80 {
				expect.Values(t, "the sum", pad(vector(2), 1+n%40), float64(2+2*(n%40)))
			}
		}); printed != "" {
			t.Errorf("it printed %q", printed)
		}
	})
}

func TestAFrozenFunctionDoesNotRunAgain(t *testing.T) {
	runs, factor := 0, 2
	scale := jit.New(func(x *tensor.Tensor) *tensor.Tensor {
		runs++
		return x.Mul(factor)
	}, jit.Frozen())
	for call := range 20 {
		expect.Values(t, "the result", scale(vector(float32(call))), float64(2*call))
		factor++
	}
	if runs != 2 {
		t.Errorf("it ran %d times", runs)
	}
	expect.Error(t, "changed a Go value inside its arguments", func() { jit.New(func(c *cache) { c.position++ }, jit.Frozen())(&cache{}) })
	expect.Error(t, "changed a Go value inside its arguments", func() {
		jit.New(func(c *cache) { c.last = c.last.Neg() }, jit.Frozen())(&cache{last: vector(1)})
	})
}
