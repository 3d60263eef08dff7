package graph

// countTerms notes the length of the running total that n continues, as in total = total.Add(x) or all = Cat(0, all, x).
// Work with numbers alone passes the count on, and a stored value without history starts it anew.
func (n *Node) countTerms() {
	if n.InLoop || n.PerSample || !n.Op.IsElementwise() && !n.Op.IsMark() && n.Op != Scatter && n.Op != Concat {
		return
	}
	if total := n.EarlierTotal(); total != nil {
		n.Terms = total.Terms
		n.Since.Store(total.Since.Load())
	}
	if n.AddsTerm() {
		n.Terms++
	}
}

// EarlierTotal returns the source of n that has the most Terms, or nil if none has any.
func (n *Node) EarlierTotal() (total *Node) {
	for _, s := range n.Src {
		isCondition := n.Op == Where && s == n.Src[0]
		if s.Terms > 0 && !isCondition && (total == nil || s.Terms > total.Terms) && (s.Tracked || s.Storage() == nil) {
			total = s
		}
	}
	return total
}

// AddsTerm reports whether n, which has Terms, joins values that are not numbers or broadcasts.
func (n *Node) AddsTerm() bool {
	values := 0
	for _, s := range n.Src {
		if s.Op != Scalar && s.Op != Expand && s.Op != Const {
			values++
		}
	}
	return values > 1 && !n.Op.IsMark() || n.Op == Scatter
}
