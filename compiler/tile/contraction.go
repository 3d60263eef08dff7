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
	maxRows        = 12      // of a tile: each may need a register for its address
	maxVectors     = 4       // of a tile
	maxStack       = 8       // tiles in a task
	maxStagedStack = 32      // a task that stages its panel makes more use of it
	missCycles     = 16      // of a lone store to a line that is not in the cache
	apartCycles    = 14      // to store a vector of sums, load it in another kernel and transpose it
	minApart       = 1 << 14 // the fewest results that are worth that other kernel
	minPartTerms   = 512     // the shortest sum that is worth a part of its own
)

// A candidate is one way to tile a contraction.
type candidate struct {
	a, b          *nest.Value // a is broadcast along the columns, and b is the vector
	outer         []nest.Loop
	rows, columns nest.Loop
	source        source // of b; a is staged if it is not a plain load
	apart         bool   // the work after the sum gets a nest of its own, which can transpose
	exact         bool   // its tiles may not overlap
	cycles        float64
}

// planContraction plans a Contract, and returns into how many parts to cut its sum. Matrix products,
// convolutions and their gradients differ only in the addresses of the factors, so all get this one treatment.
func (t tiler) planContraction(v *view) (parts int) {
	var best candidate
	if factors := v.factors(); factors != nil {
		best = t.bestCandidate(v, factors)
	}
	if best.a == nil {
		v.Kind = nest.Map
		return 1
	}
	best.source, best.apart = t.sourceOf(v, best), t.Search.Flip(best.apart)
	if v.Slab != nil && best.source == staged {
		best.source = packed
	}
	return t.adopt(v, best)
}

// adopt makes a candidate the plan of a Contract, and returns into how many parts to cut its sum.
func (t tiler) adopt(v *view, best candidate) (parts int) {
	v.layOut(nest.VarsOf(append(slices.Clone(best.outer), best.rows, best.columns)...))
	tile := &nest.Tile{
		Rows: best.rows, Columns: best.columns, TailLanes: min(best.columns.Lanes, t.lanes(v.tailWithoutTotal(), best.columns)),
		Number: index.Over(best.rows.Steps()), Row: index.NewVar(best.rows.Lanes),
		Panel: index.Over(best.columns.Steps()), Vector: index.NewVar(best.columns.Vectors), Lane: index.NewVar(best.columns.Lanes),
	}
	v.Outer, v.Tile, v.apart = best.outer, tile, best.apart

	over, a, b := ordered(v.Over, loadsOf(best.a)...), best.a, best.b
	if a.Kind != nest.Load {
		a = t.stage(v, t.packRows(v, a, over), tile.Number)
	}
	switch best.source {
	case packed:
		copier := t.packColumns(v, b, over)
		b = copier.Stores[0].Place
		t.plan(copier)
	case staged:
		b = t.stage(v, t.packColumns(v, b, over), tile.Panel)
	}
	v.Inner = nest.NewBlocks(runs(over, []index.Expr{a.Address(), b.Address()}), t.Search.Either(blockSteps, 64, 128))
	t.multiply(v, a, b)

	// A long sum with few results is cut so that tasks are many and each reads what fits its cache.
	terms, rows, columns := nest.Typical(v.Over), nest.Typical(best.rows.Vars), nest.Typical(best.columns.Vars)
	blocks, tiles := v.Inner.Count().Typical(), best.rows.Steps().Typical()
	parts = min(terms/minPartTerms, terms*(rows+columns)/(8*rows*columns), nest.WantedTasks, blocks)
	if parts < 2 || terms*(rows+columns)*b.DType.Size() < cacheBytes {
		parts = 1
	}
	parts = t.Search.Vary(parts, 1, min(blocks, 4*nest.WantedTasks))
	stack := min(max(parts*nest.Steps(v.Outer).Typical()*tiles*best.columns.Steps().Typical()/nest.WantedTasks, 1), maxStack)
	switch {
	case v.Slab != nil:
		parts, stack = 1, maxStack
	case best.a.Kind != nest.Load:
		parts, stack = 1, 1
	case tile.Stage != nil:
		parts, stack = 1, maxStagedStack
	}
	if best.a.Kind == nest.Load {
		stack = t.Search.Vary(stack, 1, maxStagedStack)
	}
	tile.Stack = nest.CeilDiv(tiles, nest.CeilDiv(tiles, stack))
	tile.PanelsFirst = t.Search.Flip(terms/parts*columns*b.DType.Size() > cacheBytes)
	return parts
}

func (v *view) tailWithoutTotal() []*nest.Value {
	return slices.DeleteFunc(slices.Clone(v.tail), func(x *nest.Value) bool { return x.Kind == nest.Total })
}

// factors returns what a contraction multiplies, or nil if the product is masked by more than a limit
// that is the same for every result. A tile takes one term at a step, so it stops exactly there, and needs no mask.
func (v *view) factors() []*nest.Value {
	term := v.totals[0].Args[0]
	if end := v.LimitOf(v.Over[0]); end != nil && len(end.Deps) == 0 {
		term = term.Args[1]
	}
	if term.Kind != nest.Compute || term.Op != graph.Mul {
		return nil
	}
	return term.Args
}

