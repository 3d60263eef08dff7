package device_test

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/internal/testenv/enginetest"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// audit trims the meter, checks that the counts are its own, and returns the bytes in use.
func audit(t *testing.T, m *enginetest.Meter) int {
	t.Helper()
	accel.Trim(m.Name)
	if got, want := accel.Memory(m.Name), (accel.Usage{InUse: int64(m.Held), Peak: int64(m.Peak)}); got != want {
		t.Errorf("the counts are %+v, and the device's %+v", got, want)
	}
	return m.Held
}

func TestMemoryCountsWhatTheDeviceHasGiven(t *testing.T) {
	m := enginetest.NewMeter(t, 1000*mebibyte)
	if got := accel.Memory(m.Name); got != (accel.Usage{}) {
		t.Errorf("an unused device has %+v", got)
	}
	w := m.Store(mebibyte).Reshape(512, 512)
	if got := accel.Memory(m.Name + ":0"); got.InUse != mebibyte {
		t.Errorf("one MiB counts as %+v", got)
	}
	predict := jit.New(func(x *tensor.Tensor) *tensor.Tensor { return x.MatMul(w.Exp()).Softmax(-1) })
	predict(m.Store(20*512*4).Reshape(20, 512))
	if got := accel.Memory(m.Name); got.Pooled == 0 || got.InUse+got.Pooled != int64(m.Held) {
		t.Errorf("%d bytes count as %+v", m.Held, got)
	}
	if held := audit(t, m); held < 2*mebibyte {
		t.Errorf("a weight and its packed copy take %d bytes", held)
	}
	runtime.KeepAlive(predict)
	if held := audit(t, m); held != 0 {
		t.Errorf("%d bytes are left", held)
	}
}

func TestTheTunersMemoryCounts(t *testing.T) {
	t.Setenv("TINY_BEAM", "1")
	t.Setenv("TINY_CACHE", t.TempDir())
	m := enginetest.NewMeter(t, 1000*mebibyte)
	x := m.Store(64*64*4).Reshape(64, 64)
	x.MatMul(x).Realize()
	audit(t, m)
}

func TestALimitGivesUpUnusedMemoryFirst(t *testing.T) {
	m := enginetest.NewMeter(t, 1000*mebibyte)
	accel.SetLimit(m.Name, 4*mebibyte)
	for _, size := range []int{2, 3, 4, 1, 1, 4} {
		m.Store(size * mebibyte)
	}
	kept := m.Store(3 * mebibyte)
	pending := tensor.Ones(mebibyte / 2).To(m.Name).Exp()
	expect.Error(t, "cannot allocate 2 MiB on "+m.Name+": a block of 2 MiB beside the 3 MiB in use would pass the limit of 4 MiB",
		func() { m.Store(2 * mebibyte) })
	expect.Error(t, "limit of 4 MiB", func() { pending.Realize() })
	if m.Store(mebibyte); m.Peak != 4*mebibyte || audit(t, m) != 3*mebibyte {
		t.Errorf("%d bytes are held, and %d were", m.Held, m.Peak)
	}
	accel.SetLimit(m.Name, 0)
	expect.Values(t, "what failed", pending.Realize().Log().Index(7), 1)
	expect.Values(t, "what was held", kept.Index(0), 0)
}

func TestALimitBelowWhatIsHeld(t *testing.T) {
	m := enginetest.NewMeter(t, 1000*mebibyte)
	kept := m.Store(2 * mebibyte)
	m.Store(4 * mebibyte)
	if accel.SetLimit(m.Name, mebibyte); m.Held != 2*mebibyte {
		t.Errorf("%d bytes are held", m.Held)
	}
	expect.Error(t, "limit of 1 MiB", func() { m.Store(64) })
	if values := kept.Float64s(); len(values) != mebibyte/2 || slices.Max(values) != 0 {
		t.Error("what was held has changed")
	}
	if m.Store(64); m.Held > mebibyte {
		t.Errorf("%d bytes are held after the tensor was dropped", m.Held)
	}
}

// A step is tried under ever higher limits, so that it fails at each of its allocations. It must end as one that never failed.
func TestAStepThatPassesTheLimitChangesNothing(t *testing.T) {
	for name, wrap := range enginetest.Modes {
		t.Run(name, func(t *testing.T) {
			train := func(attempt func(m *enginetest.Meter, params []*tensor.Tensor, step func())) (state []float64) {
				m := enginetest.NewMeter(t, 1000*mebibyte)
				tensor.Seed(1)
				model := nn.Sequential{nn.NewLinear(32, 64), nn.NewBatchNorm(64), nn.ReLU(), nn.NewLinear(64, 10)}
				nn.To(model, m.Name)
				params, x, y := nn.Parameters(model), tensor.Randn(64, 32).To(m.Name), tensor.RandInt(0, 10, 64).To(m.Name)
				tensor.Realize(append(params, x, y)...)
				opt := optim.NewAdam(params, 1e-2)
				step := wrap(func(x, y *tensor.Tensor) *tensor.Tensor {
					opt.ZeroGrad()
					loss := model.Forward(x).CrossEntropy(y)
					loss.Backward()
					opt.Step()
					return loss
				})
				enginetest.Repeat(3, func() { attempt(m, params, func() { step(x, y) }) })
				norm := model[1].(*nn.BatchNorm)
				return valuesOf(append(params, norm.RunningMean, norm.NumBatchesTracked))
			}
			want := train(func(_ *enginetest.Meter, _ []*tensor.Tensor, step func()) { step() })
			got := train(func(m *enginetest.Meter, params []*tensor.Tensor, step func()) {
				defer accel.SetLimit(m.Name, 0)
				before, start := valuesOf(params), audit(t, m)
				for limit := start; ; limit += 12 << 10 {
					accel.SetLimit(m.Name, int64(limit))
					err := tensor.Try(step)
					if err == nil && limit > start {
						return
					}
					if err == nil || !strings.Contains(err.Error(), "would pass the limit") {
						t.Fatalf("with %d bytes to spare, the error is %v", limit-start, err)
					}
					if audit(t, m); !slices.Equal(valuesOf(params), before) {
						t.Fatalf("with %d bytes to spare, a failed step changed the weights", limit-start)
					}
				}
			})
			expect.Close(t, "the state after three steps", got, want, 1e-6)
		})
	}
}

