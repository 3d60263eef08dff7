package crosscheck

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A layer keeps its results near 1 in size. If it does not fit x, it returns nil or panics as an op does.
type layer = func(p *program, x *value) *value

// A program takes most of its layers from one family.
var families = [][]layer{
	{convolution, convolution, convolution, convolution, window, pool, norm, activation, residual, resize},
	{attention, attention, linear, linear, quantised, norm, activation, residual, softmax, cache},
	{linear, einsum, einsum, sandwich, sandwich, reshape, softmax, softmax, mask, limitedSum, reduce, residual, activation, gram},
	{move, move, reshape, cat, index, route, window, outer, typed, typed, reduce, linear, convolution, mask, residual},
}

func (p *program) divisor(n int) int {
	var all []int
	for d := 1; d <= n; d++ {
		if n%d == 0 {
			all = append(all, d)
		}
	}
	return pick(p, all...)
}

// withRank merges or splits axes until x has so many.
func (p *program) withRank(x *value, rank int) *value {
	shape := x.Shape()
	for len(shape) > rank {
		i := p.IntN(len(shape) - 1)
		shape = slices.Replace(shape, i, i+2, shape[i]*shape[i+1])
	}
	for len(shape) < rank {
		i := slices.Index(shape, slices.Max(shape))
		d := p.divisor(shape[i])
		shape = slices.Replace(shape, i, i+1, d, shape[i]/d)
	}
	return p.unary(x, func(x T) T { return x.Reshape(shape...) }, "reshape")
}

func (p *program) permuted(x *value) *value {
	order := p.Perm(x.Rank())
	return p.unary(x, func(x T) T { return x.Permute(order...) }, "permute", order)
}

// broadcast returns a shape that broadcasts to the given one.
func (p *program) broadcast(shape []int) []int {
	for i := range shape {
		shape[i] = pick(p, 1, shape[i])
	}
	return shape
}

// width returns how many results to make of each run of so many terms of x.
func (p *program) width(x *value, terms, most int) int {
	return p.size(min(most, maxProducts/x.Size(), maxSize/2*terms/x.Size()))
}

// rounded does an op on halves, in some programs. The oracle only rounds to them.
func (p *program) rounded(op func(in ...T) T) func(in ...T) T {
	half := pick(p, tensor.Float16, tensor.BFloat16)
	if p.oneIn(2) || !p.halves {
		return op
	}
	return func(in ...T) T {
		wide := in[0].DType()
		for i, x := range in {
			if x.DType() == wide {
				if in[i] = x.Cast(half); wide == tensor.Float64 {
					in[i] = in[i].Cast(wide).Realize()
				}
			}
		}
		return op(in...).Cast(half).Cast(wide)
	}
}

func linear(p *program, x *value) *value {
	in := x.Dim(-1)
	out := pick(p, in, p.width(x, in, 100), p.width(x, in, 1200))
	if x.Size()*out > maxProducts {
		return nil
	}
	return p.apply([]*value{x, p.weight(in, out, in), p.normal(0.3, out)}, p.rounded(func(in ...T) T { return in[0].Linear(in[1], in[2]) }), "linear")
}

// quantised multiplies a few rows of x by blocks of bytes, each with a scale that has to be computed.
func quantised(p *program, x *value) *value {
	block, blocks, out := pick(p, 16, 32, 64), p.size(24), p.size(300)
	rows := min(pick(p, 1, 1, 2, 5, 40), x.Size()/(block*blocks))
	if rows == 0 {
		return nil
	}
	x = p.unary(x, func(x T) T { return x.Flatten().Narrow(0, 0, rows*block*blocks).Reshape(rows, -1) }, "first")
	bytes := p.leaf("bytes", func(data, _ *rand.Rand) T {
		return normal(data, 1000, out, blocks, block/2).Cast(tensor.Int32).Cast(tensor.Uint8)
	})
	signed := p.oneIn(2)
	return p.apply([]*value{x, bytes, p.normal(1, out, blocks, 1), p.normal(1, out, 1, 1)}, func(in ...T) T {
		levels := tensor.Stack(2, in[1].And(15), in[1].Shr(4)).Flatten(2)
		if signed {
			levels = in[1].Bitcast(tensor.Int8).Unsqueeze(2).Expand(out, blocks, 2, block/2).Flatten(2)
		}
		scales := in[2].Mul(in[3]).Div(30 * math.Sqrt(float64(block*blocks)))
		return in[0].Linear(levels.Cast(scales.DType()).Mul(scales).Flatten(1), nil)
	}, "quantised", signed)
}

