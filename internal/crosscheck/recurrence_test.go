package crosscheck

import "github.com/tinyrepl/tinyrepl/tensor"

// recurrence runs a gated cell along the batch or the time of some tokens. Its state fades, so that rounding does not grow.
func recurrence(p *program, x *value) *value {
	x = p.tokens(x)
	width, axis, backward := x.Dim(2), p.IntN(2), p.oneIn(2)
	if 2*x.Size()*width > maxProducts {
		return nil
	}
	var options []tensor.Option
	if backward {
		options = append(options, tensor.Reverse())
	}
	return p.epilogue(p.apply([]*value{x, p.weight(width, 2*width, width), p.normal(0.3, 2*width)}, func(in ...T) T {
		steps := in[0].Transpose(0, axis)
		last, stacked := tensor.Scan(func(h, x []T) (next, y []T) {
			gates := h[0].Mul(0.5).Linear(in[1], in[2]).Chunk(1, 2)
			next = []T{gates[0].Sigmoid().Mul(gates[1].Add(x[0]).Tanh())}
			return next, next
		}, []T{steps.Index(0).Tanh()}, []T{steps}, options...)
		return stacked[0].Add(last[0]).Transpose(0, axis)
	}, "recurrence", axis, backward))
}
