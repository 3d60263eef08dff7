package crosscheck

import (
	"math/rand/v2"

	"github.com/tinyrepl/tinyrepl/tensor"
)

func reshape(p *program, x *value) *value {
	return p.withRank(p.withRank(x, 1+p.IntN(3)), 2+p.IntN(3))
}

func move(p *program, x *value) *value {
	axis := p.IntN(x.Rank())
	size := x.Dim(axis)
	a, b, step := p.offset(size/3), p.IntN(size/3+1), pick(p, 1, 1, 2, 3)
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

// crop keeps most of an axis. Its length follows from that of the axis, and its start does not.
func crop(p *program, x *value) *value {
	axis := p.IntN(x.Rank())
	spare := (x.Dim(axis) + 2) / 4
	start := p.offset(spare)
	return p.unary(x, func(x T) T { return x.Narrow(axis, start, x.Dim(axis)-spare) }, "crop", axis, start)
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
