package tile

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

const (
	foldCost      = 8   // of combining the lanes of a total
	minSplitSteps = 512 // the least of a sum that is worth a task of its own

	// A task has about taskCost instructions, to outweigh finding where it starts. It has down to minTaskCost if there would be few tasks.
	taskCost    = 2048
	minTaskCost = 256
)

// An order is what the cost model chooses for a nest that has no register tile.
type order struct {
	*nest.Nest
	outer, inner []strip       // over its results and over its terms, outermost first
	block        int           // the most steps of a sum before it starts afresh
	accumulators int           // see loop.Tree.Interleave
	transposed   []*nest.Value // see loop.Tree.Transpose

	team, threads int // on a GPU, how many threads share a step of the outer loops, and how many there are in a group
}

// apply gives a tree the order. It returns the loops over the steps of the results, and the one over the blocks of the sum, if there is one.
func (o *order) apply(t *loop.Tree) (steps []*index.Var, blocks *index.Var) {
	if steps = arrange(t, o.outer); o.transposed != nil {
		t.Transpose(o.transposed)
	}
	if o.Kind != nest.Map || len(o.inner) == 0 {
		return steps, nil
	}
	if blocks = blocksOfSum(t, arrange(t, o.inner), o.block); !blocks.Size.Is(1) {
		t.SumInBlocks(blocks)
	}
	if o.accumulators > 0 {
		t.Interleave(o.accumulators)
	}
	return steps, blocks
}

// planVectors plans any nest for a CPU: one of its loops becomes the vector, and the outermost are cut into tasks.
func (p planner) planVectors(n *nest.Nest) bool {
	p.stopExactly(n)
	p.addVectors(p.chooseOrder(p.linear(n)))
	return true
}

func (p planner) addVectors(o *order) {
	t := loop.New(p.Table, o.Nest)
	t.Reorder(slices.Concat(p.host.shared(), varsOf(o.outer...))...)
	steps, blocks := o.apply(t)
	if p.host != nil {
		t.Speculate(p.host.innermost(t))
		p.add(t)
		return
	}
	splits := 1
	if blocks != nil {
		tasks, most := stepsOf(o.outer), blocks.Size.Typical()
		splits = p.search.Vary(max(1, min(ceilDiv(wantedTasks, tasks), tasks*stepsOf(o.inner)/minSplitSteps, most)), 1, most)
		splits = keepingOrder(o.Nest, blocks, splits)
	}
	steps, rest := p.splitSum(t, o, steps, blocks, splits)
	each := max(t.At(steps[len(steps)-1]).StepCost(), 1)
	tasks := inBlocks(t, steps, min(max(nest.Typical(steps)/wantedTasks, minTaskCost/each), taskCost/each))
	t.Speculate(tasks[len(tasks)-1])
	t.Parallelize(0, tasks...)
	p.addThen(t, rest)
}

// splitSum shares out the blocks of a sum if there is more than one split. It returns the loops over the steps of
// the results, of which there is at least one, and the nest that finishes the sum, or nil.
func (p planner) splitSum(t *loop.Tree, o *order, steps []*index.Var, blocks *index.Var, splits int) ([]*index.Var, *nest.Nest) {
	if splits > 1 {
		split, rest := t.SplitSum(blocks, splits, varsOf(o.outer...))
		return slices.Insert(steps, 0, split), rest
	}
	if o.Kind == nest.Map && o.transposed == nil {
		p.orders[t] = o
	}
	if len(steps) == 0 {
		steps = append(steps, t.Fuse())
	}
	return steps, nil
}

// addThen adds a tree, and plans the nest that finishes its work unless that is nil.
func (p planner) addThen(t *loop.Tree, rest *nest.Nest) {
	if p.add(t); rest != nil {
		p.plan(rest)
	}
}

