package tile

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// A convolution is a nest that was made for one, with its factors.
type convolution struct {
	*view
	*nest.Convolution
	image, other *nest.Value
}

// suitsWinograd returns a nest as a convolution if Winograd's method can do it, and otherwise nil.
// That takes one or two axes of 3 or 5 taps, and factors of Float32 in memory.
func suitsWinograd(n *nest.Nest) *convolution {
	w := n.Convolution
	if n.Kind != nest.Contract || w == nil || len(w.Taps) == 0 || len(w.Taps) > 2 || n.Guard != nil || len(n.Limits) > 0 ||
		slices.ContainsFunc(w.Taps, func(tap *index.Var) bool { return pairsFor[tap.Size.Fixed()] == nil }) ||
		slices.ContainsFunc(append([]*index.Var{w.In, w.Out}, w.Positions...), func(v *index.Var) bool { return v.Size.Is(1) }) {
		return nil
	}
	v := newView(n)
	factors := v.factors()
	if factors == nil || slices.ContainsFunc(factors, func(x *nest.Value) bool {
		return x.Kind != nest.Load || x.DType != graph.Float32 || len(x.Operands()) > 0
	}) {
		return nil
	}
	for i, position := range w.Positions { // the method reads the image at position+tap, by the position alone
		along, even := factors[0].Address().Stride(position)
		if byTap, evenByTap := factors[0].Address().Stride(w.Taps[i]); !even || !evenByTap || !along.Equal(byTap) {
			return nil
		}
	}
	return &convolution{v, w, factors[0], factors[1]}
}

// withLast returns a load like the given one whose elements are neighbours along a variable. That may take a copy of its buffer.
func (p planner) withLast(load *nest.Value, v *index.Var) *nest.Value {
	axis := slices.IndexFunc(load.At, func(e index.Expr) bool { return e.Mentions(v) })
	if axis < 0 || isContiguous(load, newStrip(v)) {
		return load
	}
	return p.Load(p.withAxisLast(load.Buffer, axis), load.At)
}
