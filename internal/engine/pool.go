package engine

import (
	"fmt"
	"math/bits"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"time"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A pool recycles a device's blocks. Go's collector cannot see their size, so the pool counts the
// bytes and calls for a collection when they have grown.
type pool struct {
	mu      sync.Mutex
	idle    map[int][]idleBlock // by size, the latest last
	inUse   int
	settled int // inUse after the last collection
	fresh   int // taken from the device since then
	round   int // counts collections
	churned int // the size that the last collection was called for, if it found one
}

type idleBlock struct {
	block  accel.Block
	round  int
	buffer *buffer // if set, the one that released it, which may be used again with its cleanup
}

const (
	minSlack = 16 << 20 // the least growth that is worth a collection
	// A loop that drops a large result each time shares a collection among several, up to so many bytes.
	maxChurn = 64 << 20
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
	found.disown()
	return accel.Span{Block: found.block, Size: bytes}
}

func (b idleBlock) disown() {
	if b.buffer != nil {
		b.buffer.cleanup.Stop()
		runtime.KeepAlive(b.buffer)
	}
}

// find takes a block from the pool, or else from the device.
func (d *device) find(bytes int) idleBlock {
	p, size := &d.pool, d.sizeFor(bytes)
	found, grown := p.reuse(size)
	if grown {
		d.collect(2)
		if found, _ = p.reuse(size); found.block != nil {
			p.mu.Lock()
			p.churned = size
			p.mu.Unlock()
		}
	}
	if found.block != nil {
		return found
	}
	block, err := d.Alloc(size)
	if err != nil {
		d.collect(0)
		if block, err = d.Alloc(size); err != nil {
			panic(graph.Errorf("Realize", "cannot allocate %s on %s: %w", formatBytes(bytes), d.name, err))
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inUse, p.fresh = p.inUse+size, p.fresh+size
	return idleBlock{block: block}
}

// reuse returns an idle block, or else says whether it is time to collect.
func (p *pool) reuse(size int) (found idleBlock, grown bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	blocks := p.idle[size]
	if len(blocks) == 0 {
		slack := max(minSlack, p.settled/4)
		if size == p.churned {
			slack = max(slack, min(4*size, maxChurn))
		}
		return found, max(p.inUse-p.settled, p.fresh)+size > slack
	}
	found = blocks[len(blocks)-1]
	p.idle[size] = slices.Delete(blocks, len(blocks)-1, len(blocks))
	p.inUse += size
	return found, false
}

func (d *device) giveBack(s accel.Span) { d.put(s, nil) }

func (d *device) put(s accel.Span, b *buffer) {
	p, size := &d.pool, d.sizeFor(s.Size)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle == nil {
		p.idle = map[int][]idleBlock{}
	}
	p.idle[size] = append(p.idle[size], idleBlock{s.Block, p.round, b})
	p.inUse -= size
}

// collect finds the buffers that nothing holds, and frees blocks that have been idle for the given number of collections.
func (d *device) collect(age int) {
	now := round.Load()
	runtime.GC()
	awaitCleanups()
	noteCollection(now)
	p := &d.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	for size, blocks := range p.idle {
		old := 0
		for ; old < len(blocks) && p.round-blocks[old].round >= age; old++ {
			blocks[old].disown()
			d.Free(blocks[old].block)
		}
		if p.idle[size] = slices.Delete(blocks, 0, old); old == len(blocks) {
			delete(p.idle, size)
		}
	}
	p.settled, p.fresh, p.churned = p.inUse, 0, 0
	p.round++
}

// awaitCleanups lets the runtime run the cleanups that it has queued. It gives up after a while,
// since one of the program's own may be stuck.
func awaitCleanups() {
	counts := []metrics.Sample{{Name: "/gc/cleanups/queued:cleanups"}, {Name: "/gc/cleanups/executed:cleanups"}}
	for start := time.Now(); time.Since(start) < 100*time.Millisecond; runtime.Gosched() {
		if metrics.Read(counts); counts[1].Value.Uint64() >= counts[0].Value.Uint64() {
			return
		}
	}
}

// Trim returns to the devices all the memory that no tensor holds.
func Trim() {
	for _, d := range devices.Range {
		d.(*device).collect(0)
	}
}

func formatBytes(bytes int) string {
	size, unit := float64(bytes), 0
	for ; size >= 1024; size /= 1024 {
		unit++
	}
	return fmt.Sprintf("%.4g %s", size, []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"}[unit])
}
