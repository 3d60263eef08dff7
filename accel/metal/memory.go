package metal

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/accel"
)

// A block is a buffer that the host and the GPU share.
type block struct {
	buffer id
	data   []byte

	// The queue's lock guards these.
	idleAfter int // this many command buffers have ended
	content   *content
}

func bytesOf(s accel.Span) []byte { return s.Block.(*block).data[s.Offset:][:s.Size:s.Size] }

func (d *device) MaxBlock() int { return d.maxBuffer }

func (d *device) Alloc(bytes int) (accel.Block, error) {
	bytes = wholeWords(max(bytes, 1))
	if bytes > d.maxBuffer {
		return nil, fmt.Errorf("a buffer on this GPU holds at most %.1f GiB", float64(d.maxBuffer)/(1<<30))
	}
	// Metal would grant more, and fail when it is used.
	if int64(bytes) > d.info.Memory-d.allocated.Load() {
		return nil, fmt.Errorf("out of memory: the GPU can use %.1f GiB", float64(d.info.Memory)/(1<<30))
	}
	defer d.pool()()
	buffer := d.NewBuffer(d.handle, bytes, storageShared)
	if buffer == 0 {
		return nil, errors.New("the GPU gives no buffer")
	}
	d.allocated.Add(int64(bytes))
	return &block{buffer: buffer, data: unsafe.Slice(d.Contents(buffer), bytes), content: new(content)}, nil
}

func (d *device) Free(b accel.Block) {
	d.allocated.Add(-int64(len(b.(*block).data)))
	d.release(b.(*block).buffer)
}

// Renew leaves the old content to the work that is pending on it.
func (d *device) Renew(b accel.Block) {
	d.queue.Lock()
	defer d.queue.Unlock()
	b.(*block).content = new(content)
}

func (d *device) Lost(s accel.Span) bool {
	d.queue.Lock()
	defer d.queue.Unlock()
	return regionOf(s).failure() != nil
}

// awaitWrite waits until the host may write over a span.
func (d *device) awaitWrite(s accel.Span) {
	defer d.enter()()
	d.retire(s.Block.(*block).idleAfter)
	regionOf(s).restore()
}

// awaitRead waits until the host may read a span, and returns the failure that it was lost to, if any.
func (d *device) awaitRead(s accel.Span) error {
	defer d.enter()()
	d.retire(s.Block.(*block).idleAfter)
	failure := regionOf(s).failure()
	if failure != nil {
		d.queue.untold = nil
	}
	return failure
}

func (d *device) isBusy(s accel.Span) bool {
	defer d.enter()()
	return s.Block.(*block).idleAfter > d.queue.ended
}

// A write of up to this size to a block that is in use goes through a buffer of its own, so that the host need not wait.
const maxStaged = 4 << 20

func (d *device) Write(dst accel.Span, fill func([]byte) error) error {
	if dst.Size <= maxStaged && d.isBusy(dst) {
		if stage, err := d.Alloc(dst.Size); err == nil { // or else it is better to wait than to fail
			defer d.Free(stage)
			src := accel.Span{Block: stage, Size: dst.Size}
			if err := fill(bytesOf(src)); err != nil {
				return err
			}
			return d.Copy(dst, src)
		}
	}
	d.awaitWrite(dst)
	return fill(bytesOf(dst))
}

func (d *device) Read(src accel.Span, use func([]byte) error) error {
	if err := d.awaitRead(src); err != nil {
		return err
	}
	return use(bytesOf(src))
}

// wholeWords rounds a size up, since on macOS the GPU copies only whole words.
func wholeWords(bytes int) int { return (bytes + 3) &^ 3 }

func (d *device) Copy(dst, src accel.Span) error {
	if src.Size == 0 {
		return nil
	}
	defer d.enter()()
	_, err := d.commit(d.BlitEncoder, func(encoder id) []effect {
		d.Blit(encoder, d.use(src), src.Offset, d.use(dst), dst.Offset, wholeWords(src.Size))
		return []effect{{regions: []region{regionOf(dst), regionOf(src)}}}
	})
	return err
}
