package engine

import (
	"fmt"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A running sum that nothing reads, such as correct = correct.Add(hits) in a loop, would hold the graph and the inputs
// of every term, and end as one huge plan. So it is computed as it grows.
const (
	minHeavyTerms = 4  // with a reduction each, as a pass of a model has; each then gets a plan of its own, and all get the same one
	minLightTerms = 64 // of any other kind, which share a plan
)

// shortened returns the value of n, computed if it is a running sum that has grown long enough.
func shortened(n *graph.Node) *graph.Node {
	// A sum is looked at again when it has doubled, so that one which is left alone costs no more than its length.
	if n.Terms < minHeavyTerms || n.Terms <= 2*n.Looked.Load() || !isPending(n) {
		return n
	}
	n.Looked.Store(n.Terms)
	var reason any // why n cannot be differentiated
	for _, end := range n.Ends() {
		if endsSpent(end) {
			reason = spentHistory
		} else if end.Op == graph.Barrier && n.Terms >= minLightTerms { // as in a sum of what a jitted step returns
			reason = fmt.Sprint(end.Ref)
		}
	}
	if n.Tracked && reason == nil {
		return n
	}
	var sums []*graph.Node // after each term, the latest first
	var heavy, apart bool
	graph.Hold(func() {
		for m := n; m != nil && isPending(m); m = m.EarlierSum() {
			if m.AddsTerm() {
				sums = append(sums, m)
			}
		}
		if len(sums) > 1 {
			heavy, apart = weighTerm(sums[0], sums[1])
		}
	})
	switch {
	case heavy && apart:
		for _, sum := range slices.Backward(sums) {
			realize([]*graph.Node{sum}, keepApart)
		}
	case n.Tracked, !heavy && n.Terms >= minLightTerms:
	default:
		return n
	}
	if realize([]*graph.Node{n}, keepApart); n.Tracked {
		return n.Stored(n.Storage()).Barrier(reason)
	}
	return n
}

// weighTerm looks at the pending work that sum has beyond an earlier sum. That is heavy if it has a reduction. It stands
// apart unless it reads the earlier sum, as a residual block does, or shares most of its nodes with it, as gradients do.
func weighTerm(sum, earlier *graph.Node) (heavy, apart bool) {
	pending := func(n *graph.Node) []*graph.Node {
		if !isPending(n) || n.Has(graph.Keep) {
			return nil
		}
		return needs(n)
	}
	term, feedsBack := map[*graph.Node]bool{}, false
	graph.PostOrder([]*graph.Node{sum}, func(n *graph.Node) []*graph.Node {
		if n == earlier {
			return nil
		}
		return pending(n)
	}, func(n *graph.Node) {
		if src := pending(n); n != earlier && len(src) > 0 {
			term[n], heavy = true, heavy || n.Op == graph.Reduce
			feedsBack = feedsBack || n.Terms == 0 && slices.ContainsFunc(src, func(s *graph.Node) bool { return s == earlier || term[s] && s.Terms >= earlier.Terms })
		}
	})
	if !heavy || feedsBack {
		return heavy, false
	}
	shared := 0
	graph.PostOrder([]*graph.Node{earlier}, pending, func(n *graph.Node) {
		if term[n] {
			shared++
		}
	})
	return true, 2*shared <= len(term)
}
