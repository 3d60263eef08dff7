package engine

import (
	"math/bits"
	"runtime"
	"runtime/metrics"
	"time"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/pool"
)

// blockSize rounds up to one of eight sizes for each doubling.
func blockSize(bytes int) int {
	step := max(64, 1<<bits.Len(uint(bytes))/16)
	return max(1, (bytes+step-1)/step) * step
}

// sizeFor is blockSize, but never rounds what the device can allocate up to what it cannot.
func (d *device) sizeFor(bytes int) int {
	if largest := d.maxBlock() &^ 7; bytes <= largest {
		return min(blockSize(bytes), largest)
	}
	return blockSize(bytes)
}

// take returns memory that the caller must give back.
func (d *device) take(bytes int) accel.Span {
	found := d.find(bytes)
	if found.Owner != nil {
		found.Owner.Disown()
	}
	return accel.Span{Block: found.Memory, Size: bytes}
}

func (d *device) giveBack(s accel.Span) { d.pool.Put(pool.Block{Memory: s.Block}, d.sizeFor(s.Size)) }

// find takes a block from the pool.
func (d *device) find(bytes int) pool.Block {
	found, err := d.pool.Take(d.sizeFor(bytes))
	if err != nil {
		panic(graph.Errorf("Realize", "cannot allocate %s on %s: %w", pool.FormatBytes(int64(bytes)), d.name, err))
	}
	return found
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

func (blockSource) Collect(patience time.Duration) {
	now := round.Load()
	runtime.GC()
	counts := []metrics.Sample{{Name: "/gc/cleanups/queued:cleanups"}, {Name: "/gc/cleanups/executed:cleanups"}}
	for start := time.Now(); time.Since(start) < patience; runtime.Gosched() {
		if metrics.Read(counts); counts[1].Value.Uint64() >= counts[0].Value.Uint64() {
			break
		}
	}
	noteCollection(now)
}

// pooled is a device whose Alloc and Free go through its pool, so that the tuner's memory is counted and limited too.
type pooled struct {
	*device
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
	p.renew(accel.Span{Block: found.Memory})
	p.sizes[found.Memory] = bytes
	return found.Memory, nil
}

func (p pooled) Free(block accel.Block) {
	p.giveBack(accel.Span{Block: block, Size: p.sizes[block]})
	delete(p.sizes, block)
}
