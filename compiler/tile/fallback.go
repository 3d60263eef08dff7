package tile

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// Two shortcuts to a sum are right whenever their result is finite: multiplying the zeros of padding or of a mask along with
// the rest, and Winograd's method. Each keeps the sum as it was written, to fall back on for the other results.
// A CPU's task notes whether any of its results is not finite, at one instruction a vector, and if so runs again and adds up
// those term by term. A GPU's thread checks each result.

// unmask takes the first mask off each of a nest's masked sums:
//
//	total(where(mask, a*b, 0))  becomes  fallback(total(a*b), where(mask, a*b, 0))
func unmask(t *nest.Table, n *nest.Nest) {
	totals := n.Values(nest.Total)
	for _, total := range totals {
		term, over, masked := total.Args[0], n.Over, firstMasked(total)
		if masked == nil {
			continue
		}
		product := t.Replacing(masked, masked.Args[1]).Value(term)
		quick := t.Total(graph.Add, product)
		if n.Kind == nest.Map && n.Order == nest.AnyOrder && len(totals) == 1 && len(n.Limits) == 0 && !nest.Count(over).IsOpen() && nest.Typical(over) <= nest.MaxUnrolled {
			quick, n.Over = writtenOut(t, product, over), nil
		}
		n.Rewrite(t.Replacing(total, t.Fallback(quick, term, over)))
	}
}

// firstMasked returns the product of a masked sum under its first mask. It is nil for another total, or if that is stored.
func firstMasked(total *nest.Value) (masked *nest.Value) {
	term := total.Args[0]
	for range total.Bits {
		if term.Kind != nest.Compute || term.Op != graph.Where {
			return nil
		}
		masked, term = term, term.Args[1]
	}
	return masked
}

// writtenOut returns the sum of a term over some variables as an expression without them.
func writtenOut(t *nest.Table, term *nest.Value, over []*index.Var) (sum *nest.Value) {
	for i := range nest.Count(over).Fixed() {
		if r := (&nest.Rewriter{Table: t, Vars: digitsOf(over, index.Const(i))}); i == 0 {
			sum = r.Value(term)
		} else {
			sum = t.Compute(graph.Add, sum.DType, sum, r.Value(term))
		}
	}
	return sum
}

// keepPlainSum gives a contraction its own sum to fall back on, unless it has a fallback already.
func (p planner) keepPlainSum(v *view) {
	if total := v.totals[0]; len(v.Values(nest.Fallback)) == 0 {
		v.Rewrite(p.Replacing(total, p.Fallback(total, total.Args[0], v.Over)))
	}
}

// withFallbackTerms returns the values, and all that goes into the terms of the fallbacks among them.
func withFallbackTerms(values []*nest.Value) []*nest.Value {
	all := slices.Clip(values)
	for _, x := range values {
		if x.Kind == nest.Fallback {
			nest.Walk(x.Args[1:], true, func(v *nest.Value) { all = append(all, v) })
		}
	}
	return all
}
