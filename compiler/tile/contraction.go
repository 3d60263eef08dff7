package tile

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

const (
	maxRows     = 12      // of a tile: each may need a register for its address
	maxVectors  = 4       // of a tile
	manyRows    = 2520    // a multiple of almost any tile's
	missCycles  = 16      // of a lone store to a line that is not in the cache
	apartCycles = 14      // to store a vector of sums, load it in another kernel and transpose it
	minApart    = 1 << 14 // the fewest results that are worth that other kernel
)

// A candidate is one way to tile a contraction.
type candidate struct {
	a, b          *nest.Value // a is broadcast along the columns, and b is the vector
	outer         []strip
	rows, columns strip
	source        source // of b; a is staged if it is not a plain load
	apart         bool   // the work after the sum gets a nest of its own, which can transpose
	exact         bool   // its tiles may not overlap
	cycles        float64
}

func (v *view) epilogueWithoutTotal() []*nest.Value {
	return slices.DeleteFunc(slices.Clone(v.epilogue), func(x *nest.Value) bool { return x.Kind == nest.Total })
}

// factors returns what a contraction multiplies, or nil if the product is masked by more than a limit
// that is the same for every result. A tile takes one term at a step, so it stops exactly there, and needs no mask.
func (v *view) factors() []*nest.Value {
	term := v.totals[0].Args[0]
	if end := v.LimitOf(v.over[0]); end != nil && len(end.Deps) == 0 {
		term = term.Args[1]
	}
	if term.Kind != nest.Compute || term.Op != graph.Mul && term.Op != graph.PairMul {
		return nil
	}
	return term.Args
}

// only returns the axes on which x depends and the other factor does not.
func only(axes []*index.Var, x, other *nest.Value) []*index.Var {
	return slices.DeleteFunc(slices.Clone(axes), func(axis *index.Var) bool { return !x.Mentions(axis) || other.Mentions(axis) })
}

// multiply makes a contraction's total the sum of a times b.
func (p planner) multiply(v *view, a, b *nest.Value) {
	op := graph.Mul
	if !a.DType.IsFloat() {
		op = graph.PairMul
	}
	v.Rewrite(p.Replacing(v.totals[0], p.Total(graph.Add, p.Compute(op, v.totals[0].DType, a, b))))
}

// bestCandidate tries each loop that only one factor depends on as the columns.
func (p planner) bestCandidate(v *view, factors []*nest.Value) candidate {
	axes := ordered(v.axes, v.accesses...)
	forms := v.forms()
	// A factor that is copied can be put in any order, so the columns may also be what suits the epilogue alone.
	epilogueAxes, epilogueForms := ordered(v.axes, v.Places()...), (&view{epilogue: v.epilogue}).forms()
	best, weigh := candidate{cycles: math.Inf(1)}, p.search.Weigher()
	for side, b := range factors {
		a := factors[1-side]
		rows := ordered(only(axes, a, b), loadsOf(a)...)
		for _, columns := range append(runs(only(axes, b, a), forms), runs(only(epilogueAxes, b, a), epilogueForms)...) {
			c := candidate{a: a, b: b, rows: newStrip(rows...), columns: columns}
			for _, axis := range axes {
				if !slices.Contains(rows, axis) && !slices.Contains(columns.vars, axis) {
					c.outer = append(c.outer, newStrip(axis))
				}
			}
			p.price(v, &c)
			if c.cycles = weigh(c.cycles); c.cycles < best.cycles && rows != nil {
				best = c
			}
		}
	}
	return best
}

// price gives a candidate its best register tile, decides whether it packs, and estimates its cycles.
func (p planner) price(v *view, c *candidate) {
	c.columns.lanes = p.lanes([]*nest.Value{c.b}, c.columns)
	fewest, most := 1, maxVectors
	if isFolded(c.b) && p.search == nil { // then plans for any number of rows share one copy
		many := *c
		many.rows = newStrip(index.NewVar(manyRows))
		p.shape(&many, nest.Typical(v.over), fewest, most)
		fewest, most = many.columns.vectors, many.columns.vectors
	}
	c.cycles = float64(nest.Typical(v.shared)*stepsOf(c.outer))*p.shape(c, nest.Typical(v.over), fewest, most) + p.priceCopies(v, c)

	v.layOut(varsOf(append(slices.Clone(c.outer), c.rows, c.columns)...))
	results := float64(nest.Typical(v.shared) * nest.Typical(v.axes))
	epilogue := cost(v.epilogue, c.columns) / 2
	for _, place := range v.Places() {
		if p.host == nil && place.Buffer.Bytes().Typical() > cacheBytes && !isContiguous(place, c.columns) {
			epilogue += float64(missCycles * c.columns.lanes)
		}
	}
	inLine := nest.CostOf(v.Roots()...)
	apart := float64(inLine)/2 + apartCycles
	c.apart = p.host == nil && apart < epilogue && (inLine < maxTransposingCost || len(v.Stores) > 1) && results >= minApart
	if c.apart {
		epilogue = apart
	}
	c.cycles += results / float64(c.columns.lanes) * epilogue
	if !slices.Contains(c.columns.vars, v.axes[len(v.axes)-1]) {
		c.cycles += results / 16 // other things being equal, what comes next is more likely to want row-major order
	}
}

// shape sets the rows and vectors of a candidate's tile, and returns the cycles of the sums for one step of the outer loops.
// It assumes two multiply-adds and nearly two loads a cycle, and four cycles from one multiply-add to the next on the same register.
func (p planner) shape(c *candidate, terms, fewestVectors, mostVectors int) float64 {
	least, rows, columns := math.Inf(1), c.rows, c.columns
	innermost, weigh, lightest := size.Of(1), p.search.Weigher(), math.Inf(1)
	if c.a.Kind == nest.Load {
		if loops := runs(rows.vars, []index.Expr{c.a.Address()}); len(loops) > 1 {
			innermost = loops[len(loops)-1].size()
		}
	}
	for columns.vectors = fewestVectors; columns.vectors <= mostVectors; columns.vectors++ {
		most := min((p.target.Registers-columns.vectors-1)/columns.vectors, maxRows, rows.size().Least())
		for rows.lanes = 1; rows.lanes <= most; rows.lanes++ {
			if c.exact && (!rows.size().IsMultipleOf(rows.lanes) || !columns.size().IsMultipleOf(columns.vectors*columns.lanes)) {
				continue
			}
			r, n := float64(rows.lanes), float64(columns.vectors)
			step, setup := max(r*n/2, (r+n)*0.6, 4)+0.5, 10+r*n
			if !innermost.Is(1) && !innermost.IsMultipleOf(rows.lanes) { // then each row has an address of its own to work out and keep
				step, setup = step+max(r-8, 0)/2, setup+4*r
			}
			cycles := rows.meanSteps() * columns.meanSteps() * (float64(terms)*step + float64(ceilDiv(terms, blockSteps))*setup)
			if weight := weigh(cycles); weight < lightest {
				lightest, least, c.rows, c.columns = weight, cycles, rows, columns
			}
		}
	}
	return least
}