// einsum sums over some axes of x, shares some with a weight, and puts the rest in any order.
func einsum(p *program, x *value) *value {
	left, right, result, terms := []byte("abcdefgh")[:x.Rank()], []byte("z"), []byte("z"), 1
	sizes := map[byte]int{}
	for i, axis := range left {
		sizes[axis] = x.Dim(i)
		switch p.IntN(5) {
		case 0, 1:
			right, terms = append(right, axis), terms*x.Dim(i)
		case 2:
			right = append(right, axis)
			fallthrough
		default:
			result = append(result, axis)
		}
	}
	sizes['z'] = p.width(x, terms, 300)
	for _, axes := range [][]byte{right, result} {
		p.Shuffle(len(axes), func(i, j int) { axes[i], axes[j] = axes[j], axes[i] })
	}
	var shape []int
	for _, axis := range right {
		shape = append(shape, sizes[axis])
	}
	formula := string(left) + "," + string(right) + "->" + string(result)
	return p.apply([]*value{x, p.weight(terms, shape...)}, p.rounded(func(in ...T) T { return tensor.Einsum(formula, in...) }), formula)
}

// gram multiplies x by itself.
func gram(p *program, x *value) *value {
	if x = p.permuted(x); x.Rank() < 2 || x.Size()*x.Dim(-2) > maxProducts {
		return nil
	}
	terms := x.Dim(-1)
	return p.binary(x, x, func(x, y T) T { return x.MatMul(y.Transpose(-1, -2)).Div(terms) }, "gram")
}

// sandwich is two products with much row work between them.
func sandwich(p *program, x *value) *value {
	byRow := p.oneIn(4)
	product := func(x *value, out int) *value {
		shape := x.Shape()[:x.Rank()-1]
		if shape = p.broadcast(shape); len(shape) > 1 && (byRow || p.oneIn(6)) { // the last of the rows' axes has weights of its own
			formula := "...hk,hkn->...hn"
			return p.binary(x, p.weight(x.Dim(-1), x.Dim(-2), x.Dim(-1), out), func(x, w T) T { return tensor.Einsum(formula, x, w) }, formula)
		}
		return p.binary(x, p.weight(x.Dim(-1), append(shape[:max(len(shape)-1, 0)], x.Dim(-1), out)...), T.MatMul, "matmul")
	}
	rows := x.Size() / x.Dim(-1)
	hidden := min(maxSize/4/rows+p.size(64), 2000)
	if x.Size()*hidden > maxProducts || rows*hidden > maxSize {
		return nil
	}
	y := product(x, hidden)
	for range p.IntN(4) {
		y = pick(p, softmax, activation, mask, norm, residual, softmax, activation, mask, norm, residual, index, cat, move, reduce, route)(p, y)
		if y == nil || y.Size() > 2*maxSize {
			return nil
		}
	}
	if y = product(y, pick(p, x.Dim(-1), p.size(80))); p.oneIn(2) {
		y = pick(p, softmax, norm, reduce)(p, pick(p, y, reshape(p, y)))
	}
	return y
}

