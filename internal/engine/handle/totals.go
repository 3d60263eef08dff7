package handle

import (
	"fmt"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/plan"
)

// A running total that nothing reads, such as correct = correct.Add(hits) in a loop, would hold the graph and the inputs
// of every term, and end as one huge plan. So it is computed when it has lasted two rounds, or has grown by so many terms.
// Each term gets a plan of its own, and so all get the same.
const longTotal = 64

// shortened returns the value of n, computed if it is a running total that is due.
func shortened(n *graph.Node) *graph.Node {
	if n.Terms == 0 || !isPending(n) {
		return n
	}
	now := round.Load() + 1
	n.Since.CompareAndSwap(0, now)
	long := n.Terms%longTotal == 0
	if !long && (n.Terms < 3 || now-n.Since.Load() < 2) {
		return n
	}
	n.Since.Store(now)
	var reason any // why n cannot be differentiated
	for _, end := range n.Ends() {
		if endsSpent(end) {
			reason = spent
		} else if end.Op == graph.Barrier && long { // as in a total of what a jitted step returns
			reason = fmt.Sprint(end.Ref)
		}
	}
	if n.Tracked && reason == nil {
		return n
	}
	var totals []*graph.Node // after each term, the latest first
	var apart bool
	graph.Hold(func() {
		for m := n; m != nil && isPending(m); m = m.EarlierTotal() {
			if m.AddsTerm() {
				totals = append(totals, m)
			}
		}
		apart = n.Tracked || len(totals) > 2 && standsApart(totals[0], totals[len(totals)/2])
	})
	if !apart {
		return n
	}
	for _, total := range slices.Backward(totals) {
		realize([]*graph.Node{total}, plan.KeepApart)
	}
	if realize([]*graph.Node{n}, plan.KeepApart); n.Tracked {
		return n.Stored(n.Storage()).Barrier(reason)
	}
	return n
}

// standsApart looks at the pending work that a total has beyond an earlier one. That stands apart unless it
// reads the total, as a residual block does, or shares a third of its nodes with the earlier, as gradients do.
func standsApart(total, earlier *graph.Node) bool {
	pending := func(n *graph.Node) []*graph.Node {
		if !isPending(n) || n.Has(graph.Keep) {
			return nil
		}
		return plan.Needs(n)
	}
	later, reads, feedsBack := map[*graph.Node]bool{}, map[*graph.Node]bool{earlier: true}, false
	graph.PostOrder([]*graph.Node{total}, func(n *graph.Node) []*graph.Node {
		if n == earlier {
			return nil
		}
		return pending(n)
	}, func(n *graph.Node) {
		if src := pending(n); n != earlier && len(src) > 0 {
			later[n], reads[n] = true, slices.ContainsFunc(src, func(s *graph.Node) bool { return reads[s] })
			feedsBack = feedsBack || reads[n] && n.Terms == 0
		}
	})
	if feedsBack {
		return false
	}
	shared := 0
	graph.PostOrder([]*graph.Node{earlier}, pending, func(n *graph.Node) {
		if later[n] {
			shared++
		}
	})
	return 3*shared <= len(later)
}
