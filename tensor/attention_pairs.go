package tensor

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// pairs says which keys each query attends to. Attention's products, and those of its gradients, leave the other pairs out,
// so that no NaN or infinity crosses a mask. They run over (..., queries, keys, dim), to which the masks broadcast.
type pairs struct {
	masks  []*graph.Node
	length *graph.Node // of the keys in use; may be nil
}

func newPairs(scores *graph.Node, h heads, s *settings, length *graph.Node) pairs {
	const op = "Attention"
	p, plane := pairs{length: length}, scores.Shape[len(scores.Shape)-2:]
	if mask := s.mask.optional(op); mask != nil && mask.DType == graph.Bool {
		sameDevice(op, scores, mask)
		p.masks = append(p.masks, ofPair(h.split(expand(op, mask, scores.Shape))))
	}
	if s.causal && (length == nil || plane[0] > 1) { // a lone query sees all the keys in use
		p.masks = append(p.masks, ofPair(causalMask(present(plane, scores.Device), length)))
	}
	return p
}

func ofQuery(x *graph.Node) *graph.Node { return unsqueeze(x, len(x.Shape)-1) }
func ofKey(x *graph.Node) *graph.Node   { return unsqueeze(x, len(x.Shape)-2) }
func ofPair(x *graph.Node) *graph.Node  { return unsqueeze(x, len(x.Shape)) }

// asScores gives scores, the products of queries and keys, their gradient. Those of the other pairs must be masked afterward.
func (p pairs) asScores(scores, query, key *graph.Node) *graph.Node {
	return p.asProduct(ofPair(scores), ofQuery(query), ofKey(key)).Reshape(scores.Shape)
}

// mix returns the sum of the values for each query, by weights that are zero for the other pairs.
func (p pairs) mix(weights, value *graph.Node) *graph.Node {
	a, b := ofPair(weights), ofKey(value)
	shape := broadcast("Attention", a.Shape, b.Shape)
	keys := len(shape) - 2
	return squeeze(p.product(a, b, graph.Resized(shape, keys, 1)), keys)
}

// asProduct gives y the gradient of a product of a and b.
func (p pairs) asProduct(y, a, b *graph.Node) *graph.Node {
	return bivariate(y, a, b,
		func(g *graph.Node) *graph.Node { return p.product(g, b, a.Shape) },
		func(g *graph.Node) *graph.Node { return p.product(a, g, b.Shape) })
}

// product multiplies a by b, and sums over the axes that a shape lacks.
func (p pairs) product(a, b *graph.Node, shape []int) *graph.Node {
	const op = "Attention"
	terms := contract(op, a, b)
	rank, keys := len(terms.Shape), len(terms.Shape)-2
	kept := append(ones(rank-len(shape)), shape...)
	axes := slices.DeleteFunc(graph.Axes(rank), func(axis int) bool { return kept[axis] == terms.Shape[axis] })

	masks := p.masks
	var inUse []*graph.Node // a mask of its own can become the bound of a loop
	if p.length != nil && slices.Equal(axes, []int{keys}) {
		inUse = append(inUse, firstOf(terms, keys, p.length))
	} else if p.length != nil {
		masks = append(slices.Clip(masks), firstOf(present([]int{terms.Shape[keys], 1}, terms.Device), 0, p.length))
	}
	if slices.ContainsFunc(masks, func(mask *graph.Node) bool {
		return slices.ContainsFunc(axes, func(axis int) bool { return withRank(mask, rank).Shape[axis] != 1 })
	}) {
		return p.asProduct(terms.SumMasked(axes, slices.Insert(inUse, 0, allOf(masks, terms.Shape))...).Reshape(shape), a, b)
	}
	// The masks keep or drop whole sums.
	y := p.asProduct(sum(maskedByAll(inUse, terms), axes), a, b)
	return maskedByAll(masks, y).Reshape(shape)
}

func maskedByAll(masks []*graph.Node, x *graph.Node) *graph.Node {
	if len(masks) == 0 {
		return x
	}
	return masked(allOf(masks, x.Shape), x, 0)
}
