package tensor

import (
	"math"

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

	query, key, value = heads.split(query), heads.shared(key), heads.shared(value)
	scores := heads.merged(matmul(op, query, transposed(key)))
	scale := 1 / math.Sqrt(float64(max(query.Shape[len(query.Shape)-1], 1)))
	if s.scale != nil {
		scale = *s.scale
	}

	var length *graph.Node
	if s.length != nil {
		length = runTimeInt(op, "KeyLength", s.length, scores, scores.Shape[len(scores.Shape)-1])
	}
	p := newPairs(scores, heads, s, length)
	scores = heads.merged(p.asScores(heads.split(scores), query, key))
	weights := dropout(op, attentionWeights(scores.Mul(argument(scores, scale)), s, length), s.dropout)
	return wrap(heads.merged(p.mix(heads.split(weights), value)).Cast(d))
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
func (h heads) merged(x *graph.Node) *graph.Node {
	if h == 1 {
		return x
	}
	axis := len(x.Shape) - 4
	return x.Reshape(spliced(x.Shape, axis, axis+2, x.Shape[axis]*int(h)))
}

// shared lines up keys or values with queries that are split.
func (h heads) shared(x *graph.Node) *graph.Node {
	if h == 1 {
		return x
	}
	return unsqueeze(x, len(x.Shape)-2)
}

// causalMask reports which scores are of a key that does not come after its query. length may be nil.
func causalMask(scores, length *graph.Node) *graph.Node {
	keys := len(scores.Shape) - 1
	dtype := indexType(max(scores.Shape[keys], scores.Shape[keys-1]))
	seen := plus(positions(scores, keys-1, dtype), 1)
	if length != nil {
		seen = seen.Add(length.Cast(dtype).Expand(seen.Shape)).Sub(integer(seen, scores.Shape[keys-1]))
	}
	return positions(scores, keys, dtype).Less(seen)
}

// attentionWeights masks the scores and takes their softmax. length may be nil.
func attentionWeights(scores *graph.Node, s *settings, length *graph.Node) *graph.Node {
	const op = "Attention"
	keys, never := len(scores.Shape)-1, math.Inf(-1)
	if mask := s.mask.optional(op); mask != nil {
		sameDevice(op, scores, mask)
		if mask.DType == graph.Bool {
			scores = masked(expand(op, mask, scores.Shape), scores, never)
		} else {
			only(op, mask.DType, mask.DType.IsFloat(), "a mask of bools or floats")
			scores = scores.Add(expand(op, mask.Cast(scores.DType), scores.Shape))
		}
	}
	if s.causal {
		scores = masked(causalMask(scores, length), scores, never)
	}
	// Each reduction gets the mask of the length anew, since one that it can see becomes the bound of its loop.
	inUse := func(x *graph.Node, otherwise float64) *graph.Node {
		if length == nil {
			return x
		}
		return masked(firstOf(x, keys, length), x, otherwise)
	}
	scores = inUse(scores, never)
	axes := []int{keys}
	if s.mask == nil && length == nil {
		return softmax(scores, axes)
	}
	// A row may be all masked. Its peak is then made finite and its sum 1, which gives zeros, not NaN.
	peak := inUse(scores, never).Reduce(graph.Max, axes)
	e := exp(scores.Sub(equals(peak, never).Where(peak.Like(0), peak).Expand(scores.Shape)))
	mass := sum(inUse(e, 0), axes)
	return asSoftmax(e.Div(maximum(mass, mass.Like(1)).Expand(e.Shape)), scores, axes)
}
