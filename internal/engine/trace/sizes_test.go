package trace_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/internal/testenv/devices"
	"github.com/tinyrepl/tinyrepl/internal/testenv/enginetest"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

var jitted = []string{"jitted", "frozen"}

// trainer returns a step that depends on its length in each way that it can: by shapes, offsets, constants, Go numbers, data and random numbers.
func trainer(mode string) func(n int) *tensor.Tensor {
	tensor.Seed(1)
	model := nn.Sequential{nn.NewLinear(6, 8), nn.NewBatchNorm(8), nn.NewDropout(0.2), nn.NewLinear(8, 3)}
	opt, positions := optim.NewSGD(nn.Parameters(model), 0.05, optim.Momentum(0.5)), expect.Wave(1, 200, 6).Realize()
	step := enginetest.Modes[mode](func(x, _ *tensor.Tensor) *tensor.Tensor {
		n := x.Dim(0)
		labels := make([]int, n)
		labels[n/2] = 2
		opt.ZeroGrad()
		logits := model.Forward(x.Add(positions.Narrow(0, 200-n, n)).Mul(30 / float64(n)))
		loss := logits.CrossEntropy(tensor.New(labels))
		loss.Backward()
		opt.Step()
		return tensor.Cat(0, loss.Reshape(1), logits.Reshape(-1), model[1].(*nn.BatchNorm).RunningVar).Detach()
	})
	return func(n int) *tensor.Tensor { return step(expect.Wave(n, n, 6).Realize(), nil) }
}

func TestANewSizeNeedsNoNewCapture(t *testing.T) {
	devices.NeedSpeed(t)
	const warm = 8
	sizes := []int{40, 40, 43, 47, 50, 53, 2, 40}
	for i := range 120 { // more than a tape keeps, and some of them twice
		sizes = append(sizes, 24+i*37%70)
	}
	var want [][]float64
	step := trainer("plain")
	for _, n := range sizes {
		want = append(want, step(n).Float64s())
	}
	for _, mode := range jitted {
		step := trainer(mode)
		for i, n := range sizes {
			what := fmt.Sprintf("%s, call %d at %d", mode, i, n)
			work := expect.Work(func() { expect.Close(t, what, step(n).Float64s(), want[i], 1e-3) })
			if i >= warm && work.Captures+work.Plans+work.Kernels > 0 {
				t.Errorf("%s did %+v", what, work)
			}
		}
	}
}

func TestAnErrorNamesTheSizeOfItsOwnCall(t *testing.T) {
	for _, mode := range jitted {
		lookUp := enginetest.Modes[mode]((*tensor.Tensor).Embedding)
		for _, rows := range []int{20, 23, 27, 30, 25, 23} {
			table := expect.Wave(0, rows, 2).Realize()
			expect.Close(t, mode, lookUp(table, tensor.New(rows-1)).Float64s(), table.Index(-1).Float64s(), 0)
			expect.Error(t, fmt.Sprintf("index %d is out of range for %d rows", rows, rows), func() { lookUp(table, tensor.New(rows)) })
		}
	}
}

// The two branches have one signature, and differ only in which tensor they read and which they write.
func TestASizeMayChooseOtherTensors(t *testing.T) {
	for _, mode := range jitted {
		totals := []*tensor.Tensor{enginetest.Vector(0), enginetest.Vector(0)}
		add := enginetest.Modes[mode](func(x, _ *tensor.Tensor) *tensor.Tensor {
			both := totals[0].Add(totals[1])
			total := totals[x.Dim(0)%2]
			total.Assign(total.Add(x.Sum()))
			return both
		})
		for n := 20; n < 30; n++ {
			add(tensor.Ones(n).Realize(), nil)
		}
		expect.Values(t, mode, tensor.Cat(0, totals...), 120, 125)
	}
}

func TestSizesShareWhatIsFolded(t *testing.T) {
	for _, mode := range jitted {
		w := expect.Wave(0, 64, 64).Realize()
		plain := func(x, _ *tensor.Tensor) *tensor.Tensor { return x.Add(w.Exp().Sum(0)) }
		fn := enginetest.Modes[mode](plain)
		for n := 20; n < 70; n++ {
			x, changes := expect.Wave(n, n, 64).Realize(), n%10 == 0
			if changes {
				w.Assign(w.Neg()).Realize()
			}
			var y *tensor.Tensor
			if work := expect.Work(func() { y = fn(x, nil) }); n > 25 && (work.Launches > 1) != changes {
				t.Errorf("%s at %d did %+v", mode, n, work)
			}
			expect.Close(t, mode, y.Float64s(), plain(x, nil).Float64s(), 1e-5)
		}
	}
}

func TestAFrozenFunctionRunsOnceForEachOfManySizes(t *testing.T) {
	table, runs := expect.Wave(0, 200, 4).Realize(), 0
	sum := jit.New(func(n int) *tensor.Tensor {
		runs++
		return table.Narrow(0, 0, n).Sum()
	}, jit.Frozen())
	for i := range 200 {
		sum(30 + i%100)
	}
	if runs != 100 {
		t.Errorf("two passes over 100 sizes ran the Go code %d times", runs)
	}
}

func TestMemoryIsFlatOverAThousandSizes(t *testing.T) {
	devices.NeedSpeed(t)
	for _, mode := range jitted {
		w := expect.Wave(0, 4, 4).Realize()
		fn := enginetest.Modes[mode](func(x, _ *tensor.Tensor) *tensor.Tensor { return x.MatMul(w).Softmax(0).Square().Sum() })
		held := func(from, to int) (objects int, bytes int64) {
			for n := from; n < to; n++ {
				fn(tensor.New(make([]float32, 4*n), n, 4), nil)
			}
			return enginetest.LiveObjects(), accel.Memory(tensor.DefaultDevice()).InUse
		}
		objects, bytes := held(1100, 1400)
		if laterObjects, laterBytes := held(1400, 2100); laterObjects > objects+2000 || laterBytes > bytes+32<<10 {
			t.Errorf("%s: %d objects and %d bytes of tensors grew to %d and %d", mode, objects, bytes, laterObjects, laterBytes)
		}
		runtime.KeepAlive(fn)
	}
}
