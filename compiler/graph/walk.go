package graph

import "sync"

// PostOrder visits each node that the roots reach once, sources first. next returns the sources
// to follow from a node. It does not recurse, so a graph may be of any depth.
func PostOrder(roots []*Node, next func(*Node) []*Node, visit func(*Node)) {
	w := walks.Get().(*walk)
	stack := append(w.stack[:0], walkFrame{todo: roots})
	for len(stack) > 0 {
		top := &stack[len(stack)-1]
		if len(top.todo) == 0 {
			if stack = stack[:len(stack)-1]; top.node != nil {
				visit(top.node)
			}
			continue
		}
		n := top.todo[0]
		if top.todo = top.todo[1:]; w.seen.Set(n, 0) {
			stack, w.met = append(stack, walkFrame{n, next(n)}), append(w.met, n)
		}
	}
	w.seen.Reset()
	clear(stack[:min(len(w.met)+1, cap(stack))])
	clear(w.met)
	w.stack, w.met = stack, w.met[:0]
	walks.Put(w)
}

// A walk is the memory that PostOrder works in.
type walk struct {
	seen  Numbering
	met   []*Node // which keeps their addresses theirs, whatever visit does
	stack []walkFrame
}

type walkFrame struct {
	node *Node
	todo []*Node
}

var walks = sync.Pool{New: func() any { return new(walk) }}

// Sorted lists the nodes of a graph that nothing else shares, sources first.
func Sorted(roots []*Node) []*Node {
	var order []*Node
	PostOrder(roots, func(n *Node) []*Node { return n.Src }, func(n *Node) { order = append(order, n) })
	return order
}
