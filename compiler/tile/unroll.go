package tile

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

const (
	maxWrittenOut   = 32 // vectors in a step
	minAccumulators = 4  // for the terms that are written out
)

// writeOut unrolls the loops within a run of terms that share some computed value, as a quantised block
// shares its scale. Then the places and shifts of the block's fields are constants. It returns how many terms a step adds to one accumulator.
func (v *view) writeOut(o *order) (terms int) {
	inner := o.inner
	if v.Kind != nest.Map || len(inner) < 2 || inner[len(inner)-1].lanes == 1 || len(v.totals) != 1 {
		return 1
	}
	vector := inner[len(inner)-1]
	shared := slices.ContainsFunc(v.body, func(x *nest.Value) bool {
		return x.Kind == nest.Compute && x.Mentions(v.Over...) && !x.Mentions(vector.vars...)
	})
	vectors := nest.Typical(vector.vars) / vector.lanes
	if !shared || !vector.size().Is(vectors*vector.lanes) || vectors > maxWrittenOut {
		return 1
	}
	loops := slices.Clone(inner)
	loops[len(loops)-1].vectors = vectors
	for i := len(loops) - 2; i > 0 && !loops[i].size().IsOpen() && vectors*loops[i].size().Fixed() <= maxWrittenOut; i-- {
		loops[i].vectors, vectors = loops[i].size().Fixed(), vectors*loops[i].size().Fixed()
	}
	o.inner, o.accumulators = loops, min(vectors, minAccumulators)
	return ceilDiv(vectors, o.accumulators)
}
