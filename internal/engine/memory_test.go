package engine_test

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/internal/testenv"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/optim"
	"github.com/tinyrepl/tinyrepl/tensor"
)

const mebibyte = 1 << 20

// A meter is the CPU as a device that counts its memory, has only so much, and knows if it has been waited for.
type meter struct {
	accel.Device
	name string

	mu                sync.Mutex
	sizes             map[accel.Block]int
	held, peak, limit int
	busy              atomic.Bool
}

var meterCount int

func newMeter(t *testing.T, limit int) *meter {
	cpu, err := accel.Open("cpu")
	if err != nil {
		t.Fatal(err)
	}
	meterCount++
	m := &meter{Device: cpu, name: fmt.Sprint("meter", meterCount), sizes: map[accel.Block]int{}, limit: limit}
	accel.Register(m.name, func(int) (accel.Device, error) { return m, nil })
	// The heap hardly grows in these tests, and must not be what starts a collection.
	percent := debug.SetGCPercent(-1)
	t.Cleanup(func() { debug.SetGCPercent(percent) })
	return m
}

func (m *meter) Alloc(bytes int) (accel.Block, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.held+bytes > m.limit {
		return nil, errors.New("the meter is full")
	}
	block, err := m.Device.Alloc(bytes)
	if err == nil {
		m.sizes[block], m.held, m.peak = bytes, m.held+bytes, max(m.peak, m.held+bytes)
	}
	return block, err
}

func (m *meter) Free(block accel.Block) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.held -= m.sizes[block]
	m.Device.Free(block)
}

func (m *meter) Run(launches []accel.Launch) error {
	m.busy.Store(true)
	return m.Device.Run(launches)
}

func (m *meter) Wait() error {
	m.busy.Store(false)
	return m.Device.Wait()
}

// store returns a stored tensor of the given size.
func (m *meter) store(bytes int) *tensor.Tensor {
	return tensor.New(make([]float32, bytes/4)).To(m.name).Realize()
}

func TestRealizeWaitsForTheDevice(t *testing.T) {
	m := newMeter(t, mebibyte)
	if m.store(64).Exp().Realize(); m.busy.Load() {
		t.Error("the device is still at work")
	}
}

func TestDroppedBuffersAreCollected(t *testing.T) {
	m := newMeter(t, 1000*mebibyte)
	repeat(100, func() { m.store(mebibyte) })
	if m.peak > 40*mebibyte {
		t.Errorf("one MiB at a time took %d MiB", m.peak/mebibyte)
	}
	if accel.Trim(m.name); m.held != 0 {
		t.Errorf("%d bytes are left", m.held)
	}
}

func TestOutOfMemoryComesAfterCollecting(t *testing.T) {
	m := newMeter(t, 4*mebibyte)
	for _, size := range []int{2, 3, 4, 1, 4} {
		m.store(size * mebibyte)
	}
	kept := m.store(3 * mebibyte)
	expect.Error(t, " on "+m.name+": the meter is full", func() { m.store(2 * mebibyte) })
	expect.Values(t, "what was held", kept.Index(0), 0)
}

func TestIntermediatesShareAnArena(t *testing.T) {
	const side, bytes, layers = 32, 32 * 32 * 4, 40
	m := newMeter(t, 1000*mebibyte)
	x := m.store(bytes).Reshape(side, side)
	for range layers {
		x = x.MatMul(x)
	}
	if x.Realize(); m.peak > layers/2*bytes {
		t.Errorf("a chain of %d products of %d bytes took %d", layers, bytes, m.peak)
	}
}

func TestAReplayReusesItsBuffersAtOnce(t *testing.T) {
	const bytes = 1 << 14
	m := newMeter(t, 1000*mebibyte)
	state := m.store(bytes)
	step := modes["jitted"](func(_, _ *tensor.Tensor) *tensor.Tensor {
		state.Assign(state.Add(1))
		return nil
	})
	if repeat(50, func() { step(nil, nil) }); m.peak > 4*bytes {
		t.Errorf("updating %d bytes took %d", bytes, m.peak)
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
	repeat(3, step)
	var before, after int
	work := expect.Work(func() {
		repeat(2500, step)
		before = residentBytes(t)
		repeat(5000, step)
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
	for name, wrap := range modes {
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
