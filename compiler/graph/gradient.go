package graph

import (
	"cmp"
	"slices"
)

// Gradients differentiates y, whose own gradient is seed. It returns the wanted nodes that y
// depends on and the gradient of each. These are ordinary nodes, so they can be differentiated in turn.
func Gradients(y, seed *Node, wanted func(*Node) bool) (nodes, grads []*Node) {
	nodes, grads = differentiate([]*Node{y}, []*Node{seed}, history, wanted, new(recomputation))
	if y.InLoop && slices.ContainsFunc(nodes, func(n *Node) bool { return !n.InLoop }) {
		panic(outOfLoop())
	}
	return nodes, grads
}

func outOfLoop() *Error {
	return Errorf("Backward", "cannot differentiate from inside a step of Scan to what is outside it; differentiate the results of Scan")
}

// gradientsWithin differentiates the sum of some results, each times its seed, back to a boundary and no further.
// It returns the gradients of the wanted nodes of that boundary, as far as they have any.
func gradientsWithin(results, seeds, boundary, wanted []*Node) map[*Node]*Node {
	nodes, grads := differentiate(results, seeds, func(n *Node) []*Node {
		if slices.Contains(boundary, n) {
			return nil
		}
		return history(n)
	}, func(n *Node) bool { return slices.Contains(wanted, n) }, nil)
	of := map[*Node]*Node{}
	for i, n := range nodes {
		of[n] = grads[i]
	}
	return of
}

// differentiate computes checkpoints again unless again is nil.
func differentiate(roots, seeds []*Node, history func(*Node) []*Node, wanted func(*Node) bool, again *recomputation) (nodes, grads []*Node) {
	var order []*Node
	leads := map[*Node]bool{} // to a wanted node
	isLeading := func(n *Node) bool { return leads[n] }
	PostOrder(roots, history, func(n *Node) {
		if n.Tracked && (wanted(n) || n.Op == Barrier || slices.ContainsFunc(history(n), isLeading)) {
			leads[n] = true
			order = append(order, n)
		}
	})

	sums, ofLoops := map[*Node]gradientSum{}, map[*Node][]resultGradient{}
	for i, root := range roots {
		sums[root] = gradientSum{dense: plus(sums[root].dense, seeds[i])}
	}
	for _, n := range slices.Backward(order) {
		grad := sums[n].total()
		if grad == nil && ofLoops[n] == nil {
			continue
		}
		if wanted(n) {
			nodes, grads = append(nodes, n), append(grads, grad)
		} else if n.Op == Barrier {
			panic(Errorf("Backward", "%s", n.Ref))
		}
		sources := history(n)
		var parts []*Node
		switch {
		case !slices.ContainsFunc(sources, isLeading):
			continue
		case n.Op == Result:
			ofLoops[n.Src[0]] = append(ofLoops[n.Src[0]], resultGradient{n, grad})
		case n.Op == Loop:
			parts = loopRule(n, ofLoops[n], isLeading)
		case n.Op == Custom:
			parts = n.Ref.(Rule)(grad, n)
		case n.Op == Recompute:
			again.enter(n, grad)
			parts = []*Node{grad}
		case n.Op == Transfer:
			parts = []*Node{pullBack(n, 0, grad)}
		default:
			parts = each(n, grad, isLeading)
		}
		for i, part := range again.redirect(n, parts, grad, ofLoops[n]) {
			if src := sources[i]; part != nil && leads[src] {
				sums[src] = sums[src].with(part, n, grad)
			}
		}
	}
	return nodes, grads
}

// each returns what the gradient of n adds to that of each source that is wanted.
func each(n, grad *Node, wanted func(*Node) bool) []*Node {
	parts := make([]*Node, len(n.Src))
	for i, src := range n.Src {
		if wanted(src) {
			parts[i] = pullBack(n, i, grad)
		}
	}
	return parts
}

// plus adds two gradients, of which nil stands for zero.
func plus(a, b *Node) *Node {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	return a.Add(b)
}

// Ends returns the leaves and barriers at which the history of n ends.
func (n *Node) Ends() []*Node { return n.EndsBeside(nil) }

// EndsBeside is Ends, without those that n reaches only through another node.
func (n *Node) EndsBeside(other *Node) (ends []*Node) {
	PostOrder([]*Node{n}, func(m *Node) []*Node {
		if m == other {
			return nil
		}
		return history(m)
	}, func(m *Node) {
		if m != other && (m.Op == Leaf || m.Op == Barrier) {
			ends = append(ends, m)
		}
	})
	return ends
}

// history returns the sources to which the gradient of n may flow.
func history(n *Node) []*Node {
	switch {
	case !n.Tracked:
		return nil
	case n.Op == Custom:
		return n.Src[1:]
	case n.Op == Recompute, n.Op == Transfer:
		return n.Src[:1]
	}
	return n.Src
}
