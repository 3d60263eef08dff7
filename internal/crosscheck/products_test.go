package crosscheck

import (
	"math"
	"math/rand/v2"

	"github.com/tinyrepl/tinyrepl/tensor"
)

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
