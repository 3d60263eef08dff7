package schedule

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// minTiled is the fewest results for each position with which a register tile is worth more than stopping exactly.
const minTiled = 16

// Limit turns masks of the form "position < length" into loop bounds, so that work follows a
// run-time length instead of a capacity:
//
//	total over k < 4096 of where(k < n, p[k] * v[k], 0)   becomes   the same, where k stops at n
func Limit(p *nest.Program) {
	nests := p.Nests
	p.Nests = nil
	for _, n := range nests {
		if totals := n.Values(nest.Total); len(totals) == 1 && (n.Kind == nest.Map || n.Kind == nest.Contract) {
			limitTerms(p.Table, n, totals[0])
			limitResults(p, n, totals[0])
		}
		p.Nests = append(p.Nests, n)
	}
	limitUnread(p)
}

// limitTerms stops a total where a mask makes all its further terms the identity.
func limitTerms(t *nest.Table, n *nest.Nest, total *nest.Value) {
	term := total.Args[0]
	if len(n.Over) != 1 || !is(term, graph.Where) || !is(term.Args[2], graph.Const) || term.Args[2].Bits != total.Op.Identity(total.DType) {
		return
	}
	if total.Bits == 1 {
		return // the tile pass takes this mask off
	}
	if end := endOf(t, term.Args[0], n.Over[0]); end != nil {
		n.Limits = append(n.Limits, nest.Limit{Var: n.Over[0], End: end})
	}
}

// limitResults stops a nest where a mask discards all its further totals. A nest without the total,
// which is much cheaper, goes before it to fill in those results.
func limitResults(p *nest.Program, n *nest.Nest, total *nest.Value) {
	guard := guardOf(n, total)
	if guard != nil && n.Kind == nest.Contract && isPositional(guard) && (len(guard.Deps) > 1 || sharers(n, total, guard) >= minTiled) {
		n.Guard = guard
		return
	}
	if guard == nil || len(guard.Deps) != 1 || !slices.Contains(n.Axes, guard.Deps[0]) {
		return
	}
	end := endOf(p.Table, guard, guard.Deps[0])
	if end == nil {
		return
	}
	withoutTotal := p.Replacing(total, p.Const(total.DType, 0))
	p.Nests = append(p.Nests, &nest.Nest{Axes: n.Axes, Stores: withoutTotal.Stores(n.Stores), Node: n.Node})
	n.Kind, n.Limits = nest.Map, append(n.Limits, nest.Limit{Var: guard.Deps[0], End: end})
}

// isPositional reports whether a mask is made of positions and single numbers, and so costs little to compute.
func isPositional(mask *nest.Value) bool {
	positional := true
	nest.Walk([]*nest.Value{mask}, true, func(v *nest.Value) { positional = positional && (v.Kind != nest.Load || len(v.Deps) == 0) })
	return positional
}

// sharers returns how many results share each element of the factor that a guard masks.
func sharers(n *nest.Nest, total, guard *nest.Value) int {
	for _, factor := range total.Args[0].Args {
		if factor.Mentions(guard.Deps...) {
			return nest.Typical(slices.Concat(n.Axes, n.Over)) / nest.Typical(factor.Deps)
		}
	}
	return 0
}

// endOf returns the value of v from which on a mask is false, or nil if it cannot tell.
func endOf(t *nest.Table, mask *nest.Value, v *index.Var) *nest.Value {
	if !is(mask, graph.Less) && !is(mask, graph.LessEq) {
		return nil
	}
	position, length := mask.Args[0], mask.Args[1]
	if is(position, graph.Cast) && position.DType == graph.Int64 {
		position = position.Args[0]
	}
	if position.Kind != nest.Position || !position.At[0].Equal(v.Expr()) || length.Mentions(v) {
		return nil
	}
	end := t.Compute(graph.Min, graph.Int64, t.Compute(graph.Cast, graph.Int64, length), t.Size(v.Size))
	if mask.Op == graph.LessEq {
		end = t.Compute(graph.Add, graph.Int64, end, t.Const(graph.Int64, 1))
	}
	return end
}

// guardOf returns a condition without which the nest's stores make no use of a total, or nil.
func guardOf(n *nest.Nest, total *nest.Value) *nest.Value {
	// guards has an entry for each value that needs the total: nil if it always does.
	guards := map[*nest.Value]*nest.Value{total: nil}
	needs := func(v *nest.Value) bool {
		_, ok := guards[v]
		return ok
	}
	common := func(values []*nest.Value) (guard *nest.Value, needed bool) {
		for _, v := range values {
			if needs(v) {
				if needed && guards[v] != guard {
					return nil, true
				}
				guard, needed = guards[v], true
			}
		}
		return guard, needed
	}
	nest.Walk(n.Roots(), false, func(v *nest.Value) {
		if is(v, graph.Where) && needs(v.Args[1]) && !needs(v.Args[0]) && !needs(v.Args[2]) {
			guards[v] = v.Args[0]
		} else if guard, needed := common(v.Operands()); needed {
			guards[v] = guard
		}
	})
	guard, _ := common(n.Roots())
	return guard
}

func is(v *nest.Value, op graph.Op) bool { return v.Kind == nest.Compute && v.Op == op }