func convolution(p *program, x *value) *value {
	if x.Rank() < 3 || x.Rank() > 5 || p.oneIn(10) {
		x = p.withRank(x, pick(p, 3, 4, 4, 5))
	}
	axes, in, groups, isPlain, transposed := x.Rank()-2, x.Dim(1), 1, p.oneIn(2), p.oneIn(5)
	var kernel, stride, dilation, padding, extra []int
	for range axes {
		k, s, d := pick(p, 3, 3, 3, 3, 5, 1), 1, 1
		if !isPlain {
			k, s, d = pick(p, 1, 2, 3, 3, 4, 5, 7), pick(p, 1, 1, 2, 2, 3), pick(p, 1, 1, 1, 2, 3)
		}
		before := pick(p, 0, k/2*d, k/2*d, k/2*d, p.IntN(k+1))
		kernel, stride, dilation, extra = append(kernel, k), append(stride, s), append(dilation, d), append(extra, p.IntN(s))
		padding = append(padding, before, pick(p, before, before, before, p.IntN(k)))
	}
	if p.oneIn(4) {
		groups = pick(p, in, p.divisor(in))
	}
	taps := graph.Count(kernel)
	each := pick(p, in/groups, p.size(128/groups), p.size(128/groups))
	if x.Size()*taps*each > 2*maxProducts {
		return nil
	}
	options := []tensor.Option{tensor.Stride(stride...), tensor.Dilation(dilation...), tensor.Padding(padding...), tensor.Groups(groups)}
	ops, shape := []func(x, w, b T, options ...tensor.Option) T{T.Conv1d, T.Conv2d, T.Conv3d}, []int{each * groups, in / groups}
	if transposed {
		ops, shape = []func(x, w, b T, options ...tensor.Option) T{T.ConvTranspose1d, T.ConvTranspose2d, T.ConvTranspose3d}, []int{in, each}
		options = append(options, tensor.OutputPadding(extra...))
	}
	return p.apply([]*value{x, p.weight(in/groups*taps, append(shape, kernel...)...), p.normal(0.3, each*groups)},
		p.rounded(func(in ...T) T { return ops[axes-1](in[0], in[1], in[2], options...) }),
		"convolution: transposed", transposed, "stride", stride, "dilation", dilation, "padding", padding, "groups", groups)
}

func pool(p *program, x *value) *value {
	if x.Rank() < 3 || x.Rank() > 5 {
		return nil
	}
	ops := [][]func(T, int, ...tensor.Option) T{{T.MaxPool1d, T.MaxPool2d, T.MaxPool3d}, {T.AvgPool1d, T.AvgPool2d, T.AvgPool3d}}
	kind, kernel, stride, padding := p.IntN(2), 2+p.IntN(3), 1+p.IntN(3), p.IntN(2)
	options := []tensor.Option{tensor.Stride(stride), tensor.Padding(padding), tensor.CeilMode()}[:2+p.IntN(2)]
	y := p.unary(p.untied(x), func(x T) T { return ops[kind][x.Rank()-3](x, kernel, options...) }, "pool", kind, kernel, stride, padding, len(options))
	y.early = p.oneIn(3)
	return y
}

// untied adds noise where equal elements would leave the gradient of a maximum to rounding.
func (p *program) untied(x *value) *value {
	if !p.gradients || x.draw != nil {
		return x
	}
	return p.binary(x, p.normal(1, x.Shape()...), func(x, y T) T { return x.Add(y) }, "add")
}

func resize(p *program, x *value) *value {
	if x.Rank() != 4 {
		return nil
	}
	sizes, mode := []int{pick(p, 2*x.Dim(2), p.size(40)), pick(p, 2*x.Dim(3), p.size(40))}, pick(p, "nearest", "linear", "area")
	return p.unary(x, func(x T) T { return x.Interpolate(sizes, mode) }, "interpolate", mode)
}

