package partition

import (
	"cmp"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// Rounds orders a program's nests in as few rounds as there can be: each device is given its work, and only then come the
// copies between devices, which wait for that work. So the devices run side by side, and each gets its launches in one batch.
func Rounds(p *nest.Program) {
	needs := dependencies(p.Nests)
	// A round's work has an even turn, and its copies the odd one after.
	turns := map[*nest.Nest]int{}
	for _, n := range p.Nests {
		for _, need := range needs[n] {
			turns[n] = max(turns[n], turns[need])
		}
		if crosses(n) != (turns[n]%2 == 1) {
			turns[n]++
		}
	}
	// Work then waits for the round that needs it, or what each layer makes of its weights would be in memory at once.
	latest := map[*nest.Nest]int{}
	for _, n := range slices.Backward(p.Nests) {
		if turn, needed := latest[n]; needed && !crosses(n) {
			turns[n] = turn - turn%2
		}
		for _, need := range needs[n] {
			if turn, seen := latest[need]; !seen || turns[n] < turn {
				latest[need] = turns[n]
			}
		}
	}
	rank := map[string]int{} // of each device, by its first nest
	for i, n := range slices.Backward(p.Nests) {
		rank[n.Device()] = i
	}
	slices.SortStableFunc(p.Nests, func(a, b *nest.Nest) int {
		if turns[a] != turns[b] || crosses(a) {
			return cmp.Compare(turns[a], turns[b])
		}
		return cmp.Compare(rank[a.Device()], rank[b.Device()])
	})
}

// crosses reports whether n is a copy from one device to another, or a collective.
func crosses(n *nest.Nest) bool {
	return n.Kind == nest.Copy && (n.Collective != 0 || n.Stores[0].Value.Buffer.Device != n.Device())
}

// dependencies lists for each nest the latest before it to write each buffer that it reads or writes,
// and for a collective the one before.
func dependencies(nests []*nest.Nest) map[*nest.Nest][]*nest.Nest {
	needs, writer := map[*nest.Nest][]*nest.Nest{}, map[*nest.Buffer]*nest.Nest{}
	var collective []*nest.Nest // the latest
	for _, n := range nests {
		if n.Collective != 0 {
			needs[n], collective = collective, []*nest.Nest{n}
		}
		for _, access := range n.Accesses() {
			if w := writer[access.Buffer]; w != nil {
				needs[n] = append(needs[n], w)
			}
		}
		for _, place := range n.Places() {
			writer[place.Buffer] = n
		}
	}
	return needs
}
