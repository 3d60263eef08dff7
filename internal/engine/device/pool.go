package device

import (
	"math"
	"math/bits"
	"runtime"
	"runtime/metrics"
	"time"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/cpu"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/pool"
)

// blockSize rounds up to one of eight sizes for each doubling.
func blockSize(bytes int) int {
	step := max(64, 1<<bits.Len(uint(bytes))/16)
	return max(1, (bytes+step-1)/step) * step
}

// sizeFor is blockSize, but never rounds what the device can allocate up to what it cannot.
func (d *Device) sizeFor(bytes int) int {
	if largest := d.MaxBlock() &^ 7; bytes <= largest {
		return min(blockSize(bytes), largest)
	}
	return blockSize(bytes)
}

// Take returns at least so many bytes, which the caller must give back.
func (d *Device) Take(bytes int) accel.Span {
	span, err := d.TryTake(bytes)
	d.check(bytes, err)
	return span
}

// TryTake is Take for a caller that can do without.
func (d *Device) TryTake(bytes int) (accel.Span, error) {
	found, size, err := d.pool.TakeScratch(d.sizeFor(bytes))
	if found.Owner != nil {
		found.Owner.Disown()
	}
	return accel.Span{Block: found.Memory, Size: size}, err
}

// TakeAgain is Take for a span that was given back. It reports whether that is still to be had.
func (d *Device) TakeAgain(s accel.Span) bool { return d.pool.TakeAgain(s.Block, s.Size) }

// GiveBack returns to the pool what Take has taken.
func (d *Device) GiveBack(s accel.Span) {
	d.pool.Put(pool.Block{Memory: s.Block, Scratch: true}, s.Size)
}

// drop returns to the pool the block that was found for so many bytes.
func (d *Device) drop(s accel.Span) { d.pool.Put(pool.Block{Memory: s.Block}, d.sizeFor(s.Size)) }

// find takes a block from the pool.
func (d *Device) find(bytes int) pool.Block {
	found, err := d.pool.Take(d.sizeFor(bytes))
	d.check(bytes, err)
	return found
}

func (d *Device) check(bytes int, err error) {
	if err != nil {
		panic(graph.Errorf("Realize", "cannot allocate %s on %s: %w", pool.FormatBytes(int64(bytes)), d.Name, err))
	}
}

// newPool returns the pool of the device with a name, which from now on draws on d.
func newPool(name string, d accel.Device) *pool.Pool {
	p := pool.Of(name)
	p.SetSource(blockSource{d})
	return p
}

// A blockSource is a device as its pool sees it.
type blockSource struct{ device accel.Device }

func (s blockSource) Alloc(bytes int) (any, error) { return s.device.Alloc(bytes) }

func (s blockSource) Free(block any) { s.device.Free(block) }

func (s blockSource) IsGPU() bool { return s.device.Target().Threads > 0 }

// OnCollection is called before each collection that a pool asks for, and its result after it. It may be set only by an init function.
var OnCollection = func() (done func()) { return func() {} }

func (blockSource) Collect(patience time.Duration) {
	defer OnCollection()()
	defer cpu.Rest()()
	runtime.GC()
	counts := []metrics.Sample{{Name: "/gc/cleanups/queued:cleanups"}, {Name: "/gc/cleanups/executed:cleanups"}}
	for start := time.Now(); time.Since(start) < patience; runtime.Gosched() {
		if metrics.Read(counts); counts[1].Value.Uint64() >= counts[0].Value.Uint64() {
			break
		}
	}
}

// Pooled returns d such that Alloc and Free go through its pool, so that their memory is counted and limited too. It serves one goroutine.
func (d *Device) Pooled() accel.Device { return pooled{d, map[accel.Block]int{}} }

type pooled struct {
	*Device
	sizes map[accel.Block]int
}

func (p pooled) Alloc(bytes int) (accel.Block, error) {
	found, err := p.pool.Take(p.sizeFor(bytes))
	if err != nil {
		return nil, err
	}
	if found.Owner != nil {
		found.Owner.Disown()
	}
	p.Renew(accel.Span{Block: found.Memory})
	p.sizes[found.Memory] = bytes
	return found.Memory, nil
}

func (p pooled) Free(block accel.Block) {
	p.drop(accel.Span{Block: block, Size: p.sizes[block]})
	delete(p.sizes, block)
}

// Renew tells a device that memory from the pool has no more to do with any work that failed on it.
func (d *Device) Renew(s accel.Span) {
	if survivor, ok := d.Device.(accel.Survivor); ok {
		survivor.Renew(s.Block)
	}
}

// MaxBlock returns the most bytes that the device can allocate at once.
func (d *Device) MaxBlock() int {
	if limited, ok := d.Device.(accel.Limited); ok {
		return limited.MaxBlock()
	}
	return math.MaxInt
}

// Fits reports whether so many bytes, rounded up to the size of a block, are no more than the largest.
func (d *Device) Fits(bytes int) bool { return blockSize(bytes) <= d.MaxBlock() }
