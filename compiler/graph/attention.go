package graph

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// An Attention is softmax(Scale * Query Keyᵀ) Value. A key that is hidden from a query has no effect on it or on its gradients,
// even if that key or its value is NaN, and a query that sees no key gives zeros.
type Attention struct {
	Query, Key, Value *Node // (..., queries, dim), (..., keys, dim) and (..., keys, out), of one rank; the leading axes broadcast
	Scale             *Node // 0-d

	// Each of these may be nil. The first two have the shape of the scores.
	Mask    *Node // a Bool that is false for hidden keys, or a float to add to the scores
	Dropout *Node // multiplies the weights
	Length  *Node // a 0-d integer: the keys from there on are hidden

	Causal bool // query i sees keys 0 to i; with a Length, the queries are the last positions instead of the first

	// Precision is Float16 or BFloat16 if Query, Key and Value were widened from that type, and the result is to be rounded to it.
	// A device may then round the weights to it too.
	Precision DType
}

func (a *Attention) operands() []**Node {
	return []**Node{&a.Query, &a.Key, &a.Value, &a.Scale, &a.Mask, &a.Dropout, &a.Length}
}

// The places of three sources. The only other that has a gradient is a Mask of floats.
const ofQuery, ofKey, ofValue = 0, 1, 2

// Node returns the result, which has the given shape.
func (a Attention) Node(shape []int) *Node {
	ints, src := a.encode()
	return composite(Attend, a.Query.DType, shape, ints, src...)
}

// encode returns the Ints and the sources from which attentionOf makes a again.
func (a Attention) encode() (ints []int, src []*Node) {
	ints, src = append(make([]int, 0, 9), int(BoolBits(a.Causal))), make([]*Node, 0, 7)
	for _, operand := range a.operands() {
		if ints = append(ints, int(BoolBits(*operand != nil))); *operand != nil {
			src = append(src, *operand)
		}
	}
	return append(ints, int(a.Precision)), src
}

func attentionOf(n *Node, src []*Node) Attention {
	a := Attention{Causal: n.Ints[0] == 1, Precision: DType(n.Ints[8])}
	for i, operand := range a.operands() {
		if n.Ints[1+i] == 1 {
			*operand, src = src[0], src[1:]
		}
	}
	return a
}

func attentionRule(n *Node, i int, g *Node) *Node {
	return composite(AttendGrad, n.DType, n.Src[i].Shape, append(slices.Clip(n.Ints), i), append(slices.Clip(n.Src), g)...)
}

// The products run over (..., queries, keys, dim).
func perQuery(x *Node) *Node { return x.unsqueeze(1) }
func perKey(x *Node) *Node   { return x.unsqueeze(2) }
func perPair(x *Node) *Node  { return x.unsqueeze(0) }

func (a Attention) decompose() *Node {
	weights, value := perPair(a.dropped(a.weights())), perKey(a.Value)
	shape := broadcast(weights, value)
	keys := len(shape) - 2
	shape[keys] = size.Of(1)
	return a.product(weights, value, shape).ReshapeTo(slices.Delete(slices.Clone(shape), keys, keys+1)...)
}

// decomposeGradient returns the gradient of one source, given that of the result.
func (a Attention) decomposeGradient(g *Node, of int) *Node {
	gradient := func(x *Node, as func(*Node) *Node, left, right *Node) *Node {
		return a.product(left, right, as(x).Sizes()).ReshapeTo(x.Sizes()...)
	}
	weights := a.weights()
	if of == ofValue {
		return gradient(a.Value, perKey, perPair(a.dropped(weights)), perQuery(g))
	}
	g = a.hide(softmaxRule(a.dropped(gradient(weights, perPair, perQuery(g), perKey(a.Value))), weights), 0)
	switch scaled := perPair(g.Mul(a.Scale.ExpandTo(g.Sizes()...))); of {
	case ofQuery:
		return gradient(a.Query, perQuery, scaled, perKey(a.Key))
	case ofKey:
		return gradient(a.Key, perKey, perQuery(a.Query), scaled)
	}
	return g
}

func (a Attention) dropped(x *Node) *Node {
	if a.Dropout == nil {
		return x
	}
	return x.Mul(a.Dropout)
}

// weights returns the softmax of the scores, which is zero for hidden keys.
func (a Attention) weights() *Node {
	query, key, never := perQuery(a.Query), perKey(a.Key), math.Inf(-1)
	scores := a.asProduct(NewContract(query, key, []int{len(query.Shape) - 1}), query, key)
	shape := scores.Sizes()[:len(scores.Shape)-1]
	if scores = scores.ReshapeTo(shape...).Mul(a.Scale.ExpandTo(shape...)); a.Mask != nil && a.Mask.DType != Bool {
		scores = scores.Add(a.Mask)
	}
	scores = a.hide(scores, never)

	// Each reduction gets the mask of the length anew, since one that it can see becomes the bound of its loop.
	keys, mayHideAll := []int{len(shape) - 1}, a.Mask != nil || a.Length != nil
	peak := a.inUse(scores, never).Reduce(Max, keys)
	if mayHideAll { // the peak of such a row is made finite and its sum 1, which gives zeros, not NaN
		peak = peak.Equal(peak.Like(never)).Where(peak.Like(0), peak)
	}
	e := scores.Sub(peak.ExpandTo(shape...)).Unary(Exp)
	mass := a.inUse(e, 0).Reduce(Add, keys)
	if mayHideAll {
		mass = mass.Binary(Max, mass.Like(1))
	}
	return e.Div(mass.ExpandTo(shape...)).Custom(func(g, y *Node) []*Node { return []*Node{softmaxRule(g, y)} }, scores)
}

