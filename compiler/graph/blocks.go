package graph

import "github.com/tinyrepl/tinyrepl/compiler/size"

// blocks is a matrix of quantized blocks. What its methods return is (rows, blocks, some number), unless they say otherwise.
type blocks struct{ all *Node }

// shaped reshapes what follows the rows and the blocks of x.
func shaped(x *Node, rest ...int) *Node {
	return x.ReshapeTo(append(x.Sizes()[:2:2], size.List(rest...)...)...)
}

func flat(x *Node) *Node { return shaped(x, Count(x.Shape[2:])) }

// apply is Binary for operands that broadcast, of which the second is taken to the type of the first.
func apply(op Op, x, y *Node) *Node {
	shape := broadcast(x, y)
	return x.ExpandTo(shape...).Binary(op, y.Cast(x.DType).ExpandTo(shape...))
}

// steps returns count multiples of step, from 0.
func (b blocks) steps(count, step int) *Node {
	i := NewIota(Int32, count, b.all.Device)
	return i.Mul(i.Like(float64(step)))
}

func lowest(x *Node, bits int) *Node { return x.Binary(And, x.Like(float64(int(1)<<bits-1))) }
func above(x *Node, bits int) *Node  { return x.Binary(Shr, x.Like(float64(bits))) }
func minus(x *Node, c int) *Node     { return x.Sub(x.Like(float64(c))) }

// joined returns the integers that have so many bits of low under those of high.
func joined(low *Node, bits int, high *Node) *Node {
	return low.Binary(Or, high.Binary(Shl, high.Like(float64(bits))))
}

func (b blocks) bytes(from, to int) *Node { return b.all.Slice(2, from, to-from, 1) }

func (b blocks) signed(from, to int) *Node { return b.bytes(from, to).Bitcast(Int8) }

// word returns as an Int32 the little-endian integer of so many bytes at a place in each block.
func (b blocks) word(at, count int) *Node {
	first := b.bytes(at, at+1).Cast(Int32)
	if count == 1 {
		return first
	}
	return joined(first, 8, b.word(at+1, count-1))
}

// half returns the Float16 at a place in each block.
func (b blocks) half(at int) *Node { return b.word(at, 2).Cast(Uint16).Bitcast(Float16).Cast(Float32) }

// repeated returns some bytes as Int32 (rows, blocks, runs, times, run): each run of them so many times.
func (b blocks) repeated(from, to, run, times int) *Node {
	count := (to - from) / run
	return shaped(b.bytes(from, to), count, 1, run).ExpandTo(append(b.all.Sizes()[:2:2], size.List(count, times, run)...)...).Cast(Int32)
}

// fields returns the integers of width bits in some bytes. Those come in runs, each of which is
// gone through once for its lowest bits, then again for the next, and so on.
func (b blocks) fields(from, to, run, width int) *Node {
	return flat(lowest(apply(Shr, b.repeated(from, to, run, 8/width), b.steps(8/width, width).unsqueeze(0)), width))
}

// affine returns scale*codes - offset, where each of a block's scales and offsets serves an equal
// group of its codes. offset may be nil.
func affine(scale, codes, offset *Node) *Node {
	groups := scale.Shape[2]
	y := apply(Mul, shaped(codes.Cast(Float32), groups, codes.Shape[2]/groups), scale.unsqueeze(0))
	if offset == nil {
		return y
	}
	return apply(Sub, y, offset.unsqueeze(0))
}

func q40(b blocks) *Node { return affine(b.half(0), minus(b.fields(2, 18, 16, 4), 8), nil) }
func q41(b blocks) *Node { return affine(b.half(0), b.fields(4, 20, 16, 4), b.half(2).Unary(Neg)) }
func q50(b blocks) *Node { return affine(b.half(0), minus(b.fiveBits(2), 16), nil) }
func q51(b blocks) *Node { return affine(b.half(0), b.fiveBits(4), b.half(2).Unary(Neg)) }
func q80(b blocks) *Node { return affine(b.half(0), b.signed(2, 34), nil) }

func (b blocks) fiveBits(at int) *Node {
	shifts := lowest(b.steps(32, 1), 5) // the mask shows the compiler that none is too large
	return joined(b.fields(at+4, at+20, 16, 4), 4, lowest(apply(Shr, b.word(at, 4), shifts), 1))
}

func q2K(b blocks) *Node {
	both := b.bytes(0, 16)
	return affine(apply(Mul, b.half(80), lowest(both, 4)), b.fields(16, 80, 32, 2), apply(Mul, b.half(82), above(both, 4)))
}

func q3K(b blocks) *Node {
	scales := minus(joined(b.fields(96, 104, 8, 4), 4, b.fields(104, 108, 4, 2)), 32)
	return affine(apply(Mul, b.half(108), scales), minus(joined(b.fields(32, 96, 32, 2), 2, b.fields(0, 32, 32, 1)), 4), nil)
}

func q4K(b blocks) *Node { return b.groupsOf32(b.fields(16, 144, 32, 4)) }

func q5K(b blocks) *Node {
	return b.groupsOf32(joined(b.fields(48, 176, 32, 4), 4, b.fields(16, 48, 32, 1)))
}

// groupsOf32 applies the scales and offsets of Q4_K and Q5_K, which have six bits: the first four
// groups have a byte each, and the others a nibble and those bytes' top two bits.
func (b blocks) groupsOf32(codes *Node) *Node {
	sixBits := func(at, shift int) *Node {
		bytes, nibbles, half := b.repeated(at, at+4, 4, 2), lowest(above(b.repeated(12, 16, 4, 2), shift), 4), b.steps(2, 1).unsqueeze(0)
		return flat(half.Equal(half.Like(0)).ExpandTo(bytes.Sizes()...).Where(lowest(bytes, 6), joined(nibbles, 4, above(bytes, 6))))
	}
	return affine(apply(Mul, b.half(0), sixBits(4, 0)), codes, apply(Mul, b.half(2), sixBits(8, 4)))
}

func q6K(b blocks) *Node {
	codes := minus(joined(b.fields(0, 128, 64, 4), 4, b.fields(128, 192, 32, 2)), 32)
	return affine(apply(Mul, b.half(208), b.signed(192, 208)), codes, nil)
}
