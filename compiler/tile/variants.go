package tile

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// The ways to plan in this file are taken only by a search.

// reordered returns independent loops as they are, or with one of them moved outermost.
func (t tiler) reordered(loops []nest.Loop) []nest.Loop {
	if t.Search == nil || len(loops) < 2 {
		return loops
	}
	i := t.Search.Either(0, graph.Axes(len(loops))[1:]...)
	return slices.Concat(loops[i:i+1], loops[:i], loops[i+1:])
}

// sourceOf returns where a candidate finds its second factor.
func (t tiler) sourceOf(v *view, c candidate) source {
	if t.Search == nil || c.b.Kind != nest.Load {
		return c.source
	}
	others := []int{int(packed)}
	if len(c.b.Args) == 0 && isContiguous(c.b, c.columns) {
		others = append(others, int(inPlace))
	}
	if c.canStage(nest.Typical(v.Over)) {
		others = append(others, int(staged))
	}
	return source(t.Search.Either(int(c.source), others...))
}

// unroll may give the vector loop of a Map another number of vectors at a step.
func (t tiler) unroll(v *view, outer, inner []nest.Loop) {
	if t.Search == nil || t.target.Threads > 0 || v.Kind != nest.Map || v.Crossed != nil {
		return
	}
	for _, loops := range [][]nest.Loop{outer, inner} {
		if last := len(loops) - 1; last >= 0 && loops[last].Lanes > 1 {
			l := &loops[last]
			l.Vectors = min(t.Search.Either(l.Vectors, 1, 2, 3, 4, 8), nest.CeilDiv(nest.Typical(l.Vars), l.Lanes))
		}
	}
}
