package engine

import (
	"runtime"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/pool"
)

// A buffer holds the row-major elements of the nodes that settle on it, and returns to the pool after the last of them.
type buffer struct {
	device  *device
	span    accel.Span
	serial  uint64 // tells it from all other buffers, past and present
	cleanup runtime.Cleanup
	shards  *shards // on a group, in place of a block
}

var bufferCount atomic.Uint64

func (d *device) newBuffer(bytes int) *buffer {
	found := d.find(bytes)
	b, _ := found.Owner.(*buffer) // one that was released is used again with its cleanup
	span := accel.Span{Block: found.Memory, Size: bytes}
	if b == nil {
		b = &buffer{device: d}
		b.cleanup = runtime.AddCleanup(b, d.giveBack, span)
	}
	b.span, b.serial = span, bufferCount.Add(1)
	return b
}

// release returns b to the pool now. The caller must know that nothing will use it again.
func (b *buffer) release() {
	if b.shards != nil {
		for _, part := range b.shards.parts {
			part.release()
		}
		return
	}
	b.device.pool.Put(pool.Block{Memory: b.span.Block, Owner: b}, b.device.sizeFor(b.span.Size))
}

// Disown parts a released buffer from its block.
func (b *buffer) Disown() {
	b.cleanup.Stop()
	runtime.KeepAlive(b)
}

func (b *buffer) read(use func([]byte) error) error {
	if b.shards != nil {
		return b.shards.read(b.span.Size, use)
	}
	defer runtime.KeepAlive(b)
	return b.device.Read(b.span, use)
}

// bufferOf returns where n is stored, or nil.
func bufferOf(n *graph.Node) *buffer {
	b, _ := n.Storage().(*buffer)
	return b
}
