package tensor

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// Causal lets query i attend only to keys 0 to i. With [KeyLength], the queries are the last
// positions instead of the first, so the last one attends to every key.
func Causal() Option { return Option{"Causal", func(s *settings) { s.causal = true }} }

// Mask restricts attention to where a Bool tensor is true, or adds a float tensor to the scores.
// It broadcasts to (..., queries, keys). A query that may attend to nothing gives zeros. nil is no mask.
func Mask(mask *Tensor) Option { return Option{"Mask", func(s *settings) { s.mask = mask }} }

// Scale sets the factor on the scores of attention, in place of 1/sqrt(dim).
func Scale(factor float64) Option { return Option{"Scale", func(s *settings) { s.scale = &factor }} }

// DropoutRate applies [Tensor.Dropout] to the weights of attention.
func DropoutRate(p float64) Option { return Option{"DropoutRate", func(s *settings) { s.dropout = p }} }

// KeyLength says that only the first n keys and values are in use, as in a cache of fixed capacity.
// n is an int or an integer tensor of one element, and may change without anything being compiled again.
func KeyLength(n any) Option { return Option{"KeyLength", func(s *settings) { s.length = n }} }

// Attention returns softmax(q kᵀ / sqrt(dim)) v, for q of (..., queries, dim), k of (..., keys, dim) and
// v of (..., keys, out). If k and v have fewer heads (axis -3) than q, each serves a group of consecutive
// heads of q. It takes [Causal], [Mask], [Scale], [DropoutRate] and [KeyLength]. A key that Causal, KeyLength
// or a Bool mask hides from a query has no effect on it, even if that key or its value is NaN.
func Attention(q, k, v *Tensor, opts ...Option) *Tensor {
	s := configure("Attention", opts, "Causal", "Mask", "Scale", "DropoutRate", "KeyLength")
	build := func() *Tensor { return attention(q, k, v, s) }
	length, isTensor := s.length.(*Tensor)
	if s.length != nil && (!isTensor || length == nil) {
		return build()
	}
	key := graph.KeyOf("Attention", float64(graph.BoolBits(s.causal)), s.dropout)
	if s.scale != nil {
		key.Name, key.Numbers[2] = "scaled Attention", *s.scale
	}
	return composed(key, build, q, k, v, s.mask, length)
}

func attention(q, k, v *Tensor, s *settings) *Tensor {
	const op = "Attention"
	query, key, value := q.node(op), k.node(op), v.node(op)
	d := unify(op, floats, &query, &key, &value)
	heads := newHeads(query, key, value)

	a := graph.Attention{Query: heads.split(query), Key: heads.shared(key), Value: heads.shared(value), Causal: s.causal}
	if d == graph.Float16 || d == graph.BFloat16 {
		a.Precision = d
	}
	rank := max(len(a.Query.Shape), len(a.Key.Shape), len(a.Value.Shape))
	a.Query, a.Key, a.Value = withRank(a.Query, rank), withRank(a.Key, rank), withRank(a.Value, rank)
	queries, keys, dim, out := a.Query.Shape[rank-2], a.Key.Shape[rank-2], a.Key.Shape[rank-1], a.Value.Shape[rank-1]
	lead := broadcast(op, a.Query.Shape[:rank-2], a.Key.Shape[:rank-2])
	scores := graph.NewConst(query.DType, slices.Concat(lead, []int{queries, keys}), query.Device, query.DType.FromInt(1)) // ones in their form
	checkShape(op, append(slices.Clip(scores.Shape), max(dim, out)))

	scale := 1 / math.Sqrt(float64(max(dim, 1)))
	if s.scale != nil {
		scale = *s.scale
	}
	a.Scale = graph.NewScalar(query.DType, nil, query.Device, query.DType.FromFloat(scale))
	mask := s.mask.optional(op)
	if mask != nil {
		sameDevice(op, query, mask)
		if mask.DType != graph.Bool {
			only(op, mask.DType, mask.DType.IsFloat(), "a mask of bools or floats")
			mask = mask.Cast(query.DType)
		}
	}
	attend := func(a graph.Attention, mask *graph.Node) *graph.Node {
		rows := a.Query.Shape[rank-2]
		if own := graph.Resized(scores.Shape, rank-2, rows); mask != nil {
			shape := heads.mergedShape(own)
			a.Mask = expand(op, mask, shape[len(shape)-max(len(query.Shape), len(key.Shape)):]).Reshape(own)
		}
		return a.Node(slices.Concat(broadcast(op, lead, a.Value.Shape[:rank-2]), []int{rows, out}))
	}
	if s.length != nil {
		a.Length = runTimeInt(op, "KeyLength", s.length, scores, keys)
	}
	if s.dropout != 0 {
		a.Dropout = dropout(op, scores, s.dropout)
	}
	y := attend(a, mask)
	if s.dropout == 0 && isLong(scores) {
		y = inBlocks(a, mask, attend)
	}
	return wrap(heads.merged(y).Cast(d))
}

// heads is how many heads of the query share one of the keys and values.
type heads int

func newHeads(q, k, v *graph.Node) heads {
	fail := func(why string) *Error {
		return graph.Errorf("Attention",
			"q %s, k %s and v %s do not fit: %s", graph.Tuple(q.Shape), graph.Tuple(k.Shape), graph.Tuple(v.Shape), why)
	}
	size := func(x *graph.Node, fromEnd int) int { return withRank(x, 3).Shape[max(len(x.Shape), 3)-fromEnd] }
	switch {
	case min(len(q.Shape), len(k.Shape), len(v.Shape)) < 2:
		panic(fail("each needs two axes or more"))
	case size(q, 1) != size(k, 1):
		panic(fail("q and k differ in their last axis"))
	case size(k, 2) != size(v, 2):
		panic(fail("k and v differ in length"))
	}
	h, lead := heads(1), q.Shape[:len(q.Shape)-2]
	if shared := size(k, 3); shared > 1 && shared == size(v, 3) && size(q, 3) > shared && size(q, 3)%shared == 0 {
		h, lead = heads(size(q, 3)/shared), graph.Resized(lead, len(lead)-1, shared)
	}
	for _, x := range []*graph.Node{k, v} {
		var ok bool
		if lead, ok = commonShape(lead, x.Shape[:len(x.Shape)-2]); !ok {
			panic(fail("the leading axes neither broadcast nor form groups of heads"))
		}
	}
	return h
}

// split turns (..., heads, m, n) into (..., groups, h, m, n).
func (h heads) split(x *graph.Node) *graph.Node {
	if h == 1 {
		return x
	}
	axis := len(x.Shape) - 3
	return x.Reshape(spliced(x.Shape, axis, axis+1, x.Shape[axis]/int(h), int(h)))
}

// merged undoes split.
func (h heads) merged(x *graph.Node) *graph.Node { return x.Reshape(h.mergedShape(x.Shape)) }

func (h heads) mergedShape(shape []int) []int {
	if h == 1 {
		return shape
	}
	axis := len(shape) - 4
	return spliced(shape, axis, axis+2, shape[axis]*int(h))
}

// shared lines up keys or values with queries that are split.
func (h heads) shared(x *graph.Node) *graph.Node {
	if h == 1 {
		return x
	}
	return unsqueeze(x, len(x.Shape)-2)
}
