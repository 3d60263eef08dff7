package export

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

func (t *translator) expand(n *node) value { return t.loose(n.src[0]) }

// reshape keeps a broadcast if it spans whole runs of the axes that are merged or split.
func (t *translator) reshape(n *node) value {
	x := n.src[0]
	v := t.loose(x)
	have, dims := t.padded(v.dims, len(x.dims)), slices.Clone(n.dims)
	if slices.Equal(have, x.dims) || graph.Count(x.shape) == 0 {
		return t.reshaped(t.exact(x), dims)
	}
	for from, to, i, j := 0, 0, 0, 0; i < len(x.dims) || j < len(n.dims); {
		if j == len(n.dims) || i < len(x.dims) && graph.Count(x.shape[from:i]) <= graph.Count(n.shape[to:j]) {
			i++
		} else {
			j++
		}
		if t.product(x.dims[from:i]...) != t.product(n.dims[to:j]...) {
			continue
		}
		if t.product(have[from:i]...) == t.one {
			copy(dims[to:j], t.padded(nil, j-to))
		} else if !slices.Equal(have[from:i], x.dims[from:i]) {
			return t.reshaped(t.exact(x), n.dims)
		}
		from, to = i, j
	}
	return t.reshaped(v, dims)
}

func (t *translator) permute(n *node) value {
	v := t.ranked(n.src[0])
	return t.permuted(v, n.ints, mapped(n.ints, func(axis int) *size { return v.dims[axis] }))
}

// whole returns the value of n with one axis written out.
func (t *translator) whole(n *node, axis int) value {
	v := t.ranked(n)
	return t.expanded(v, resized(v.dims, axis, n.dims[axis]))
}

func (t *translator) slice(n *node) value {
	axis := n.ints[0]
	return t.sliced(t.whole(n.src[0], axis), axis, n.args[1], n.dims[axis], n.args[2])
}

func (t *translator) sliced(v value, axis int, start, count, step *size) value {
	y := value{dims: resized(v.dims, axis, count)}
	if count.is(0) {
		start, step = t.fixed(0), t.one
	}
	end := t.do("Add", start, t.product(count, step))
	if step.values[0] < 0 { // an end before the first element must count from the back
		end = t.do("Sub", end, v.dims[axis])
	} else if end == v.dims[axis] {
		end = t.fixed(math.MaxInt64)
	}
	y.name = t.op("Slice", v.name, t.length(start), t.length(end), t.ints(axis), t.length(step))
	return y
}

func (t *translator) pad(n *node) value {
	axis := n.ints[0]
	return t.resize(t.whole(n.src[0], axis), n.dtype, axis, n.args[1], n.dims[axis], t.number(n.value))
}

// resize returns so many elements along an axis, of which v starts after some. Either end may be filled or cut.
func (t *translator) resize(v value, dtype graph.DType, axis int, before, length *size, fill string) value {
	zero := t.fixed(0)
	after := t.do("Sub", t.do("Sub", length, before), v.dims[axis])
	added := func(s *size) *size { return combine("Max", s, zero) } // not interned, since it may be negative only at sizes that no sample has
	if dtype == graph.Bool {
		v, fill = v.named(t.cast(v.name, dtype, graph.Int32)), t.cast(fill, dtype, graph.Int32)
		y := t.resize(v, graph.Int32, axis, before, length, fill)
		return y.named(t.cast(y.name, graph.Int32, dtype))
	}
	pads := mapped([]*size{before, after}, func(s *size) *size {
		if s.isFixed() {
			return t.fixed(max(s.n, 0))
		}
		return added(s)
	})
	y := value{name: v.name, dims: resized(v.dims, axis, length)}
	if pads[0] != zero || pads[1] != zero {
		all := slices.Repeat([]*size{zero}, 2*len(v.dims))
		all[axis], all[len(v.dims)+axis] = pads[0], pads[1]
		y.name = t.op("Pad", v.name, t.vector(all...), fill)
	}
	if pads[0] != before || pads[1] != after {
		start := t.fixed(max(-before.n, 0))
		if !before.isFixed() {
			start = combine("Sub", pads[0], before)
		}
		y.name = t.op("Slice", y.name, t.length(start), t.length(combine("Add", start, length)), t.ints(axis))
	}
	return y
}

