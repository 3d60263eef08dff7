package tile

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// A GPU reads a convolution's factors in aligned vectors only if their channels come last, since
// each step of the window shifts a row of the picture.

// isWindowed reports whether a factor meets elements more than once, as the picture of a convolution does.
func (v *view) isWindowed(x *nest.Value) bool {
	slides := func(e index.Expr) bool {
		return slices.ContainsFunc(v.Axes, e.Mentions) && slices.ContainsFunc(v.Over, e.Mentions)
	}
	return slices.ContainsFunc(loadsOf(x), func(load *nest.Value) bool {
		return len(load.Data) == 0 && nest.Typical(load.Deps) > load.Buffer.Size().Typical() && slices.ContainsFunc(load.At, slides)
	})
}

// suitsColumns reports whether a factor, rather than the other, should have the columns of a shared tile. Those go to neighbouring
// threads, so they should be what the results lie along: the last axis, or a convolution's channels if it may choose.
func (v *view) suitsColumns(x, other *nest.Value, last *index.Var) bool {
	if len(v.free) == len(v.Stores) && v.isWindowed(x) != v.isWindowed(other) {
		return v.isWindowed(other)
	}
	return x.Mentions(last) && !other.Mentions(last)
}

// axisOf returns the axis of a load that is just a variable, or -1.
func axisOf(load *nest.Value, v *index.Var) int { return slices.IndexFunc(load.At, v.Expr().Equal) }

// putChannelsLast has the factors of a convolution read copies in which the picture's channels come last, unless they do already.
func (p planner) putChannelsLast(v *view, factors []*nest.Value) {
	windowed := slices.IndexFunc(factors, v.isWindowed)
	if windowed < 0 {
		return
	}
	picture := factors[windowed]
	whole := slices.DeleteFunc(ordered(picture.Deps, loadsOf(picture)...), func(x *index.Var) bool {
		return !slices.ContainsFunc(loadsOf(picture), func(load *nest.Value) bool { return axisOf(load, x) >= 0 })
	})
	if len(whole) == 0 {
		return
	}
	channel := whole[len(whole)-1]
	if len(whole) == 1 && !slices.Contains(v.Over, channel) || !channel.Size.Times(picture.DType.Size()).IsMultipleOf(p.target.VectorBytes) {
		return
	}
	r := &nest.Rewriter{Table: p.Table, Replace: func(x *nest.Value) *nest.Value {
		if x.Kind != nest.Load || axisOf(x, channel) < 0 || x.Buffer.Strides[axisOf(x, channel)].Is(1) || x.Buffer.Size().Typical() > nest.Typical(x.Deps) {
			return x
		}
		moved := *x
		moved.Buffer = p.withAxisLast(x.Buffer, axisOf(x, channel))
		return p.Make(moved)
	}}
	for i, x := range factors {
		factors[i] = r.Value(x)
	}
}
