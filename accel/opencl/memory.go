package opencl

import (
	"cmp"
	"fmt"

	"github.com/tinyrepl/tinyrepl/accel"
)

// A write of up to this size goes through a buffer of its own, so that it need not wait for the queue.
const maxStaged = 1 << 20

// A block is this back end's accel.Block.
type block struct {
	handle
	bytes int
}

func bufferOf(s accel.Span) handle { return s.Block.(*block).handle }

func (d *device) MaxBlock() int { return d.limits.BlockBytes }

func (d *device) Alloc(bytes int) (accel.Block, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.allocated+int64(bytes) > d.Memory {
		d.freeImages()
	}
	// A driver takes memory only at its first use, when it is too late to make room.
	switch {
	case d.allocated+int64(bytes) > d.Memory:
		return nil, fmt.Errorf("out of memory: the device has %d MiB", d.Memory>>20)
	case bytes > d.limits.BlockBytes:
		return nil, fmt.Errorf("the device allows %d MiB in one piece", d.limits.BlockBytes>>20)
	}
	var s status
	b := &block{cl.CreateBuffer(d.context, clMemReadWrite, uintptr(bytes), nil, &s), bytes}
	if s != 0 {
		return nil, s.of("clCreateBuffer")
	}
	d.allocated += int64(bytes)
	return b, nil
}

func (d *device) Free(b accel.Block) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.free(b.(*block))
}

// free relies on the driver to keep a buffer or an image until the work on it is done.
func (d *device) free(b *block) {
	d.allocated -= int64(b.bytes)
	d.failure = cmp.Or(d.failure, cl.ReleaseMemObject(b.handle).of("clReleaseMemObject"))
}

func (d *device) Write(dst accel.Span, fill func([]byte) error) error {
	data := make([]byte, dst.Size)
	if err := fill(data); err != nil || dst.Size == 0 {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if dst.Size > maxStaged {
		return cl.EnqueueWriteBuffer(d.queue, bufferOf(dst), clTrue, uintptr(dst.Offset), uintptr(dst.Size), &data[0], 0, 0, nil).of("clEnqueueWriteBuffer")
	}
	var s status
	staged := &block{handle: cl.CreateBuffer(d.context, clMemReadWrite|clMemCopyHostPtr, uintptr(dst.Size), &data[0], &s)}
	if s != 0 {
		return s.of("clCreateBuffer")
	}
	return cmp.Or(d.copy(dst, accel.Span{Block: staged}), cl.ReleaseMemObject(staged.handle).of("clReleaseMemObject"))
}

func (d *device) Read(src accel.Span, use func([]byte) error) error {
	data := make([]byte, src.Size)
	if src.Size > 0 {
		d.mu.Lock()
		s := cl.EnqueueReadBuffer(d.queue, bufferOf(src), clTrue, uintptr(src.Offset), uintptr(src.Size), &data[0], 0, 0, nil)
		d.mu.Unlock()
		if s != 0 {
			return s.of("clEnqueueReadBuffer")
		}
	}
	return use(data)
}

func (d *device) Copy(dst, src accel.Span) error {
	if dst.Size == 0 {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.copy(dst, src)
}

func (d *device) copy(dst, src accel.Span) error {
	return cl.EnqueueCopyBuffer(d.queue, bufferOf(src), bufferOf(dst), uintptr(src.Offset), uintptr(dst.Offset), uintptr(dst.Size), 0, 0, nil).of("clEnqueueCopyBuffer")
}
