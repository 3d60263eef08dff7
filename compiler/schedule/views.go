package schedule

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// through returns the position in its source of the element at a position of a view or a Pad.
// Under a Pad, positions may be out of range.
func through(n *graph.Node, at []index.Expr) []index.Expr {
	shape := n.Src[0].Sizes()
	from := make([]index.Expr, len(shape))
	switch n.Op {
	case graph.Reshape:
		return reshaped(at, n.Sizes(), shape)
	case graph.Permute:
		for to, axis := range n.Ints {
			from[axis] = at[to]
		}
		return from
	case graph.Expand:
		return broadcastFrom(at, shape)
	}
	copy(from, at)
	switch axis := n.Ints[0]; n.Op {
	case graph.Slice:
		start, step := n.Int(1), n.Ints[2]
		if start.IsOpen() && step > 0 { // this changes nothing, but tells that the slice lies within its source
			start = start.Min(shape[axis].Sub(n.Sizes()[axis].Plus(-1).Times(step)).Plus(-1))
		}
		from[axis] = at[axis].Times(step).Shift(start)
	case graph.Pad:
		from[axis] = at[axis].Shift(n.Int(1).Times(-1))
	case graph.Window:
		from[axis] = index.Dot([]index.Expr{at[axis], at[len(shape)]}, size.List(n.Ints[1:]...))
	}
	return from
}

// broadcastFrom returns the position in a shape of the element that broadcasting puts at a position.
func broadcastFrom(at []index.Expr, shape []size.Size) []index.Expr {
	from := make([]index.Expr, len(shape))
	for axis, length := range shape {
		if !length.Is(1) {
			from[axis] = at[len(at)-len(shape)+axis]
		}
	}
	return from
}

// reshaped returns the position in shape to that has the row-major number of a position in shape from.
// It goes by the smallest groups of axes that match, so that one axis is not mixed up with another needlessly.
func reshaped(at []index.Expr, from, to []size.Size) []index.Expr {
	result := make([]index.Expr, len(to))
	for i, j := 0, 0; i < len(from) && j < len(to); {
		switch {
		case from[i].Is(1):
			i++
		case to[j].Is(1):
			j++
		default:
			endI, endJ := i+1, j+1
			for a, b := from[i], to[j]; !a.Equal(b) && (endI < len(from) || endJ < len(to)); {
				if endJ == len(to) || endI < len(from) && a.Typical() < b.Typical() {
					a, endI = a.Mul(from[endI]), endI+1
				} else {
					b, endJ = b.Mul(to[endJ]), endJ+1
				}
			}
			copy(result[j:], index.Dot(at[i:endI], size.Strides(from[i:endI])).Digits(to[j:endJ]))
			i, j = endI, endJ
		}
	}
	return result
}

// partition sorts the variables of the axes that are longer than 1 into those listed and the rest.
func partition(vars []*index.Var, listed []int) (in, out []*index.Var) {
	for axis, v := range vars {
		switch {
		case v.Size.Is(1):
		case slices.Contains(listed, axis):
			in = append(in, v)
		default:
			out = append(out, v)
		}
	}
	return in, out
}

func with(at []index.Expr, axis int, e index.Expr) []index.Expr {
	at = slices.Clone(at)
	at[axis] = e
	return at
}
