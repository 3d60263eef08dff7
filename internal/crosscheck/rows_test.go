package crosscheck

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/tensor"
)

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
