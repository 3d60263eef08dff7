package tile

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

const (
	transposeCost      = 4  // for each vector of a square
	maxTransposingCost = 48 // of a nest that transposes, since its code is repeated for each lane
	minRealigned       = 4  // arrays that are worth another pass over one
)

// transposing plans an elementwise nest whose loads run across its vector loop, which is the last of the given
// ones. It returns other loops, the values to transpose, and the cost for each result, which is infinite if that cannot be done.
func (p planner) transposing(v *view, loops []strip) (strips []strip, transposed []*nest.Value, each float64) {
	if p.target.Threads > 0 || v.Kind != nest.Map || len(v.Over) > 0 || len(loops) < 2 || nest.CostOf(v.Roots()...) > maxTransposingCost {
		return nil, nil, math.Inf(1)
	}
	along := loops[len(loops)-1]
	strided := slices.DeleteFunc(v.Values(nest.Load), func(load *nest.Value) bool { return isContiguous(load, along) })
	rest := varsOf(loops[:len(loops)-1]...)
	across := innermostRun(rest, strided)
	if across.lanes = along.lanes; len(strided) == 0 || along.lanes < 4 || p.lanes(v.epilogue, across) < along.lanes {
		return nil, nil, math.Inf(1)
	}

	// Transpose as late as possible: the largest expressions whose loads all have vectors across.
	var find func(x *nest.Value)
	find = func(x *nest.Value) {
		switch loads := loadsOf(x); {
		case slices.Contains(transposed, x), !slices.ContainsFunc(loads, func(load *nest.Value) bool { return slices.Contains(strided, load) }):
		case !slices.ContainsFunc(loads, func(load *nest.Value) bool { return !isContiguous(load, across) }):
			transposed = append(transposed, x)
			each += transposeCost
		case x.Kind == nest.Load:
			each = math.Inf(1)
		case x.Kind == nest.Fallback:
			find(x.Args[0])
		default:
			for _, arg := range x.Args {
				find(arg)
			}
		}
	}
	for _, s := range v.Stores {
		find(s.Value)
	}
	if transposed == nil {
		return nil, nil, math.Inf(1)
	}
	each += float64(nest.CostOf(v.Roots()...)) + cost(v.Places(), along)
	for _, l := range []strip{along, across} {
		each *= l.meanSteps() * float64(l.lanes) / float64(nest.Typical(l.vars))
	}
	rest = slices.DeleteFunc(rest, func(x *index.Var) bool { return slices.Contains(across.vars, x) })
	return append(runs(rest, v.forms()), along, across), transposed, each / float64(along.lanes)
}

// planRealigned serves a nest that has many large arrays in one order and some in another, as an optimizer's update has a gradient.
// A square of each at a time would be more streams than a processor fetches ahead for. So a nest of their own first puts the few in the order of the many.
//
//	g[i, j] = t[j, i]                          g[i, j] = t[j, i]
//	m[i, j] = a*m0[i, j] + t[j, i]   becomes
//	w[i, j] = w0[i, j] - m[i, j]               m[i, j] = a*m0[i, j] + g[i, j];  w[i, j] = w0[i, j] - m[i, j]
func (p planner) planRealigned(n *nest.Nest) bool {
	if n.Kind != nest.Map || p.host != nil || len(n.Limits) > 0 || len(n.Stores) < 2 || nest.Typical(n.Axes) < minApart {
		return false
	}
	v := p.linear(n)
	order := ordered(v.axes, v.accesses...)
	isWhole := func(a *nest.Value) bool { return a.Buffer.Strides != nil && len(without(v.axes, a.Deps)) == 0 }
	isAligned := func(a *nest.Value) bool { return isWhole(a) && slices.Equal(ordered(order, a), order) }
	at := slices.IndexFunc(n.Stores, func(s nest.Store) bool {
		own := nest.Nest{Stores: []nest.Store{s}}
		loads := own.Values(nest.Load)
		return isAligned(s.Place) && len(s.Place.Args) == 0 && slices.ContainsFunc(loads, isWhole) && !slices.ContainsFunc(loads, isAligned) && len(own.Values(nest.Total)) == len(v.totals)
	})
	if at < 0 || len(slices.DeleteFunc(slices.Clone(v.accesses), func(a *nest.Value) bool { return !isAligned(a) })) < minRealigned {
		return false
	}
	first := n.Stores[at]
	rest := &nest.Nest{Axes: slices.Clone(n.Axes), Stores: p.Replacing(first.Value, first.Place).Stores(slices.Delete(slices.Clone(n.Stores), at, at+1)), Node: n.Node}
	if len(rest.Values(nest.Total)) > 0 {
		return false
	}
	n.Stores = []nest.Store{first}
	p.plan(n)
	p.plan(rest)
	return true
}

// innermostRun returns the loop, over some of the variables, along which loads are nearest to contiguous.
func innermostRun(vars []*index.Var, loads []*nest.Value) strip {
	addresses := addressesOf(loads)
	vars = slices.DeleteFunc(slices.Clone(vars), func(v *index.Var) bool {
		return !slices.ContainsFunc(addresses, func(e index.Expr) bool { return e.Mentions(v) })
	})
	loops := append([]strip{newStrip()}, runs(ordered(vars, loads...), addresses)...)
	return loops[len(loops)-1]
}