func attention(p *program, x *value) *value {
	q := x
	if q.Rank() != 4 || q.Dim(3) > 128 {
		q = p.withRank(q, 3)
		heads, dim := pick(p, 1, 2, 3, 4, 6, 8), p.size(64)
		if q.Size()*heads*dim > maxProducts {
			return nil
		}
		q = p.binary(q, p.weight(q.Dim(2), q.Dim(2), heads*dim), T.MatMul, "matmul")
		q = p.unary(q, func(q T) T { return q.Unflatten(2, heads, dim).Transpose(1, 2) }, "heads")
	}
	if p.oneIn(5) {
		few := min(q.Dim(2), pick(p, 1, 1, 2, 5))
		q = p.unary(q, func(q T) T { return q.Narrow(2, 0, few) }, "first")
	}
	batch, heads, queries, dim := q.Dim(0), q.Dim(1), q.Dim(2), q.Dim(3)
	shared, keys := pick(p, heads, p.divisor(heads)), pick(p, queries, p.size(min(700, maxSize/(batch*heads*queries))))
	if batch*heads*queries*keys > 2*maxSize {
		return nil
	}
	k, v := p.normal(1, batch, shared, keys, dim), p.normal(1, batch, shared, keys, pick(p, dim, p.size(64)))
	causal, masking, limited := p.oneIn(2), pick(p, "", "", "", "bools", "floats"), p.oneIn(3)
	if shared == heads && keys == queries && p.oneIn(2) {
		k, v = activation(p, q), pick(p, q, v)
	} else if limited && keys >= queries && shared == heads {
		k = p.put(k, q, 2)
	}
	in := []*value{q, k, v, p.integers(0, keys), p.normal(1, p.broadcast([]int{batch, heads, queries, keys})...)}
	y := p.apply(in, p.rounded(func(in ...T) T {
		q, k, v, length, bias := in[0], in[1], in[2], in[3], in[4]
		var options []tensor.Option
		key, query, visible := tensor.Arange(keys).To(q.Device()), tensor.Arange(queries).To(q.Device()).Unsqueeze(1), tensor.Full(true).To(q.Device())
		if limited {
			options, visible, query = append(options, tensor.KeyLength(length)), key.Lt(length), query.Add(length).Sub(queries)
		}
		if causal {
			options, visible = append(options, tensor.Causal()), visible.And(key.Le(query))
		}
		switch masking {
		case "bools":
			options, visible = append(options, tensor.Mask(bias.Gt(-1))), visible.And(bias.Gt(-1))
		case "floats":
			options = append(options, tensor.Mask(bias))
		}
		if q.DType() != tensor.Float64 || p.spoilt { // the products below would take a NaN across the mask
			return tensor.Attention(q, k, v, options...)
		}
		// Alone, Attention would still be limited and cut into slabs.
		scores := q.MatMul(k.RepeatInterleave(1, heads/shared).Realize().Transpose(2, 3)).Realize().Div(math.Sqrt(float64(dim)))
		if masking == "floats" {
			scores = scores.Add(bias)
		}
		weights := tensor.Where(visible.Realize(), scores, -1e30).Softmax(3).Mul(visible).Realize()
		return weights.MatMul(v.RepeatInterleave(1, heads/shared).Realize())
	}), "attention: causal", causal, "limited", limited, "mask", masking)
	if p.oneIn(2) {
		return y
	}
	return p.unary(y, func(y T) T { return y.Transpose(1, 2).Flatten(2) }, "merge heads")
}

// put writes x into a leaf, which keeps it for the next call.
func (p *program) put(store, x *value, axis int) *value {
	start := p.integers(0, store.Dim(axis)-x.Dim(axis))
	store.next = p.apply([]*value{store, start, x}, func(in ...T) T { return in[0].PutAt(axis, in[1], in[2]) }, "put", axis)
	return store.next
}

// cache reads from a leaf, before or after it has written x there.
func cache(p *program, x *value) *value {
	axis, shape := p.IntN(x.Rank()), x.Shape()
	size := shape[axis]
	shape[axis] += p.size(2 * size)
	store := p.normal(1, shape...)
	from := pick(p, store, p.put(store, x, axis))
	options := p.IntN(2)
	return residual(p, p.apply([]*value{from, p.integers(0, shape[axis]-size), p.integers(1, size)}, func(in ...T) T {
		return in[0].NarrowAt(axis, in[1], size, []tensor.Option{tensor.Length(in[2])}[:options]...)
	}, "narrow at", axis, options))
}

// mask keeps what lies before a length, or below a diagonal.
func mask(p *program, x *value) *value {
	axis, kind, fill := pick(p, x.Rank()-1, p.IntN(x.Rank())), p.IntN(5), pick(p, 0.0, 0, -3)
	if kind == 0 && x.Rank() > 1 {
		op, diagonal := pick(p, T.Tril, T.Triu), pick(p, 0, 1, p.IntN(60)-30)
		return p.unary(x, func(x T) T { return op(x, diagonal) }, "triangle", diagonal)
	}
	shape, lengths := slices.Repeat([]int{1}, x.Rank()), p.broadcast(x.Shape())
	if shape[axis], lengths[axis] = -1, 1; kind > 1 {
		lengths = nil
	}
	compare, dtype := pick(p, T.Lt, T.Lt, T.Le, T.Ge), pick(p, tensor.Int32, tensor.Int64)
	return p.binary(x, p.integers(-1, x.Dim(axis)+1, lengths...), func(x, length T) T {
		return tensor.Where(compare(tensor.Arange(x.Dim(axis)).To(x.Device()).Cast(dtype).Reshape(shape...), length.Cast(dtype)), x, fill)
	}, "mask", axis, fill)
}

