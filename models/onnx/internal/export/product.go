package export

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/models/onnx/internal/format"
)

func (t *translator) contract(n *node) value {
	if n.dtype == graph.Bool {
		return value{name: t.lack("a product of bools"), dims: n.dims}
	}
	factors := mapped(n.src, func(x *node) value {
		v := t.loose(x)
		dims := t.padded(v.dims, len(n.dims))
		for _, axis := range n.ints {
			dims[axis] = t.common(value{dims: n.src[0].dims}, value{dims: n.src[1].dims})[axis]
		}
		return t.expanded(v, dims)
	})
	y := t.matMul(factors[0], factors[1], n.ints)
	if n.dtype.IsInt() {
		return y.named(t.narrowed(y.name, n.dtype))
	}
	return y
}

// matMul sums the products of two values of one rank over some axes, which it leaves with size 1.
// The last axis that only a has gives the rows, the last that only b has the columns, and all others are the batch.
func (t *translator) matMul(a, b value, summed []int) value {
	dims := t.common(a, b)
	var batch, rows, columns []int
	for axis := range slices.Backward(dims) {
		switch {
		case slices.Contains(summed, axis), dims[axis] == t.one:
		case rows == nil && b.dims[axis] == t.one:
			rows = []int{axis}
		case columns == nil && a.dims[axis] == t.one:
			columns = []int{axis}
		default:
			batch = slices.Insert(batch, 0, axis)
		}
	}
	matrices := func(v value, first, second []int) value {
		at := func(axis int) *size { return v.dims[axis] }
		own := batch
		for len(own) > 0 && at(own[0]) == t.one {
			own = own[1:]
		}
		return t.permuted(v, slices.Concat(own, first, second), append(mapped(own, at), t.product(mapped(first, at)...), t.product(mapped(second, at)...)))
	}
	at := func(axis int) *size { return dims[axis] }
	y := value{
		name: t.op("MatMul", matrices(a, rows, summed).name, matrices(b, summed, columns).name),
		dims: append(mapped(batch, at), t.product(mapped(rows, at)...), t.product(mapped(columns, at)...)),
	}
	order := slices.Concat(batch, rows, columns)
	y = t.reshaped(y, mapped(order, at))
	for _, axis := range summed {
		dims[axis] = t.one
	}
	return t.permuted(y, mapped(slices.Sorted(slices.Values(order)), func(axis int) int { return slices.Index(order, axis) }), dims)
}

// dequantized returns the floats of the blocks that are the last source of n.
func (t *translator) dequantized(n *node) value {
	blocks, q := n.src[len(n.src)-1], graph.Quantization(n.ints[0])
	y := value{dims: []*size{blocks.dims[0], t.product(blocks.dims[1], t.fixed(q.Values()))}}
	if blocks.op != graph.Data || blocks.ramp != nil {
		return y.named(t.lack("%v blocks that are not a whole weight", q))
	}
	return y.named(t.weight(weightKey{blocks.data, 1 + int(q)}, blocks.isWeight))
}

func (t *translator) quantizedProduct(n *node) value {
	weight := t.op("Transpose", t.dequantized(n).name, integers("perm", 1, 0))
	return value{name: t.op("MatMul", t.exact(n.src[0]).name, t.cast(weight, graph.Float32, n.dtype)), dims: n.dims}
}

// sliding returns the attributes of windows that move so.
func sliding(slides []graph.Slide) []*format.Attribute {
	each := func(field func(graph.Slide) int) []int { return mapped(slides, field) }
	return []*format.Attribute{
		integers("kernel_shape", each(func(s graph.Slide) int { return s.Kernel })...),
		integers("strides", each(func(s graph.Slide) int { return s.Stride })...),
		integers("dilations", each(func(s graph.Slide) int { return s.Dilation })...),
		integers("pads", append(each(func(s graph.Slide) int { return s.Before }), each(func(s graph.Slide) int { return s.After })...)...),
	}
}

func (t *translator) conv(n *node) value {
	return value{name: t.op("Conv", t.exact(n.src[0]).name, t.exact(n.src[1]).name, integer("group", n.ints[0]), sliding(n.slides())), dims: n.dims}
}