// softmaxRule returns the gradient of the scores, given that of their softmax y along the last axis.
func softmaxRule(g, y *Node) *Node {
	return y.Mul(g.Sub(g.Mul(y).Reduce(Add, []int{len(y.Shape) - 1}).ExpandTo(y.Sizes()...)))
}

// hide puts a number in the place of each hidden key of x, which has the shape of the scores.
func (a Attention) hide(x *Node, number float64) *Node {
	if a.Mask != nil && a.Mask.DType == Bool {
		x = x.Masked(a.Mask, number)
	}
	if a.Causal {
		x = x.Masked(a.notLater(x.Sizes()), number)
	}
	return a.inUse(x, number)
}

// inUse is hide for the Length alone.
func (a Attention) inUse(x *Node, number float64) *Node {
	if a.Length == nil {
		return x
	}
	return x.Masked(a.withinLength(len(x.Shape)-1, x.Sizes()), number)
}

func (a Attention) withinLength(keys int, shape []size.Size) *Node {
	return a.Key.positions(a.Length.DType, keys, shape).Less(a.Length.ExpandTo(shape...))
}

// notLater reports which scores of a shape are of a key that does not come after its query.
func (a Attention) notLater(shape []size.Size) *Node {
	keys := len(shape) - 1
	dtype := IndexType(max(shape[keys].Most(), shape[keys-1].Most()))
	query := a.Key.positions(dtype, keys-1, shape)
	seen := query.Add(query.Like(1))
	if queries := shape[keys-1]; a.Length != nil { // less how many queries come after this one, a number that may be open
		after := a.Key.positions(dtype, 0, shape[keys-1:keys]).sizedView(Slice, shape[keys-1:keys], size.Of(0), queries.Plus(-1), size.Of(-1))
		seen = a.Length.Cast(dtype).ExpandTo(shape...).Sub(after.unsqueeze(0).ExpandTo(shape...))
	}
	return a.Key.positions(dtype, keys, shape).Less(seen)
}

// product multiplies x by y for the keys that each query sees, and sums over the axes on which a shape has 1.
// Where it sums over pairs, one of the two is zero for the hidden ones. They are left out, so that no NaN or infinity crosses a mask.
func (a Attention) product(x, y *Node, shape []size.Size) *Node {
	terms := broadcast(x, y)
	keys := len(terms) - 2
	axes := slices.DeleteFunc(Axes(len(terms)), func(axis int) bool { return !shape[axis].Is(1) || terms[axis].Is(1) })

	var seen, bound []*Node
	if a.Mask != nil && a.Mask.DType == Bool {
		seen = append(seen, perPair(a.Mask))
	}
	if a.Causal && (a.Length == nil || !terms[keys-1].Is(1)) { // a lone query sees all the keys in use
		seen = append(seen, perPair(a.notLater(terms[keys-1:keys+1])))
	}
	if a.Length != nil && slices.Equal(axes, []int{keys}) { // a mask of its own can become the bound of a loop
		bound = append(bound, a.withinLength(keys, terms))
	} else if a.Length != nil {
		seen = append(seen, a.withinLength(0, []size.Size{terms[keys], size.Of(1)}))
	}
	if slices.ContainsFunc(seen, func(mask *Node) bool {
		return slices.ContainsFunc(axes, func(axis int) bool { return mask.hasAxis(len(terms) - axis) })
	}) {
		return a.asProduct(contractSparse(x, y, axes, seen, nil, bound...), x, y)
	}
	sums := a.asProduct(NewContract(x, y, axes, bound...), x, y)
	if seen == nil {
		return sums
	}
	return sums.Masked(allOf(seen, sums.Sizes()), 0) // the masks keep or drop whole sums
}

// asProduct gives z the gradient of a product of x and y for the keys that are seen. The sums of the others must be masked afterward.
func (a Attention) asProduct(z, x, y *Node) *Node {
	return z.Custom(func(g, _ *Node) []*Node {
		grads := make([]*Node, 2)
		if x.Tracked {
			grads[0] = a.product(g, y, x.Sizes())
		}
		if y.Tracked {
			grads[1] = a.product(x, g, y.Sizes())
		}
		return grads
	}, x, y)
}

// hasAxis reports whether n has an axis that is longer than 1 at a place, counted from the end.
func (n *Node) hasAxis(fromEnd int) bool {
	return fromEnd <= len(n.Shape) && !n.Sizes()[len(n.Shape)-fromEnd].Is(1)
}