// limitedSum reduces what a mask keeps, which may become the bound of a loop.
func limitedSum(p *program, x *value) *value {
	y := mask(p, pick(p, activation, norm, softmax, residual)(p, x))
	for range 1 + p.IntN(2) {
		axis := pick(p, y.Rank()-1, p.IntN(y.Rank()))
		y = pick(p, y, mask(p, y))
		terms := math.Sqrt(float64(y.Dim(axis)))
		y = p.unary(y, func(y T) T { return y.SumKeep(axis).Div(terms).Tanh() }, "sum", axis)
	}
	return y
}

func softmax(p *program, x *value) *value {
	axis := pick(p, -1, -1, -1, p.IntN(x.Rank()))
	if p.oneIn(4) {
		return p.unary(x, func(x T) T { return x.LogSoftmax(axis).Div(4) }, "log softmax", axis)
	}
	return p.unary(x, func(x T) T { return x.Softmax(axis).Mul(math.Sqrt(float64(x.Dim(axis)))) }, "softmax", axis)
}

func norm(p *program, x *value) *value {
	const eps = 0.1 // so that a short row does not magnify rounding
	switch kind := p.IntN(5); {
	case kind == 0 && x.Rank() > 1 && x.Size() > x.Dim(1):
		others := slices.Delete(graph.Axes(x.Rank()), 1, 2)
		running, mean := p.normal(1, x.Dim(1)), p.unary(x, func(x T) T { return x.Mean(others...) }, "mean", others)
		running.next = p.binary(running, mean, func(old, mean T) T { return old.Lerp(mean, 0.5) }, "lerp")
		return p.apply([]*value{x, pick(p, mean, running), p.normal(1, x.Dim(1))}, func(in ...T) T {
			return in[0].BatchNorm(in[1], in[0].Var(others...), in[2], nil, eps)
		}, "batch norm")
	case kind == 1 && x.Rank() > 1:
		return p.apply([]*value{x, p.normal(1, x.Dim(1)), p.normal(1, x.Dim(1))}, func(in ...T) T {
			return in[0].BatchNorm(in[1], in[2].Square(), in[2], in[1], eps)
		}, "frozen batch norm")
	case kind == 2 && x.Rank() > 1:
		groups := p.divisor(x.Dim(1))
		return p.unary(x, func(x T) T { return x.Reshape(x.Dim(0), groups, -1).LayerNorm(eps).Reshape(x.Shape()...) }, "group norm", groups)
	}
	op := pick(p, T.LayerNorm, T.RMSNorm)
	return p.binary(x, p.normal(1, x.Dim(-1)), func(x, gain T) T { return op(x, eps).Mul(gain) }, "row norm")
}

func activation(p *program, x *value) *value {
	ops := []func(T) T{T.GELU, T.SiLU, T.Tanh, T.Sin, T.Softsign, T.Neg, func(x T) T { return x.Add(0.01).ReLU() }}
	i := p.IntN(len(ops))
	if p.halves && p.gradients {
		i %= len(ops) - 1 // rounding would move the kink
	}
	return p.apply([]*value{x}, p.rounded(func(in ...T) T { return ops[i](in[0]) }), "activation", i)
}

// residual adds or gates by an earlier value of the same size, or else a new one.
func residual(p *program, x *value) *value {
	others := slices.DeleteFunc(slices.Clone(p.values), func(v *value) bool { return v == x || v.Size() != x.Size() || v.DType() != x.DType() })
	other := pick(p, append(others, nil)...)
	if other == nil {
		other = p.normal(1, p.broadcast(x.Shape())...)
	} else {
		if p.oneIn(4) {
			other = p.permuted(other)
		}
		other = p.unary(other, func(y T) T { return y.Reshape(x.Shape()...) }, "reshape")
	}
	if p.oneIn(3) {
		return p.binary(x, other, func(x, y T) T { return x.Mul(y.Sigmoid()) }, "gate")
	}
	return p.binary(x, other, func(x, y T) T { return x.Add(y) }, "add")
}

