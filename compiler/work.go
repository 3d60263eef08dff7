package compiler

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// Work is what a step has to do, for a profile.
type Work struct {
	Site  graph.Site // of the op with the most of it
	Flops int        // elementwise ops on floats, of which an exp is one and a multiply-add two
	Bytes int        // of memory that it touches, each counted once
}

// plus returns the work with another done so many times.
func (w Work) plus(other Work, times int) Work {
	return Work{w.Site, w.Flops + times*other.Flops, w.Bytes + times*other.Bytes}
}

func workOf(k *loop.Tree, params []*nest.Buffer) (w Work) {
	touched, most := map[*nest.Buffer]int{}, -1
	for _, n := range k.Nests {
		flops := flopsOf(n, k.Splits)
		if w.Flops += flops; flops > most && n.Node != nil {
			most, w.Site = flops, n.Node.Site()
		}
		for _, access := range slices.Concat(n.Loads(), n.Places()) {
			touched[access.Buffer] += nest.Typical(access.Deps) * access.Span()
		}
	}
	for _, b := range params {
		w.Bytes += min(touched[b], b.Size().Typical()) * b.DType.Size()
	}
	return w
}

// flopsOf counts neither the work that a mask or a length saves, nor what a tile at an edge does twice.
func flopsOf(n *nest.Nest, splits int) (flops int) {
	if n.Kind == nest.Streaming {
		return 2 * n.StreamedProducts()
	}
	count := func(roots []*nest.Value, times int) {
		nest.Walk(roots, false, func(v *nest.Value) {
			if v.Kind == nest.Compute && v.DType.IsFloat() && !slices.Contains([]graph.Op{graph.Const, graph.Cast, graph.Bitcast, graph.Where}, v.Op) {
				flops += times
			}
			if v.Kind == nest.Compute {
				flops += times * map[graph.Op]int{graph.Dot: 8, graph.PairMul: 2}[v.Op]
			}
		})
	}
	results, terms := nest.Typical(n.Axes), nest.Typical(n.Axes)*nest.Typical(n.Over)/splits
	if n.Kind == nest.Serial {
		results = terms
	}
	for _, term := range n.Terms() {
		if term.DType.IsFloat() {
			flops += terms
		}
	}
	count(n.Terms(), terms)
	count(n.Roots(), results)
	return flops
}
