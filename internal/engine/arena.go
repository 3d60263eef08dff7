package engine

import (
	"cmp"
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/accel"
)

// An arena is a block in which a run keeps scalars and intermediates. A device has one, unless that would pass its largest.
type arena struct {
	device  *device
	scalars []int // the inputs that come first in it, in eight bytes each
	bytes   int
}

const (
	scalarBytes = 8
	alignment   = 64
)

func aligned(bytes int) int { return (bytes + alignment - 1) / alignment * alignment }

// layOut places the scalars and intermediates in arenas, where those that are not needed at the same time share memory.
func (p *plan) layOut() {
	for b := range p.inputs {
		if p.slots[b].scalar {
			a := p.place(nil, &p.slots[b])
			p.slots[b].offset, a.scalars = a.bytes, append(a.scalars, b)
			a.bytes += scalarBytes
		}
	}

	lastUse := p.lastUses()
	var live []int // by offset
	for i, s := range p.steps {
		live = slices.DeleteFunc(live, func(b int) bool { return lastUse[b] < i })
		for _, b := range s.args {
			if b < p.inputs+p.outputs || p.slots[b].arena >= 0 || p.recipes[b] != nil {
				continue
			}
			slot := &p.slots[b]
			a := p.place(live, slot)
			a.bytes, live = max(a.bytes, slot.offset+slot.bytes), append(live, b)
			slices.SortFunc(live, func(x, y int) int { return cmp.Compare(p.slots[x].offset, p.slots[y].offset) })
		}
	}
}

// place gives a slot an offset beside the live buffers, in the first arena of its device that can grow to hold it, and returns that.
func (p *plan) place(live []int, slot *planSlot) *arena {
	for i := range p.arenas {
		if a := &p.arenas[i]; a.device == slot.device {
			slot.arena = i
			slot.offset = p.findGap(live, slot, aligned(scalarBytes*len(a.scalars)))
			if blockSize(slot.offset+slot.bytes) <= a.device.maxBlock() {
				return a
			}
		}
	}
	slot.arena, slot.offset, p.arenas = len(p.arenas), 0, append(p.arenas, arena{device: slot.device})
	return &p.arenas[slot.arena]
}

func (d *device) maxBlock() int {
	if limited, ok := d.Device.(accel.Limited); ok {
		return limited.MaxBlock()
	}
	return math.MaxInt
}

// findGap returns the offset of the tightest gap between live buffers that a new one fits, or else their end.
func (p *plan) findGap(live []int, slot *planSlot, start int) int {
	best, tightest := -1, 0
	for _, b := range live {
		if other := p.slots[b]; other.arena == slot.arena {
			if gap := other.offset - start; gap >= slot.bytes && (best < 0 || gap < tightest) {
				best, tightest = start, gap
			}
			start = max(start, aligned(other.offset+other.bytes)) // an empty buffer may lie at the start of another
		}
	}
	if best < 0 {
		return start
	}
	return best
}
