package schedule

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// maxHoisted is the most bytes of an intermediate that may live long for nothing, as the factors of an optimizer do.
const maxHoisted = 4 << 10

// Hoist moves each nest that stores only outputs or small buffers up to the last one that it needs, so that the intermediates which it reads
// are still in the cache, and die sooner. It stays after all else that reads a replaced input, which it may then overwrite.
//
//	dx2; dx1; dw1; dw2     becomes     dx2; dw2; dx1; dw1
func Hoist(p *nest.Program, replaced map[*nest.Buffer]bool) {
	if slices.ContainsFunc(p.Nests, func(n *nest.Nest) bool { return n.Collective != 0 }) {
		return // the engine orders the work around those
	}
	writes, place := map[*nest.Buffer]int{}, map[*nest.Nest]int{}
	for _, n := range p.Nests {
		for _, s := range n.Stores {
			writes[s.Place.Buffer]++
		}
	}
	after := map[*nest.Buffer]int{} // the place of the last nest so far that one which reads the buffer must follow
	for i, n := range p.Nests {
		loads := n.Loads()
		takesRoom := func(s nest.Store) bool {
			b := s.Place.Buffer
			return writes[b] > 1 || !b.Visible && b.Bytes().Typical() > maxHoisted
		}
		isLate := slices.ContainsFunc(n.Stores, func(s nest.Store) bool { return s.Place.Buffer.Bytes().Typical() > maxHoisted }) &&
			!slices.ContainsFunc(loads, func(load *nest.Value) bool { return !load.Buffer.Visible }) // it frees nothing, and might come before a check
		if place[n] = i; n.IsKernel() && !isLate && !slices.ContainsFunc(n.Stores, takesRoom) {
			place[n] = 0
			for _, load := range loads {
				place[n] = max(place[n], after[load.Buffer])
			}
		}
		for _, s := range n.Stores {
			after[s.Place.Buffer] = place[n]
		}
		for _, load := range loads {
			if replaced[load.Buffer] {
				after[load.Buffer] = max(after[load.Buffer], place[n])
			}
		}
	}
	slices.SortStableFunc(p.Nests, func(a, b *nest.Nest) int { return place[a] - place[b] })
}
