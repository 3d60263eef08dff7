package cuhip

import (
	"sync"

	"github.com/tinyrepl/tinyrepl/accel"
)

// A block is memory on the device.
type block struct {
	address uint64
	carved  int // its size, if it is part of a slab
	used    int // the last epoch; see order
}

func addressOf(s accel.Span) uint64 { return s.Block.(*block).address + uint64(s.Offset) }

// Each step of a loop needs new blocks for its batch and its loss, until Go's collector has found the old ones. So between the launches
// of graphs, small blocks are cut from slabs, which are kept for good. Other blocks are the driver's, whose tools can then watch their ends.
const (
	slabBytes = 4 << 20
	maxCarved = 256 << 10
	alignment = 256 // the driver's
)

type slabs struct {
	sync.Mutex
	next, end uint64           // what is left of the latest
	idle      map[int][]*block // by size
}

func (d *device) Alloc(bytes int) (accel.Block, error) {
	d.ordering.Lock()
	replaying := d.replaying
	d.ordering.Unlock()
	b := new(block)
	if err := d.do("allocate", func() (status Status) {
		if !replaying || bytes > maxCarved {
			return d.MemAlloc(&b.address, max(bytes, 1))
		}
		b, status = d.carve((max(bytes, 1) + alignment - 1) / alignment * alignment)
		return status
	}); err != nil {
		return nil, err
	}
	return b, nil
}

func (d *device) carve(size int) (b *block, _ Status) {
	s := &d.slabs
	s.Lock()
	defer s.Unlock()
	if last := len(s.idle[size]) - 1; last >= 0 {
		b, s.idle[size] = s.idle[size][last], s.idle[size][:last]
		return b, 0
	}
	if status := d.reserve(size); status != 0 {
		return nil, status
	}
	b = &block{address: s.next, carved: size}
	s.next += uint64(size)
	return b, 0
}

// reserve sees to it that the latest slab has so many bytes left. The slabs are locked.
func (d *device) reserve(bytes int) Status {
	if d.slabs.end-d.slabs.next >= uint64(bytes) {
		return 0
	}
	var address uint64
	status := d.MemAlloc(&address, slabBytes)
	if status == 0 {
		d.slabs.next, d.slabs.end = address, address+slabBytes
	}
	return status
}

func (d *device) Free(of accel.Block) {
	b := of.(*block)
	if b.carved == 0 {
		d.dispose("free memory", func() Status { return d.MemFree(b.address) })
		return
	}
	d.slabs.Lock()
	defer d.slabs.Unlock()
	d.slabs.idle[b.carved] = append(d.slabs.idle[b.carved], b)
}

func (d *device) Copy(dst, src accel.Span) error {
	if src.Size == 0 {
		return nil
	}
	return d.enqueue("copy", func() Status { return d.MemcpyDtoDAsync(d.use(dst), d.use(src), src.Size, d.stream) })
}
