// Package tile decides how nests run: the order of their loops, which one is the vector, the layout
// of the buffers that they write, and how contractions and long sums are cut up.
//
// A nest runs in the order in which its inputs lie in memory, and lays out its results in the order
// in which it runs. So the layout that suits a contraction spreads to the work after it.
package tile

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

const (
	blockSteps = 256       // the most terms that one lane adds before it starts a fresh sum
	cacheBytes = 512 << 10 // about what stays near one core
)

type tiler struct {
	*nest.Program
	target ir.Target
}

// Plan plans each nest. It adds those that pack an operand, or finish a sum that was cut into parts.
func Plan(p *nest.Program, target func(device string) ir.Target) {
	for _, n := range p.Nests {
		unmask(p.Table, n)
	}
	cutChains(p, func(n *nest.Nest) bool { return target(n.Device()).Threads == 0 })
	nests := p.Nests
	p.Nests = nil
	for _, n := range nests {
		since := len(p.Nests)
		tiler{p, target(n.Device())}.plan(n)
		p.Attribute(since, n.Node)
	}
}

// plan plans n and appends it to the program.
func (t tiler) plan(n *nest.Nest) {
	if n.Kind == nest.Copy {
		t.Nests = append(t.Nests, n)
		return
	}
	if n.Kind == nest.Sort && t.target.Threads > 0 {
		t.planMerges(n)
		return
	}
	if n.Kind == nest.Serial && t.target.Threads > 0 {
		t.spreadScatter(n)
	}
	if n.Kind == nest.Contract && t.target.Threads == 0 && n.Slab == nil && t.planWinograd(n) {
		return
	}
	t.splitVars(n)
	view := newView(n)
	planContraction, planLoops := t.planContraction, t.planLoops
	if t.target.Threads > 0 {
		planContraction, planLoops = t.planSharedTile, t.planThreads
	}
	var parts int
	if n.Kind == nest.Contract {
		parts = planContraction(view) // which may find that it is better off as a Map
	}
	if n.Kind != nest.Contract {
		parts = planLoops(view)
	}
	if t.addTo(n.Slab, n); n.Slab == nil && (parts > 1 || view.apart) {
		t.plan(t.cutIntoParts(n, parts))
	}
}

// addTo appends a planned nest to the program, as a step of a slab if there is one.
func (t tiler) addTo(slab *nest.Slab, n *nest.Nest) {
	n.Slab, n.Row = slab, varying(slab.Vars()...)
	n.Axes = slices.Concat(n.Row, n.Axes)
	t.Nests = append(t.Nests, n)
}

// splitVars splits each variable that is divided by a factor of its size into the quotient and the
// remainder. That makes nearly all addresses linear, whatever reshapes came between.
func (t tiler) splitVars(n *nest.Nest) {
	for {
		list, i, factor := findSplit(n)
		if list == nil {
			return
		}
		v := (*list)[i]
		pair := []*index.Var{index.Over(v.Size.Share(factor)), index.Over(factor)}
		*list = slices.Concat((*list)[:i], pair, (*list)[i+1:])
		n.Rewrite(t.With(v, nest.Flat(pair)))
	}
}

func findSplit(n *nest.Nest) (list *[]*index.Var, i int, factor size.Size) {
	lists := []*[]*index.Var{&n.Axes}
	if n.Kind == nest.Map || n.Kind == nest.Contract {
		lists = append(lists, &n.Over)
	}
	consider := func(a *index.Atom) {
		for _, term := range a.X.Terms {
			if list != nil || a.Kind == index.Minimum || term.Var == nil {
				continue
			}
			f, exact := a.C.Over(term.Times.Magnitude())
			if !exact || f.Least() < 2 {
				continue
			}
			if rest, exact := term.Var.Size.Over(f); !exact || rest.Least() < 2 {
				continue
			}
			for _, l := range lists {
				if at := slices.Index(*l, term.Var); at >= 0 && n.LimitOf(term.Var) == nil {
					list, i, factor = l, at, f
				}
			}
		}
	}
	for _, e := range newView(n).forms() {
		e.Atoms(consider)
	}
	return list, i, factor
}

// cutIntoParts makes n store partial totals, one for each part of its blocks, and returns the nest that finishes its work.
func (t tiler) cutIntoParts(n *nest.Nest, parts int) *nest.Nest {
	rest := &nest.Nest{Axes: n.Axes}
	if parts > 1 {
		n.Part = index.NewVar(parts)
		rest.Over = []*index.Var{n.Part}
		n.Axes, n.Outer = slices.Concat(rest.Over, n.Axes), slices.Insert(n.Outer, 0, nest.NewLoop(n.Part))
	}
	order := nest.VarsOf(n.Outer...)
	if n.Tile != nil {
		order = append(order, nest.VarsOf(n.Tile.Rows, n.Tile.Columns)...)
	}
	if n.Shared != nil {
		order = append(order, nest.VarsOf(n.Shared.Sides[0].Loop, n.Shared.Sides[1].Loop)...)
	}
	var partials []nest.Store
	rest.Stores = (&nest.Rewriter{Table: t.Table, Replace: func(v *nest.Value) *nest.Value {
		if v.Kind != nest.Total {
			return v
		}
		place := t.newBuffer(n, v.DType, order)
		if partials = append(partials, nest.Store{Place: place, Value: v}); parts == 1 {
			return place
		}
		return t.Total(v.Op, place)
	}}).Stores(n.Stores)
	n.Stores = partials
	rest.Limits = slices.DeleteFunc(slices.Clone(n.Limits), func(l nest.Limit) bool { return slices.Contains(n.Over, l.Var) })
	return rest
}

// newBuffer returns the current element of a new row-major buffer with an axis for each variable.
func (t tiler) newBuffer(n *nest.Nest, dtype graph.DType, vars []*index.Var) *nest.Value {
	b := &nest.Buffer{DType: dtype, Shape: nest.Sizes(vars), Device: n.Device()}
	return t.Load(b.RowMajor(), index.Exprs(vars))
}

// varying returns the variables that have more than one value.
func varying(vars ...*index.Var) []*index.Var {
	return slices.DeleteFunc(slices.Clone(vars), func(v *index.Var) bool { return v.Size.Is(1) })
}
