package schedule

import (
	"cmp"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/index"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// A field is some bits of each of a list of integers in a block. They lie in runs of bytes, each of which is gone through once for its lowest bits, then again for the next.
type field struct{ from, run, width int }

// at returns the byte and the lowest bit of integer i.
func (f field) at(i int) (offset, shift int) {
	each := 8 / f.width
	return f.from + i/(f.run*each)*f.run + i%f.run, i / f.run % each * f.width
}

// A format says where a block has its numbers. graph.Node.Dequantize is the definition that it must agree with.
type format struct {
	codes        []field                                            // from the lowest bits on
	scale, least int                                                // where the halves are by which the block's scales and offsets are multiplied
	ofRun        func(b block, run int) (scale, offset *nest.Value) // the integers that those multiply, if a block has several runs
}

var formats = [...]format{
	graph.Q40: {codes: []field{{2, 16, 4}}},
	graph.Q41: {codes: []field{{4, 16, 4}}, least: 2},
	graph.Q50: {codes: []field{{6, 16, 4}, {2, 1, 1}}},
	graph.Q51: {codes: []field{{8, 16, 4}, {4, 1, 1}}, least: 2},
	graph.Q80: {codes: []field{{2, 32, 8}}},
	graph.Q2K: {[]field{{16, 32, 2}}, 80, 82, func(b block, run int) (scale, offset *nest.Value) {
		return b.bits(run, 0, 4), b.bits(run, 4, 4)
	}},
	graph.Q3K: {[]field{{32, 32, 2}, {0, 32, 1}}, 108, 0, func(b block, run int) (scale, offset *nest.Value) {
		return b.with(graph.Sub, b.joined(b.integer(field{96, 8, 4}, run), 4, b.integer(field{104, 4, 2}, run)), 32), nil
	}},
	graph.Q4K: {[]field{{16, 32, 4}}, 0, 2, block.sixBits},
	graph.Q5K: {[]field{{48, 32, 4}, {16, 32, 1}}, 0, 2, block.sixBits},
	graph.Q6K: {[]field{{0, 64, 4}, {128, 32, 2}}, 208, 0, func(b block, run int) (scale, offset *nest.Value) {
		return b.with(graph.Shr, b.with(graph.Shl, b.Compute(graph.Bitcast, graph.Int32, b.word(192+run/4*4)), 24-run%4*8), 24), nil
	}},
}

// A block is one of those that a term takes from a row of the matrix.
type block struct {
	*nest.Table
	matrix     *nest.Buffer
	row, first index.Expr // the first is the number of the term's first block
	start, end int        // of this block and of the last one, in bytes from there
}

func (b block) with(op graph.Op, x *nest.Value, c int) *nest.Value {
	if c == 0 {
		return x
	}
	return b.Compute(op, x.DType, x, b.Const(x.DType, x.DType.FromInt(int64(c))))
}

func (b block) joined(low *nest.Value, bits int, high *nest.Value) *nest.Value {
	return b.Compute(graph.Or, low.DType, low, b.with(graph.Shl, high, bits))
}

func (b block) load(at int) *nest.Value {
	bytes := b.matrix.Shape[2].Fixed()
	return b.Word(b.matrix, b.row, b.first.Plus(at/bytes), index.Const(at%bytes))
}

// word returns four bytes of the block. It keeps to the words of the term, which are all that the tile pass transposes.
func (b block) word(offset int) *nest.Value {
	at := b.start + offset
	if at%4 == 0 {
		return b.load(at)
	}
	return b.joined(b.with(graph.Shr, b.load(at&^3), at%4*8), 32-at%4*8, b.load(at&^3+4))
}

// bits returns as an Int32 so many bits of a byte or a half.
func (b block) bits(offset, shift, width int) *nest.Value {
	at := b.start + offset
	from := min(at&^3, b.end-4)
	return b.Compute(graph.Bitcast, graph.Int32, b.with(graph.And, b.with(graph.Shr, b.load(from), (at-from)*8+shift), 1<<width-1))
}

func (b block) integer(f field, i int) *nest.Value {
	offset, shift := f.at(i)
	return b.bits(offset, shift, f.width)
}

func (b block) half(offset int) *nest.Value {
	return b.Compute(graph.Cast, graph.Float32, b.Compute(graph.Bitcast, graph.Float16, b.Compute(graph.Cast, graph.Uint16, b.bits(offset, 0, 16))))
}

// sixBits is for Q4_K and Q5_K, whose first four runs have a byte for each number, and the others a nibble and those bytes' top two bits.
func (b block) sixBits(run int) (scale, offset *nest.Value) {
	if run < 4 {
		return b.bits(4+run, 0, 6), b.bits(8+run, 0, 6)
	}
	return b.joined(b.bits(8+run, 0, 4), 4, b.bits(run, 6, 2)), b.joined(b.bits(8+run, 4, 4), 4, b.bits(4+run, 6, 2))
}

const eachByte = 0x01010101

// codes returns the four from number i on, as the bytes of a word, and how many bits they have.
func (b block) codes(fields []field, i int) (word *nest.Value, bits int) {
	for _, f := range fields {
		var part *nest.Value
		switch offset, shift := f.at(i); {
		case f.run == 1: // a multiplication spreads four bits over the bytes
			part = b.with(graph.Mul, b.Compute(graph.Bitcast, graph.Uint32, b.bits(offset, shift, 4)), 0x204081<<bits)
		case shift < bits:
			part = b.with(graph.Shl, b.word(offset), bits-shift)
		default:
			part = b.with(graph.Shr, b.word(offset), shift-bits)
		}
		if f.width < 8 {
			part = b.with(graph.And, part, (1<<f.width-1)<<bits*eachByte)
		}
		if bits += f.width; word != nil {
			part = b.Compute(graph.Or, graph.Uint32, word, part)
		}
		word = part
	}
	return word, bits
}

// scales returns the scale of a run of codes, and its offset if the format has them.
func (b block) scales(f format, run int) (scale, offset *nest.Value) {
	if scale = b.half(f.scale); f.least != 0 {
		offset = b.half(f.least)
	}
	if f.ofRun == nil {
		return scale, offset
	}
	times := func(x, integer *nest.Value) *nest.Value {
		return b.Compute(graph.Mul, graph.Float32, x, b.Compute(graph.Cast, graph.Float32, integer))
	}
	ofScale, ofOffset := f.ofRun(b, run)
	if offset != nil {
		offset = times(b.Compute(graph.Neg, graph.Float32, offset), ofOffset)
	}
	return times(scale, ofScale), offset
}

// dots adds to a sum the products of a run of codes, from number first on, with some words of levels.
func (b block) dots(f format, first int, levels []*nest.Value, sum *nest.Value, kind ir.Dots) *nest.Value {
	dot := func(codes, levels, sum *nest.Value, largest int) *nest.Value {
		return b.Make(nest.Value{Op: graph.Dot, DType: graph.Int32, Args: []*nest.Value{codes, levels, sum}, Bits: uint64(largest)})
	}
	var high *nest.Value // the sum for the top nibbles, if bytes are too large to be taken whole
	for j, word := range levels {
		switch codes, bits := b.codes(f.codes, first+4*j); {
		case bits < 8:
			sum = dot(codes, word, sum, 1<<bits-1)
		case kind == ir.SignedDots:
			sum = dot(codes, word, sum, 0)
		case kind == ir.UnsignedDots:
			sum = dot(b.with(graph.Xor, codes, 128*eachByte), word, sum, 255)
		default:
			sum = dot(b.with(graph.And, codes, 15*eachByte), word, sum, 15)
			high = dot(b.with(graph.And, b.with(graph.Shr, b.with(graph.Xor, codes, 128*eachByte), 4), 15*eachByte), word, cmp.Or(high, b.Const(graph.Int32, 0)), 15)
		}
	}
	if high != nil {
		return b.Compute(graph.Add, graph.Int32, sum, b.with(graph.Shl, high, 4))
	}
	return sum
}

// integerProduct adds the nest of an IntegerProduct. Its term has, for each run of the codes in a step's blocks,
//
//	float(the dot products of their words with those of the levels) * (their scale * the levels' scale) + their offset * the activations' sum
func (s *scheduler) integerProduct(n *graph.Node, result *nest.Buffer) {
	q, dots := graph.Quantization(n.Ints[0]), s.target(n.Device).Dots
	f, codes, blocks := formats[q], q.Codes(dots == ir.SignedDots), q.StepBlocks()
	matrix, levels := s.buffers[n.Src[0]].RowMajor(), s.buffers[n.Src[1]].RowMajor()
	matrix.Visible, levels.Visible = true, true
	vars, step := index.NewVars(n.Sizes()), index.NewVar(n.Src[0].Shape[1]/blocks)
	at := index.Exprs(vars)
	var term *nest.Value
	add := func(x, y *nest.Value) {
		if product := s.Compute(graph.Mul, graph.Float32, x, y); term == nil {
			term = product
		} else {
			term = s.Compute(graph.Add, graph.Float32, term, product)
		}
	}
	for i := 0; i < blocks*q.Values(); i += codes.Run {
		b := block{s.Table, matrix, at[1], step.Expr().Times(blocks), i / q.Values() * q.Bytes(), blocks * q.Bytes()}
		run, within := []index.Expr{at[0], step.Expr().Times(blocks * q.Values() / graph.RoundedRun).Plus(i / graph.RoundedRun)}, i%graph.RoundedRun
		source, part := 3, within/codes.Run
		if s.target(n.Device).Threads > 0 {
			run, source, part = []index.Expr{at[0], index.Const(i / graph.RoundedRun), step.Expr()}, source+part, 0
		}
		sumOfLevels := func() *nest.Value {
			return s.Load(s.buffers[n.Src[source]], append(run, index.Const(part), index.Const(0)))
		}
		words, start := make([]*nest.Value, codes.Run/4), s.Const(graph.Int32, 0)
		for j := range words {
			words[j] = s.Word(levels, append(run, index.Const(within+4*j))...)
		}
		if codes.Zero != 0 {
			start = sumOfLevels()
		}
		scale, offset := b.scales(f, i%q.Values()/codes.Run)
		scale = s.Compute(graph.Mul, graph.Float32, scale, s.Load(s.buffers[n.Src[2]], append(run, index.Const(0))))
		if add(s.Compute(graph.Cast, graph.Float32, b.dots(f, i%q.Values(), words, start, dots)), scale); codes.Offset {
			add(offset, sumOfLevels())
		}
	}
	_, axes := partition(vars, nil)
	s.Nests = append(s.Nests, &nest.Nest{
		Kind: nest.Quantized, Axes: axes, Over: []*index.Var{step}, Stores: []nest.Store{{Place: s.Load(result, at), Value: s.Total(graph.Add, term)}},
	})
}
