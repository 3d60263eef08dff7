package graph

// countTerms notes the length of the running sum that n continues, as in total = total.Add(x), where a maximum or a
// scatter counts as a sum. Other elementwise work passes the count on, and a stored value without history starts it anew.
func (n *Node) countTerms() {
	if !n.Op.IsElementwise() && !n.Op.IsMark() && n.Op != Scatter {
		return
	}
	if sum := n.EarlierSum(); sum != nil {
		n.Terms = sum.Terms
		n.Looked.Store(sum.Looked.Load())
	}
	if n.AddsTerm() {
		n.Terms++
	}
}

// EarlierSum returns the source of n that has the most Terms, or nil if none has any.
func (n *Node) EarlierSum() (sum *Node) {
	for _, s := range n.Src {
		if s.Terms > 0 && (sum == nil || s.Terms > sum.Terms) && (s.Tracked || s.Storage() == nil) {
			sum = s
		}
	}
	return sum
}

// AddsTerm reports whether n joins two values of its size, neither of which is a number or a broadcast.
func (n *Node) AddsTerm() bool {
	if n.Op != Add && n.Op != Max && n.Op != Min {
		return n.Op == Scatter
	}
	for _, s := range n.Src {
		if s.Op == Scalar || s.Op == Expand || s.Op == Const {
			return false
		}
	}
	return true
}
