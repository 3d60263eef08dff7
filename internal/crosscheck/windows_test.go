package crosscheck

import (
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/tensor"
)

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

func resize(p *program, x *value) *value {
	if x.Rank() != 4 {
		return nil
	}
	sizes, mode := []int{pick(p, 2*x.Dim(2), p.size(40)), pick(p, 2*x.Dim(3), p.size(40))}, pick(p, "nearest", "linear", "area")
	return p.unary(x, func(x T) T { return x.Interpolate(sizes, mode) }, "interpolate", mode)
}
