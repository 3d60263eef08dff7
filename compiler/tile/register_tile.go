package tile

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

const (
	maxStack            = 8  // tiles in a task
	maxStagedStack      = 32 // a task that stages its panel makes more use of it
	minStagedStack      = 4  // unless that leaves cores idle
	tasksACore          = 4
	minSplitTerms       = 512 // the shortest sum that is worth a task of its own
	maxUnrolledEpilogue = 5   // the most that an epilogue may cost, if it is to be written out for each register of a tile
)

// A registerTile is the schedule of a contraction on a CPU, as it is being made. In full it is:
//
//	parallel split, outer..., stack, panel
//	  produce a factor's copy, if it is staged
//	  produce totals
//	    for block
//	      for tile in the stack
//	        unrolled row, unrolled vector, vector lane
//	          sum over the terms of the block
//	  for tile, row, vector, lane
//	    store the epilogue of the totals
//
// At each term, an element of the first factor for each row is multiplied by a vector of the second for each column.
// A cost model picks the factor and the axis that go in vectors, the tile, and whether that factor is packed first or read in place.
// One that is widened from halves, or is large, is copied by each task, a panel at a time, and never stored whole.
type registerTile struct {
	candidate
	*loop.Tree
	tile, row, panel, vector, lane *index.Var
	terms                          []*index.Var // the loops of the sum
	stack                          int          // how many tiles of one panel a task does, reusing each block of the panel
}

// planRegisterTile plans a Contract for a CPU. Matrix products, convolutions and their gradients differ only in the addresses
// of the factors, so all get this one treatment. One that no tile suits becomes a Map.
func (p planner) planRegisterTile(n *nest.Nest) bool {
	if n.Kind != nest.Contract {
		return false
	}
	v, best := p.linear(n), candidate{}
	if factors := v.factors(); factors != nil {
		best = p.bestCandidate(v, factors)
	}
	if best.a == nil {
		for _, place := range v.free {
			place.Buffer.Strides = nil
		}
		n.Kind = nest.Map
		return false
	}
	best.source, best.apart = p.sourceOf(v, best), p.search.Flip(best.apart) && p.host == nil
	if p.host != nil && best.source == staged {
		best.source = packed
	}
	p.addRegisterTile(v, best)
	return true
}

func (p planner) addRegisterTile(v *view, c candidate) {
	outer := varsOf(c.outer...)
	order := slices.Concat(outer, c.rows.vars, c.columns.vars)
	v.layOut(order)
	epilogueLanes := min(c.columns.lanes, p.lanes(v.epilogueWithoutTotal(), c.columns))
	p.multiply(v, c.a, c.b)

	r := &registerTile{candidate: c, Tree: loop.New(p.Table, v.Nest)}
	r.Reorder(slices.Concat(without(v.shared, v.Over), order)...)
	rows, columns := r.Split(r.Fuse(c.rows.vars...), c.rows.lanes), r.Split(r.Fuse(c.columns.vars...), c.columns.vectors, c.columns.lanes)
	r.tile, r.row, r.panel, r.vector, r.lane = rows[0], rows[1], columns[0], columns[1], columns[2]
	over := ordered(v.over, loadsOf(c.a)...)
	stage := p.pack(r, slices.Concat(v.shared, outer), over)
	r.terms = arrange(r.Tree, runs(over, []index.Expr{r.a.Address(), r.b.Address()}))
	blocks := blocksOfSum(r.Tree, r.terms, p.search.Either(blockSteps, 64, 128))

	var rest *nest.Nest
	if splits := p.shareOut(v, r, blocks, stage != nil); splits > 1 || c.apart {
		var split *index.Var
		split, rest = r.SplitSum(blocks, splits, order)
		outer = slices.Insert(outer, 0, split)
	}
	tasks := p.orderTasks(v, r)
	task := tasks[1]

	sums, inRegisters := r.Tree, blocks.Size.Is(1) && epilogueLanes == c.columns.lanes && nest.CostOf(v.Roots()...) <= maxUnrolledEpilogue
	if !inRegisters {
		sums = r.CacheWrite(task)
		r.Vectorize(r.Split(r.lane, epilogueLanes)[1])
	}
	if sums.Vectorize(r.lane); !blocks.Size.Is(1) {
		sums.Accumulate(blocks, sums.Root.Body[0].Loop().Var)
	}
	for _, turn := range without(v.shared, v.Axes) { // a loop of the host that is one of the sum
		r.Accumulate(turn, slices.Concat(outer, tasks)[0])
	}
	sums.Unroll(r.row)
	sums.Unroll(r.vector)
	sums.SkipUnused()
	r.prefetchNextTile(sums)
	if r.prefetchNextBlock(sums); r.source == staged {
		r.prefetchNextPanel(sums, stage.trees[0])
	}
	if r.Speculate(task); stage != nil {
		computeLocally(r.Tree, task, stage.trees[0], stage.loops)
	}
	if p.host == nil {
		r.Parallelize(0, slices.Concat(outer, tasks)...)
	}
	p.addThen(r.Tree, rest)
}

