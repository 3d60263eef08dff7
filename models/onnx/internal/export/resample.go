package export

import (
	"math"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// maxResized is how many axes can be interpolated at once in each mode. More are left as their tables, which have fixed sizes.
var maxResized = map[string]int{"nearest": math.MaxInt, "nearest-exact": math.MaxInt, "linear": 3, "cubic": 2}

func isNearest(r *graph.Resampling) bool { return strings.HasPrefix(r.Mode, "nearest") }

// interpolate gives Resize the shapes that runtimes take: a batch, channels, and two or three axes.
func (t *translator) interpolate(n *node) value {
	r, x := n.resampling, t.exact(n.src[0])
	lead := len(n.dims) - r.Axes
	if isNearest(r) {
		for axis := lead; axis < len(n.dims); axis++ {
			x = t.nearest(x, axis, n.dims[axis], r.Mode == "nearest-exact")
		}
		return x
	}
	planes := n.dims[:lead]
	if lead != 2 {
		planes = []*size{t.one, t.product(planes...)}
	}
	planes = slices.Concat(planes, t.padded(nil, max(2-r.Axes, 0)))
	from, to := slices.Concat(planes, x.dims[lead:]), slices.Concat(planes, n.dims[lead:])
	x = t.reshaped(x.named(t.converted(x.name, n.src[0].dtype, graph.Float32)), from)
	operands := []any{x.name, "", "", t.vector(to...), text("mode", r.Mode)}
	if r.AlignCorners {
		operands = append(operands, text("coordinate_transformation_mode", "align_corners"))
	}
	if r.Antialias {
		operands = append(operands, integer("antialias", 1), integer("exclude_outside", 1), float("cubic_coeff_a", -0.5))
	}
	return t.reshaped(value{name: t.narrowed(t.op("Resize", operands...), n.dtype), dims: to}, n.dims)
}

// nearest picks what Interpolate picks. Resize rounds in another way, and so would sometimes pick a neighbour.
func (t *translator) nearest(x value, axis int, length *size, isCentred bool) value {
	if x.dims[axis] == length {
		return x
	}
	real := func(x string) string { return t.cast(x, graph.Int64, graph.Float32) }
	from, to, i := t.scalarOf(x.dims[axis]), t.scalarOf(length), t.positions([]*size{length}, 0).name
	at := t.op("Div", t.op("Mul", i, from), to) // for a whole multiple
	if !slices.EqualFunc(length.values, x.dims[axis].values, func(to, from int) bool { return to%from == 0 }) {
		place := real(i)
		if isCentred {
			place = t.op("Add", place, t.scalar(graph.Float32, 0.5))
		}
		place = t.cast(t.op("Mul", place, t.op("Div", real(from), real(to))), graph.Float32, graph.Int64)
		isMultiple := t.op("Equal", t.op("Mod", to, from), t.scalar(graph.Int64, 0))
		at = t.op("Where", isMultiple, at, t.op("Min", place, t.op("Sub", from, t.scalar(graph.Int64, 1))))
	}
	return value{name: t.op("Gather", x.name, at, integer("axis", axis)), dims: resized(x.dims, axis, length)}
}
