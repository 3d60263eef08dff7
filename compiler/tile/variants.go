package tile

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// The ways to plan in this file are taken only by a search.

// reordered returns independent loops as they are, or with one of them moved outermost.
func (p planner) reordered(loops []strip) []strip {
	if p.search == nil || len(loops) < 2 {
		return loops
	}
	i := p.search.Either(0, graph.Axes(len(loops))[1:]...)
	return slices.Concat(loops[i:i+1], loops[:i], loops[i+1:])
}

// sourceOf returns where a candidate finds its second factor.
func (p planner) sourceOf(v *view, c candidate) source {
	if p.search == nil || c.b.Kind != nest.Load {
		return c.source
	}
	others := []int{int(packed)}
	if len(c.b.Args) == 0 && isContiguous(c.b, c.columns) {
		others = append(others, int(inPlace))
	}
	if c.canStage(nest.Typical(v.Over)) {
		others = append(others, int(staged))
	}
	return source(p.search.Either(int(c.source), others...))
}

// unroll may give the vector loop of a Map another number of vectors at a step.
func (p planner) unroll(o *order) {
	if p.search == nil || p.target.Threads > 0 || o.Kind != nest.Map || o.transposed != nil {
		return
	}
	for _, loops := range [][]strip{o.outer, o.inner} {
		if last := len(loops) - 1; last >= 0 && loops[last].lanes > 1 {
			l := &loops[last]
			l.vectors = min(p.search.Either(l.vectors, 1, 2, 3, 4, 8), ceilDiv(nest.Typical(l.vars), l.lanes))
		}
	}
}
