package schedule

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// noteStreamed has the factors of a Stream stored: under their views, unless those repeat positions or the elements of one.
func (all notes) noteStreamed(a graph.StreamedAttention) {
	for _, factor := range []*graph.Node{a.Query, a.Key, a.Value, a.Gradient} {
		if factor == nil {
			continue
		}
		vars := index.NewVars(factor.Sizes())
		under, at := factor, index.Exprs(vars)
		for ; under.Op.IsView() && !all[under].isStored(); under = under.Src[0] {
			at = through(under, at)
		}
		if number := index.Dot(at, size.Strides(under.Sizes())); !number.Mentions(vars[len(vars)-1]) || !number.Mentions(vars[len(vars)-2]) {
			under = factor
		}
		all[under].store(isPlain)
	}
	for _, number := range []*graph.Node{a.Scale, a.Length} {
		if number != nil {
			all[number.UnderViews()].store(isWhole) // so that the kernel's buffers are few
		}
	}
}

// A streamer writes the values of one pass of attention.
type streamer struct {
	*scheduler
	graph.StreamedAttention
	nest.Stream
	lead                 []*index.Var
	query, key, dim, out *index.Var
}

// stream adds the nest of a Stream, with a store for each of its results that is in use.
func (s *scheduler) stream(n *graph.Node, results []*graph.Node) {
	vars, last := index.NewVars(n.Sizes()), len(n.Shape)-1
	a := &streamer{scheduler: s, StreamedAttention: n.StreamedAttention(), lead: vars[:last-1], query: vars[last-1], key: vars[last]}
	a.dim, a.out = index.Over(a.Key.Sizes()[last]), index.Over(a.Value.Sizes()[last])
	if a.Depths = []*index.Var{a.dim, a.out}; a.dim.Size.Equal(a.out.Size) {
		a.out, a.Depths = a.dim, a.Depths[:1]
	}
	var shared []int // the axes along which queries share their keys
	if a.Row, a.Column = a.query, a.key; a.Pass == graph.ForKeys {
		a.Row, a.Column = a.key, a.query
		shared = slices.DeleteFunc(graph.Axes(len(a.lead)), func(axis int) bool { return !a.Key.Sizes()[axis].Is(1) })
	}
	a.hide()
	values := a.results()

	over, axes := partition(a.lead, shared)
	made := &nest.Nest{Kind: nest.Streaming, Axes: slices.Concat(axes, []*index.Var{a.Row}, a.Depths), Over: append(over, a.Column), Stream: &a.Stream}
	for _, result := range results {
		if s.buffers[result] == nil {
			s.buffers[result] = nest.NewBuffer(result)
		}
		value := values[result.Ints[0]]
		place := s.Load(s.buffers[result], a.at(result, a.Row, a.Depth(value)))
		made.Stores = append(made.Stores, nest.Store{Place: place, Value: s.Compute(graph.Cast, result.DType, value)})
	}
	s.Nests = append(s.Nests, made)
}

// at returns the position in an operand or a result whose last two axes have the given variables. If the last is nil, that axis has one element.
func (a *streamer) at(n *graph.Node, position, last *index.Var) []index.Expr {
	at := append(index.Exprs(a.lead), position.Expr(), index.Const(0))
	if last != nil {
		at[len(at)-1] = last.Expr()
	}
	return broadcastFrom(at, n.Sizes())
}

func (a *streamer) element(n *graph.Node, position, last *index.Var) *nest.Value {
	return a.value(n, a.at(n, position, last))
}

func (a *streamer) factor(n *graph.Node, position, depth *index.Var) *nest.Value {
	return a.Compute(graph.Cast, graph.Float32, a.element(n, position, depth))
}

// do applies an op whose result has the type of its operands.
func (a *streamer) do(op graph.Op, args ...*nest.Value) *nest.Value {
	return a.Compute(op, args[len(args)-1].DType, args...)
}

func (a *streamer) float(x float64) *nest.Value {
	return a.Const(graph.Float32, graph.Float32.FromFloat(x))
}