func (t *translator) window(n *node) value {
	axis, last := n.ints[0], len(n.dims)-1
	v, both := t.whole(n.src[0], axis), []*size{n.dims[axis], n.dims[last]}
	times := func(i int) value {
		return t.broadcast("Mul", t.positions(both, i), value{name: t.scalarOf(n.args[1+i])})
	}
	windows := value{
		name: t.op("Gather", v.name, t.broadcast("Add", times(0), times(1)).name, integer("axis", axis)),
		dims: slices.Concat(v.dims[:axis], both, v.dims[axis+1:]),
	}
	order := append(slices.Delete(graph.Axes(last+1), axis+1, axis+2), axis+1)
	return t.permuted(windows, order, append(resized(v.dims, axis, both[0]), both[1]))
}

func (t *translator) concat(n *node) value {
	parts := mapped(n.src, func(part *node) string { return t.exact(part).name })
	return value{name: t.op("Concat", parts, integer("axis", n.ints[0])), dims: n.dims}
}

// inRange returns where some positions lie along an axis, or false if they are known to.
func (t *translator) inRange(index *node, at value, length *size) (inside value, mayMiss bool) {
	if isWithin(index, length) {
		return value{}, false
	}
	d := carrier(index.dtype)
	end := t.cast(t.scalarOf(length), graph.Int64, d)
	return at.named(t.op("And", t.op("LessOrEqual", t.scalar(d, 0), at.name), t.op("Less", at.name, end))), true
}

// isWithin reports whether n has positions along an axis of some length, or else fails.
func isWithin(n *node, length *size) bool {
	for n.op.IsView() {
		n = n.src[0]
	}
	var x, end *node
	if is(graph.Assert, bind(&x), is(graph.Or, is(graph.Less, bind(&x), equal(0)), is(graph.LessEq, bind(&end), bind(&x))))(n) {
		return end.op == graph.Const && end.value.equals(length)
	}
	return n.op == graph.ArgSort && n.dims[len(n.dims)-1] == length || n.op == graph.Iota && n.dims[0] == length
}

func (t *translator) gather(n *node) value {
	axis, index := n.ints[0], n.src[1]
	x, at := t.exact(n.src[0]), t.whole(index, axis)
	if x.dims[axis].is(0) {
		return value{name: t.scalar(carrier(n.dtype), 0)}
	}
	inside, mayMiss := t.inRange(index, at, x.dims[axis])
	if mayMiss {
		at = t.choose(index.dtype, inside, at, value{name: t.scalar(carrier(index.dtype), 0)})
	}
	y := value{dims: n.dims}
	if t.product(at.dims...) == n.dims[axis] { // whole slices
		y.name = t.op("Gather", x.name, t.reshaped(at, n.dims[axis:axis+1]).name, integer("axis", axis))
	} else {
		y.name = t.op("GatherElements", x.name, t.expanded(at, n.dims).name, integer("axis", axis))
	}
	if mayMiss {
		return t.choose(n.dtype, inside, y, value{name: t.scalar(carrier(n.dtype), 0)})
	}
	return y
}

var reductions = map[graph.Op]string{graph.Replace: "none", graph.Add: "add", graph.Mul: "mul", graph.Max: "max", graph.Min: "min"}

// scatter sends what is out of range to a spare place at the end.
func (t *translator) scatter(n *node) value {
	axis, index, length := n.ints[0], n.src[1], n.dims[n.ints[0]]
	x, at, longer := t.exact(n.src[0]), t.exact(index), t.do("Add", length, t.one)
	if reductions[n.fn] == "" || n.dtype == graph.Uint64 && n.fn.IsIdempotent() {
		return x.named(t.lack("a scatter by %v of %v", n.fn, n.dtype))
	}
	inside, mayMiss := t.inRange(index, at, length)
	if mayMiss {
		at = t.choose(index.dtype, inside, at, value{name: t.cast(t.scalarOf(length), graph.Int64, carrier(index.dtype))})
		x = t.resize(x, n.dtype, axis, t.fixed(0), longer, t.scalar(carrier(n.dtype), 0))
	}
	d := carrier(n.dtype)
	wide := max(d, graph.Int32)
	y := t.op("ScatterElements", t.cast(x.name, d, wide), at.name, t.cast(t.exact(n.src[2]).name, d, wide), integer("axis", axis), text("reduction", reductions[n.fn]))
	if x = x.named(t.narrowed(t.cast(y, wide, d), n.dtype)); mayMiss {
		return t.sliced(x, axis, t.fixed(0), length, t.one)
	}
	return x
}
