package tile

import (
	"math/bits"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

const (
	minSortedSteps = 256  // a shorter scatter is done before the passes of a sort have been launched
	maxSortedLists = 1024 // so many lists of indices are parallel enough
)

// spreadScatter lets a GPU take a long scatter's indices side by side. It adds nests that sort them, and has one thread
// go through each run of equal ones. The sort is stable, so each result still meets its values in their order.
func (p planner) spreadScatter(n *nest.Nest) {
	place := n.Stores[0].Place
	if len(n.Stores) > 1 || len(place.Data) != 1 || nest.Typical(n.Over) < minSortedSteps {
		return
	}
	along, target, valid := n.Over[0], place.Data[0], place.Args[0]
	key := p.Compute(graph.Where, graph.Int64, valid, target.Def.(*nest.Value), p.long(-1))
	lists := slices.DeleteFunc(slices.Clone(n.Axes), func(axis *index.Var) bool { return !key.Mentions(axis) })
	if nest.Typical(lists) > maxSortedLists {
		return
	}
	axes := append(slices.Clone(lists), along)
	order, length := p.NewArray(graph.Int64, n.Device(), axes), p.NewArray(graph.Int64, n.Device(), axes)
	p.plan(&nest.Nest{Kind: nest.Sort, Axes: lists, Over: n.Over, Stores: []nest.Store{{Place: order, Value: key}}})
	sorted := p.With(along, p.Index(order, along.Size)).Value(key)
	p.plan(&nest.Nest{Axes: axes, Stores: []nest.Store{{Place: length, Value: p.runLength(sorted, along)}}})

	step := index.Over(along.Size)
	n.Rewrite(p.With(along, p.Index(p.With(along, along.Expr().Add(step.Expr()).Min(along.Size.Plus(-1))).Value(order), along.Size)))
	inRun := p.Compute(graph.Less, graph.Bool, p.Position(graph.Int64, step.Expr()), length)
	before, masked := n.Stores[0].Place, *n.Stores[0].Place
	masked.Args = []*nest.Value{inRun} // indices out of range are in no run
	n.Rewrite(p.Replacing(before, p.Make(masked)))
	n.Axes, n.Over, n.Limits = slices.Insert(slices.Clone(n.Axes), 0, along), []*index.Var{step}, []nest.Limit{{Var: step, End: length}}
}

// runLength returns how long the run of equal keys is that starts at a place among sorted ones. It is 0 within a run, and for a key of -1.
func (p planner) runLength(key *nest.Value, along *index.Var) *nest.Value {
	op := func(op graph.Op, args ...*nest.Value) *nest.Value { return p.Compute(op, graph.Int64, args...) }
	equal := func(x, y *nest.Value) *nest.Value { return p.Compute(graph.Equal, graph.Bool, x, y) }
	sameAt := func(place *nest.Value) *nest.Value {
		return equal(key, p.With(along, p.Index(place, along.Size)).Value(key))
	}
	first := p.Position(graph.Int64, along.Expr())
	last := first
	for leap := 1 << (bits.Len(uint(along.Size.Most()-1)) - 1); leap > 0; leap /= 2 {
		further := op(graph.Min, op(graph.Add, last, p.long(leap)), p.Size(along.Size.Plus(-1)))
		last = op(graph.Where, sameAt(further), further, last)
	}
	previous := op(graph.Sub, first, p.long(1))
	within := p.Compute(graph.And, graph.Bool, p.Compute(graph.Less, graph.Bool, p.long(0), first), sameAt(op(graph.Max, previous, p.long(0))))
	return op(graph.Where, p.Compute(graph.Or, graph.Bool, within, equal(key, p.long(-1))), p.long(0), op(graph.Sub, last, previous))
}

func (p planner) long(x int) *nest.Value { return p.Const(graph.Int64, uint64(x)) }
