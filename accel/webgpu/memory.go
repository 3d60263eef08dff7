package webgpu

import (
	"fmt"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/internal/wgsl"
)

// inWords rounds a size up to what WebGPU can move.
func inWords(bytes int) int { return (bytes + 3) &^ 3 }

func (d *device) newBuffer(bytes int, usage uint64) handle {
	return wgpu.DeviceCreateBuffer(d.id, &bufferDescriptor{usage: usage | bufferUsageCopyDst, size: inWords(bytes)})
}

func (d *device) MaxBlock() int { return d.limits.maxBufferSize - wgsl.Alignment }

// Alloc leaves room for a binding to pass the end.
func (d *device) Alloc(bytes int) (accel.Block, error) {
	if most := d.MaxBlock(); bytes > most {
		return nil, fmt.Errorf("the device allows %d MiB in one piece", most>>20)
	}
	var buffer handle
	if err := call(func() { buffer = d.newBuffer(bytes+wgsl.Alignment, bufferUsageStorage|bufferUsageCopySrc) }); err != nil {
		d.Free(buffer)
		return nil, err
	}
	return buffer, nil
}

// Free relies on the library to keep a buffer until the work on it is done.
func (d *device) Free(b accel.Block) {
	turn.Lock()
	defer turn.Unlock()
	wgpu.BufferRelease(b.(handle))
}

func (d *device) Write(dst accel.Span, fill func([]byte) error) error {
	data := make([]byte, inWords(dst.Size))
	if err := fill(data[:dst.Size]); err != nil || dst.Size == 0 {
		return err
	}
	return call(func() {
		wgpu.QueueWriteBuffer(d.queue, dst.Block.(handle), dst.Offset, &data[0], len(data))
		if len(data) >= sentAtOnce {
			d.submit(func(handle) {})
		}
	})
}

// The library keeps a copy of what is written until the next submission, so one follows a write of this size.
const sentAtOnce = 1 << 20

func (d *device) Read(src accel.Span, use func([]byte) error) error {
	data := make([]byte, inWords(src.Size))
	if src.Size == 0 {
		return use(data)
	}
	err := call(func() {
		staging := d.newBuffer(src.Size, bufferUsageMapRead)
		defer wgpu.BufferRelease(staging)
		if d.copy(accel.Span{Block: staging}, src); failing() {
			return
		}
		wgpu.BufferMapAsync(staging, mapModeRead, 0, len(data), calling(onMapped()))
		if wgpu.DevicePoll(d.id, 1, 0); !failing() {
			copy(data, unsafe.Slice(wgpu.BufferGetConstMappedRange(staging, 0, len(data)), len(data)))
			wgpu.BufferUnmap(staging)
		}
	})
	if err != nil {
		return err
	}
	return use(data[:src.Size])
}

func (d *device) Copy(dst, src accel.Span) error {
	return call(func() {
		if dst.Block == src.Block { // which WebGPU does not allow
			between := accel.Span{Block: d.newBuffer(src.Size, bufferUsageCopySrc), Size: src.Size}
			defer wgpu.BufferRelease(between.Block.(handle))
			d.copy(between, src)
			src = between
		}
		d.copy(dst, src)
	})
}

func (d *device) copy(dst, src accel.Span) {
	d.submit(func(encoder handle) {
		wgpu.CommandEncoderCopyBufferToBuffer(encoder, src.Block.(handle), src.Offset, dst.Block.(handle), dst.Offset, inWords(src.Size))
	})
}
