package graph

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// A Pass is one walk over all the pairs of a query and a key, which stores no scores. A Stream node stands for it.
type Pass uint8

// The passes. Each sums along one side of the scores only, so that no two tasks add to one result.
const (
	ForOutput  Pass = iota // gives the output and, for each query, the Peak and the Inverse
	ForQueries             // gives the gradient of the queries
	ForKeys                // gives the gradients of the keys and of the values
)

// A StreamedAttention is what a Stream computes. Its Query, Key, Value and Gradient have the type of its Precision, if it has one.
type StreamedAttention struct {
	Attention
	Pass Pass

	Gradient *Node // of the output. It and those below are nil in the pass ForOutput
	// These have one number for each query.
	Peak    *Node // its greatest score, in units of ln 2 unless a Mask is added to the scores
	Inverse *Node // one over the sum of exp(score - Peak)
	Delta   *Node // the dot product of its output and the Gradient
}

// StreamedAttention returns the operands of a Stream.
func (n *Node) StreamedAttention() StreamedAttention {
	s := StreamedAttention{Attention: attentionOf(n, n.Src), Pass: Pass(n.Ints[len(n.Ints)-1])}
	if s.Pass != ForOutput {
		rest := n.Src[len(n.Src)-4:]
		s.Gradient, s.Peak, s.Inverse, s.Delta = rest[0], rest[1], rest[2], rest[3]
	}
	return s
}

// Attention returns the operands of an Attend or an AttendGrad.
func (n *Node) Attention() Attention { return attentionOf(n, n.Src) }

// InStreams returns the value of an Attend or an AttendGrad, made by Streams. It returns nil for the gradient of a mask, which is as large
// as the scores, and unless each query has a place of its own and each key a value. Keys may be shared, as those of grouped queries are.
//
//	Attend(q, k, v)              becomes   Streamed 0 of Stream(q, k, v)
//	AttendGrad(q, k, v, g) of k  becomes   Streamed 0 of Stream(q, k, v, g, peak, inverse, delta)
func (n *Node) InStreams() *Node {
	a, of := n.Attention(), n.Ints[len(n.Ints)-1]
	query, key, value := a.Query.Sizes(), a.Key.Sizes(), a.Value.Sizes()
	last := len(query) - 1
	if n.Op == AttendGrad && of > ofValue || !SameSizes(key[:last], value[:last]) {
		return nil
	}
	for axis, length := range key[:last-1] {
		if !length.Is(1) && !length.Equal(query[axis]) {
			return nil
		}
	}
	dtype := a.Query.DType
	if a.Precision.IsSmallFloat() {
		dtype = a.Precision
	}
	a.Query, a.Key, a.Value = a.Query.Narrowed(dtype), a.Key.Narrowed(dtype), a.Value.Narrowed(dtype)
	perQuery := func(length size.Size) []size.Size { return append(slices.Clone(query[:last]), length) }
	stream := func(pass Pass, more ...*Node) *Node {
		ints, src := a.encode()
		made := n.With(append(src, more...)...) // which has the site of n
		made.Op = Stream
		return made.Sized(perQuery(key[last-1]), size.List(append(ints, int(pass))...)...)
	}
	result := func(stream *Node, number int, dtype DType, shape []size.Size) *Node {
		return deriveWith(Streamed, nil, dtype, nil, stream).Sized(shape, size.Of(number))
	}

	forward := stream(ForOutput)
	if n.Op == Attend {
		return result(forward, 0, dtype, perQuery(value[last])).Cast(n.DType)
	}
	// The Delta cancels all that the values have in common, so it needs the output before that is rounded to halves.
	output := result(forward, 0, n.DType, perQuery(value[last]))
	g, one := n.Src[len(n.Src)-1].Narrowed(dtype), perQuery(size.Of(1))
	more := []*Node{g, result(forward, 1, n.DType, one), result(forward, 2, n.DType, one), g.Cast(n.DType).Mul(output).Reduce(Add, []int{last})}
	if of == ofQuery {
		return result(stream(ForQueries, more...), 0, dtype, query).Cast(n.DType)
	}
	return result(stream(ForKeys, more...), of-ofKey, dtype, n.Sizes()).Cast(n.DType)
}

// Narrowed is Cast to a type that is no wider. If n is a Cast from that type, perhaps under some views, it returns those views of what was cast.
func (n *Node) Narrowed(dtype DType) *Node {
	switch under := n.UnderViews(); {
	case n.DType == dtype || under.Op != Cast || under.Src[0].DType != dtype:
		return n.Cast(dtype)
	case n == under:
		return n.Src[0]
	}
	view := n.With(n.Src[0].Narrowed(dtype))
	view.DType = dtype
	return view
}

// UnderViews returns the node that n is a view of, or n.
func (n *Node) UnderViews() *Node {
	for n.Op.IsView() {
		n = n.Src[0]
	}
	return n
}
