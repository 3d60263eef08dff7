package engine_test

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// audit trims the meter, checks that the counts are its own, and returns the bytes in use.
func (m *meter) audit(t *testing.T) int {
	t.Helper()
	accel.Trim(m.name)
	if got, want := accel.Memory(m.name), (accel.Usage{InUse: int64(m.held), Peak: int64(m.peak)}); got != want {
		t.Errorf("the counts are %+v, and the device's %+v", got, want)
	}
	return m.held
}

func TestMemoryCountsWhatTheDeviceHasGiven(t *testing.T) {
	m := newMeter(t, 1000*mebibyte)
	if got := accel.Memory(m.name); got != (accel.Usage{}) {
		t.Errorf("an unused device has %+v", got)
	}
	w := m.store(mebibyte).Reshape(512, 512)
	if got := accel.Memory(m.name + ":0"); got.InUse != mebibyte {
		t.Errorf("one MiB counts as %+v", got)
	}
	predict := jit.New(func(x *tensor.Tensor) *tensor.Tensor { return x.MatMul(w.Exp()).Softmax(-1) })
	predict(m.store(20*512*4).Reshape(20, 512))
	if got := accel.Memory(m.name); got.Pooled == 0 || got.InUse+got.Pooled != int64(m.held) {
		t.Errorf("%d bytes count as %+v", m.held, got)
	}
	if held := m.audit(t); held < 2*mebibyte {
		t.Errorf("a weight and its packed copy take %d bytes", held)
	}
	runtime.KeepAlive(predict)
	if held := m.audit(t); held != 0 {
		t.Errorf("%d bytes are left", held)
	}
}

func TestTheTunersMemoryCounts(t *testing.T) {
	t.Setenv("TINY_BEAM", "1")
	t.Setenv("TINY_CACHE", t.TempDir())
	m := newMeter(t, 1000*mebibyte)
	x := m.store(64*64*4).Reshape(64, 64)
	x.MatMul(x).Realize()
	m.audit(t)
}

func TestALimitGivesUpUnusedMemoryFirst(t *testing.T) {
	m := newMeter(t, 1000*mebibyte)
	accel.SetLimit(m.name, 4*mebibyte)
	for _, size := range []int{2, 3, 4, 1, 1, 4} {
		m.store(size * mebibyte)
	}
	kept := m.store(3 * mebibyte)
	pending := tensor.Ones(mebibyte / 2).To(m.name).Exp()
	expect.Error(t, "cannot allocate 2 MiB on "+m.name+": a block of 2 MiB beside the 3 MiB in use would pass the limit of 4 MiB",
		func() { m.store(2 * mebibyte) })
	expect.Error(t, "limit of 4 MiB", func() { pending.Realize() })
	if m.store(mebibyte); m.peak != 4*mebibyte || m.audit(t) != 3*mebibyte {
		t.Errorf("%d bytes are held, and %d were", m.held, m.peak)
	}
	accel.SetLimit(m.name, 0)
	expect.Values(t, "what failed", pending.Realize().Log().Index(7), 1)
	expect.Values(t, "what was held", kept.Index(0), 0)
}

func TestALimitBelowWhatIsHeld(t *testing.T) {
	m := newMeter(t, 1000*mebibyte)
	kept := m.store(2 * mebibyte)
	m.store(4 * mebibyte)
	if accel.SetLimit(m.name, mebibyte); m.held != 2*mebibyte {
		t.Errorf("%d bytes are held", m.held)
	}
	expect.Error(t, "limit of 1 MiB", func() { m.store(64) })
	if values := kept.Float64s(); len(values) != mebibyte/2 || slices.Max(values) != 0 {
		t.Error("what was held has changed")
	}
	if m.store(64); m.held > mebibyte {
		t.Errorf("%d bytes are held after the tensor was dropped", m.held)
	}
}

