package tile

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

const (
	maxWrittenOut = 32 // vectors in a step
	minChains     = 4  // of running totals, for the terms that are written out
)

// writeOut unrolls the loops within a run of terms that share some computed value, as a quantised block
// shares its scale. Then the places and shifts of the block's fields are constants. It also returns how many terms a step adds to one chain.
func (v *view) writeOut(inner []nest.Loop) (loops []nest.Loop, terms int) {
	if v.Kind != nest.Map || len(inner) < 2 || inner[len(inner)-1].Lanes == 1 || len(v.totals) != 1 {
		return inner, 1
	}
	vector := inner[len(inner)-1]
	shared := slices.ContainsFunc(v.body, func(x *nest.Value) bool {
		return x.Kind == nest.Compute && x.Mentions(v.Over...) && !x.Mentions(vector.Vars...)
	})
	vectors := nest.Typical(vector.Vars) / vector.Lanes
	if !shared || !vector.Size().Is(vectors*vector.Lanes) || vectors > maxWrittenOut {
		return inner, 1
	}
	loops = slices.Clone(inner)
	loops[len(loops)-1].Vectors = vectors
	for i := len(loops) - 2; i > 0 && !loops[i].Size().IsOpen() && vectors*loops[i].Size().Fixed() <= maxWrittenOut; i-- {
		loops[i].Vectors, vectors = loops[i].Size().Fixed(), vectors*loops[i].Size().Fixed()
	}
	v.Chains = min(vectors, minChains)
	return loops, nest.CeilDiv(vectors, v.Chains)
}
