package graph

import (
	"math/bits"
	"unsafe"
)

// A Numbering gives nodes numbers. Walks of a graph are much of what an eager step costs, and this takes a third of a map's time.
// It does not keep its nodes alive, so the caller must. Its zero value is empty.
type Numbering struct {
	slots []numbered // a power of two, at most half of which are in use
	other []numbered // the large table while a small one serves, and the reverse
	count int
	era   uint32 // a slot of another is free
}

// nearSlots is the largest table that stays in the cache.
const nearSlots = 4096

type numbered struct {
	address uintptr
	number  int32
	era     uint32
}

// slot returns the place of an address, or the free one at which the search ends.
func (m *Numbering) slot(address uintptr) *numbered {
	// Nodes that were made together lie together, and so get slots in one line of the cache.
	const group, apart = 10, 7 // bits: of the addresses of a group, and of the least distance between two nodes
	start := uint64(address>>group) * 0x9e3779b97f4a7c15 >> bits.LeadingZeros64(uint64(len(m.slots)-1))
	for i := start + uint64(address>>apart)&(1<<(group-apart)-1); ; i++ {
		if s := &m.slots[i&uint64(len(m.slots)-1)]; s.era != m.era || s.address == address {
			return s
		}
	}
}

// Of returns the number of n, and whether it has one.
func (m *Numbering) Of(n *Node) (number int, ok bool) {
	if m.count == 0 {
		return 0, false
	}
	if s := m.slot(uintptr(unsafe.Pointer(n))); s.era == m.era {
		return int(s.number), true
	}
	return 0, false
}

// Set gives n a number, and reports whether it had none.
func (m *Numbering) Set(n *Node, number int) (isNew bool) {
	if 2*m.count >= len(m.slots) {
		m.grow()
	}
	s := m.slot(uintptr(unsafe.Pointer(n)))
	if isNew = s.era != m.era; isNew {
		m.count++
	}
	*s = numbered{uintptr(unsafe.Pointer(n)), int32(number), m.era}
	return isNew
}

func (m *Numbering) grow() {
	old := m.slots
	if m.era = max(m.era, 1); len(m.other) > len(old) {
		m.slots, m.other = m.other, old
	} else if m.slots = make([]numbered, max(64, 4*len(old))); len(old) == nearSlots {
		m.other = old
	}
	for _, s := range old {
		if s.era == m.era {
			*m.slot(s.address) = s
		}
	}
}

// Reset empties m, and keeps its memory.
func (m *Numbering) Reset() {
	if m.count, m.era = 0, m.era+1; m.era == 0 {
		*m = Numbering{}
	} else if len(m.slots) > nearSlots {
		m.slots, m.other = m.other, m.slots
	}
}
