package amd64

import (
	"github.com/tinyrepl/tinyrepl/accel/internal/native"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// rearrange selects an operation that only moves bits.
func (s selector) rearrange(v value) reg {
	x, y := v.Args[0], v.Args[1]
	switch v.Op {
	case ir.Splat:
		name := native.Either(v.Wide(), "vpbroadcastq", "vbroadcastss")
		if s.Folds(x, x.Kind) {
			return s.Give(v.Type, s.At(inst(name, v.Bytes()), x))
		}
		return s.op(name, v.Type, s.inVector(x))
	case ir.Extract:
		return s.extract(v)
	case ir.Zip:
		return s.zip(v)
	case native.Unzip, native.Reverse:
		return s.permute(v)
	case native.Insert:
		return s.insert(v)
	case native.Concat:
		if v.Mask && s.AVX512 {
			return s.op("kunpckbw", v.Type, s.Reg(y), s.Reg(x))
		}
		return s.opImm("vinsertf"+s.halfName(v.Type), v.Type, 1, s.Reg(x), s.Reg(y))
	}
	switch {
	case x.General() == v.General():
		return s.Reg(x)
	case x.General():
		return s.inVector(x)
	}
	return s.op("vmov"+whole(v.Type)+" out", v.Type, s.Reg(x))
}

func (s selector) halfName(t native.Type) string {
	return native.Either(t.Bytes() == 64, "64x4", native.Either(s.AVX512, "32x4", "128"))
}

// inVector returns a vector register whose first lane is the scalar x.
func (s selector) inVector(x value) reg {
	t := native.Type{Kind: x.Kind, Lanes: 2}
	switch {
	case !x.General():
		return s.Reg(x)
	case s.Folds(x, x.Kind):
		return s.Give(t, s.At(inst(moveName(x.Bytes(), x.Type), 0), x))
	}
	return s.op("vmov"+whole(t), t, s.Reg(x))
}

func (s selector) extract(v value) reg {
	x, lane := s.Reg(v.Args[0]), int64(v.Bits)
	switch {
	case v.General() && lane == 0:
		return s.op("vmov"+whole(v.Type)+" out", v.Type, x)
	case v.General():
		return s.opImm("vpextr"+whole(v.Type), v.Type, lane, x)
	case lane == 0:
		return x
	case v.Mask && s.AVX512:
		return s.opImm("kshiftrw", v.Type, lane, x)
	case v.Bytes() >= 16:
		return s.opImm("vextractf"+s.halfName(v.Args[0].Type), v.Type, 1, x)
	}
	word := lane * int64(v.Kind.Size()/4)
	return s.opImm("vpshufd", v.Type, word|min(word+1, 3)<<2, x)
}

func (s selector) insert(v value) reg {
	x, into, lane := v.Args[0], v.Args[1], int64(v.Bits)
	switch {
	case lane == 0:
		return s.inVector(x)
	case s.Folds(x, x.Kind) && !x.Wide():
		return s.Give(v.Type, withImm(s.At(inst("vinsertps", 0, s.Reg(into)), x), lane<<4))
	case x.General():
		return s.opImm("vpinsr"+whole(x.Type), v.Type, lane, s.Reg(into), s.Reg(x))
	case x.Wide():
		return s.op("vunpcklpd", v.Type, s.Reg(into), s.Reg(x))
	}
	return s.opImm("vinsertps", v.Type, lane<<4, s.Reg(into), s.Reg(x))
}

func (s selector) zip(v value) reg {
	x, y, t := s.Reg(v.Args[0]), s.Reg(v.Args[1]), v.Type
	switch {
	case t.Bytes() == 16:
		return s.op(native.Either(v.Bits == 0, "vunpckl", "vunpckh")+packed(t), t, x, y)
	case s.AVX512:
		return s.op("vpermt2"+whole(t), t, x, s.Constant(t, func(lane int) uint64 { return v.Bits + uint64(lane%2*t.Lanes+lane/2) }), y)
	}
	pair, upper := s.unpack(v)
	return s.opImm("vperm2f128", t, native.Either[int64](upper, 0x31, 0x20), pair[0], pair[1])
}

// unpack returns two registers whose lower halves, or else upper ones, make up a Zip of 32 bytes.
// A Zip of two others starts from their pairs, so a transposition crosses the halves only in its last step.
func (s selector) unpack(v value) (pair [2]reg, upper bool) {
	x, y, upper := s.Reg(v.Args[0]), s.Reg(v.Args[1]), v.Bits != 0
	if v.Args[0].Op == ir.Zip && v.Args[1].Op == ir.Zip {
		xs, xUpper := s.unpack(v.Args[0])
		if ys, yUpper := s.unpack(v.Args[1]); xUpper == yUpper {
			x, y, upper = xs[min(v.Bits, 1)], ys[min(v.Bits, 1)], xUpper
		}
	}
	for i, name := range [...]string{"vunpckl", "vunpckh"} {
		pair[i] = s.Shared(v.Type, inst(name+packed(v.Type), 32, x, y))
	}
	return pair, upper
}

// permute selects an Unzip or a Reverse.
func (s selector) permute(v value) reg {
	x, t := s.Reg(v.Args[0]), v.Type
	order := func(source func(lane int) int) reg {
		return s.Constant(t, func(lane int) uint64 { return uint64(source(lane)) })
	}
	switch {
	case v.Op == native.Reverse && t.Lanes == 4:
		return s.opImm("vpshufd", t, 0b00_01_10_11, x)
	case v.Op == native.Reverse:
		return s.op("vpermd", t, order(func(lane int) int { return t.Lanes - 1 - lane }), x)
	case s.AVX512:
		return s.op("vpermt2d", t, x, order(func(lane int) int { return 2*lane + 2*lane/t.Lanes }), s.Reg(v.Args[1]))
	}
	mixed := s.opImm("vshufps", t, 0b11_01_10_00, x, s.Reg(v.Args[1])) // within each 16 bytes
	if t.Lanes == 4 {
		return mixed
	}
	return s.op("vpermd", t, order(func(lane int) int { return lane&1 | lane&2<<1 | lane&4>>1 }), mixed)
}
