package loop

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// outermostSum returns the stage's Sum, whose whole body must be the loop over v.
func (t *Tree) outermostSum(change string, v *index.Var) *Node {
	sum := own[Sum](t)
	need(change, sum != nil && t.Stage.Kind != nest.Serial && t.isLoop(v)(sum.Body[0]), "the loop is not the outermost of a sum")
	return sum
}

// SumInBlocks starts fresh totals at each step of a sum's outermost loop, so that a long sum does not lose small terms to a large total.
//
//	sum                 becomes   sum
//	  for block                     for block
//	    for k                         sum
//	      term                          for k
//	                                      term
func (t *Tree) SumInBlocks(v *index.Var) {
	block := t.outermostSum("SumInBlocks", v).Body[0]
	need("SumInBlocks", block.Loop().Kind == Serial, "the blocks are not taken in turn")
	block.wrap(&Sum{})
}

// Interleave has the unrolled steps of a sum take turns with some accumulators, so that they need no more registers than that.
func (t *Tree) Interleave(accumulators int) {
	var innermost *Node
	for _, n := range t.Root.Path(func(n *Node) bool { return n.Stage == t.Stage && Is[Term](n) }) {
		if Is[Sum](n) {
			innermost = n
		}
	}
	need("Interleave", innermost != nil && accumulators > 0, "there is no sum")
	innermost.Op = &Sum{accumulators}
}

// SplitSum shares out the steps of a sum's outermost loop among so many tasks, which is known as split-K. The stage then stores
// partial totals, in a new buffer whose axes are the new loop and then the nest's Axes in the given order.
// It returns that loop, which is the outermost, and the nest that does the rest. With one split, that is only the epilogue.
//
//	for i               becomes   for split                        and the nest
//	  sum                           for i
//	    for k                         sum                          y[i] = f(total over split of partial[split, i])
//	      term                          for k in the split's share
//	  store f(total)                      term
//	                                  store partial[split, i]
func (t *Tree) SplitSum(v *index.Var, splits int, order []*index.Var) (split *index.Var, rest *nest.Nest) {
	f, n := t.outermostSum("SplitSum", v).Body[0].Loop(), t.Stage.Nest
	need("SplitSum", f.isPlain() && len(t.Root.Stages()) == 1, "the loop is not a plain one of a lone stage")
	need("SplitSum", len(order) == len(n.Axes) && !slices.ContainsFunc(n.Axes, func(v *index.Var) bool { return !slices.Contains(order, v) }), "the order is not one of the nest's axes")
	split, rest = index.NewVar(splits), &nest.Nest{Axes: n.Axes, Node: n.Node}
	if splits > 1 {
		if n.Order != nest.AnyOrder {
			need("SplitSum", v.Size.Most() <= splits && splits <= n.Order.Block(), "the order of the sum would change")
		}
		rest.Order = n.Order
		rest.Over, order = []*index.Var{split}, slices.Concat([]*index.Var{split}, order)
		f.From, _ = split.Expr().Scale(v.Size).Div(splits)
		f.To, _ = split.Expr().Plus(1).Scale(v.Size).Div(splits)
		f.Steps, f.IsTile = v.Size.CeilDiv(splits), true
		n.Axes, t.Splits = slices.Concat(rest.Over, n.Axes), splits
	}
	t.Root.wrap(over(split, false))
	n.Stores, rest.Stores = t.spill(func(total *nest.Value) (place, later *nest.Value) {
		if place = t.table.NewArray(total.DType, n.Device(), order); splits == 1 {
			return place, place
		}
		return place, t.table.Total(total.Op, place)
	})
	rest.Limits = t.Stage.axisLimits()
	return split, rest
}

// spill returns stores of the stage's totals to places, and its own stores with other values in place of the totals.
func (t *Tree) spill(to func(total *nest.Value) (place, later *nest.Value)) (totals, rest []nest.Store) {
	rest = (&nest.Rewriter{Table: t.table, Replace: func(v *nest.Value) *nest.Value {
		if v.Kind != nest.Total {
			return v
		}
		place, later := to(v)
		totals = append(totals, nest.Store{Place: place, Value: v})
		return later
	}}).Stores(t.Stage.Stores)
	return totals, rest
}

func (s *Stage) axisLimits() []nest.Limit {
	return slices.DeleteFunc(slices.Clone(s.Limits), func(l nest.Limit) bool { return slices.Contains(s.Over, l.Var) })
}

// resultLoops returns the loops that lie between a node and the stage's Sum.
func (t *Tree) resultLoops(change string, n *Node) []*Node {
	need(change, len(n.Body) == 1 && n.Body[0].Loop() != nil, "the loop has no loops of results inside it")
	band := n.Body[0].band()
	need(change, t.Stage.Kind != nest.Serial && band[len(band)-1].Body[0] == own[Sum](t), "the loops do not lead to a sum")
	return band
}

