package schedule

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// limitUnread passes limits back from readers to writers: a nest may stop where all that read its results do.
// What lies beyond is then never written, and only a reader that runs further than it needs will see it.
func limitUnread(p *nest.Program) {
	readers, writers := p.Users()
	ranks := map[*nest.Nest]int{}
	for rank, n := range p.Nests {
		ranks[n] = rank
	}
	isReady := func(end *nest.Value, rank int) bool {
		ready := true
		nest.Walk([]*nest.Value{end}, true, func(v *nest.Value) {
			ready = ready && !slices.ContainsFunc(writers[v.Buffer], func(writer *nest.Nest) bool { return ranks[writer] >= rank })
		})
		return ready
	}
	idle := map[*nest.Nest]bool{}
	for rank, n := range slices.Backward(p.Nests) {
		for _, v := range n.Axes {
			if n.Kind != nest.Map || n.LimitOf(v) != nil {
				continue
			}
			if end := readUpTo(n, v, readers); end != nil && isReady(end, rank) {
				n.Limits = append(n.Limits, nest.Limit{Var: v, End: end})
				idle[n] = idle[n] || rank+1 < len(p.Nests) && overwrites(p.Nests[rank+1], n)
			}
		}
	}
	p.Nests = slices.DeleteFunc(p.Nests, func(n *nest.Nest) bool { return idle[n] })
}

// readUpTo returns the value of an axis from which on nothing needs the results of n, or nil.
func readUpTo(n *nest.Nest, v *index.Var, readers nest.Users) (end *nest.Value) {
	for _, place := range n.Places() {
		axis := slices.IndexFunc(place.At, v.Expr().Equal)
		if axis < 0 || place.Buffer.Visible {
			return nil
		}
		for _, reader := range readers[place.Buffer] {
			for _, load := range reader.Values(nest.Load) {
				if load.Buffer != place.Buffer {
					continue
				}
				i := slices.IndexFunc(reader.Limits, func(l nest.Limit) bool { return len(l.End.Deps) == 0 && load.At[axis].Equal(l.Var.Expr()) })
				if i < 0 || end != nil && end != reader.Limits[i].End {
					return nil
				}
				end = reader.Limits[i].End
			}
		}
	}
	return end
}

// overwrites reports whether a nest stores all that a filler before it does.
func overwrites(n, filler *nest.Nest) bool {
	return slices.Equal(n.Places(), filler.Places()) && !slices.ContainsFunc(n.Limits, func(l nest.Limit) bool {
		return slices.Contains(n.Axes, l.Var) && filler.LimitOf(l.Var) != l.End
	})
}
