package enginetest

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Meter is the CPU as a device that counts its memory, has only so much, and knows if it has been waited for.
type Meter struct {
	accel.Device
	Name       string
	Held, Peak int         // bytes
	Busy       atomic.Bool // it has been given work since it was last waited for

	mu    sync.Mutex
	sizes map[accel.Block]int
	limit int
}

var meterCount int

// NewMeter registers a new meter with so many bytes, and turns off Go's own collections until the test ends.
func NewMeter(t *testing.T, limit int) *Meter {
	cpu, err := accel.Open("cpu")
	if err != nil {
		t.Fatal(err)
	}
	meterCount++
	m := &Meter{Device: cpu, Name: fmt.Sprint("meter", meterCount), sizes: map[accel.Block]int{}, limit: limit}
	accel.Register(m.Name, func(int) (accel.Device, error) { return m, nil })
	// The heap hardly grows in these tests, and must not be what starts a collection.
	percent := debug.SetGCPercent(-1)
	t.Cleanup(func() { debug.SetGCPercent(percent) })
	return m
}

func (m *Meter) Alloc(bytes int) (accel.Block, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.Held+bytes > m.limit {
		return nil, errors.New("the meter is full")
	}
	block, err := m.Device.Alloc(bytes)
	if err == nil {
		m.sizes[block], m.Held, m.Peak = bytes, m.Held+bytes, max(m.Peak, m.Held+bytes)
	}
	return block, err
}

func (m *Meter) Free(block accel.Block) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.Held -= m.sizes[block]
	m.Device.Free(block)
}

func (m *Meter) Run(launches []accel.Launch) error {
	m.Busy.Store(true)
	return m.Device.Run(launches)
}

func (m *Meter) Wait() error {
	m.Busy.Store(false)
	return m.Device.Wait()
}

// Store returns a stored tensor of the given size.
func (m *Meter) Store(bytes int) *tensor.Tensor {
	return tensor.New(make([]float32, bytes/4)).To(m.Name).Realize()
}

// LiveObjects counts the objects on the heap that are reachable.
func LiveObjects() int {
	var stats runtime.MemStats
	cleanups := []metrics.Sample{{Name: "/gc/cleanups/queued:cleanups"}, {Name: "/gc/cleanups/executed:cleanups"}}
	for range 2 { // a cleanup that is added during one collection waits for the next
		runtime.GC()
		for metrics.Read(cleanups); cleanups[1].Value.Uint64() < cleanups[0].Value.Uint64(); metrics.Read(cleanups) {
			runtime.Gosched() // Trim waits for them too, but not for long enough on a busy machine
		}
	}
	accel.Trim(device.Default()) // which lets go of the pool's idle blocks
	runtime.GC()                 // for what those let go
	runtime.ReadMemStats(&stats)
	return int(stats.HeapObjects)
}
