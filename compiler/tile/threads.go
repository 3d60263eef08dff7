package tile

import (
	"math/bits"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

const (
	groupThreads   = 256
	wantedThreads  = 1 << 16 // to fill a GPU
	minThreadSteps = 16      // the least of a sum that is worth a split of its own
	coalescedBytes = 128     // what neighbouring threads fetch together
)

func ceilPowerOfTwo(n int) int { return 1 << bits.Len(uint(n-1)) }

// planThreads plans any nest for a GPU. The loop that would be a CPU's vector goes to neighbouring threads, so that
// their accesses coalesce. If the totals run along that loop, a team of threads shares each; otherwise one thread does it all.
func (p planner) planThreads(n *nest.Nest) bool {
	if n.Kind == nest.Serial {
		p.spreadScatter(n)
	}
	p.addThreads(p.linear(n))
	return true
}

func (p planner) addThreads(v *view) {
	o := p.chooseThreads(v)
	threads, terms, splits := stepsOf(o.outer)*o.team, stepsOf(o.inner), 1
	if v.Kind == nest.Map && len(v.totals) > 0 {
		splits = p.search.Vary(max(1, min(wantedThreads/threads, terms/minThreadSteps)), 1, max(1, terms/4))
	}
	o.block = min(blockSteps, ceilDiv(terms, splits))

	t := loop.New(p.Table, v.Nest)
	steps, blocks := o.apply(t)
	if blocks != nil {
		splits = min(splits, blocks.Size.Typical())
	}
	o.threads = max(o.team, min(ceilPowerOfTwo(threads*splits), p.search.Either(groupThreads, 32, 64, 128), p.target.Threads))
	steps, rest := p.splitSum(t, o, steps, blocks, splits)
	t.SkipUnused()
	o.inTeams(t, t.Fuse(steps...))
	p.addThen(t, rest)
}

// chooseThreads is chooseOrder for vectors as wide as what neighbouring threads fetch together. A thread takes one aligned vector at a step.
func (p planner) chooseThreads(v *view) *order {
	wide := p
	wide.target.VectorBytes = coalescedBytes
	o := wide.chooseOrder(v)
	along := o.reducesRows()
	for _, strips := range [][]strip{o.outer, o.inner} {
		for i, s := range strips {
			s.lanes, s.vectors = min(s.lanes, p.lanes(slices.Concat(v.body, v.epilogue), s)), 1
			for !s.size().IsMultipleOf(s.lanes) {
				s.lanes /= 2
			}
			strips[i] = s
		}
	}
	if o.team, o.accumulators = 1, 0; along {
		steps, most := byTeam(o.inner, 1)[0].steps().Typical(), min(groupThreads, p.target.Threads)
		o.team = p.search.Vary(min(ceilPowerOfTwo(ceilDiv(steps, 2)), most), 1, min(ceilPowerOfTwo(steps), most))
		o.inner = byTeam(o.inner, o.team)
	}
	return o
}

// byTeam returns nested strips as one that a team shares. It has the lanes of the innermost, which divide its size.
func byTeam(strips []strip, team int) []strip {
	if len(strips) == 0 {
		return nil
	}
	return []strip{{vars: varsOf(strips...), vectors: team, lanes: strips[len(strips)-1].lanes, byTeam: true}}
}

// inTeams gives each step of a tree's outermost loop a team, and as many teams to a group as it has room for.
func (o *order) inTeams(t *loop.Tree, items *index.Var) {
	teams := o.threads / o.team
	if o.team == 1 && len(t.Nests) == 1 {
		t.Parallelize(o.threads, t.Tile(items, teams))
		t.Thread(items)
		return
	}
	// A team with nothing to do repeats the last item, since the others need it at their barriers.
	loops := t.Split(items, teams, 1)
	t.Parallelize(o.threads, loops[0])
	t.Thread(loops[1])
}

// fitsGroup reports whether the teams of a group can each take a row, of the given bytes, through the nests.
func fitsGroup(members []*order, leader *order, bytes int, target ir.Target) bool {
	buffers := map[*nest.Buffer]bool{}
	for _, m := range members {
		if m.reducesRows() && m.team != leader.team {
			return false
		}
		for _, access := range append(m.Loads(), m.Places()...) {
			buffers[access.Buffer] = true
		}
	}
	return len(buffers) <= nest.MaxBuffers && bytes*leader.threads/leader.team <= min(target.SharedBytes, 48<<10)/2
}

// planMerges replaces a Sort by a pass for each doubling of the sorted runs.
func (p planner) planMerges(n *nest.Nest) bool {
	if n.Kind != nest.Sort {
		return false
	}
	along, store := n.Over[0], n.Stores[0]
	axes := append(slices.Clone(n.Axes), along)
	order := p.Position(graph.Int64, along.Expr())
	for run := 1; run < along.Size.Most(); run *= 2 {
		place := store.Place
		if 2*run < along.Size.Most() {
			place = p.NewArray(graph.Int64, n.Device(), axes)
		}
		// A pass is given the order so far, and the key at each place in that order.
		key := p.With(along, p.Index(order, along.Size)).Value(store.Value)
		p.addThreads(newView(&nest.Nest{Kind: nest.Merge, Run: run, Axes: axes, Stores: []nest.Store{{Place: place, Value: p.Compute(graph.ArgSort, graph.Int64, order, key)}}}))
		order = place
	}
	return true
}
