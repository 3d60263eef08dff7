package tile

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// planDepthwise serves a depthwise convolution of a picture whose channels come last, as a product before it leaves them.
// A vector along the channels would gather the weights, and one along a row the picture. So it reads a copy of the weights that has them last too.
//
//	                                                  u[a, b, c] = w[c, a, b]
//	y[c, i, j] = total of x[c, i+a, j+b] * w[c, a, b]   y[c, i, j] = total of x[c, i+a, j+b] * u[a, b, c]
func (p planner) planDepthwise(n *nest.Nest) bool {
	if n.Kind != nest.Map || p.host != nil || len(n.Over) == 0 || len(n.Limits) > 0 {
		return false
	}
	v := newView(n)
	loads := slices.DeleteFunc(slices.Clone(v.body), func(x *nest.Value) bool { return x.Kind != nest.Load })
	at := slices.IndexFunc(loads, v.isWindowed)
	if len(loads) != 2 || at < 0 {
		return false
	}
	picture, weights := loads[at], loads[1-at]
	own := slices.DeleteFunc(slices.Clone(v.Axes), func(x *index.Var) bool { return !weights.Mentions(x) })
	if len(own) != 1 || len(weights.Args) > 0 || weights.Span() != 1 || weights.Buffer.Size().Typical() > nest.Typical(weights.Deps) {
		return false
	}
	channel := newStrip(own[0])
	if axisOf(weights, own[0]) < 0 || !hasStride(picture.Address(), channel, 1) || isContiguous(weights, channel) {
		return false
	}
	moved := *weights
	moved.Buffer = p.withAxisLast(weights.Buffer, axisOf(weights, own[0]))
	n.Rewrite(p.Replacing(weights, p.Make(moved)))
	return p.planVectors(n)
}
