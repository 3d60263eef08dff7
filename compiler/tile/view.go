package tile

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// A view is a nest and what its planning keeps asking about.
type view struct {
	*nest.Nest
	shared         []*index.Var // the loops of its host
	axes, over     []*index.Var // its other variables
	accesses       []*nest.Value
	free           []*nest.Value // places in buffers whose layout this nest chooses
	totals         []*nest.Value
	body, epilogue []*nest.Value // the values under the totals, and the rest with the places
}

func newView(n *nest.Nest, shared ...*index.Var) *view {
	v := &view{Nest: n, shared: shared, accesses: n.Accesses(), totals: n.Values(nest.Total), epilogue: n.Places()}
	if len(v.totals) == 0 && n.Kind == nest.Map {
		n.Over, n.Order = nil, nest.AnyOrder // the stores that had totals have been dropped
	}
	v.axes, v.over = without(n.Axes, shared), without(n.Over, shared)
	for _, place := range v.epilogue {
		if place.Buffer.Strides == nil {
			v.free = append(v.free, place)
		}
	}
	nest.Walk(n.Terms(), false, func(x *nest.Value) { v.body = append(v.body, x) })
	nest.Walk(n.Roots(), false, func(x *nest.Value) { v.epilogue = append(v.epilogue, x) })
	return v
}

// forms returns the index expressions that the nest computes, as far as layouts are known.
func (v *view) forms() []index.Expr {
	var forms []index.Expr
	for _, x := range slices.Concat(v.body, v.epilogue) {
		if x.Kind != nest.Load {
			forms = append(forms, x.At...)
		} else if x.Buffer.Strides != nil {
			forms = append(forms, x.Address())
		}
	}
	return forms
}

// digitsOf returns the values that some variables have in their combination of a row-major number.
func digitsOf(vars []*index.Var, number index.Expr) map[*index.Var]index.Expr {
	values := map[*index.Var]index.Expr{}
	for i, digit := range number.Digits(nest.Sizes(vars)) {
		values[vars[i]] = digit
	}
	return values
}

// linear returns the view of a nest after it has split each variable that is divided by a factor of its size into the quotient and the
// remainder. That makes nearly all addresses linear, whatever reshapes came between:
//
//	y[i] = x[i%3, i/3] for i < 6      becomes      y[3*a+b] = x[b, a] for a < 2 and b < 3
func (p planner) linear(n *nest.Nest) *view {
	for {
		v := newView(n, p.host.shared()...)
		whole, factor := v.findDivided()
		if whole == nil {
			return v
		}
		list, pair := &n.Axes, []*index.Var{index.Over(whole.Size.Share(factor)), index.Over(factor)}
		if slices.Contains(n.Over, whole) {
			list = &n.Over
		}
		i := slices.Index(*list, whole)
		*list = slices.Concat((*list)[:i], pair, (*list)[i+1:])
		n.Rewrite(p.With(whole, nest.Flat(pair)))
	}
}

func (v *view) findDivided() (whole *index.Var, factor size.Size) {
	consider := func(a *index.Atom) {
		for _, term := range a.X.Terms {
			if whole != nil || a.Kind == index.Minimum || term.Var == nil {
				continue
			}
			f, exact := a.C.Over(term.Times.Magnitude())
			if !exact || f.Least() < 2 {
				continue
			}
			if rest, exact := term.Var.Size.Over(f); !exact || rest.Least() < 2 {
				continue
			}
			inAnyOrder := slices.Contains(v.axes, term.Var) || (v.Kind == nest.Map || v.Kind == nest.Contract) && v.Order == nest.AnyOrder && slices.Contains(v.over, term.Var)
			if inAnyOrder && v.LimitOf(term.Var) == nil {
				whole, factor = term.Var, f
			}
		}
	}
	for _, e := range v.forms() {
		e.Atoms(consider)
	}
	return whole, factor
}