func valuesOf(tensors []*tensor.Tensor) (values []float64) {
	for _, x := range tensors {
		values = append(values, x.Float64s()...)
	}
	return values
}

func TestGoroutinesShareALimit(t *testing.T) {
	const workers, bytes = 4, 1 << 16
	for name, wrap := range enginetest.Modes {
		t.Run(name, func(t *testing.T) {
			m := enginetest.NewMeter(t, 1000*mebibyte)
			limit := (2*workers + 2) * bytes
			accel.SetLimit(m.Name, int64(limit))
			x := m.Store(bytes)
			spread := wrap(func(x, counts *tensor.Tensor) *tensor.Tensor { return x.Add(counts.Unsqueeze(1)).Realize() })
			enginetest.Together(workers, func(i int) {
				for range 8 {
					expect.Error(t, "would pass the limit", func() { spread(x, tensor.Arange(16.0).To(m.Name)) })
					if err := tensor.Try(func() {
						if got := spread(x, enginetest.Vector(float32(i)).To(m.Name)).Float64s(); got[9] != float64(i) {
							t.Errorf("goroutine %d got %v", i, got[9])
						}
					}); err != nil {
						t.Error(err)
					}
				}
			})
			if held := audit(t, m); m.Peak > limit || held > bytes {
				t.Errorf("under a limit of %d, %d bytes were held and %d are left", limit, m.Peak, held)
			}
			runtime.KeepAlive(x)
		})
	}
}

func TestMemoryOfAGroup(t *testing.T) {
	a, b := enginetest.NewMeter(t, 1000*mebibyte), enginetest.NewMeter(t, 1000*mebibyte)
	x := tensor.New(make([]float32, mebibyte/4)).Replicate(a.Name + ", " + b.Name).Realize()
	if got := accel.Memory(x.Device()); got.InUse != int64(a.Held+b.Held) || b.Held < mebibyte {
		t.Errorf("%d and %d bytes count as %+v", a.Held, b.Held, got)
	}
	accel.SetLimit(b.Name, 3*mebibyte/2)
	expect.Error(t, "on "+b.Name, func() { x.Exp().Realize() })
	if held := audit(t, a) + audit(t, b); held != 2*mebibyte {
		t.Errorf("%d bytes are held", held)
	}
	accel.SetLimit(x.Device(), 3*mebibyte)
	expect.Values(t, "under a higher limit", x.Exp().Realize().Max(), 1)
}

func TestMemoryRefusesWhatIsNoDeviceOrLimit(t *testing.T) {
	expect.Error(t, `Memory: there is no device "gpu"; this build has`, func() { accel.Memory("gpu") })
	expect.Error(t, `Trim: there is no device ""`, func() { accel.Trim("") })
	expect.Error(t, `SetLimit: device "cpu:x": "x" is not a device number`, func() { accel.SetLimit("cpu:x", 1) })
	expect.Error(t, `Memory: device "metal:99"`, func() { accel.Memory("metal:99") })
	expect.Error(t, "the device cpu is twice", func() { accel.Memory("cpu,cpu:0") })
	expect.Error(t, "SetLimit: a limit of -1 bytes is negative; 0 means no limit", func() { accel.SetLimit("cpu", -1) })
}

func TestABatchThatDoesNotFitLeavesNoUpdateQueued(t *testing.T) {
	for name, wrap := range enginetest.Modes {
		t.Run(name, func(t *testing.T) {
			m, norm := enginetest.NewMeter(t, 1000*mebibyte), nn.NewBatchNorm(4)
			nn.To(norm, m.Name)
			forward := wrap(func(x, _ *tensor.Tensor) *tensor.Tensor { return norm.Forward(x).Realize() })
			batch := func(rows int) *tensor.Tensor { return tensor.New(make([]float32, 4*rows)).Reshape(rows, 4).To(m.Name) }
			accel.SetLimit(m.Name, mebibyte)
			expect.Error(t, "would pass the limit", func() { forward(batch(1<<17), nil) })
			forward(batch(8), nil)
			expect.Values(t, "the count", norm.NumBatchesTracked, 1)
		})
	}
}
