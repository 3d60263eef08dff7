package device_test

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/internal/testenv"
	"github.com/tinyrepl/tinyrepl/internal/testenv/enginetest"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

const mebibyte = 1 << 20

func TestRealizeWaitsForTheDevice(t *testing.T) {
	m := enginetest.NewMeter(t, mebibyte)
	if m.Store(64).Exp().Realize(); m.Busy.Load() {
		t.Error("the device is still at work")
	}
}

func TestDroppedBuffersAreCollected(t *testing.T) {
	m := enginetest.NewMeter(t, 1000*mebibyte)
	enginetest.Repeat(100, func() { m.Store(mebibyte) })
	if m.Peak > 40*mebibyte {
		t.Errorf("one MiB at a time took %d MiB", m.Peak/mebibyte)
	}
	if accel.Trim(m.Name); m.Held != 0 {
		t.Errorf("%d bytes are left", m.Held)
	}
}

func TestOutOfMemoryComesAfterCollecting(t *testing.T) {
	m := enginetest.NewMeter(t, 4*mebibyte)
	for _, size := range []int{2, 3, 4, 1, 4} {
		m.Store(size * mebibyte)
	}
	kept := m.Store(3 * mebibyte)
	expect.Error(t, " on "+m.Name+": the meter is full", func() { m.Store(2 * mebibyte) })
	expect.Values(t, "what was held", kept.Index(0), 0)
}

func TestIntermediatesShareAnArena(t *testing.T) {
	const side, bytes, layers = 32, 32 * 32 * 4, 40
	m := enginetest.NewMeter(t, 1000*mebibyte)
	x := m.Store(bytes).Reshape(side, side)
	for range layers {
		x = x.MatMul(x)
	}
	if x.Realize(); m.Peak > layers/2*bytes {
		t.Errorf("a chain of %d products of %d bytes took %d", layers, bytes, m.Peak)
	}
}

func TestAReplayReusesItsBuffersAtOnce(t *testing.T) {
	const bytes = 1 << 14
	m := enginetest.NewMeter(t, 1000*mebibyte)
	state := m.Store(bytes)
	step := enginetest.Modes["jitted"](func(_, _ *tensor.Tensor) *tensor.Tensor {
		state.Assign(state.Add(1))
		return nil
	})
	if enginetest.Repeat(50, func() { step(nil, nil) }); m.Peak > 4*bytes {
		t.Errorf("updating %d bytes took %d", bytes, m.Peak)
	}
}

func residentBytes(t *testing.T) int {
	debug.FreeOSMemory()
	if testenv.Race() { // whose own memory is resident too, and never shrinks
		var heap runtime.MemStats
		runtime.ReadMemStats(&heap)
		return int(heap.HeapAlloc)
	}
	var size, resident int
	statm, err := os.ReadFile("/proc/self/statm")
	if err == nil {
		_, err = fmt.Sscan(string(statm), &size, &resident)
	}
	if err != nil {
		testenv.Missing(t, "resident memory is read from Linux's /proc: "+err.Error())
	}
	return resident * os.Getpagesize()
}

// flat checks that a loop compiles nothing after its third step, and that 5,000 steps add nothing to
// resident memory once the pool has filled. Each must leave at least 8 KiB behind for a leak to show.
func flat(t *testing.T, step func()) {
	enginetest.Repeat(3, step)
	var before, after int
	work := expect.Work(func() {
		enginetest.Repeat(2500, step)
		before = residentBytes(t)
		enginetest.Repeat(5000, step)
		after = residentBytes(t)
	})
	if work.Plans != 0 || work.Kernels != 0 || work.Runs < 7500 {
		t.Errorf("after the third step, the loop did %+v", work)
	}
	// The pool may call for a collection at any point in the 16 MiB that it lets garbage take.
	if after > before+18*mebibyte {
		t.Errorf("resident memory grew from %d to %d MiB", before/mebibyte, after/mebibyte)
	}
}

func TestMemoryIsFlatInTraining(t *testing.T) {
	for name, wrap := range enginetest.Modes {
		t.Run(name, func(t *testing.T) {
			model := nn.Sequential{nn.NewLinear(32, 16), nn.ReLU(), nn.NewLinear(16, 10)}
			opt, x, y := optim.NewAdam(nn.Parameters(model), 1e-3), tensor.Randn(4, 32), tensor.RandInt(0, 10, 4)
			step := wrap(func(x, y *tensor.Tensor) *tensor.Tensor {
				opt.ZeroGrad()
				loss := model.Forward(x).CrossEntropy(y)
				loss.Backward()
				opt.Step()
				return loss
			})
			flat(t, func() { step(x, y).Item() })
			if loss := step(x, y).Item(); !(loss < 0.01) {
				t.Errorf("the loss is %v", loss)
			}
		})
	}
}

func TestMemoryIsFlatInABatchNorm(t *testing.T) {
	norm, x := nn.NewBatchNorm(8), tensor.Randn(256, 8)
	flat(t, func() { norm.Forward(x).Realize() })
	expect.Values(t, "the count", norm.NumBatchesTracked, 7503)
}
