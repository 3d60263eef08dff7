package tensor_test

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestDetectAnomalyNamesTheFirstOp(t *testing.T) {
	type T = *tensor.Tensor
	var line int
	here := func(x T) T {
		_, _, line, _ = runtime.Caller(1)
		return x
	}
	nan, inf := float32(math.NaN()), math.Inf(1)
	for want, f := range map[string]func(x T) T{ // x is -1, 0, 1, 2
		"Log at @ made NaN of finite values": func(x T) T {
			y := here(x.Sub(0.5).Log())
			return y.Reshape(2, 2).MatMul(tensor.Ones(2, 3)).Softmax(1)
		},
		"Exp at @ made +Inf": func(x T) T {
			y := here(x.Mul(100).Exp())
			return y.Div(y.Sum())
		},
		"Div at @ made +Inf": func(x T) T { // and not the Log, which is discarded
			a := tensor.Where(x.Detach().Gt(0), x.Detach().Log(), 0)
			return a.Add(here(x.Add(3).Div(x.Abs())))
		},
		"Sqrt at @ made NaN": func(x T) T { // and not the Log, which is sliced off
			a := x.Detach().Log()
			b := here(x.Sub(1.5).Sqrt())
			return tensor.Cat(0, a, b).Narrow(0, 2, 6).Flip(0).Gather(0, tensor.New([]int{0, 2, 5}))
		},
		"Cast at @ made +Inf":               func(x T) T { return here(x.Abs().Mul(1e5).Cast(tensor.Float16)).Cast(tensor.Float32) },
		"the gradient of Sqrt at @ made":    func(x T) T { return here(x.Mul(x).Sqrt()) },
		"the gradient of Log at @ made NaN": func(x T) T { return tensor.Where(x.Gt(0), here(x.Log()), 0) },
		"Sqrt at @ made NaN of finite values, which came into the gradient of Sqrt": func(x T) T {
			return tensor.Where(x.Gt(0), here(x.Sub(0.5).Sqrt()), 0)
		},
		"Softmax at @ made NaN of an infinity": func(x T) T {
			masked := tensor.Where(x.Gt(5), x, -inf)
			return here(masked.Softmax(0))
		},
		"an input of shape (4,) already held NaN when Mul at @ used it": func(x T) T {
			return here(x.Mul(tensor.New([]float32{1, nan, 1, 1})))
		},
		"Log1p at @ made -Inf": func(x T) T {
			return tensor.Vmap(func(xs ...T) T {
				y := here(xs[0].Log1p())
				return y.Mul(2)
			}, x)
		},
		"the gradient of Pow at @ made": func(x T) T {
			return tensor.Checkpoint(func(x T) T { return here(x.Abs().Pow(0.3)) }, x)
		},
		"Scan at @ made +Inf": func(x T) T {
			square := func(s, e []T) (next, outputs []T) { return []T{s[0].Mul(s[0]).Add(e[0])}, nil }
			last, _ := tensor.Scan(square, []T{here(tensor.New(float32(1e10)))}, []T{x})
			return last[0]
		},
	} {
		step := func(x T) T {
			loss := f(x).Sum()
			loss.Backward()
			return loss
		}
		for _, step := range []func(T) T{step, jit.New(step), jit.New(step, jit.Frozen())} {
			x := func() T { return tensor.New([]float32{-1, 0, 1, 2}).SetRequiresGrad(true) }
			step(x()).Item() // which is no error, and leaves a trace
			err := tensor.Try(func() { tensor.DetectAnomaly(func() { step(x()) }) })
			if want := strings.Replace(want, "@", fmt.Sprint("anomaly_test.go:", line), 1); err == nil || !strings.Contains(err.Error(), "DetectAnomaly: "+want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
	}
}

func TestDetectAnomalyPassesCorrectCode(t *testing.T) {
	inf := math.Inf(1)
	tensor.DetectAnomaly(func() {
		x := expect.Wave(0, 1, 2, 4, 4).SetRequiresGrad(true)
		future := tensor.Ones(4, 4).Triu(1).Cast(tensor.Bool)
		for _, mask := range []*tensor.Tensor{
			tensor.Where(future, -inf, tensor.Zeros(4, 4)).Realize(),
			tensor.New([]float32{0, 0, 0, float32(-inf)}),
			tensor.Ones(4, 4).Tril(0).Log(),
		} {
			x.Add(mask).Softmax(-1).MatMul(x).Sum().Backward()
			tensor.Attention(x, x, x, tensor.Mask(mask)).Sum().Backward()
		}
		tensor.Attention(x, x, x, tensor.Causal()).Sum().Backward()
		jit.New(func(x *tensor.Tensor) *tensor.Tensor { return tensor.Where(future, -inf, x).LogSoftmax(-1) })(x).Float32s()
		tensor.Where(x.Gt(0), x.Log().Retain(), 0).Realize()
		x.Mul(1000).Sigmoid().Add(x.Mul(1000).Softplus()).Sum().Backward()

		missing := tensor.New([]float32{1, float32(math.NaN()), 3}).Flip(0).Realize()
		expect.Values(t, "the sum of what is there", tensor.Where(missing.IsNaN(), 0, missing).Sum(), 4)
	})
}

func TestDetectAnomalyBlamesWeightsAndSparesThem(t *testing.T) {
	l, x := nn.NewLinear(2, 1), tensor.Ones(3, 2)
	opt := optim.NewSGD(nn.Parameters(l), 1e30)
	before := l.Weight.Float64s()
	expect.Error(t, "made +Inf of finite values", func() {
		tensor.DetectAnomaly(func() {
			l.Forward(x).Sum().Mul(1e30).Backward()
			opt.Step()
		})
	})
	expect.Values(t, "the weight after a step that failed", l.Weight, before...)

	l.Weight.Assign(tensor.New([]float32{1, float32(math.Inf(-1))})).Realize()
	for range 2 {
		expect.Error(t, "a weight of shape (1, 2) already held -Inf when Linear at anomaly_test.go", func() {
			tensor.DetectAnomaly(func() { l.Forward(x).Realize() })
		})
		nn.Freeze(l)
	}
}

func TestDetectAnomalyFollowsLazyValues(t *testing.T) {
	x := tensor.New([]float32{-1, 1})
	var y *tensor.Tensor
	tensor.DetectAnomaly(func() { y = x.Sqrt() })
	expect.Error(t, "Sqrt at", func() { y.Float32s() })
	if !math.IsNaN(y.Float64s()[0]) {
		t.Error("the tensor cannot be inspected after the report")
	}
	earlier := x.Log()
	tensor.DetectAnomaly(func() {
		expect.Error(t, "an op from before DetectAnomaly made NaN", func() { earlier.Sum().Item() })
		state := tensor.Zeros(2).Assign(x.Log())
		expect.Values(t, "what is kept", tensor.Where(x.Gt(0), state, 1), 1, 0) // which stores the state
		expect.Error(t, "Log at", func() { state.Sum().Item() })
		expect.Error(t, "Log at", func() { x.Shard(0, "cpu,cpu:1").Log().Sum().Item() })
		expect.Error(t, "has reached a loss", func() {
			tensor.Where(x.Gt(0), tensor.Ones(2).SetRequiresGrad(true), math.Inf(-1)).Sum().Backward()
		})
	})
	expect.Error(t, "put it around the call", jit.New(func() { tensor.DetectAnomaly(func() {}) }))
}

func TestDetectAnomalyByVariable(t *testing.T) {
	if os.Getenv("TINY_DETECT_ANOMALY") != "" {
		tensor.New(-1.0).Sqrt().Item()
		return
	}
	child := exec.Command(os.Args[0], "-test.run=^TestDetectAnomalyByVariable$")
	child.Env = append(os.Environ(), "TINY_DETECT_ANOMALY=1")
	if output, _ := child.CombinedOutput(); !strings.Contains(string(output), "DetectAnomaly: Sqrt at anomaly_test.go") {
		t.Errorf("the program printed\n%s", output)
	}
}
