package graph

// Pinned returns n, and has the last sums that go into it stored when they are first computed. Another plan might cut them
// differently, and then an element that was picked from n and read would no longer equal any.
func (n *Node) Pinned() *Node {
	if n.Origin != nil {
		return n // one plan computes it all
	}
	budget := 256 // nodes to look at, after which it stores what it has reached
	Hold(func() {
		PostOrder([]*Node{n}, func(n *Node) []*Node {
			switch budget--; {
			case n.Storage() != nil, n.Has(KeepAlong), len(n.Src) == 0:
				return nil
			case n.Op.IsMark():
				return n.Src[:1]
			case n.IsReduction() && n.DType.IsFloat() && !n.Fn.IsIdempotent(), budget < 0 && !n.Op.IsView():
				n.Set(KeepAlong)
				return nil
			}
			return n.Src
		}, func(*Node) {})
	})
	return n
}

// PinSource pins the node from which n picks its elements, if it does, as a slice, a gather or a pooling does.
func (n *Node) PinSource() {
	picks := false
	Hold(func() {
		for n.Storage() == nil && (n.Op.IsMark() || n.Op.IsView() || n.Op == Cast || n.Op == Gather || n.Op == Pad || n.Op == Reduce && n.Fn.IsIdempotent()) {
			picks, n = picks || n.Op == Slice || n.Op == Gather || n.Op == Reduce, n.Src[0]
		}
	})
	if picks {
		n.Pinned()
	}
}
