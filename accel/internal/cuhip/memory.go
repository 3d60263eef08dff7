package cuhip

import (
	"slices"
	"sync"

	"github.com/tinyrepl/tinyrepl/accel"
)

// A block is memory on the device.
type block struct {
	address uint64
	slab    *slab // or nil
	carved  int   // its size in that
	used    int   // the last epoch; see order
}

func addressOf(s accel.Span) uint64 { return s.Block.(*block).address + uint64(s.Offset) }

// Each step of a loop needs new blocks for its batch and its loss, until Go's collector has found the old ones. So between the launches
// of graphs, small blocks are cut from slabs, each of which is freed with the last of them. Other blocks are the driver's, whose tools can then watch their ends.
const (
	slabBytes = 4 << 20
	maxCarved = 256 << 10
	alignment = 256 // the driver's
)

type slab struct {
	address uint64
	cut     int // bytes
	taken   int // blocks that are not idle
}

type slabs struct {
	sync.Mutex
	latest *slab            // or nil
	idle   map[int][]*block // by size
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
		b.slab.taken++
		return b, 0
	}
	if status := d.reserve(size); status != 0 {
		return nil, status
	}
	b = &block{address: s.latest.address + uint64(s.latest.cut), slab: s.latest, carved: size}
	s.latest.cut += size
	s.latest.taken++
	return b, 0
}

// reserve sees to it that the latest slab has so many bytes left. The slabs are locked.
func (d *device) reserve(bytes int) Status {
	if d.slabs.latest != nil && d.slabs.latest.cut+bytes <= slabBytes {
		return 0
	}
	var address uint64
	status := d.MemAlloc(&address, slabBytes)
	if status == 0 {
		d.slabs.latest = &slab{address: address}
	}
	return status
}

func (d *device) Free(of accel.Block) {
	b := of.(*block)
	address := b.address
	if b.slab != nil {
		if !d.slabs.put(b) {
			return
		}
		address = b.slab.address
	}
	d.dispose("free memory", func() Status { return d.MemFree(address) })
}

// put takes back a block. If that was the last of its slab, it forgets the slab, which is then to be freed.
func (s *slabs) put(b *block) (wasLast bool) {
	s.Lock()
	defer s.Unlock()
	if b.slab.taken--; b.slab.taken > 0 {
		s.idle[b.carved] = append(s.idle[b.carved], b)
		return false
	}
	for size, blocks := range s.idle {
		s.idle[size] = slices.DeleteFunc(blocks, func(other *block) bool { return other.slab == b.slab })
	}
	if s.latest == b.slab {
		s.latest = nil
	}
	return true
}

func (d *device) Copy(dst, src accel.Span) error {
	if src.Size == 0 {
		return nil
	}
	return d.enqueue("copy", func() Status { return d.MemcpyDtoDAsync(d.use(dst), d.use(src), src.Size, d.stream) })
}