// convTranspose leaves an end that depends on the size, as in the gradient of a convolution, to be cut or filled afterward.
func (t *translator) convTranspose(n *node) value {
	x, y, slides := t.exact(n.src[0]), value{dims: slices.Clone(n.dims)}, n.slides()
	extra := make([]int, len(slides))
	for i, s := range slides {
		uncut := t.intern(t.affine(s.Stride, x.dims[2+i], s.Span()-s.Stride-s.Before))
		if cut := t.do("Sub", uncut, n.dims[2+i]); cut.isFixed() && -cut.n < s.Stride {
			slides[i].After, extra[i] = max(cut.n, 0), max(-cut.n, 0)
		} else {
			slides[i].After, y.dims[2+i] = 0, uncut
		}
	}
	y.name = t.op("ConvTranspose", x.name, t.exact(n.src[1]).name, integer("group", n.ints[0]), sliding(slides), integers("output_padding", extra...))
	for axis, length := range n.dims {
		if y.dims[axis] != length {
			y = t.resize(y, n.dtype, axis, t.fixed(0), length, t.scalar(n.dtype, 0))
		}
	}
	return y
}

// attend writes attention with -Inf for the scores of hidden keys, and zeros for the values that no query sees.
func (t *translator) attend(n *node) value {
	var operands [7]*node // in the order of graph.Attention
	for i, rest := 0, n.src; i < len(operands); i++ {
		if n.ints[1+i] == 1 {
			operands[i], rest = rest[0], rest[1:]
		}
	}
	q, k, v, scale, mask, dropout, length := operands[0], operands[1], operands[2], operands[3], operands[4], operands[5], operands[6]
	last := len(q.dims) - 1
	pairs, order := []*size{q.dims[last-1], k.dims[last-1]}, append(graph.Axes(last-1), last, last-1)
	keys := t.permuted(t.exact(k), order, mapped(order, func(axis int) *size { return k.dims[axis] }))
	scores := t.op("Mul", t.op("MatMul", t.exact(q).name, keys.name), t.loose(scale).name)

	never := value{name: t.scalar(n.dtype, math.Inf(-1))}
	bias, values := value{name: t.scalar(n.dtype, 0)}, t.exact(v).name
	seen, hides := t.seenKeys(pairs, n.ints[0] == 1, length)
	switch {
	case mask == nil:
	case mask.dtype != graph.Bool:
		bias = t.loose(mask)
		scores = t.op("Add", scores, bias.name)
	case hides:
		seen = t.broadcast("And", seen, t.loose(mask))
	default:
		seen, hides = t.loose(mask), true
	}
	if hides {
		scores, bias = t.op("Where", seen.name, scores, never.name), t.broadcast("Where", seen, bias, never)
	}
	if length != nil || mask != nil && mask.dtype == graph.Bool { // a weight of 0 does not keep out a NaN
		flags := t.cast(t.reshaped(seen, t.padded(seen.dims, len(order))).name, graph.Bool, graph.Uint8)
		isUsed := t.op("Transpose", t.op("ReduceMax", flags, t.ints(-2)), integers("perm", order...))
		values = t.op("Where", t.cast(isUsed, graph.Uint8, graph.Bool), values, t.scalar(n.dtype, 0))
	}
	weights := t.op("Softmax", scores, integer("axis", -1))
	if dropout != nil {
		weights = t.op("Mul", weights, t.loose(dropout).name)
	}
	y := value{name: t.op("MatMul", weights, values), dims: n.dims}
	if mask == nil && length == nil {
		return y
	}
	bias = t.reshaped(bias, t.padded(bias.dims, max(len(bias.dims), 1)))
	seesNone := t.op("Equal", t.op("ReduceMax", bias.name, t.ints(-1)), never.name)
	return y.named(t.op("Where", seesNone, t.scalar(n.dtype, 0), y.name))
}

// seenKeys returns which pairs of a query and a key are in order and in use, or false if all are.
func (t *translator) seenKeys(pairs []*size, isCausal bool, length *node) (seen value, hides bool) {
	queries, keys := t.positions(pairs, 0), t.positions(pairs, 1)
	if length == nil {
		return t.broadcast("LessOrEqual", keys, queries), isCausal
	}
	end := value{name: t.cast(t.loose(length).name, carrier(length.dtype), graph.Int64)}
	if isCausal { // the queries are the last positions
		end = t.broadcast("Add", t.broadcast("Sub", end, value{name: t.scalarOf(t.do("Sub", pairs[0], t.one))}), queries)
	}
	return t.broadcast("Less", keys, end), true
}
