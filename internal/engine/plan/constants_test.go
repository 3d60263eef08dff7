package plan_test

import (
	"runtime"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/internal/engine/stats"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/internal/testenv/enginetest"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

const mebibyte = 1 << 20

func countLaunches(work func()) int {
	before := stats.Read().Launches
	work()
	return int(stats.Read().Launches - before)
}

func TestWorkOnConstantWeightsIsDoneAgainOnlyWhenTheyChange(t *testing.T) {
	check := func(t *testing.T) {
		conv, norm := nn.NewConv2d(8, 16, 3), nn.NewBatchNorm(16)
		model := nn.Sequential{conv, norm}
		nn.Eval(model)
		x := tensor.Randn(2, 8, 6, 6).Realize()
		predict := jit.New(model.Forward)
		opt := optim.NewSGD(nn.Parameters(model), 0.5)
		train := jit.New(func() {
			opt.ZeroGrad()
			model.Forward(x).Mean().Backward()
			opt.Step()
		})
		usual := 0
		for i, change := range []func(){
			func() {},
			func() { conv.Weight.Assign(conv.Weight.Mul(-2)).Realize() },
			func() { norm.RunningVar.Assign(norm.RunningVar.Add(3)).Realize() },
			train, func() { train(); train(); train() },
		} {
			change()
			var first, second *tensor.Tensor
			anew, again := countLaunches(func() { first = predict(x) }), countLaunches(func() { second = predict(x) })
			if i == 0 {
				usual = again
			}
			if anew <= again || again != usual {
				t.Errorf("change %d: %d launches and then %d, where %d are usual", i, anew, again, usual)
			}
			want := model.Forward(x)
			if miss := first.Sub(want).Abs().Maximum(second.Sub(want).Abs()).Max().Item(); !(miss < 1e-5) {
				t.Errorf("change %d: off by %v", i, miss)
			}
		}
	}
	devices.Each(t, check)
	devices.EachGPU(t, check)
}

func TestCapturesShareWhatTheyFold(t *testing.T) {
	w := tensor.Randn(64, 64).Realize()
	fn := func(x *tensor.Tensor) *tensor.Tensor { return x.Add(w.Exp().Sum(0)) }
	one, other, x := jit.New(fn), jit.New(fn), tensor.Ones(5, 64).Realize()
	if first, second := countLaunches(func() { one(x) }), countLaunches(func() { other(x) }); second >= first {
		t.Errorf("%d launches, and %d for a second capture", first, second)
	}
	one(x) // so that it holds its buffers until here
}

func TestAFunctionOfNothingIsComputedEachTime(t *testing.T) {
	w := tensor.Randn(64, 64).Realize()
	fn := jit.New(func() *tensor.Tensor { return w.MatMul(w).MatMul(w) })
	if first, second := countLaunches(func() { fn() }), countLaunches(func() { fn() }); second != first {
		t.Errorf("%d launches, and then %d", first, second)
	}
}

func TestCapturesLetGoOfWhatTheyFoldedFromOldWeights(t *testing.T) {
	m := enginetest.NewMeter(t, 1<<30)
	w := tensor.Ones(512, 512).To(m.Name).Realize()
	predict := jit.New(func(x *tensor.Tensor) *tensor.Tensor { return x.MatMul(w.Exp()) })
	for rows := 20; rows < 32; rows++ {
		w.Assign(w.Neg()).Realize()
		accel.Trim(m.Name)
		predict(tensor.Ones(rows, 512).To(m.Name).Realize())
	}
	if accel.Trim(m.Name); m.Held > 4*mebibyte {
		t.Errorf("%d bytes are held for a weight of one MiB", m.Held)
	}
	runtime.KeepAlive(predict)
}