func reduce(p *program, x *value) *value {
	axes := p.Perm(x.Rank())[:1+p.IntN(x.Rank())]
	ops := []func(T, ...int) T{T.MeanKeep, T.LogSumExpKeep, func(x T, axes ...int) T { return x.Square().MeanKeep(axes...).Tanh() }, T.MaxKeep}
	i := p.IntN(len(ops))
	if i == len(ops)-1 {
		x = p.untied(x)
	}
	y := p.unary(x, func(x T) T { return ops[i](x, axes...) }, "reduce", i, axes)
	switch y.early = p.oneIn(3); p.IntN(4) {
	case 0:
		return y
	case 1:
		y.output = true
		return p.unary(x, func(x T) T { return x.CumSum(axes[0]).Div(x.Dim(axes[0])).Add(x) }, "cumsum", axes[0])
	default:
		return p.binary(x, y, func(x, y T) T { return x.Sub(y.Tanh()) }, "subtract")
	}
}

func reshape(p *program, x *value) *value {
	return p.withRank(p.withRank(x, 1+p.IntN(3)), 2+p.IntN(3))
}

func move(p *program, x *value) *value {
	axis := p.IntN(x.Rank())
	size := x.Dim(axis)
	a, b, step := p.IntN(size/3+1), p.IntN(size/3+1), pick(p, 1, 1, 2, 3)
	switch p.IntN(9) {
	case 0:
		return p.unary(x, func(x T) T { return x.Flip(axis) }, "flip", axis)
	case 1:
		return p.unary(x, func(x T) T { return x.Roll(a, axis) }, "roll", axis, a)
	case 2:
		return p.unary(x, func(x T) T { return x.MoveAxis(axis, 0).Index(tensor.Slice(a, size-b, step)).MoveAxis(0, axis) }, "slice", axis, a, b, step)
	case 3:
		amounts, mode := append(make([]int, 2*(x.Rank()-1-axis)), a, b), p.IntN(5)
		option := []tensor.Option{tensor.Fill(0), tensor.Fill(1), tensor.Reflect(), tensor.Replicate(), tensor.Circular()}[mode]
		return p.unary(x, func(x T) T { return x.Pad(amounts, option) }, "pad", amounts, mode)
	case 4:
		window := 2 + p.IntN(4)
		return p.unary(x, func(x T) T { return x.Unfold(axis, window, step).Flatten(-2) }, "unfold", axis, window, step)
	case 5:
		return p.unary(x, func(x T) T { return x.RepeatInterleave(axis, step) }, "repeat", axis, step)
	case 6:
		return p.unary(x, func(x T) T {
			return tensor.Cat(axis, x.Narrow(axis, a, 0).Flip(axis), x.Narrow(axis, a, size-a), x.Narrow(axis, 0, b))
		}, "splice", axis, a, b)
	}
	return p.permuted(x)
}

// cat joins two branches, or the halves of x as a rotary embedding does.
func cat(p *program, x *value) *value {
	axis := p.IntN(x.Rank())
	if x.Dim(axis)%2 == 0 && p.oneIn(2) {
		return p.unary(x, func(x T) T {
			h := x.Chunk(axis, 2)
			return tensor.Cat(axis, h[0].Sub(h[1]), h[1].Mul(h[0].Sigmoid()))
		}, "rotate", axis)
	}
	other := pick(p, activation, linear, norm, convolution, softmax)(p, x)
	if other == nil || other.Rank() != x.Rank() {
		return nil
	}
	for i, size := range other.Shape() {
		if size != x.Dim(i) {
			axis = i
		}
	}
	return p.binary(x, other, func(x, y T) T { return tensor.Cat(axis, y, x) }, "cat", axis)
}

func index(p *program, x *value) *value {
	axis, shape := p.IntN(x.Rank()), x.Shape()
	size := shape[axis]
	shape[axis] = p.size(2 * size)
	switch p.IntN(4) {
	case 0:
		return p.binary(x, p.integers(0, size-1, shape[axis]), func(x, i T) T { return x.IndexSelect(axis, i) }, "select", axis)
	case 1:
		return p.binary(x, p.integers(0, size-1, shape...), func(x, i T) T { return x.Gather(axis, i) }, "gather", axis)
	}
	positions, op := p.broadcast(x.Shape()), pick(p, T.Scatter, T.ScatterAdd)
	positions[axis] = size
	base := p.normal(1, shape...)
	y := p.apply([]*value{base, p.integers(0, shape[axis]-1, positions...), x}, func(in ...T) T {
		return op(in[0], axis, in[1].Expand(x.Shape()...), in[2])
	}, "scatter", axis)
	base.next = pick(p, y, nil)
	return y
}

