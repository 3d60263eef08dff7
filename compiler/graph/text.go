package graph

import "fmt"

// Listing returns a line for each node of a graph that nothing else shares.
func Listing(roots []*Node) string {
	var text []byte
	number := map[*Node]int{}
	for i, n := range Sorted(roots) {
		number[n] = i
		text = fmt.Appendf(text, "n%d %v %s = %v", i, n.DType, Tuple(n.Shape), n.Op)
		if n.Fn != 0 {
			text = fmt.Append(text, " ", n.Fn)
		}
		if n.Ints != nil {
			text = fmt.Append(text, " ", n.Ints)
		}
		if n.Op == Const || n.Op == Pad {
			text = fmt.Append(text, " ", n.DType.Float(n.Bits))
		}
		for _, src := range n.Src {
			text = fmt.Appendf(text, " n%d", number[src])
		}
		text = append(text, '\n')
	}
	return string(text)
}
