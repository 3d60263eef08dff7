package plan

import (
	"cmp"
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/engine/device"
)

// An arena is a block in which a run keeps scalars and intermediates. A device has one, unless that would pass its largest.
type arena struct {
	device  *device.Device
	scalars []int // the inputs that come first in it, in eight bytes each
	bytes   int
}

const (
	scalarBytes = 8
	alignment   = 64
)

func aligned(bytes int) int { return (bytes + alignment - 1) / alignment * alignment }

// layOut places the scalars and intermediates in arenas, where those that are not needed at the same time share memory.
// It places the given inputs and outputs there too, for all of a run.
func (p *Plan) layOut(relayed ...int) {
	for b := range p.inputs {
		if p.slots[b].scalar {
			a := p.place(nil, &p.slots[b])
			p.slots[b].offset, a.scalars = a.bytes, append(a.scalars, b)
			a.bytes += scalarBytes
		}
	}

	lastUse := p.lastUses()
	var live []int // by offset
	add := func(b int) {
		s := &p.slots[b]
		a := p.place(live, s)
		at, _ := slices.BinarySearchFunc(live, s.offset+1, func(other, offset int) int { return cmp.Compare(p.slots[other].offset, offset) })
		a.bytes, live = max(a.bytes, s.offset+s.bytes), slices.Insert(live, at, b)
	}
	for _, b := range relayed {
		add(b)
		lastUse[b] = len(p.steps)
	}
	for i, step := range p.steps {
		live = slices.DeleteFunc(live, func(b int) bool { return lastUse[b] < i })
		for _, b := range step.args {
			if b >= p.inputs+p.outputs && p.slots[b].arena < 0 && p.producers[b] == nil {
				add(b)
			}
		}
	}
}

// place gives a slot an offset beside the live buffers, in the first arena of its device that can grow to hold it, and returns that.
func (p *Plan) place(live []int, s *slot) *arena {
	for i := range p.arenas {
		if a := &p.arenas[i]; a.device == s.device {
			s.arena = i
			s.offset = p.findGap(live, s, aligned(scalarBytes*len(a.scalars)))
			if a.device.Fits(s.offset + s.bytes) {
				return a
			}
		}
	}
	s.arena, s.offset, p.arenas = len(p.arenas), 0, append(p.arenas, arena{device: s.device})
	return &p.arenas[s.arena]
}

// findGap returns the offset of the tightest gap between live buffers that a new one fits, or else their end.
func (p *Plan) findGap(live []int, s *slot, start int) int {
	best, tightest := -1, 0
	for _, b := range live {
		if other := p.slots[b]; other.arena == s.arena {
			if gap := other.offset - start; gap >= s.bytes && (best < 0 || gap < tightest) {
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
