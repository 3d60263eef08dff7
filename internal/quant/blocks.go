package quant

import (
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// blocks is a packed matrix. What its methods return is (rows, blocks, some number).
type blocks struct{ all *tensor.Tensor }

// fixed returns a number like t that is compiled into a kernel, where a Go number would be one of its inputs.
func fixed(t *tensor.Tensor, x int) *tensor.Tensor {
	return wrap((*handle.Var)(t).Load().Like(float64(x)))
}

func wrap(n *graph.Node) *tensor.Tensor { return (*tensor.Tensor)(handle.New(n)) }

// steps returns count multiples of step, from 0.
func (b blocks) steps(count, step int) *tensor.Tensor {
	t := wrap(graph.NewIota(graph.Int32, count, b.all.Device()))
	return t.Mul(fixed(t, step))
}

func lowest(t *tensor.Tensor, bits int) *tensor.Tensor { return t.And(fixed(t, 1<<bits-1)) }
func above(t *tensor.Tensor, bits int) *tensor.Tensor  { return t.Shr(fixed(t, bits)) }
func minus(t *tensor.Tensor, x int) *tensor.Tensor     { return t.Sub(fixed(t, x)) }

// joined returns the integers that have so many bits of low under those of high.
func joined(low *tensor.Tensor, bits int, high *tensor.Tensor) *tensor.Tensor {
	return low.Or(high.Shl(fixed(high, bits)))
}

func (b blocks) bytes(from, to int) *tensor.Tensor { return b.all.Narrow(2, from, to-from) }

func (b blocks) signed(from, to int) *tensor.Tensor { return b.bytes(from, to).Bitcast(tensor.Int8) }

// word returns as an Int32 the little-endian integer of so many bytes at a place in each block.
func (b blocks) word(at, size int) *tensor.Tensor {
	first := b.bytes(at, at+1).Cast(tensor.Int32)
	if size == 1 {
		return first
	}
	return joined(first, 8, b.word(at+1, size-1))
}

// half returns the Float16 at a place in each block.
func (b blocks) half(at int) *tensor.Tensor {
	return b.word(at, 2).Cast(tensor.Uint16).Bitcast(tensor.Float16).Cast(tensor.Float32)
}

// repeated returns some bytes as Int32 (rows, blocks, runs, times, run): each run of them so many times.
func (b blocks) repeated(from, to, run, times int) *tensor.Tensor {
	count := (to - from) / run
	return b.bytes(from, to).Unflatten(2, count, 1, run).Expand(b.all.Dim(0), b.all.Dim(1), count, times, run).Cast(tensor.Int32)
}

// fields returns the integers of width bits in some bytes. Those come in runs, each of which is
// gone through once for its lowest bits, then again for the next, and so on.
func (b blocks) fields(from, to, run, width int) *tensor.Tensor {
	return lowest(b.repeated(from, to, run, 8/width).Shr(b.steps(8/width, width).Unsqueeze(1)), width).Flatten(2)
}

// affine returns scale*codes - offset, where each of a block's scales and offsets serves an equal
// group of its codes. offset may be nil.
func affine(scale, codes, offset *tensor.Tensor) *tensor.Tensor {
	groups := scale.Dim(2)
	y := codes.Cast(tensor.Float32).Unflatten(2, groups, codes.Dim(2)/groups).Mul(scale.Unsqueeze(3))
	if offset == nil {
		return y
	}
	return y.Sub(offset.Unsqueeze(3))
}

func q40(b blocks) *tensor.Tensor { return affine(b.half(0), minus(b.fields(2, 18, 16, 4), 8), nil) }
func q41(b blocks) *tensor.Tensor { return affine(b.half(0), b.fields(4, 20, 16, 4), b.half(2).Neg()) }
func q50(b blocks) *tensor.Tensor { return affine(b.half(0), minus(b.fiveBits(2), 16), nil) }
func q51(b blocks) *tensor.Tensor { return affine(b.half(0), b.fiveBits(4), b.half(2).Neg()) }
func q80(b blocks) *tensor.Tensor { return affine(b.half(0), b.signed(2, 34), nil) }

func (b blocks) fiveBits(at int) *tensor.Tensor {
	shifts := lowest(b.steps(32, 1), 5) // the mask shows the compiler that none is too large
	return joined(b.fields(at+4, at+20, 16, 4), 4, lowest(b.word(at, 4).Shr(shifts), 1))
}

func q2K(b blocks) *tensor.Tensor {
	both := b.bytes(0, 16)
	return affine(b.half(80).Mul(lowest(both, 4)), b.fields(16, 80, 32, 2), b.half(82).Mul(above(both, 4)))
}

func q3K(b blocks) *tensor.Tensor {
	scales := minus(joined(b.fields(96, 104, 8, 4), 4, b.fields(104, 108, 4, 2)), 32)
	return affine(b.half(108).Mul(scales), minus(joined(b.fields(32, 96, 32, 2), 2, b.fields(0, 32, 32, 1)), 4), nil)
}

func q4K(b blocks) *tensor.Tensor { return b.groupsOf32(b.fields(16, 144, 32, 4)) }

func q5K(b blocks) *tensor.Tensor {
	return b.groupsOf32(joined(b.fields(48, 176, 32, 4), 4, b.fields(16, 48, 32, 1)))
}

// groupsOf32 applies the scales and offsets of Q4_K and Q5_K, which have six bits: the first four
// groups have a byte each, and the others a nibble and those bytes' top two bits.
func (b blocks) groupsOf32(codes *tensor.Tensor) *tensor.Tensor {
	sixBits := func(at, shift int) *tensor.Tensor {
		bytes, nibbles, half := b.repeated(at, at+4, 4, 2), lowest(above(b.repeated(12, 16, 4, 2), shift), 4), b.steps(2, 1).Unsqueeze(1)
		return tensor.Where(half.Eq(fixed(half, 0)), lowest(bytes, 6), joined(nibbles, 4, above(bytes, 6))).Flatten(2)
	}
	return affine(b.half(0).Mul(sixBits(4, 0)), codes, b.half(2).Mul(sixBits(8, 4)))
}

func q6K(b blocks) *tensor.Tensor {
	codes := minus(joined(b.fields(0, 128, 64, 4), 4, b.fields(128, 192, 32, 2)), 32)
	return affine(b.half(208).Mul(b.signed(192, 208)), codes, nil)
}