// route picks along an axis by the best of some scores, as a mixture of experts does.
func route(p *program, x *value) *value {
	axis := p.IntN(x.Rank())
	count := p.size(x.Dim(axis))
	return p.binary(x, p.normal(1, x.Shape()...), func(x, scores T) T {
		if p.descends {
			scores = scores.Detach() // or rounding in their update would change their order
		}
		best, places := scores.TopK(count, axis)
		return x.Gather(axis, places).Mul(best.Sigmoid())
	}, "route", axis)
}

// window is a convolution written by hand, along any axes, with its channels last.
func window(p *program, x *value) *value {
	if x.Rank() < 2 {
		return nil
	}
	in, shape := x.Dim(-1), []int{x.Dim(-1)}
	for _, axis := range p.Perm(x.Rank() - 1)[:min(x.Rank()-1, 1+p.IntN(2))] {
		taps, step, flipped := pick(p, 2, 3, 3, 3, 5), pick(p, 1, 1, 1, 2), p.oneIn(6)
		x = p.unary(x, func(x T) T {
			if x = x.Unfold(axis, taps, step); flipped {
				return x.Flip(axis, -1)
			}
			return x
		}, "unfold", axis, step, flipped)
		shape = append(shape, taps)
	}
	axes, terms := "ijk"[:len(shape)], graph.Count(shape)
	formula := "..." + axes + "," + axes + "z->" + pick(p, "...z", "z...")
	w := p.weight(terms, append(shape, pick(p, min(in, 64), p.width(x, terms, 100)))...)
	return p.binary(x, w, func(x, w T) T { return tensor.Einsum(formula, x, w) }, formula)
}

// outer is a product written as a broadcast and a sum, whose other factor may be a constant or x itself.
func outer(p *program, x *value) *value {
	if x.Size() > maxSize/16 {
		return nil
	}
	axis, shape := p.IntN(x.Rank()), append(p.broadcast(x.Shape()), p.size(maxSize/x.Size()/4))
	shape[axis] = x.Dim(axis)
	terms, kind := math.Sqrt(float64(x.Dim(axis))), p.IntN(4)
	return p.binary(x, p.normal(1, shape...), func(x, w T) T {
		switch x = x.Unsqueeze(-1); kind {
		case 0:
			w = tensor.OnesLike(w).Tril(3)
		case 1:
			w = w.Mul(x.Tanh())
		}
		return x.Mul(w).Sum(axis).Div(terms)
	}, "outer", axis, kind)
}

// typed adds to x what it makes of small whole numbers in some other type, which the oracle holds in float64.
func typed(p *program, x *value) *value {
	dtype := pick(p, tensor.Bool, tensor.Uint8, tensor.Int8, tensor.Int16, tensor.Int32, tensor.Int64, tensor.Float16, tensor.BFloat16, tensor.Float8E4M3)
	shape := x.Shape()
	y := p.leaf(dtype.String(), func(data, _ *rand.Rand) T { return normal(data, 2, shape...).Abs().Floor().Cast(dtype) })
	y = p.binary(y, p.trunk[0], func(y, like T) T {
		if like.DType() == tensor.Float64 {
			return y.Cast(tensor.Float64)
		}
		return y
	}, "as it is")
	for range 1 + p.IntN(3) {
		y = pick(p, move, move, reshape)(p, y)
		y.output = p.oneIn(4)
	}
	ops := []func(T, int) T{
		T.ArgMax, func(y T, axis int) T { return y.Max(axis) }, func(y T, _ int) T { return y },
		func(y T, axis int) T { return y.Cast(tensor.Int32).Sum(axis) }, func(y T, axis int) T { return y.Gt(0).CumSum(axis) },
		func(y T, axis int) T { sorted, _ := y.Sort(axis); return sorted },
	}
	i, axis := p.IntN(len(ops)), p.IntN(y.Rank())
	y = p.unary(y, func(y T) T { return ops[i](y, axis) }, "exact", i, axis)
	y.output = p.oneIn(2)
	if y.Size() != x.Size() {
		y.output = true
		return x
	}
	return p.binary(x, y, func(x, y T) T { return x.Add(y.Reshape(x.Shape()...).Cast(x.DType()).Sin()) }, "add")
}
