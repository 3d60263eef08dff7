package tile

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

const (
	unpackingRows    = 2.5      // unpacking a block takes as long as multiplying it by so many rows
	minFetchAhead    = 32 << 10 // a panel of fewer bytes is done too soon for the next to arrive
	maxQuantizedRows = 512      // that a task takes through its panel
)

// planQuantized plans a product with quantised blocks. Each lane takes a row of the matrix, so a block's scales are vectors too, and
// no lanes are ever added up. A task transposes the words of its panel of rows as they are, so the weights need no second copy in memory.
// On groups, in gradients, and for rows with an odd number of 32-value blocks, the weights are widened to floats instead.
//
//	parallel stack, panel
//	  produce words[step, word, lane]
//	  for tile in the stack
//	    unrolled row, vector lane
//	      sum over the steps of: for each run of codes, unpack it, and multiply it by the levels of each row
func (p planner) planQuantized(n *nest.Nest) bool {
	if n.Kind != nest.Quantized {
		return false
	}
	v := p.linear(n)
	weight := v.body[slices.IndexFunc(v.body, isWeight)]
	columns := newStrip(slices.DeleteFunc(slices.Clone(v.axes), func(axis *index.Var) bool { return !weight.Mentions(axis) })...)
	rows := p.quantizedRows(newStrip(without(v.axes, columns.vars)...))
	columns.lanes = p.lanes(v.body, columns)
	order := varsOf(rows, columns)
	v.layOut(order)
	epilogueLanes := min(columns.lanes, p.lanes(v.epilogueWithoutTotal(), columns))

	t := loop.New(p.Table, n)
	t.Reorder(order...)
	row, column := t.Fuse(rows.vars...), t.Fuse(columns.vars...)
	t.Reorder(row, column)
	across, along := t.Split(row, rows.lanes), t.Split(column, columns.lanes)
	tile, panel, lane := across[0], along[0], along[1]
	tiles := tile.Size.Typical()
	stack := t.Tile(tile, evenly(tiles, max(min(tiles*panel.Size.Typical()/(tasksACore*max(p.target.Cores, 1)), maxQuantizedRows/rows.lanes), 1)))
	t.Reorder(stack, panel, tile, across[1], lane)
	copier, next := p.transposePanel(t, weight, panel, lane)

	sums := t
	if epilogueLanes < columns.lanes || nest.CostOf(v.Roots()...) > maxUnrolledEpilogue && rows.lanes > 1 {
		sums = t.CacheWrite(panel)
		t.Vectorize(t.Split(lane, epilogueLanes)[1])
	}
	sums.Vectorize(lane)
	sums.Unroll(across[1])

	// Memory is kept busy through both stages.
	bytes := columns.lanes * weight.Buffer.Strides[0].Fixed()
	early := bytes / (1 + rows.size().Typical())
	if bytes < minFetchAhead {
		next = next.Plus(bytes)
	}
	prefetchAlong(copier.At(panel), weight.Buffer, next, early)
	prefetchAlong(t.At(panel), weight.Buffer, next.Plus(early), bytes-early)
	t.Speculate(panel)
	computeLocally(t, panel, copier, []*index.Var{panel})
	t.Parallelize(0, stack, panel)
	t.Name = nameOf("quantized", n)
	p.add(t)
	return true
}

func isWeight(x *nest.Value) bool {
	return x.Kind == nest.Load && x.Buffer.DType == graph.Uint8 && x.Span() > 1
}

// quantizedRows gives a tile the number of rows that wastes least, of those that leave half the registers for a run of codes.
func (p planner) quantizedRows(rows strip) (best strip) {
	least, weigh := math.Inf(1), p.search.Weigher()
	for rows.lanes = 1; rows.lanes <= min(p.target.Registers/2, rows.size().Least()); rows.lanes++ {
		if cycles := weigh(rows.meanSteps() * (float64(rows.lanes) + unpackingRows)); cycles < least {
			best, least = rows, cycles
		}
	}
	return best
}

// transposePanel has a tree read the words of its weights from a copy that has lanes last. It returns the tree of the copy, and where the next panel starts.
func (p planner) transposePanel(t *loop.Tree, weight *nest.Value, panel, lane *index.Var) (copier *loop.Tree, next index.Expr) {
	matrix, step, row := weight.Buffer, t.Stage.Over[0], t.Stage.InLoops(weight.At[0])
	rowBytes := matrix.Strides[0].Fixed()
	blocks, word := matrix.Shape[1].Share(step.Size).Fixed(), index.NewVar(rowBytes/step.Size.Fixed()/4)
	loops := []*index.Var{panel, step, word, lane}
	place := p.NewArray(graph.Uint32, matrix.Device, loops)
	t.Stage.Rewrite(&nest.Rewriter{Table: p.Table, Replace: func(x *nest.Value) *nest.Value {
		if !isWeight(x) || !x.Address().Const.IsMultipleOf(4) {
			return x
		}
		return p.With(word, index.Const(x.Address().Const.Fixed()/4)).Value(place)
	}})
	value := p.Word(matrix, row, step.Expr().Times(blocks), word.Expr().Times(4))
	own := p.within(panel)
	own.plan(&nest.Nest{Axes: append(loops[:1:1], varying(loops[1:]...)...), Stores: []nest.Store{{Place: place, Value: value}}, Node: t.Stage.Node})
	return own.host.trees[0], panel.Expr().Plus(1).Times(lane.Size.Fixed() * rowBytes)
}
