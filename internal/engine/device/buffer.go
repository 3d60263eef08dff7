package device

import (
	"runtime"
	"slices"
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
	doubts  atomic.Pointer[Doubts]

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
	b.SetDoubts(nil)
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

// Read shows use the bytes of b, which it may not keep or change. It panics if an assert has failed: see [Verdict].
func (b *Buffer) Read(use func([]byte) error) error {
	if b.shards != nil {
		return b.shards.read(b.Span.Size, use)
	}
	b.Pin()
	defer b.Unpin()
	defer runtime.KeepAlive(b)
	if !b.Device.Asynchronous() {
		return b.Device.Read(b.Span, use)
	}
	along := b.Span
	if along.Size > maxAlong {
		along.Size = 0
	}
	data, err := b.Device.settle(along)
	if err != nil {
		return err
	}
	if b.Device.report(b.Doubts()); data != nil {
		return use(data)
	}
	return b.Device.Read(b.Span, use)
}

// Wait waits for the devices of some buffers, and panics as reading those would.
func Wait(buffers []*Buffer) {
	var done []*Device
	for _, b := range buffers {
		for part := range b.Parts() {
			d := part.Device
			if !slices.Contains(done, d) {
				done = append(done, d)
				Check(part.wait())
			}
			if d.Asynchronous() {
				d.report(part.Doubts())
			}
		}
	}
}

// wait waits once for all the work of b's device, and so decides its verdicts.
func (b *Buffer) wait() error {
	if len(b.Device.verdicts.snapshot()) == 0 {
		return b.Device.Wait()
	}
	b.Pin()
	defer b.Unpin()
	data, err := b.Device.settle(accel.Span{Block: b.Span.Block, Size: min(b.Span.Size, 8)})
	if data != nil || err != nil {
		return err
	}
	return b.Device.Wait()
}

// Confirm is Wait for what is about to take the place of a good value. It waits only if b may be spoiled.
func (b *Buffer) Confirm() {
	if doubts := b.Doubts(); len(doubts.Spoilers()) > 0 {
		b.Device.Confirm(doubts)
	}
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
func (b *Buffer) IsLost() bool { return b.Device.isLost(b.Span) }

func (d *Device) isLost(s accel.Span) bool {
	survivor, ok := d.Device.(accel.Survivor)
	return ok && s.Block != nil && survivor.Lost(s)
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
