package graph

import "slices"

// Gradients differentiates y, whose own gradient is seed. It returns the wanted nodes that y
// depends on and the gradient of each. These are ordinary nodes, so they can be differentiated in turn.
func Gradients(y, seed *Node, wanted func(*Node) bool) (nodes, grads []*Node) {
	var order []*Node
	leads := map[*Node]bool{} // to a wanted node
	PostOrder([]*Node{y}, history, func(n *Node) {
		if n.Tracked && (wanted(n) || n.Op == Barrier || slices.ContainsFunc(history(n), func(s *Node) bool { return leads[s] })) {
			leads[n] = true
			order = append(order, n)
		}
	})

	sums := map[*Node]*Node{y: seed}
	for _, n := range slices.Backward(order) {
		grad := sums[n]
		if grad == nil {
			continue
		}
		if wanted(n) {
			nodes, grads = append(nodes, n), append(grads, grad)
		} else if n.Op == Barrier {
			panic(Errorf("Backward", "%s", n.Ref))
		}
		var custom []*Node
		for i, src := range history(n) {
			var part *Node
			switch {
			case !leads[src]:
			case n.Op == Custom:
				if custom == nil {
					custom = n.Ref.(Rule)(grad, n)
				}
				part = custom[i]
			default:
				part = pullBack(n, i, grad)
			}
			if sum := sums[src]; sum == nil {
				sums[src] = part
			} else if part != nil {
				sums[src] = sum.Add(part)
			}
			if part != nil && n.Site() != 0 {
				sums[src].Locate(n.Site() | Backward)
			}
		}
	}
	return nodes, grads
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
	}
	return n.Src
}
