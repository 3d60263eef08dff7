package tile

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// planPairs serves a contraction of BFloat16s on a processor that multiplies them two at a time. It makes words of the factors, and leaves those to a register tile:
//
//	total over k of float(a[i, k]) * float(b[k, j])    becomes    total over h of PairMul(word at a[i, 2h], b[2h, j] | b[2h+1, j] << 16)
func (p planner) planPairs(n *nest.Nest) bool {
	if !p.target.Pairs || n.Kind != nest.Contract || p.host != nil || len(n.Limits) > 0 || n.Order != nest.AnyOrder {
		return false
	}
	v := p.linear(n)
	factors, even := v.factors(), slices.DeleteFunc(ordered(v.over, v.accesses...), func(k *index.Var) bool { return !k.Size.IsMultipleOf(2) || k.Size.Is(2) })
	if factors == nil || len(even) == 0 || slices.ContainsFunc(factors, func(x *nest.Value) bool {
		return x.Op != graph.Cast || x.DType != graph.Float32 || x.Args[0].Kind != nest.Load || x.Args[0].DType != graph.BFloat16
	}) {
		return false
	}
	k := even[len(even)-1]
	pair := index.Over(k.Size.Div(2))
	n.Over[slices.Index(n.Over, k)] = pair
	words := []*nest.Value{p.pairsOf(factors[0].Args[0], k, pair), p.pairsOf(factors[1].Args[0], k, pair)}
	n.Rewrite(p.Replacing(v.totals[0], p.Total(graph.Add, p.Compute(graph.PairMul, graph.Float32, words...))))
	return p.planRegisterTile(n)
}

// pairsOf returns a word with the elements of a load at two neighbouring values of k. Unless they are neighbours in memory too, it plans a copy.
func (p planner) pairsOf(load *nest.Value, k, pair *index.Var) *nest.Value {
	at := func(i int) *nest.Value { return p.With(k, pair.Expr().Times(2).Plus(i)).Value(load) }
	low := at(0)
	if stride, even := load.Address().Stride(k); even && stride.Is(1) && len(load.Args) == 0 && len(load.Data) == 0 {
		return p.Word(load.Buffer, low.At...)
	}
	bits := func(x *nest.Value) *nest.Value {
		return p.Compute(graph.Cast, graph.Uint32, p.Compute(graph.Bitcast, graph.Uint16, x))
	}
	word := p.Compute(graph.Or, graph.Uint32, bits(low), p.Compute(graph.Shl, graph.Uint32, bits(at(1)), p.Const(graph.Uint32, 16)))
	axes := ordered(word.Deps, low)
	place := p.NewArray(graph.Uint32, load.Buffer.Device, axes)
	place.Buffer.Constant = load.Buffer.Constant && len(load.Data) == 0
	p.plan(&nest.Nest{Axes: axes, Stores: []nest.Store{{Place: place, Value: word}}})
	return place
}
