package graph

import (
	"cmp"
	"slices"
)

// minJoined is the fewest gradients of slices or gathers that are worth joining.
const minJoined = 6

// A gradientSum adds up the gradients that come to a node. That of a slice or a gather is mostly zeros,
// so a loop that takes one row at a time would make their sum quadratic in the rows. They are kept apart, to be joined.
type gradientSum struct {
	dense  *Node
	sparse []*Node
}

// with adds a part, which the rule of a node has made of that node's gradient.
func (s gradientSum) with(part, n, grad *Node) gradientSum {
	if part != grad && (n.Op == Slice && part.Op == Pad || n.Op == Gather && part.Op == Scatter) {
		s.sparse = append(s.sparse, part)
	} else {
		s.dense = plus(s.dense, part)
		part = s.dense
	}
	if n.Site() != 0 {
		part.Locate(n.Site() | Backward)
	}
	return s
}

// total returns the sum, or nil if nothing has come.
func (s gradientSum) total() *Node {
	sum := s.dense
	for rest := s.sparse; len(rest) > 0; {
		first, axis := rest[0], rest[0].Ints[0]
		isLike := func(g *Node) bool {
			return g.Op == first.Op && g.Ints[0] == axis && (g.Op == Pad || g.Src[1].DType == first.Src[1].DType &&
				slices.Equal(Resized(g.Src[1].Shape, axis, 1), Resized(first.Src[1].Shape, axis, 1)))
		}
		like := slices.DeleteFunc(slices.Clone(rest), func(g *Node) bool { return !isLike(g) })
		switch rest = slices.DeleteFunc(rest, isLike); {
		case len(like) < minJoined:
		case first.Op == Pad:
			like = inLayers(like, axis)
		default:
			like = []*Node{first.Src[0].Scatter(Add, axis, Join(axis, sourcesAt(like, 1)...), Join(axis, sourcesAt(like, 2)...))}
		}
		for _, g := range like {
			sum = plus(sum, g)
		}
	}
	return sum
}

func sourcesAt(nodes []*Node, i int) (all []*Node) {
	for _, n := range nodes {
		all = append(all, n.Src[i])
	}
	return all
}

// inLayers returns as few nodes as there can be with the sum of some that are padded with zeros. Each joins those that do not overlap.
func inLayers(padded []*Node, axis int) (layers []*Node) {
	slices.SortStableFunc(padded, func(a, b *Node) int { return cmp.Compare(a.Ints[1], b.Ints[1]) })
	var parts [][]*Node
	var ends []int
	for _, p := range padded {
		i := slices.IndexFunc(ends, func(end int) bool { return end <= p.Ints[1] })
		if i < 0 {
			i, parts, ends = len(ends), append(parts, nil), append(ends, 0)
		}
		parts[i], ends[i] = append(parts[i], p.Src[0].Pad(axis, p.Ints[1]-ends[i], 0, 0)), p.Ints[1]+p.Src[0].Shape[axis]
	}
	for i, layer := range parts {
		layers = append(layers, Join(axis, layer...).Pad(axis, 0, padded[0].Shape[axis]-ends[i], 0))
	}
	return layers
}
