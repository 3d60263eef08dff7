package partition

import (
	"cmp"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// Rounds orders a program's nests in as few rounds as there can be: each device is given its work, and only then come the
// copies between devices, which wait for that work. So the devices run side by side, and each gets its launches in one batch.
//
//	a on 0; copy a to 1; b on 1; copy b to 0     becomes     a on 0; b on 1; copy a to 1; copy b to 0
func Rounds(p *nest.Program) {
	needs := dependencies(p.Nests)
	// A round's work has an even phase, and its copies the odd one after.
	phases := map[*nest.Nest]int{}
	for _, n := range p.Nests {
		for _, need := range needs[n] {
			phases[n] = max(phases[n], phases[need])
		}
		if crosses(n) != (phases[n]%2 == 1) {
			phases[n]++
		}
	}
	// Work then waits for the round that needs it, or what each layer makes of its weights would be in memory at once.
	latest := map[*nest.Nest]int{}
	for _, n := range slices.Backward(p.Nests) {
		if phase, needed := latest[n]; needed && !crosses(n) {
			phases[n] = phase - phase%2
		}
		for _, need := range needs[n] {
			if phase, seen := latest[need]; !seen || phases[n] < phase {
				latest[need] = phases[n]
			}
		}
	}
	rank := map[string]int{} // of each device, by its first nest
	for i, n := range slices.Backward(p.Nests) {
		rank[n.Device()] = i
	}
	slices.SortStableFunc(p.Nests, func(a, b *nest.Nest) int {
		if phases[a] != phases[b] || crosses(a) {
			return cmp.Compare(phases[a], phases[b])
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