// hide says which columns each row sees.
func (a *streamer) hide() {
	if a.Mask != nil && a.Mask.DType == graph.Bool {
		a.Seen = a.element(a.Mask, a.query, a.key)
	}
	position := func(e index.Expr) *nest.Value { return a.Position(graph.Int32, e) }
	zero, queries, keys := position(index.Const(0)), position(index.Of(a.query.Size)), position(index.Of(a.key.Size))
	clamp := func(x, most *nest.Value) *nest.Value { return a.do(graph.Min, a.do(graph.Max, x, zero), most) }
	inUse, ahead := keys, zero // the key at a query's own position has a number that is so much higher
	if a.Length != nil {
		inUse = clamp(a.Compute(graph.Cast, graph.Int32, a.value(a.Length, nil)), keys)
		ahead = a.do(graph.Sub, inUse, queries)
	}
	if a.Pass != graph.ForKeys {
		if a.Start, a.End = zero, inUse; a.Causal {
			a.End = clamp(a.do(graph.Add, ahead, position(a.query.Expr().Plus(1))), inUse)
		}
		return
	}
	if a.Start, a.End = zero, queries; a.Causal {
		a.Start = clamp(a.do(graph.Sub, position(a.key.Expr()), ahead), queries)
	}
	if a.Length != nil {
		a.Start = a.do(graph.Where, a.Compute(graph.Less, graph.Bool, position(a.key.Expr()), inUse), a.Start, queries)
	}
}

// results returns the values of the pass, in the order of their numbers.
func (a *streamer) results() []*nest.Value {
	query, key, value := a.factor(a.Query, a.query, a.dim), a.factor(a.Key, a.key, a.dim), a.factor(a.Value, a.key, a.out)
	scale := a.value(a.Scale, nil)
	score, weight := a.softmax(a.inner(query, key, a.dim), scale)
	if a.Pass == graph.ForOutput {
		a.Score, a.Stream.Peak = score, a.Total(graph.Max, score)
		a.Weight = weight(a.Stream.Peak)
		mass := a.Total(graph.Add, a.Weight)
		if a.Mask != nil || a.Length != nil { // a query that sees no key gives zeros
			mass = a.do(graph.Max, mass, a.float(1))
		}
		inverse := a.do(graph.Div, a.float(1), mass)
		return []*nest.Value{a.do(graph.Mul, a.sum(a.dropped(a.Weight), value), inverse), a.Stream.Peak, inverse}
	}

	perQuery := func(n *graph.Node) *nest.Value { return a.element(n, a.query, nil) }
	g, e, inverse := a.factor(a.Gradient, a.query, a.out), weight(perQuery(a.StreamedAttention.Peak)), perQuery(a.Inverse)
	excess := a.do(graph.Sub, a.dropped(a.inner(g, value, a.out)), perQuery(a.Delta)) // times a weight, the gradient of its score
	if a.Pass == graph.ForQueries {
		return []*nest.Value{a.do(graph.Mul, a.sum(a.do(graph.Mul, e, excess), key), a.do(graph.Mul, inverse, scale))}
	}
	p := a.do(graph.Mul, e, inverse)
	return []*nest.Value{a.do(graph.Mul, a.sum(a.do(graph.Mul, p, excess), query), scale), a.sum(a.dropped(p), g)}
}

// softmax returns the score of a product, and what makes exp(score - peak) of a peak. The score is in the units of Exp2,
// unless a mask is added to it: masks hold numbers as low as there are, which would overflow.
func (a *streamer) softmax(product, scale *nest.Value) (score *nest.Value, weight func(peak *nest.Value) *nest.Value) {
	inBits := func(x *nest.Value) *nest.Value { return a.do(graph.Mul, x, a.float(math.Log2E)) }
	if a.Mask == nil || a.Mask.DType == graph.Bool {
		score = a.do(graph.Mul, product, inBits(scale))
		return score, func(peak *nest.Value) *nest.Value { return a.do(graph.Exp2, a.do(graph.Sub, score, peak)) }
	}
	score = a.do(graph.Add, a.do(graph.Mul, product, scale), a.element(a.Mask, a.query, a.key))
	return score, func(peak *nest.Value) *nest.Value { return a.do(graph.Exp2, inBits(a.do(graph.Sub, score, peak))) }
}

func (a *streamer) inner(ofQuery, ofKey *nest.Value, depth *index.Var) *nest.Value {
	factors := []*nest.Value{ofQuery, ofKey}
	if a.Row == a.key {
		slices.Reverse(factors)
	}
	return a.Make(nest.Value{Kind: nest.Inner, DType: graph.Float32, Args: factors, Over: []*index.Var{depth}})
}

func (a *streamer) sum(weight, factor *nest.Value) *nest.Value {
	return a.Total(graph.Add, a.do(graph.Mul, weight, factor))
}

func (a *streamer) dropped(x *nest.Value) *nest.Value {
	if a.Dropout == nil {
		return x
	}
	return a.do(graph.Mul, x, a.element(a.Dropout, a.query, a.key))
}
