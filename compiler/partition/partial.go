package partition

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// partial serves an op that runs along the very axis on which a source is split. It returns what each device
// can work out from its part, and the op that combines those into n. If n is no such result, it returns nil.
func (p partitioner) partial(n *graph.Node) (result parts, fn graph.Op) {
	if n.Layout.IsSplit() || len(n.Src) == 0 {
		return nil, 0
	}
	along := func(s *graph.Node) bool { return s.Layout.IsSplit() && slices.Contains(n.Ints, s.Layout.Axis) }
	x, whole := n.Src[0], graph.Layout{}
	switch {
	case n.Op == graph.Reduce && along(x):
		for _, part := range p.in(x.Layout, x) {
			result = append(result, part.Reduce(n.Fn, n.Ints))
		}
		return result, n.Fn
	case n.Op == graph.Contract:
		return p.partialProducts(n), graph.Add
	case n.Op == graph.Gather && along(x): // all devices but one give zero bits
		index := p.in(whole, n.Src[1])
		for d, part := range p.in(x.Layout, x) {
			_, start := x.Layout.Part(x.Shape, d, len(index))
			result = append(result, part.Gather(n.Ints[0], countedFrom(start, index[d])))
		}
		return result, graph.Or
	case n.Op == graph.Scatter && n.Fn == graph.Add && slices.ContainsFunc(n.Src, along):
		l := n.Src[slices.IndexFunc(n.Src, along)].Layout
		index, values := p.in(l, n.Src[1]), p.in(l, n.Src[2])
		for d, base := range p.in(whole, x) {
			if d > 0 {
				base = base.Like(0)
			}
			result = append(result, base.Scatter(n.Fn, l.Axis, index[d], values[d]))
		}
		return result, n.Fn
	}
	return p.postponed(n), graph.Add
}

// partialProducts returns each device's part of a Contract's sum, or nil if no source is split along an axis that it sums.
func (p partitioner) partialProducts(n *graph.Node) (result parts) {
	lacking := func(s *graph.Node) int { return len(n.Shape) - len(s.Shape) }
	first := slices.IndexFunc(n.Src, func(s *graph.Node) bool {
		return s.Layout.IsSplit() && slices.Contains(n.Ints, s.Layout.Axis+lacking(s))
	})
	if first < 0 {
		return nil
	}
	axis, units := n.Src[first].Layout.Axis+lacking(n.Src[first]), n.Src[first].Layout.Units
	for d := range graph.Devices(n.Device) {
		src := make([]*graph.Node, len(n.Src))
		for i, s := range n.Src {
			l := graph.Layout{Axis: axis - lacking(s), Units: units}
			if l.Axis < 0 || s.Shape[l.Axis] == 1 {
				l = graph.Layout{}
			}
			src[i] = p.in(l, s)[d]
		}
		result = append(result, n.ContractOf(src))
	}
	return result
}

// postponed returns the devices' terms of n, if n only adds up or rearranges sums that nothing else uses.
// So the gradient of a weight that is used many times takes one all-reduce.
func (p partitioner) postponed(n *graph.Node) (result parts) {
	if n.Op != graph.Add && n.Op != graph.Reshape && n.Op != graph.Permute ||
		slices.ContainsFunc(n.Src, func(s *graph.Node) bool { return p.terms[s] == nil || p.uses[s] > 1 }) {
		return nil
	}
	for d, first := range p.terms[n.Src[0]] {
		var src []*graph.Node
		for _, s := range n.Src {
			src = append(src, p.terms[s][d])
		}
		term := n.With(src...)
		term.Device, result = first.Device, append(result, term)
	}
	return result
}
