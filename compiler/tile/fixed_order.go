package tile

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// A sum with a fixed [nest.Order] takes one term at a step, so its vectors run across results, as those of a register tile do anyway.

const (
	panelSums     = 4 // that keep a processor busy while each waits for its last multiply-add
	minPanelLanes = 4
	maxPanelBytes = 4 * cacheBytes
	maxPartials   = 1 << 20 // totals of blocks that are worth storing; with more, the results give tasks enough
)

// blocksOfSum cuts the loops of a sum into blocks of at most so many steps, or into those of its fixed order. It returns the loop over them.
func blocksOfSum(t *loop.Tree, terms []*index.Var, steps int) *index.Var {
	if order := t.Stage.Order; order != nest.AnyOrder {
		return t.Tile(terms[0], min(order.Block(), terms[0].Size.Most()))
	}
	return t.Fuse(inBlocks(t, terms, steps)...)
}

// keepingOrder returns among how many tasks to split a sum, given how many are wanted. A fixed order needs one for each block.
func keepingOrder(n *nest.Nest, blocks *index.Var, splits int) int {
	switch most := blocks.Size.Most(); {
	case n.Order == nest.AnyOrder:
		return splits
	case n.Order == nest.FixedProducts && splits > 1 && most <= n.Order.Block() && most*nest.Typical(n.Axes) <= maxPartials:
		return most
	}
	return 1
}

// stopExactly takes off the terms of a fixed order the mask that has become the bound of their loop, if that is the same for every result.
func (p planner) stopExactly(n *nest.Nest) {
	if totals := n.Values(nest.Total); n.Order != nest.AnyOrder && len(totals) == 1 {
		if end := n.LimitOf(n.Over[0]); end != nil && len(end.Deps) == 0 {
			n.Rewrite(p.Replacing(totals[0], p.Total(totals[0].Op, totals[0].Args[0].Args[1])))
		}
	}
}

// addsAlongRows reports whether a nest adds, in a fixed order, terms that lie next to each other. Scalars do that faster than vectors that gather.
func (v *view) addsAlongRows() bool {
	return v.Order == nest.FixedTerms && isAlong(v.body, newStrip(v.over...))
}

// isAlong reports whether all loads among some values have the lanes of a loop as neighbours, or as one element.
func isAlong(values []*nest.Value, l strip) bool {
	return !slices.ContainsFunc(values, func(x *nest.Value) bool { return x.Kind == nest.Load && !isContiguous(x, l) })
}

// planPanels plans, in a fixed order, a product of one row or a few with a matrix whose columns do not lie together, as with the keys of a cache.
// It transposes a panel at a time, and only those within a limit.
//
//	parallel outer..., some panels
//	  for panel
//	    produce copy[k, vector, lane]
//	    for tile
//	      unrolled row, unrolled vector, vector lane
//	        sum over k of x[row, k] * copy[k, vector, lane]
func (p planner) planPanels(n *nest.Nest) bool {
	if n.Kind != nest.Map || n.Order != nest.FixedProducts || p.host != nil {
		return false
	}
	v := p.linear(n)
	matrix, rows, columns := p.panelsOf(v)
	if matrix == nil {
		return false
	}
	outer := without(ordered(v.axes, v.accesses...), varsOf(rows, columns))
	v.layOut(slices.Concat(outer, varsOf(rows, columns)))
	epilogueLanes := min(columns.lanes, p.lanes(v.epilogueWithoutTotal(), columns))

	t := loop.New(p.Table, n)
	t.Reorder(slices.Concat(outer, varsOf(columns, rows))...)
	along, across := t.Split(t.Fuse(columns.vars...), columns.vectors, columns.lanes), t.Split(t.Fuse(rows.vars...), rows.lanes)
	panel, vector, lane, tile, row := along[0], along[1], along[2], across[0], across[1]
	steps := append(outer, panel)
	t.Reorder(slices.Concat(steps, []*index.Var{tile, row, vector, lane})...)
	own := p.within(varying(steps...)...)
	own.plan(t.Pack(matrix, varying(slices.Concat(steps, v.over, along[1:])...)...))

	sums := t
	if blocks := blocksOfSum(t, v.over, blockSteps); !blocks.Size.Is(1) {
		t.SumInBlocks(blocks)
	}
	if epilogueLanes < columns.lanes || nest.CostOf(v.Roots()...) > maxUnrolledEpilogue {
		sums = t.CacheWrite(tile)
		t.Vectorize(t.Split(lane, epilogueLanes)[1])
	}
	sums.Vectorize(lane)
	sums.Unroll(row)
	sums.Unroll(vector)
	prefetchNextColumns(t, matrix, panel, v.over[0], columns)
	t.Speculate(tile)
	tasks := inBlocks(t, steps, max(nest.Typical(steps)/wantedTasks, 1))
	computeLocally(t, panel, own.host.trees[0], own.host.loops)
	t.Parallelize(0, tasks...)
	t.Name = nameOf("panels", n)
	p.add(t)
	return true
}

// prefetchNextColumns asks, during the sums of a panel, for the next one, if that lies in one piece.
func prefetchNextColumns(t *loop.Tree, matrix *nest.Value, panel, k *index.Var, columns strip) {
	width := columns.vectors * columns.lanes
	for _, load := range loadsOf(matrix) {
		if len(load.Data) > 0 || k.Size.IsOpen() || !hasStride(load.Address(), newStrip(append(slices.Clip(columns.vars), k)...), 1) {
			continue
		}
		first := load.Address().Subst(func(v *index.Var) index.Expr {
			if v == k || slices.Contains(columns.vars, v) {
				return index.Const(0)
			}
			return v.Expr()
		})
		each := width * k.Size.Fixed()
		prefetchAlong(t.At(panel), load.Buffer, first.Add(panel.Expr().Plus(1).Times(each)), each)
	}
}

// panelsOf returns the larger factor of a product and the loops of a tile, or nil if no panel of it is worth transposing.
func (p planner) panelsOf(v *view) (matrix *nest.Value, rows, columns strip) {
	if len(v.totals) == 0 || v.factors() == nil {
		return nil, rows, columns
	}
	x, matrix := v.factors()[0], v.factors()[1]
	if nest.Typical(x.Deps) > nest.Typical(matrix.Deps) {
		x, matrix = matrix, x
	}
	rows, columns = newStrip(only(v.axes, x, matrix)...), innermostRun(only(v.axes, matrix, x), loadsOf(matrix))
	columns.lanes, rows.lanes = p.lanes([]*nest.Value{matrix}, columns), evenly(rows.size().Least(), p.target.Registers/2)
	bytes := columns.lanes * v.over[0].Size.Most() * matrix.DType.Size() // of a panel, for each of its vectors
	columns.vectors = max(min(ceilDiv(panelSums, rows.lanes), columns.size().Least()/columns.lanes, cacheBytes/2/bytes), 1)
	if columns.lanes < minPanelLanes || isAlong(loadsOf(matrix), columns) || bytes > maxPanelBytes || len(without(v.axes, slices.Concat(x.Deps, matrix.Deps))) > 0 {
		return nil, rows, columns
	}
	return matrix, rows, columns
}