// CacheWrite puts the totals of each step of a loop in a local buffer, and gives the epilogue loops of its own.
// The tree's methods then change those. It returns a tree whose methods change the loops of the sums.
//
//	for panel           becomes   for panel
//	  for i                         produce totals
//	    sum ...                       for i
//	    store f(total)                  sum ...
//	                                    store totals[i]
//	                                for i
//	                                  store f(totals[i])
func (t *Tree) CacheWrite(v *index.Var) (sums *Tree) {
	at, n, produce := t.At(v), *t.Stage.Nest, &Produce{}
	band, epilogue := t.resultLoops("CacheWrite", at), &nest.Nest{Axes: n.Axes, Limits: t.Stage.axisLimits(), Node: n.Node}
	shape, position := make([]size.Size, len(band)), make([]index.Expr, len(band))
	for i, loop := range band {
		f := loop.Loop()
		need("CacheWrite", !f.Steps.IsOpen() && f.Kind == Serial, "a loop inside has no fixed number of steps")
		shape[i], position[i] = f.Steps, f.Var.Expr().Add(f.From.Times(-1))
	}
	n.Stores, epilogue.Stores = t.spill(func(total *nest.Value) (place, later *nest.Value) {
		b := (&nest.Buffer{DType: total.DType, Shape: shape, Device: n.Device()}).RowMajor()
		place, produce.Local = t.table.Make(nest.Value{Kind: nest.Load, DType: b.DType, Buffer: b, At: position}), append(produce.Local, b)
		return place, place
	})
	producer := t.Stage.with(&n)
	sums = &Tree{Root: producer.node(produce, band[0]), Stage: producer, table: t.table}
	band[0].Walk(func(m *Node) { m.Stage = producer })
	t.Stage.Nest = epilogue
	at.Body = []*Node{sums.Root, t.Stage.copyLoops(band, t.Stage.node(&Store{}))}
	return sums
}

// Accumulate moves a sum's outermost loop outside the loop over some results, which then keep their totals in memory.
// So what one step of it reads is used for all those results while it is in the cache.
//
//	for i               becomes   for i
//	  sum                           store y[i] = 0
//	    for block                 for block
//	      for k                     for i
//	        term                      sum
//	  store y[i] = total                for k
//	                                      term
//	                                  store y[i] = y[i] + total
func (t *Tree) Accumulate(v, outside *index.Var) {
	sum, s := t.outermostSum("Accumulate", v), t.Stage
	path := t.Root.Path(t.isLoop(outside))
	need("Accumulate", len(path) > 1, "there is no such loop")
	parent, block, n, zeros := path[len(path)-2], sum.Body[0], *s.Nest, &nest.Nest{Axes: s.Axes}
	band := t.resultLoops("Accumulate", parent)
	need("Accumulate", block.Loop().Kind == Serial && (block.Loop().Limit == nil || len(block.Loop().Limit.Deps) == 0), "the loop differs from result to result")
	n.Stores = slices.Clone(n.Stores)
	for i, store := range n.Stores {
		total := store.Value
		need("Accumulate", total.Kind == nest.Total, "the sum has an epilogue")
		need("Accumulate", !s.meetsTwice(store.Place), "a result would be added twice")
		zeros.Stores = append(zeros.Stores, nest.Store{Place: store.Place, Value: t.table.Const(total.DType, total.Op.Identity(total.DType))})
		n.Stores[i].Value = t.table.Compute(total.Op, total.DType, store.Place, total)
	}
	first := s.with(zeros)
	parent.Body = []*Node{first.copyLoops(band, first.node(&Store{})), block}
	s.Nest, sum.Body, block.Body = &n, block.Body, band[:1]
}

// accumulates reports whether the stage keeps its totals in memory.
func (t *Tree) accumulates() bool {
	return t.Root.Find(func(n *Node) bool {
		return n.Stage == t.Stage && n.Loop() != nil && n.Loop().Summed && n.Find(Is[Store]) != nil
	}) != nil
}

// SkipUnused leaves out the terms where no result in the registers has a use for its total: where the nest's guard is false, as a
// causal mask is for half of all tiles, or where an axis has passed its limit.
func (t *Tree) SkipUnused() {
	sum, needed := own[Sum](t), t.Stage.Guard
	if sum == nil || t.Stage.Kind == nest.Serial {
		return
	}
	for _, limit := range t.Stage.axisLimits() {
		needed = t.table.Both(needed, t.table.Compute(graph.Less, graph.Bool, t.table.Position(graph.Int64, limit.Var.Expr()), limit.End))
	}
	if needed != nil {
		sum.wrap(&If{needed})
	}
}

// Speculate has each step of a loop run first without the stage's fallbacks, if it has any. So finite data pays one instruction
// for each vector of results.
func (t *Tree) Speculate(v *index.Var) {
	if len(t.Stage.Values(nest.Fallback)) == 0 {
		return
	}
	n := t.At(v)
	first := slices.IndexFunc(n.Body, func(m *Node) bool { return !Is[Produce](m) })
	attempt := t.Stage.node(&Speculate{}, n.Body[first:]...)
	need("Speculate", !t.Stage.inPlace() && len(attempt.Stages()) == 1, "the loop has work that cannot be done twice, or no results")
	n.Body = append(n.Body[:first:first], attempt)
}
