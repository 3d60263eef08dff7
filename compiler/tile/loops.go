package tile

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

const (
	foldCost     = 8   // of combining the lanes of a total
	minPartSteps = 512 // the least work that is worth a part of its own
)

// planLoops plans a nest that has no register tile, and returns into how many parts to cut its totals.
func (t tiler) planLoops(v *view) (parts int) {
	axes, over := ordered(v.Axes, v.accesses...), ordered(v.Over, v.accesses...)
	v.layOut(slices.Concat(axes, over))
	forms := v.forms()
	outer, inner := t.reordered(runs(axes, forms)), runs(over, forms)

	// Try each loop as the vector, starting from none and ending with the innermost, which wins ties.
	bestOuter, bestInner, least := outer, inner, v.loopCost(nest.NewLoop(), false)
	weigh := t.Search.Weigher()
	for i := range len(outer) + len(inner) {
		o, in, isInner := outer, inner, i >= len(outer)
		var vector nest.Loop
		switch {
		case v.Kind == nest.Sort, v.Kind == nest.Merge, isInner && v.Kind != nest.Map:
			continue
		case isInner:
			in, vector = t.vectorize(v, inner, i-len(outer))
		default:
			o, vector = t.vectorize(v, outer, i)
		}
		v.layOut(nest.VarsOf(slices.Concat(o, in)...))
		if c := weigh(v.loopCost(vector, isInner)); c <= least && vector.Lanes > 1 {
			bestOuter, bestInner, least, v.Crossed = o, in, c, nil
		}
		loops, crossed, c := t.cross(v, o)
		if c = weigh(c); c < least {
			bestOuter, bestInner, least, v.Crossed = loops, in, c, crossed
		}
	}
	if v.Crossed != nil {
		last := len(bestOuter) - 1
		v.layOut(nest.VarsOf(slices.Concat(bestOuter[:last-1], bestOuter[last:], bestOuter[last-1:last])...))
	} else if v.Kind == nest.Map || len(bestOuter) == 0 || bestOuter[len(bestOuter)-1].Lanes == 1 {
		v.layOut(nest.VarsOf(slices.Concat(bestOuter, bestInner)...))
	} else {
		v.layOut(nest.VarsOf(slices.Concat(bestInner, bestOuter)...)) // the stores are inside the serial loop
	}
	t.unroll(v, bestOuter, bestInner)
	written, terms := v.writeOut(bestInner)
	v.Outer, v.Inner = bestOuter, nest.NewBlocks(written, blockSteps/terms)
	if v.Kind == nest.Sort {
		v.Scratch = (&nest.Buffer{DType: graph.Int64, Shape: []size.Size{size.Of(2), v.Stores[0].Place.Buffer.Size()}, Device: v.Device()}).RowMajor()
	}
	if v.Kind != nest.Map || len(v.totals) == 0 {
		return 1
	}
	tasks, blocks := nest.Steps(v.Outer).Typical(), v.Inner.Count().Typical()
	parts = min(nest.CeilDiv(nest.WantedTasks, tasks), tasks*nest.Steps(bestInner).Typical()/minPartSteps, blocks)
	return t.Search.Vary(max(parts, 1), 1, blocks)
}

// vectorize returns the loops with the one at i moved innermost and given lanes.
func (t tiler) vectorize(v *view, loops []nest.Loop, i int) (all []nest.Loop, vector nest.Loop) {
	vector = loops[i]
	vector.Lanes = t.lanes(slices.Concat(v.body, v.tail), vector)
	for v.Kind == nest.Serial && !vector.Size().IsMultipleOf(vector.Lanes) {
		vector.Lanes /= 2 // a scatter cannot do a position twice
	}
	// A cheap term would wait on the one before it, so keep several totals going.
	if v.Kind == nest.Map && len(v.totals) > 0 && cost(v.body, vector) <= 16 {
		steps, mayRepeat := vector.Size().CeilDiv(vector.Lanes), !slices.ContainsFunc(v.totals, func(x *nest.Value) bool { return !x.Op.IsIdempotent() })
		for _, count := range []int{2, 4, 8} {
			if (steps.IsMultipleOf(count) || (mayRepeat || steps.IsOpen()) && steps.Typical() >= 8*count) && count*len(v.totals) <= min(8, t.target.Registers/2) {
				vector.Vectors = count
			}
		}
	}
	return slices.Concat(loops[:i], loops[i+1:], []nest.Loop{vector}), vector
}

// loopCost estimates the instructions for each result of a nest, with the given vector loop.
func (v *view) loopCost(vector nest.Loop, isInner bool) float64 {
	share := nest.Loop{Vars: vector.Vars, Lanes: vector.Lanes, Vectors: 1}.MeanSteps() / float64(nest.Typical(vector.Vars))
	body := float64(nest.Typical(v.Over)) * (cost(v.body, vector) + float64(len(v.totals)))
	if isInner {
		return body*share + foldCost*float64(len(v.totals)) + cost(v.tail, nest.NewLoop())
	}
	return (body + cost(v.tail, vector)) * share
}
