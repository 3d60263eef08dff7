package tile

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// A convolution is a contraction that reads one factor at a position plus one of a few taps, along one or two axes:
//
//	y[batch, positions, out] = the sum of image[batch, positions+taps, in] * other[taps, in, out]
//
// In the gradient of the taps, the result and the other factor change places.
type convolution struct {
	*view
	gradient               bool
	image, other           *nest.Value
	batch, positions, taps []*index.Var
	in, out                *index.Var
}

// convolutionOf returns a Contract as a convolution, or nil.
func convolutionOf(v *view) *convolution {
	factors := v.factors()
	if factors == nil || v.Guard != nil || len(v.Limits) > 0 || slices.ContainsFunc(factors, func(x *nest.Value) bool {
		return x.Kind != nest.Load || x.DType != graph.Float32 || len(x.Args)+len(x.Data) > 0
	}) {
		return nil
	}
	for _, gradient := range []bool{false, true} {
		for side, image := range factors {
			c := &convolution{view: v, gradient: gradient, image: image, other: factors[1-side]}
			if c.findTaps(); 0 < len(c.taps) && len(c.taps) <= 2 && c.findChannels() {
				return c
			}
		}
	}
	return nil
}

func (c *convolution) findTaps() {
	for i, at := range c.image.At {
		if len(at.Terms) != 2 || slices.ContainsFunc(at.Terms, func(t index.Term) bool {
			return t.Var == nil || !t.Times.Is(1) || slices.ContainsFunc(slices.Concat(c.image.At[:i], c.image.At[i+1:]), func(e index.Expr) bool { return e.Mentions(t.Var) })
		}) {
			continue
		}
		axis, summed := at.Terms[0].Var, at.Terms[1].Var
		if slices.Contains(c.Over, axis) {
			axis, summed = summed, axis
		}
		position, tap := axis, summed
		if c.gradient {
			position, tap = tap, position
		}
		if slices.Contains(c.Axes, axis) && slices.Contains(c.Over, summed) && !c.other.Mentions(axis) && !tap.Size.IsOpen() && pairsFor[tap.Size.Fixed()] != nil {
			c.positions, c.taps = append(c.positions, position), append(c.taps, tap)
		}
	}
}

// findChannels gives each remaining variable its part, and reports whether all have one.
func (c *convolution) findChannels() bool {
	var ins, outs []*index.Var
	for _, v := range slices.Concat(c.Axes, c.Over) {
		switch isAxis := slices.Contains(c.Axes, v); {
		case slices.Contains(c.positions, v), slices.Contains(c.taps, v):
		case isAxis && !c.image.Mentions(v):
			outs = append(outs, v)
		case isAxis == c.other.Mentions(v):
			return false
		case isAxis == c.gradient:
			ins = append(ins, v)
		default:
			c.batch = append(c.batch, v)
		}
	}
	if len(ins) != 1 || len(outs) != 1 || ins[0].Size.IsOpen() || outs[0].Size.IsOpen() {
		return false
	}
	c.in, c.out = ins[0], outs[0]
	return true
}

// withLast returns a load like the given one whose elements are neighbours along a variable. That may take a copy of its buffer.
func (p planner) withLast(load *nest.Value, v *index.Var) *nest.Value {
	axis := slices.IndexFunc(load.At, func(e index.Expr) bool { return e.Mentions(v) })
	if axis < 0 || isContiguous(load, newStrip(v)) {
		return load
	}
	return p.Load(p.withAxisLast(load.Buffer, axis), load.At)
}
