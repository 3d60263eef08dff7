package schedule

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// minTiledTerms is the fewest products that are worth a register tile.
const minTiledTerms = 512

// noteFactors decides whether a Contract is worth a register tile, and if so, whether its factors are stored first.
func (all notes) noteFactors(n *note, target ir.Target) {
	factors := all.tiledFactors(n)
	n.tiled = factors != nil
	inPairs := target.Pairs && n.tiled && n.order == nest.AnyOrder && suitsPairs(n, factors)
	for i, factor := range factors {
		switch masks := target.Threads > 0 && overlaps(n.Src[i]); {
		case inPairs || target.Threads > 0 && factor.Op == graph.Cast && factor.Src[0].DType.IsSmallFloat():
			// A GPU widens on the way to shared memory, and a matrix unit or a PairMulAdd not at all.
			factor.isFactor = true
			all.storeUnderViews(factor.Src[0], masks)
		case factor.Size() > factors[1-i].Size() && !overlaps(n.Src[i]):
			factor.isFactor = true
		case masks && factor.Op == graph.Pad:
			all.storeUnderViews(factor.Node, masks)
		default:
			factor.store(isPlain)
		}
	}
}

// storeUnderViews stores what a factor is a view of. If masks is set, that goes for padding with zeros too, which a GPU does as it copies a tile.
func (all notes) storeUnderViews(n *graph.Node, masks bool) {
	for ; n.Op.IsView() || masks && n.Op == graph.Pad && n.Bits == 0; n = n.Src[0] {
		all[n].isMask = n.Op == graph.Pad
	}
	all[n].store(isPlain)
}

// suitsPairs reports whether a Contract is a plain product of BFloat16s, whose sums are longer than those of attention.
func suitsPairs(n *note, factors []*note) bool {
	return n.DType == graph.Float32 && len(n.Src) == 2 && n.terms() > 128*n.Size() && !slices.ContainsFunc(n.Src, overlaps) &&
		slices.ContainsFunc(n.Ints, func(axis int) bool { return n.TermSizes()[axis].IsMultipleOf(2) }) &&
		!slices.ContainsFunc(factors, func(f *note) bool { return f.Op != graph.Cast || f.Src[0].DType != graph.BFloat16 })
}

// overlaps reports whether a view has windows in it.
func overlaps(n *graph.Node) bool { return n.Op == graph.Window || n.Op.IsView() && overlaps(n.Src[0]) }

// tiledFactors returns the two nodes under the views that a Contract multiplies, if each of their elements goes into
// several results, so that a tile saves loads. Otherwise it returns nil, as for a matrix times a vector,
// whose rows are best streamed one after another: side by side they defeat the processor's prefetching.
func (all notes) tiledFactors(n *note) (factors []*note) {
	if !n.DType.IsFloat() || n.terms() < minTiledTerms {
		return nil
	}
	vars := index.NewVars(n.TermSizes())
	var positions []index.Expr
	for _, factor := range n.Src[:2] {
		at := broadcastFrom(index.Exprs(vars), factor.Sizes())
		for ; factor.Op.IsView() && !all[factor].isStored(); factor = factor.Src[0] {
			at = through(factor, at)
		}
		if factor.Op == graph.Const {
			return nil
		}
		factors, positions = append(factors, all[factor]), append(positions, index.Dot(at, size.Strides(factor.Sizes())))
	}
	_, axes := partition(vars, n.Ints)
	hasOwnAxis := func(i int) bool {
		return slices.ContainsFunc(axes, func(v *index.Var) bool { return positions[i].Mentions(v) && !positions[1-i].Mentions(v) })
	}
	if !hasOwnAxis(0) || !hasOwnAxis(1) {
		return nil
	}
	return factors
}
