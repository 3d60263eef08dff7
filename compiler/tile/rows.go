package tile

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

const (
	maxRowNests     = 12        // in one kernel
	maxLoneRowSteps = 2048      // of a nest in one row, if the rows are too few for all the cores
	maxRowBytes     = 128 << 10 // of all that a kernel writes for one row
)

// Group gathers nests into kernels. Nests around a reduction over rows, as in a softmax or a layer
// norm, share a kernel that takes one row through all of them while it is in the cache.
func Group(p *nest.Program, target func(device string) ir.Target) {
	writer, writes := map[*nest.Buffer]int{}, map[*nest.Buffer]int{}
	slabs := map[*nest.Slab][]*nest.Nest{}
	for _, n := range p.Nests {
		for _, place := range n.Places() {
			writes[place.Buffer]++
		}
		slabs[n.Slab] = append(slabs[n.Slab], n)
	}
	// Only the last of a slab's nests has readers outside the slab, so the others can wait for it.
	var order []*nest.Nest
	for _, n := range p.Nests {
		if members := slabs[n.Slab]; n.Slab == nil {
			order = append(order, n)
		} else if n == members[len(members)-1] {
			order = append(order, members...)
		}
	}
	readers := map[*nest.Buffer][]*nest.Kernel{}
	for _, n := range order {
		// A nest can move up as far as the latest kernel that it needs.
		at, loads := -1, n.Loads()
		for _, load := range loads {
			if i, ok := writer[load.Buffer]; ok {
				at = max(at, i)
			}
		}
		if last := len(p.Kernels) - 1; n.Slab != nil {
			if at = last; at < 0 || p.Kernels[at].Nests[0].Slab != n.Slab {
				at, p.Kernels = last+1, append(p.Kernels, &nest.Kernel{Rows: nest.Count(n.Row), Local: map[*nest.Buffer]bool{}})
			}
			p.Kernels[at].Nests = append(p.Kernels[at].Nests, n)
		} else if at < 0 || !joinRows(p.Kernels[at], n, writes, target(n.Device())) {
			at, p.Kernels = len(p.Kernels), append(p.Kernels, &nest.Kernel{Nests: []*nest.Nest{n}})
		}
		for _, load := range loads {
			readers[load.Buffer] = append(readers[load.Buffer], p.Kernels[at])
		}
		for _, place := range n.Places() {
			writer[place.Buffer] = at
		}
	}
	for b, at := range writer {
		k := p.Kernels[at]
		if !k.Rows.Is(0) && !b.Visible && !slices.ContainsFunc(readers[b], func(reader *nest.Kernel) bool { return reader != k }) {
			k.Local[b] = true
		}
	}
}

// joinRows adds n to a kernel if all their nests can run one row at a time.
func joinRows(k *nest.Kernel, n *nest.Nest, writes map[*nest.Buffer]int, target ir.Target) bool {
	nests, rows := append(slices.Clone(k.Nests), n), k.Rows
	newcomers := nests[len(k.Nests):]
	first := slices.IndexFunc(nests, reducesRows)
	if first < 0 || nests[0].Slab != nil { // slabs may overlap, so they are not equal shares of their results
		return false
	}
	leader := nests[first].Plan
	if rows.Is(0) {
		rows, newcomers = nest.Count(nests[first].Axes), nests
	}
	written, bytes := map[*nest.Buffer]bool{}, size.Of(0)
	for _, m := range nests {
		for _, place := range m.Places() {
			share, equal := place.Buffer.Size().Over(rows)
			if m.Kind != nest.Map || m.Part != nil || m.Crossed != nil || m.Device() != n.Device() || writes[place.Buffer] > 1 || !equal {
				return false
			}
			written[place.Buffer], bytes = true, bytes.Add(share.Times(place.DType.Size()))
		}
	}
	if len(nests) > maxRowNests || bytes.Typical() > maxRowBytes || bytes.Most() > 8*maxRowBytes || target.Threads > 0 && !fitsGroup(nests, leader, bytes.Most(), target) {
		return false
	}
	plans := make([]nest.Plan, len(newcomers))
	for i, m := range newcomers {
		if typical := rows.Typical(); typical < nest.WantedTasks && nest.Steps(m.Outer).Mul(nest.Steps(m.Inner.Loops)).Typical() > typical*maxLoneRowSteps {
			return false // a few rows would leave cores idle on work that is worth sharing, as a matrix times a vector is
		}
		var ok bool
		if plans[i], ok = peel(m, rows); !ok || slices.ContainsFunc(m.Accesses(), func(a *nest.Value) bool {
			return written[a.Buffer] && !a.StaysInRow(plans[i].Row)
		}) {
			return false
		}
	}
	for i, m := range newcomers {
		if m.Plan = plans[i]; target.Threads > 0 {
			joinTeam(m, leader)
		}
	}
	k.Nests, k.Rows, k.Local = nests, rows, map[*nest.Buffer]bool{}
	return true
}

// reducesRows reports whether n runs its vectors along what it reduces.
func reducesRows(n *nest.Nest) bool {
	return slices.ContainsFunc(n.Inner.Loops, func(l nest.Loop) bool { return l.Lanes > 1 || l.ByTeam })
}

// peel returns the plan of n with its outermost variables, which must have rows combinations, taken out of its loops.
func peel(n *nest.Nest, rows size.Size) (plan nest.Plan, ok bool) {
	plan = n.Plan
	plan.Outer = slices.Clone(n.Outer)
	for nest.Typical(plan.Row) < rows.Typical() && len(plan.Outer) > 0 {
		first := &plan.Outer[0]
		plan.Row, first.Vars = append(plan.Row, first.Vars[0]), first.Vars[1:]
		if first.Lanes > first.Size().Least() && len(n.Over) > 0 {
			return plan, false // it would lose its vectors
		}
		for first.Lanes > max(first.Size().Least(), 1) || n.Threads > 0 && !first.Size().IsMultipleOf(first.Lanes) {
			first.Lanes /= 2
		}
		if len(first.Vars) == 0 {
			plan.Outer = plan.Outer[1:]
		}
	}
	return plan, nest.Count(plan.Row).Equal(rows)
}
