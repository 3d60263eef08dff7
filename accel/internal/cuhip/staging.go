package cuhip

import (
	"cmp"
	"math/bits"
	"sync"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/accel"
)

func (d *device) Write(dst accel.Span, fill func([]byte) error) error {
	if dst.Size > maxPinned {
		return d.writeInParts(dst, fill)
	}
	s, err := d.takeStage(dst.Size)
	if err != nil {
		return err
	}
	defer d.staging.giveBack(s)
	if err := fill(s.data[:dst.Size:dst.Size]); err != nil || dst.Size == 0 {
		return err
	}
	return d.enqueue("copy to the device", func() Status { return d.upload(dst, s) })
}

func (d *device) writeInParts(dst accel.Span, fill func([]byte) error) error {
	data := make([]byte, dst.Size)
	err := fill(data)
	for at := 0; at < len(data) && err == nil; at += maxPinned {
		err = d.Write(accel.Span{Block: dst.Block, Offset: dst.Offset + at, Size: min(maxPinned, len(data)-at)}, func(part []byte) error {
			copy(part, data[at:])
			return nil
		})
	}
	return err
}

func (d *device) Read(src accel.Span, use func([]byte) error) error {
	var data []byte
	switch {
	case src.Size == 0:
		return use(nil)
	case src.Size > maxPinned:
		data = make([]byte, src.Size)
	default:
		s, err := d.takeStage(src.Size)
		if err != nil {
			return err
		}
		defer d.staging.giveBack(s)
		data = s.data[:src.Size:src.Size]
	}
	if err := d.do("finish its work and copy from the device", func() Status {
		return cmp.Or(d.inOrder(func() Status { return d.MemcpyDtoHAsync(&data[0], d.use(src), src.Size, d.stream) }), d.StreamSynchronize(d.stream))
	}); err != nil {
		return err
	}
	return use(data)
}

// A stage is the host's end of a copy: pinned memory, from which the device copies in its own time.
type stage struct {
	data   []byte
	copied Handle // an event that follows the last copy from it
}

// The stages of a size are pinned together, and take turns. Their count is how many copies the host can be ahead of the device.
const (
	minPinned, maxPinned = 4 << 10, 32 << 20
	minStages, maxStages = 2, 256
	pinnedTogether       = 4 << 20
)

// staging keeps stages for good, since they are slow to make.
type staging struct {
	sync.Mutex
	idle map[int][]stage // by size, the oldest first
}

func (p *staging) take(size int) (s stage, ok bool) {
	p.Lock()
	defer p.Unlock()
	if len(p.idle[size]) == 0 {
		return s, false
	}
	s, p.idle[size] = p.idle[size][0], p.idle[size][1:]
	return s, true
}

func (p *staging) giveBack(stages ...stage) {
	p.Lock()
	defer p.Unlock()
	size := len(stages[0].data)
	p.idle[size] = append(p.idle[size], stages...)
}

// takeStage returns a stage of at least the given size, which no copy is using.
func (d *device) takeStage(bytes int) (stage, error) {
	size := 1 << bits.Len(uint(max(bytes, minPinned)-1))
	s, ok := d.staging.take(size)
	for ; !ok; s, ok = d.staging.take(size) {
		if err := d.pin(size); err != nil {
			return s, err
		}
	}
	return s, d.do("finish its work", func() Status {
		if status := d.EventQuery(s.copied); status != NotReady {
			return status
		}
		return d.EventSynchronize(s.copied)
	})
}

// pin makes more stages of a size.
func (d *device) pin(size int) error {
	stages := make([]stage, min(max(pinnedTogether/size, minStages), maxStages))
	return d.do("pin memory", func() Status {
		var data *byte
		status := d.MemHostAlloc(&data, size*len(stages), 0)
		for i := 0; i < len(stages) && status == 0; i++ {
			stages[i].data, status = unsafe.Slice(data, size*len(stages))[i*size:][:size], d.EventCreate(&stages[i].copied, EventDisableTiming)
		}
		if status == 0 {
			d.staging.giveBack(stages...)
		}
		return status
	})
}
