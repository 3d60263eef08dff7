package tile

import (
	"math/bits"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

const (
	groupThreads   = 256
	wantedThreads  = 1 << 16 // to fill a GPU
	minThreadSteps = 16      // the least of a sum that is worth a part of its own
	coalescedBytes = 128     // what neighbouring threads fetch together
)

func ceilPowerOfTwo(n int) int { return 1 << bits.Len(uint(n-1)) }

// planThreads is planLoops for a GPU. The loop that would be a CPU's vector goes to neighbouring threads, so that
// their accesses coalesce. If the totals run along that loop, a team of threads shares each; otherwise one thread does it all.
func (t tiler) planThreads(v *view) (parts int) {
	wide := t
	wide.target.VectorBytes = coalescedBytes
	wide.planLoops(v)

	inner, along := v.Inner.Loops, reducesRows(v.Nest)
	v.Chains = 0 // a thread takes one vector at a step
	for _, loops := range [][]nest.Loop{v.Outer, inner} {
		for i, l := range loops {
			l.Lanes, l.Vectors = min(l.Lanes, t.lanes(slices.Concat(v.body, v.tail), l)), 1
			for !l.Size().IsMultipleOf(l.Lanes) {
				l.Lanes /= 2
			}
			loops[i] = l
		}
	}
	v.Team = 1
	if along {
		shared := flatten(inner)
		v.Team = min(ceilPowerOfTwo(nest.CeilDiv(shared.Steps().Typical(), 2)), groupThreads, t.target.Threads)
		v.Team = t.Search.Vary(v.Team, 1, min(ceilPowerOfTwo(shared.Steps().Typical()), groupThreads, t.target.Threads))
		inner = []nest.Loop{byTeam(shared, v.Team)}
	}
	threads := nest.Steps(v.Outer).Typical() * v.Team
	parts = 1
	if v.Kind == nest.Map && len(v.totals) > 0 {
		parts = max(1, min(wantedThreads/threads, nest.Steps(inner).Typical()/minThreadSteps))
		parts = t.Search.Vary(parts, 1, max(1, nest.Steps(inner).Typical()/4))
	}
	v.Inner = nest.NewBlocks(inner, min(blockSteps, nest.CeilDiv(nest.Steps(inner).Typical(), parts)))
	parts = min(parts, v.Inner.Count().Typical())
	v.Threads = max(v.Team, min(ceilPowerOfTwo(threads*parts), t.Search.Either(groupThreads, 32, 64, 128), t.target.Threads))
	return parts
}

// flatten returns nested loops as one, with the lanes of the innermost, which divide its size.
func flatten(loops []nest.Loop) nest.Loop {
	flat := nest.NewLoop(nest.VarsOf(loops...)...)
	if len(loops) > 0 {
		flat.Lanes = loops[len(loops)-1].Lanes
	}
	return flat
}

func byTeam(l nest.Loop, team int) nest.Loop {
	l.Vectors, l.ByTeam = team, true
	return l
}

// fitsGroup reports whether the teams of a group can each take a row, of the given bytes, through the nests.
func fitsGroup(nests []*nest.Nest, leader nest.Plan, bytes int, target ir.Target) bool {
	buffers := map[*nest.Buffer]bool{}
	for _, n := range nests {
		if reducesRows(n) && n.Team != leader.Team {
			return false
		}
		for _, access := range append(n.Loads(), n.Places()...) {
			buffers[access.Buffer] = true
		}
	}
	return len(buffers) <= nest.MaxBuffers && bytes*leader.Threads/leader.Team <= target.SharedBytes/2
}

// joinTeam makes a nest that has been peeled work with the team of its kernel's leader.
func joinTeam(n *nest.Nest, leader nest.Plan) {
	if n.Team, n.Threads = leader.Team, leader.Threads; !reducesRows(n) {
		n.Outer = []nest.Loop{byTeam(flatten(n.Outer), n.Team)}
	}
}

// planMerges replaces a Sort by a pass for each doubling of the sorted runs.
func (t tiler) planMerges(n *nest.Nest) {
	along, store := n.Over[0], n.Stores[0]
	axes := append(slices.Clone(n.Axes), along)
	order := t.Position(graph.Int64, along.Expr())
	for run := 1; run < along.Size.Most(); run *= 2 {
		place := store.Place
		if 2*run < along.Size.Most() {
			place = t.newBuffer(n, graph.Int64, axes)
		}
		// A pass is given the order so far, and the key at each place in that order.
		key := t.With(along, t.Index(order, along.Size)).Value(store.Value)
		pass := &nest.Nest{Kind: nest.Merge, Axes: axes, Stores: []nest.Store{{Place: place, Value: t.Compute(graph.ArgSort, graph.Int64, order, key)}}}
		pass.Run = run
		t.planThreads(newView(pass))
		t.Nests, order = append(t.Nests, pass), place
	}
}
