package device

import (
	"runtime"
	"slices"

	"github.com/tinyrepl/tinyrepl/accel"
)

// A value never changes, and only the collector knows whether anything still refers to it. So a small change to a large buffer
// takes over its memory, and leaves the old buffer with what undoes the change. If that is ever read again, it is made anew from a copy.

// MinOverwritten is the size below which a buffer is as quickly copied.
const MinOverwritten = 64 << 10

// An Edit returns a buffer with some change made. It may do that in place, and return the same one.
type Edit = func(*Buffer) *Buffer

// A past says what has become of a buffer's memory.
type past struct {
	next *Buffer
	undo Edit
}

// Overwrite returns b after an edit, or nil if b must be copied. undo takes so many bytes to keep. Those of a run of edits
// never add up to more than b, so a copy now and then bounds what an old buffer can hold on to.
func (b *Buffer) Overwrite(edit, undo Edit, undoBytes int) *Buffer {
	if b.shards != nil || b.Span.Size < MinOverwritten || b.undoBytes+undoBytes > b.Span.Size || !b.use.TryLock() {
		return nil
	}
	defer b.use.Unlock()
	if b.past != nil {
		return nil
	}
	next := &Buffer{Device: b.Device, Span: b.Span, Serial: bufferCount.Add(1), undoBytes: b.undoBytes + undoBytes}
	next.SetDoubts(b.Doubts())
	if edited := edit(next); edited != next {
		return edited
	}
	next.takeMemory(b)
	b.past = &past{next, undo}
	return next
}

func (b *Buffer) takeMemory(from *Buffer) {
	b.Span.Block, b.cleanup = from.Span.Block, runtime.AddCleanup(b, b.Device.drop, from.Span)
	from.Disown()
}

// Pin makes sure that b has its elements in its span until Unpin.
func (b *Buffer) Pin() {
	if b.Span.Size < MinOverwritten {
		return
	}
	for b.use.RLock(); b.past != nil; b.use.RLock() {
		b.use.RUnlock()
		b.restore()
	}
}

// Unpin ends a Pin.
func (b *Buffer) Unpin() {
	if b.Span.Size >= MinOverwritten {
		b.use.RUnlock()
	}
}

func (b *Buffer) restore() {
	restored := b.Device.NewBuffer(b.Span.Size)
	b.Device.Renew(restored.Span)
	var undos []Edit
	latest := b
	for latest.use.RLock(); latest.past != nil; latest.use.RLock() {
		p := latest.past
		latest.use.RUnlock()
		latest, undos = p.next, append(undos, p.undo)
	}
	err := b.Device.Copy(restored.Span, latest.Span)
	latest.use.RUnlock()
	Check(err)
	for _, undo := range slices.Backward(undos) {
		restored = undo(restored)
	}
	b.restoring.Lock()
	defer b.restoring.Unlock()
	b.use.RLock()
	needed := b.past != nil // or another goroutine was first, and may have pinned it
	b.use.RUnlock()
	if needed {
		b.use.Lock()
		defer b.use.Unlock()
		b.takeMemory(restored)
		b.past, b.undoBytes = nil, 0
	}
}

// CopyTo copies b to the start of a span on its device.
func (b *Buffer) CopyTo(span accel.Span) {
	b.Pin()
	defer b.Unpin()
	if span.Size = b.Span.Size; span.Size > 0 {
		Check(b.Device.Copy(span, b.Span))
	}
}