// pack copies the factors that are not read in place: the first a tile after a tile, and the second a panel after a panel.
// It returns the host of a copy that each task is to make for itself, or nil.
func (p planner) pack(r *registerTile, outer, over []*index.Var) (stage *host) {
	pack := func(x **nest.Value, isStaged bool, piece *index.Var, inner ...*index.Var) {
		leading := varying(append(slices.DeleteFunc(slices.Clone(outer), func(v *index.Var) bool { return !(*x).Mentions(v) }), piece)...)
		copier, own := r.Pack(*x, slices.Concat(leading, varying(inner...))...), p
		if *x = copier.Stores[0].Place; isStaged {
			own = p.within(leading...)
			stage = own.host
		}
		own.plan(copier)
	}
	if r.a.Kind != nest.Load {
		pack(&r.a, true, r.tile, slices.Concat([]*index.Var{r.row}, over)...)
	}
	if r.source != inPlace {
		pack(&r.b, r.source == staged, r.panel, slices.Concat(over, []*index.Var{r.vector, r.lane})...)
	}
	return stage
}

// shareOut decides how many tiles a task does, and returns among how many tasks to split the sum.
// A long one with few results is split, so that tasks are many and each reads what fits its cache.
func (p planner) shareOut(v *view, r *registerTile, blocks *index.Var, isStaged bool) (splits int) {
	terms, rows, columns := nest.Typical(v.over), nest.Typical(r.rows.vars), nest.Typical(r.columns.vars)
	most, tiles := blocks.Size.Typical(), r.tile.Size.Typical()
	splits = min(terms/minSplitTerms, terms*(rows+columns)/(8*rows*columns), wantedTasks, most)
	if splits < 2 || terms*(rows+columns)*r.b.DType.Size() < cacheBytes {
		splits = 1
	}
	splits = keepingOrder(v.Nest, blocks, p.search.Vary(splits, 1, min(most, 4*wantedTasks)))
	stack := min(max(splits*stepsOf(r.outer)*tiles*r.panel.Size.Typical()/wantedTasks, 1), maxStack)
	switch {
	case isStaged && r.source != staged: // the first factor is, for one tile
		r.stack = 1
		return 1
	case p.host != nil:
		splits, stack = 1, maxStack
	case isStaged:
		splits, stack = 1, max(min(stepsOf(r.outer)*tiles*r.panel.Size.Typical()/(tasksACore*max(p.target.Cores, 1)), maxStagedStack), minStagedStack)
	}
	r.stack = evenly(tiles, p.search.Vary(stack, 1, maxStagedStack))
	return splits
}

// orderTasks makes stacks of the tiles. It returns the loops over the stacks and the panels, which it puts outside all others of a tile.
func (p planner) orderTasks(v *view, r *registerTile) []*index.Var {
	tasks, inner := []*index.Var{r.tile, r.panel}, []*index.Var{r.row, r.vector, r.lane}
	if r.stack > 1 {
		tasks[0], inner = r.Tile(r.tile, r.stack), slices.Insert(inner, 0, r.tile)
	}
	if p.search.Flip(nest.Typical(v.over)/r.Splits*nest.Typical(r.columns.vars)*r.b.DType.Size() > cacheBytes) {
		slices.Reverse(tasks) // so that tasks finish with a panel before they go on to the next
	}
	r.Reorder(slices.Concat(tasks, inner)...)
	return tasks
}
