package device

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/stats"
	"github.com/tinyrepl/tinyrepl/internal/pool"
)

// A Buffer holds the row-major elements of the nodes that settle on it, and returns to the pool after the last of them.
type Buffer struct {
	Device *Device
	Span   accel.Span
	Serial uint64 // tells it from all other buffers, past and present

	cleanup runtime.Cleanup
	shards  *shards // on a group, in place of a block

	// See overwrite.go.
	use       sync.RWMutex // is held to read the span or past, and to change them
	restoring sync.Mutex
	past      *past
	undoBytes int
}

var bufferCount atomic.Uint64

// NewBuffer returns a buffer whose contents are yet to be written.
func (d *Device) NewBuffer(bytes int) *Buffer {
	found := d.find(bytes)
	b, _ := found.Owner.(*Buffer) // one that was released is used again with its cleanup
	span := accel.Span{Block: found.Memory, Size: bytes}
	if b == nil {
		b = &Buffer{Device: d}
		b.cleanup = runtime.AddCleanup(b, d.drop, span)
	}
	b.Span, b.Serial = span, bufferCount.Add(1)
	return b
}

// Release returns b to the pool now. The caller must know that nothing will use it again.
func (b *Buffer) Release() {
	if b.shards != nil {
		for _, part := range b.shards.parts {
			part.Release()
		}
		return
	}
	b.Device.pool.Put(pool.Block{Memory: b.Span.Block, Owner: b}, b.Device.sizeFor(b.Span.Size))
}

// Disown parts a released buffer from its block.
func (b *Buffer) Disown() {
	b.cleanup.Stop()
	runtime.KeepAlive(b)
}

// Read shows use the bytes of b, which it may not keep or change.
func (b *Buffer) Read(use func([]byte) error) error {
	if b.shards != nil {
		return b.shards.read(b.Span.Size, use)
	}
	b.Pin()
	defer b.Unpin()
	defer runtime.KeepAlive(b)
	return b.Device.Read(b.Span, use)
}

// BufferOf returns where n is stored, or nil.
func BufferOf(n *graph.Node) *Buffer {
	b, _ := n.Storage().(*Buffer)
	return b
}

// Load returns a new buffer with the elements of a Data node.
func Load(n *graph.Node, load graph.Loader) *Buffer {
	write := func(b *Buffer, fill func([]byte) error) error { return b.Device.Write(b.Span, fill) }
	d := Of(n.Device)
	g, isGroup := d.Device.(group)
	if !isGroup {
		b := d.NewBuffer(n.Bytes())
		Check(write(b, load))
		return b
	}
	parts := make([]*Buffer, len(g.members))
	for i, member := range g.members {
		shape, _ := n.Layout.Part(n.Shape, i, len(parts))
		parts[i] = member.NewBuffer(graph.Count(shape) * n.DType.Size())
	}
	b, whole := Assemble(n, parts), make([]byte, n.Bytes())
	Check(load(whole))
	Check(b.shards.exchange(whole, write, func(inWhole, inPart []byte) { copy(inPart, inWhole) }))
	return b
}

// IsLost reports whether b depends on work that is known to have failed.
func (b *Buffer) IsLost() bool {
	survivor, ok := b.Device.Device.(accel.Survivor)
	return ok && survivor.Lost(b.Span)
}

// Transfer copies between two spans, on one device or two.
func Transfer(to *Device, dst accel.Span, from *Device, src accel.Span) {
	if dst == src {
		return // the output has taken over the input's buffer
	}
	stats.Copied.Add(int64(src.Size))
	if to == from {
		Check(to.Copy(dst, src))
		return
	}
	Check(from.Read(src, func(data []byte) error {
		return to.Write(dst, func(into []byte) error {
			copy(into, data)
			return nil
		})
	}))
}