// only returns the axes on which x depends and the other factor does not.
func only(axes []*index.Var, x, other *nest.Value) []*index.Var {
	return slices.DeleteFunc(slices.Clone(axes), func(axis *index.Var) bool { return !x.Mentions(axis) || other.Mentions(axis) })
}

// multiply makes a contraction's total the sum of a times b.
func (t tiler) multiply(v *view, a, b *nest.Value) {
	v.Rewrite(t.Replacing(v.totals[0], t.Total(graph.Add, t.Compute(graph.Mul, a.DType, a, b))))
}

// bestCandidate tries each loop that only one factor depends on as the columns.
func (t tiler) bestCandidate(v *view, factors []*nest.Value) candidate {
	axes := ordered(v.Axes, v.accesses...)
	forms := v.forms()
	// A factor that is copied can be put in any order, so the columns may also be what suits the tail alone.
	tailAxes, tailForms := ordered(v.Axes, v.Places()...), (&view{tail: v.tail}).forms()
	best, weigh := candidate{cycles: math.Inf(1)}, t.Search.Weigher()
	for side, b := range factors {
		a := factors[1-side]
		rows := ordered(only(axes, a, b), loadsOf(a)...)
		for _, columns := range append(runs(only(axes, b, a), forms), runs(only(tailAxes, b, a), tailForms)...) {
			c := candidate{a: a, b: b, rows: nest.NewLoop(rows...), columns: columns}
			for _, axis := range axes {
				if !slices.Contains(rows, axis) && !slices.Contains(columns.Vars, axis) {
					c.outer = append(c.outer, nest.NewLoop(axis))
				}
			}
			t.price(v, &c)
			if c.cycles = weigh(c.cycles); c.cycles < best.cycles && rows != nil {
				best = c
			}
		}
	}
	return best
}

// price gives a candidate its best register tile, decides whether it packs, and estimates its cycles.
func (t tiler) price(v *view, c *candidate) {
	c.columns.Lanes = t.lanes([]*nest.Value{c.b}, c.columns)
	c.cycles = float64(nest.Typical(v.Row)*nest.Steps(c.outer).Typical())*t.shape(c, nest.Typical(v.Over)) + t.priceCopies(v, c)

	v.layOut(nest.VarsOf(append(slices.Clone(c.outer), c.rows, c.columns)...))
	results := float64(nest.Typical(v.Row) * nest.Typical(v.Axes))
	tail := cost(v.tail, c.columns) / 2
	for _, place := range v.Places() {
		if v.Slab == nil && place.Buffer.Bytes().Typical() > cacheBytes && !isContiguous(place, c.columns) {
			tail += float64(missCycles * c.columns.Lanes)
		}
	}
	inLine := nest.CostOf(v.Roots()...)
	apart := float64(inLine)/2 + apartCycles
	c.apart = v.Slab == nil && apart < tail && inLine < maxCrossedCost && results >= minApart
	if c.apart {
		tail = apart
	}
	c.cycles += results / float64(c.columns.Lanes) * tail
	if !slices.Contains(c.columns.Vars, v.Axes[len(v.Axes)-1]) {
		c.cycles += results / 16 // other things being equal, what comes next is more likely to want row-major order
	}
}

// shape sets the rows and vectors of a candidate's tile, and returns the cycles of the sums for one step of the outer loops.
// It assumes two multiply-adds and nearly two loads a cycle, and four cycles from one multiply-add to the next on the same register.
func (t tiler) shape(c *candidate, terms int) float64 {
	least, rows, columns := math.Inf(1), c.rows, c.columns
	innermost, weigh, lightest := size.Of(1), t.Search.Weigher(), math.Inf(1)
	if c.a.Kind == nest.Load {
		if loops := runs(rows.Vars, []index.Expr{c.a.Address()}); len(loops) > 1 {
			innermost = loops[len(loops)-1].Size()
		}
	}
	for columns.Vectors = 1; columns.Vectors <= maxVectors; columns.Vectors++ {
		most := min((t.target.Registers-columns.Vectors-1)/columns.Vectors, maxRows, rows.Size().Least())
		for rows.Lanes = 1; rows.Lanes <= most; rows.Lanes++ {
			if c.exact && !(rows.Size().IsMultipleOf(rows.Lanes) && columns.Size().IsMultipleOf(columns.Vectors*columns.Lanes)) {
				continue
			}
			r, n := float64(rows.Lanes), float64(columns.Vectors)
			step, setup := max(r*n/2, (r+n)*0.6, 4)+0.5, 10+r*n
			if !innermost.Is(1) && !innermost.IsMultipleOf(rows.Lanes) { // then each row has an address of its own to work out and keep
				step, setup = step+max(r-8, 0)/2, setup+4*r
			}
			cycles := rows.MeanSteps() * columns.MeanSteps() * (float64(terms)*step + float64(nest.CeilDiv(terms, blockSteps))*setup)
			if weight := weigh(cycles); weight < lightest {
				lightest, least, c.rows, c.columns = weight, cycles, rows, columns
			}
		}
	}
	return least
}
