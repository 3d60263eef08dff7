package graph

// A Difference says how two graphs differ. The greater one counts.
type Difference uint8

// The differences.
const (
	Alike     Difference = iota
	OtherData            // each has random numbers or data of its own
	OtherOps             // or other numbers
)

// Compare compares the graphs of two lists of nodes, down to the nodes that they share.
// It also lists the pairs of data that stand in the same place, whose elements it does not look at.
func Compare(first, second []*Node) (d Difference, data [][2]*Node) {
	if len(first) != len(second) {
		return OtherOps, nil
	}
	seen := map[[2]*Node]bool{}
	var compare func(a, b *Node)
	compare = func(a, b *Node) {
		switch pair := [2]*Node{a, b}; {
		case a == b, seen[pair], a.Storage() != nil && a.Storage() == b.Storage() && a.isLike(b):
		case b.Op == Alias && a.Op != Alias && b.Storage() == nil: // as a second handle on one node has
			compare(a, b.Src[0])
		case a.data() != nil && b.data() != nil:
			d, data, seen[pair] = max(d, OtherData), append(data, [2]*Node{a.data(), b.data()}), true
		case a.Op == Random && b.Op == Random, a.Storage() != nil, b.Storage() != nil:
			d = max(d, OtherData)
		case !a.isLike(b) || a.Bits != b.Bits || len(a.Src) != len(b.Src), a.Op == Leaf && !a.InLoop && a.Ref != b.Ref:
			d = OtherOps
		default:
			seen[pair] = true
			for i, src := range a.Src {
				compare(src, b.Src[i])
			}
			if a.Op == Loop {
				d = max(d, OtherData) // whose bodies might differ
			}
		}
	}
	Hold(func() {
		for i, n := range first {
			compare(n, second[i])
		}
	})
	return d, data
}

// data returns the stored or loadable node that n is, or that it was lifted from, or else nil.
func (n *Node) data() *Node {
	if n.Op == Data || n.Storage() != nil {
		return n
	}
	if lifted, ok := n.Ref.(*Node); ok && n.Op == Input {
		return lifted
	}
	return nil
}