// chooseOrder tries each loop as the vector, and lays out the nest's results to suit the best.
func (p planner) chooseOrder(v *view) *order {
	axes, over := ordered(v.axes, v.accesses...), ordered(v.over, v.accesses...)
	v.layOut(slices.Concat(axes, over))
	forms := v.forms()
	outer, inner := p.reordered(runs(axes, forms)), runs(over, forms)

	// This starts from no vector and ends with the innermost, which wins ties.
	best, least := &order{Nest: v.Nest, outer: outer, inner: inner}, v.loopCost(newStrip(), false)
	weigh := p.search.Weigher()
	for i := range len(outer) + len(inner) {
		o, in, isInner := outer, inner, i >= len(outer)
		var vector strip
		switch {
		case v.Kind == nest.Sort, v.Kind == nest.Merge, isInner && (v.Kind != nest.Map || v.Order != nest.AnyOrder), v.addsAlongRows():
			continue
		case isInner:
			in, vector = p.vectorize(v, inner, i-len(outer))
		default:
			o, vector = p.vectorize(v, outer, i)
		}
		v.layOut(varsOf(slices.Concat(o, in)...))
		if c := weigh(v.loopCost(vector, isInner)); c <= least && vector.lanes > 1 {
			best.outer, best.inner, best.transposed, least = o, in, nil, c
		}
		loops, transposed, c := p.transposing(v, o)
		if c = weigh(c); c < least {
			best.outer, best.inner, best.transposed, least = loops, in, transposed, c
		}
	}
	switch o, last := best.outer, len(best.outer)-1; {
	case best.transposed != nil:
		v.layOut(varsOf(slices.Concat(o[:last-1], o[last:], o[last-1:last])...))
	case v.Kind == nest.Map || last < 0 || o[last].lanes == 1:
		v.layOut(varsOf(slices.Concat(o, best.inner)...))
	default:
		v.layOut(varsOf(slices.Concat(best.inner, o)...)) // the stores are inside the serial loop
	}
	p.unroll(best)
	best.block = blockSteps / v.writeOut(best)
	if v.Kind == nest.Sort {
		v.Scratch = (&nest.Buffer{DType: graph.Int64, Shape: []size.Size{size.Of(2), v.Stores[0].Place.Buffer.Size()}, Device: v.Device()}).RowMajor()
	}
	return best
}

// vectorize returns the loops with the one at i moved innermost and given lanes.
func (p planner) vectorize(v *view, loops []strip, i int) (all []strip, vector strip) {
	vector = loops[i]
	vector.lanes = p.lanes(slices.Concat(v.body, v.epilogue), vector)
	for v.Kind == nest.Serial && !vector.size().IsMultipleOf(vector.lanes) {
		vector.lanes /= 2 // a scatter cannot do a position twice
	}
	// A cheap term would wait on the one before it, so keep several totals going.
	if v.Kind == nest.Map && len(v.totals) > 0 && cost(v.body, vector) <= 16 {
		steps, mayRepeat := vector.size().CeilDiv(vector.lanes), !slices.ContainsFunc(v.totals, func(x *nest.Value) bool { return !x.Op.IsIdempotent() })
		for _, count := range []int{2, 4, 8} {
			if (steps.IsMultipleOf(count) || (mayRepeat || steps.IsOpen()) && steps.Typical() >= 8*count) && count*len(v.totals) <= min(8, p.target.Registers/2) {
				vector.vectors = count
			}
		}
	}
	return slices.Concat(loops[:i], loops[i+1:], []strip{vector}), vector
}

// loopCost estimates the instructions for each result of a nest, with the given vector loop.
func (v *view) loopCost(vector strip, isInner bool) float64 {
	share := strip{vars: vector.vars, vectors: 1, lanes: vector.lanes}.meanSteps() / float64(nest.Typical(vector.vars))
	body := float64(nest.Typical(v.over)) * (cost(v.body, vector) + float64(len(v.totals)))
	if isInner {
		return body*share + foldCost*float64(len(v.totals)) + cost(v.epilogue, newStrip())
	}
	return (body + cost(v.epilogue, vector)) * share
}
