package tile

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/loop"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

const (
	maxFewRows    = 16 // with more, a transposed copy of the matrix pays
	minDotVectors = 2  // in a sum for each row, or to add up lanes takes longer than that copy
	maxDotSide    = 8  // the rows or the columns of a tile, each of which may need a register for its address
)

// planFewRows plans the product of a few rows with a matrix whose terms lie next to each other, as in a step of decoding a batch.
// A register tile would first transpose the matrix, which takes longer than the product. Here the vectors run along the sum.
//
//	parallel panel
//	  for tile
//	    unrolled column, unrolled row
//	      sum over k, vector lane of x[row, k] * w[column, k]
func (p planner) planFewRows(n *nest.Nest) bool {
	if n.Kind != nest.Contract || p.host != nil || n.Order != nest.AnyOrder {
		return false
	}
	v := p.linear(n)
	rows, columns, terms, matrix := p.fewRows(v)
	if matrix == nil || p.search.Flip(false) {
		return false
	}
	n.Kind = nest.Map
	p.shapeDots(&rows, &columns)
	outer := without(v.axes, varsOf(rows, columns))
	v.layOut(slices.Concat(outer, varsOf(rows, columns)))

	t := loop.New(p.Table, n)
	t.Reorder(slices.Concat(outer, varsOf(columns, rows))...)
	steps, _ := (&order{Nest: n, outer: []strip{columns, rows}, inner: []strip{terms}, block: blockSteps}).apply(t)
	panel := steps[0]
	if b, each := matrix.Buffer, columns.vectors*terms.size().Typical(); b.Bytes().Typical() >= minStreamed/2 && b.Size().Equal(columns.size().Mul(terms.size())) {
		prefetchAlong(t.At(panel), b, panel.Expr().Plus(2).Times(each), each)
	}
	tasks := inBlocks(t, append(outer, panel), max(nest.Typical(outer)*panel.Size.Typical()/wantedTasks, 1))
	t.Speculate(tasks[len(tasks)-1])
	t.Parallelize(0, tasks...)
	t.Name = nameOf("dots", n)
	p.add(t)
	return true
}

// fewRows returns the loops of such a product and the load of its matrix, which is nil if a contraction is not one.
func (p planner) fewRows(v *view) (rows, columns, terms strip, matrix *nest.Value) {
	factors := v.factors()
	if factors == nil || len(v.over) != 1 || len(v.Limits) > 0 || v.Guard != nil {
		return
	}
	terms = newStrip(v.over...)
	terms.lanes = p.lanes(v.body, terms)
	var loads [2]*nest.Value
	for i, x := range factors {
		if x.Kind == nest.Compute && x.Op == graph.Cast {
			x = x.Args[0]
		}
		if loads[i] = x; x.Kind != nest.Load || !x.DType.IsFloat() || len(x.Args) > 0 || !isContiguous(x, terms) {
			return
		}
	}
	if nest.Typical(loads[0].Deps) > nest.Typical(loads[1].Deps) {
		loads[0], loads[1] = loads[1], loads[0]
	}
	axes := ordered(v.axes, v.accesses...)
	rows, columns = newStrip(only(axes, loads[0], loads[1])...), newStrip(only(axes, loads[1], loads[0])...)
	switch count := rows.size().Typical(); {
	case count < 2, count > maxFewRows, count*terms.size().Typical()*loads[0].DType.Size() > cacheBytes:
		return
	case columns.size().Typical() < wantedTasks: // a register tile can share out the sum
		return
	case terms.lanes == 1, terms.size().Least() < minDotVectors*max(count, 4)*terms.lanes:
		return
	case slices.Contains(factors, loads[1]) && isFolded(loads[1]):
		return
	}
	return rows, columns, terms, loads[1]
}

// shapeDots unrolls the rows and columns into the tile of sums that takes the fewest cycles, at two multiply-adds and nearly two loads in each.
func (p planner) shapeDots(rows, columns *strip) {
	least, r, c := math.Inf(1), *rows, *columns
	for r.vectors = 1; r.vectors <= min(maxDotSide, r.size().Least()); r.vectors++ {
		for c.vectors = 1; c.vectors <= min(maxDotSide/2, c.size().Least()) && r.vectors*c.vectors+c.vectors+1 <= p.target.Registers; c.vectors++ {
			step := max(float64(r.vectors*c.vectors)/2, float64(r.vectors+c.vectors)*0.6, 4) + float64(c.vectors)/2 + 0.5
			if cycles := r.meanSteps() * c.meanSteps() * step; cycles < least {
				least, *rows, *columns = cycles, r, c
			}
		}
	}
}