// A step is tried under ever higher limits, so that it fails at each of its allocations. It must end as one that never failed.
func TestAStepThatPassesTheLimitChangesNothing(t *testing.T) {
	for name, wrap := range modes {
		t.Run(name, func(t *testing.T) {
			train := func(attempt func(m *meter, params []*tensor.Tensor, step func())) (state []float64) {
				m := newMeter(t, 1000*mebibyte)
				tensor.Seed(1)
				model := nn.Sequential{nn.NewLinear(32, 64), nn.NewBatchNorm(64), nn.ReLU(), nn.NewLinear(64, 10)}
				nn.To(model, m.name)
				params, x, y := nn.Parameters(model), tensor.Randn(64, 32).To(m.name), tensor.RandInt(0, 10, 64).To(m.name)
				tensor.Realize(append(params, x, y)...)
				opt := optim.NewAdam(params, 1e-2)
				step := wrap(func(x, y *tensor.Tensor) *tensor.Tensor {
					opt.ZeroGrad()
					loss := model.Forward(x).CrossEntropy(y)
					loss.Backward()
					opt.Step()
					return loss
				})
				repeat(3, func() { attempt(m, params, func() { step(x, y) }) })
				norm := model[1].(*nn.BatchNorm)
				return valuesOf(append(params, norm.RunningMean, norm.NumBatchesTracked))
			}
			want := train(func(_ *meter, _ []*tensor.Tensor, step func()) { step() })
			got := train(func(m *meter, params []*tensor.Tensor, step func()) {
				defer accel.SetLimit(m.name, 0)
				before, start := valuesOf(params), m.audit(t)
				for limit := start; ; limit += 12 << 10 {
					accel.SetLimit(m.name, int64(limit))
					err := tensor.Try(step)
					if err == nil && limit > start {
						return
					}
					if err == nil || !strings.Contains(err.Error(), "would pass the limit") {
						t.Fatalf("with %d bytes to spare, the error is %v", limit-start, err)
					}
					if m.audit(t); !slices.Equal(valuesOf(params), before) {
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
	for name, wrap := range modes {
		t.Run(name, func(t *testing.T) {
			m := newMeter(t, 1000*mebibyte)
			limit := (2*workers + 2) * bytes
			accel.SetLimit(m.name, int64(limit))
			x := m.store(bytes)
			spread := wrap(func(x, counts *tensor.Tensor) *tensor.Tensor { return x.Add(counts.Unsqueeze(1)).Realize() })
			together(workers, func(i int) {
				for range 8 {
					expect.Error(t, "would pass the limit", func() { spread(x, tensor.Arange(16.0).To(m.name)) })
					if err := tensor.Try(func() {
						if got := spread(x, vector(float32(i)).To(m.name)).Float64s(); got[9] != float64(i) {
							t.Errorf("goroutine %d got %v", i, got[9])
						}
					}); err != nil {
						t.Error(err)
					}
				}
			})
			if held := m.audit(t); m.peak > limit || held > bytes {
				t.Errorf("under a limit of %d, %d bytes were held and %d are left", limit, m.peak, held)
			}
			runtime.KeepAlive(x)
		})
	}
}

func TestMemoryOfAGroup(t *testing.T) {
	a, b := newMeter(t, 1000*mebibyte), newMeter(t, 1000*mebibyte)
	x := tensor.New(make([]float32, mebibyte/4)).Replicate(a.name + ", " + b.name).Realize()
	if got := accel.Memory(x.Device()); got.InUse != int64(a.held+b.held) || b.held < mebibyte {
		t.Errorf("%d and %d bytes count as %+v", a.held, b.held, got)
	}
	accel.SetLimit(b.name, 3*mebibyte/2)
	expect.Error(t, "on "+b.name, func() { x.Exp().Realize() })
	if held := a.audit(t) + b.audit(t); held != 2*mebibyte {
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

func TestABatchThatDoesNotFitLeavesNoUpdateOwed(t *testing.T) {
	for name, wrap := range modes {
		t.Run(name, func(t *testing.T) {
			m, norm := newMeter(t, 1000*mebibyte), nn.NewBatchNorm(4)
			nn.To(norm, m.name)
			forward := wrap(func(x, _ *tensor.Tensor) *tensor.Tensor { return norm.Forward(x).Realize() })
			batch := func(rows int) *tensor.Tensor { return tensor.New(make([]float32, 4*rows)).Reshape(rows, 4).To(m.name) }
			accel.SetLimit(m.name, mebibyte)
			expect.Error(t, "would pass the limit", func() { forward(batch(1<<17), nil) })
			forward(batch(8), nil)
			expect.Values(t, "the count", norm.NumBatchesTracked, 1)
		})
	}
}
