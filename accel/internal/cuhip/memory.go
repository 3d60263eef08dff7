package cuhip

import (
	"cmp"
	"math/bits"
	"runtime"
	"sync"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/accel"
)

// A block is an address on the device.
type block uint64

func addressOf(s accel.Span) uint64 { return uint64(s.Block.(block)) + uint64(s.Offset) }

func (d *device) Alloc(bytes int) (accel.Block, error) {
	var address uint64
	if err := d.do("allocate", func() Status { return d.MemAlloc(&address, max(bytes, 1)) }); err != nil {
		return nil, err
	}
	return block(address), nil
}

func (d *device) Free(b accel.Block) {
	d.dispose("free memory", func() Status { return d.MemFree(uint64(b.(block))) })
}

func (d *device) Copy(dst, src accel.Span) error {
	if src.Size == 0 {
		return nil
	}
	return d.do("copy", func() Status { return d.MemcpyDtoDAsync(addressOf(dst), addressOf(src), src.Size, d.stream) })
}

func (d *device) Write(dst accel.Span, fill func([]byte) error) error {
	s, err := d.takeStage(dst.Size)
	if err != nil {
		return err
	}
	defer d.staging.giveBack(s)
	if err := fill(s.data[:dst.Size:dst.Size]); err != nil || dst.Size == 0 {
		return err
	}
	return d.do("copy to the device", func() Status {
		return cmp.Or(d.MemcpyHtoDAsync(addressOf(dst), &s.data[0], dst.Size, d.stream), d.guard(s))
	})
}

func (d *device) Read(src accel.Span, use func([]byte) error) error {
	if src.Size == 0 {
		return use(nil)
	}
	s, err := d.takeStage(src.Size)
	if err != nil {
		return err
	}
	defer d.staging.giveBack(s)
	if err := d.do("finish its work and copy from the device", func() Status {
		return cmp.Or(d.MemcpyDtoHAsync(&s.data[0], addressOf(src), src.Size, d.stream), d.StreamSynchronize(d.stream))
	}); err != nil {
		return err
	}
	return use(s.data[:src.Size:src.Size])
}

// A stage is the host's end of a copy. Up to maxPinned it is pinned memory, from which the
// device copies in its own time. A larger one is Go's memory, and has no event.
type stage struct {
	data   []byte
	copied Handle // an event that follows the last copy from it
}

const (
	minPinned = 4 << 10
	maxPinned = 32 << 20
)

// staging keeps pinned stages for good, since they are slow to make.
type staging struct {
	sync.Mutex
	idle map[int][]stage // by size, the oldest first
}

// take returns the oldest idle stage, once there are enough for the host to run some copies ahead of the device.
func (p *staging) take(size int) (s stage, ok bool) {
	p.Lock()
	defer p.Unlock()
	if len(p.idle[size]) < min(max(maxPinned/4/size, 2), 16) {
		return s, false
	}
	s, p.idle[size] = p.idle[size][0], p.idle[size][1:]
	return s, true
}

func (p *staging) giveBack(s stage) {
	if s.copied == 0 {
		return
	}
	p.Lock()
	defer p.Unlock()
	if p.idle == nil {
		p.idle = map[int][]stage{}
	}
	p.idle[len(s.data)] = append(p.idle[len(s.data)], s)
}

// takeStage returns a stage of at least the given size, which no copy is using.
func (d *device) takeStage(bytes int) (stage, error) {
	if bytes > maxPinned {
		return stage{data: make([]byte, bytes)}, nil
	}
	size := 1 << bits.Len(uint(max(bytes, minPinned)-1))
	s, ok := d.staging.take(size)
	if ok {
		return s, d.do("finish its work", func() Status { return d.EventSynchronize(s.copied) })
	}
	var data *byte
	if err := d.do("pin memory", func() Status {
		return cmp.Or(d.MemHostAlloc(&data, size, 0), d.EventCreate(&s.copied, EventDisableTiming))
	}); err != nil {
		return s, err
	}
	s.data = unsafe.Slice(data, size)
	return s, nil
}

// guard sees to it that a stage keeps its bytes until the copy that was just started is done.
func (d *device) guard(s stage) Status {
	if s.copied != 0 {
		return d.EventRecord(s.copied, d.stream)
	}
	defer runtime.KeepAlive(s.data)
	return d.StreamSynchronize(d.stream)
}
