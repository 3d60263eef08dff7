package amd64

import (
	"math"

	"github.com/tinyrepl/tinyrepl/accel/internal/native"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

var stems = [...]string{
	ir.Add: "add", ir.Sub: "sub", ir.Mul: "mul", ir.Div: "div", ir.Min: "min", ir.Max: "max",
	ir.And: "and", ir.Or: "or", ir.Xor: "xor", ir.Less: "cmplt", ir.LessEq: "cmple", ir.Equal: "cmpeq",
}

// onShorts has the forms whose lanes are too narrow for them to broadcast an operand from memory.
var onShorts = map[ir.Op]string{native.Pairs: "vpmaddubsw", native.AddShorts: "vpaddw", native.SumHalves: "vpmaddwd"}

// nameOf returns the name of the form that does an operation in vector or mask registers. There may be no such form.
func (isa ISA) nameOf(o *native.Operation) string {
	t := o.Args[0].Type
	signed, toMask := t.Kind.IsSigned(), native.Either(isa.AVX512 && o.Mask, " k", "")
	switch o.Op {
	case ir.Sqrt:
		return "vsqrt" + packed(t)
	case ir.Floor, ir.Round:
		return native.Either(isa.AVX512, "vrndscale", "vround") + packed(t)
	case ir.Shl, ir.Shr:
		return native.Either(o.Op == ir.Shl, "vpsll", native.Either(signed, "vpsra", "vpsrl")) + native.Either(o.Args[1].Op == ir.Const, "", "v") + whole(t)
	}
	if int(o.Op) >= len(stems) {
		return ""
	}
	stem := stems[o.Op]
	if t.Kind.IsFloat() {
		return "v" + stem + floating(t) + toMask
	}
	switch o.Op {
	case ir.And, ir.Or, ir.Xor:
		if toMask != "" {
			return "k" + stem + "w"
		}
		return "vp" + stem + native.Either(isa.AVX512, whole(t), "")
	case ir.Mul:
		stem = "mull"
	case ir.Min, ir.Max:
		stem += native.Either(signed, "s", "u")
	case ir.Less, ir.LessEq:
		stem = native.Either(o.Op == ir.Less && !isa.AVX512, "cmpgt", stem) + native.Either(signed, "", "u")
	}
	return "vp" + stem + whole(t) + toMask
}

// vector selects an operation on floats, vectors or masks.
func (s selector) vector(v value) reg {
	x, y, z := v.Args[0], v.Args[1], v.Args[2]
	switch name := s.nameOf(&v.Operation); {
	case v.Op == ir.MulAdd:
		return s.mulAdd(x, y, z)
	case v.Op == ir.Dot:
		return s.Give(v.Type, s.on("vpdpbusd", z, x, y))
	case v.Op == ir.PairMulAdd && v.Lanes == 1:
		return s.op("vdpbf16ps", v.Type, s.Reg(z), s.inVector(x), s.inVector(y))
	case v.Op == ir.PairMulAdd:
		return s.Give(v.Type, s.on("vdpbf16ps", z, x, y))
	case onShorts[v.Op] != "":
		return s.op(onShorts[v.Op], v.Type, s.Reg(x), s.Reg(y))
	case v.Op == ir.Select && s.AVX512:
		in := inst("vblendm"+packed(v.Type), v.Bytes(), s.Reg(z), s.Reg(y))
		in.Regs[native.Mask] = s.Reg(x)
		return s.Give(v.Type, in)
	case v.Op == ir.Select && z.Op == ir.Const && z.Bits == 0:
		return s.op("vpand", v.Type, s.Reg(x), s.Reg(y))
	case v.Op == ir.Select:
		return s.op("vblendv"+packed(v.Type), v.Type, s.Reg(z), s.Reg(y), s.Reg(x))
	case v.Op == native.MulHigh:
		return s.mulHigh(x, y)
	case v.Op == ir.Sqrt:
		return s.op(name, v.Type, s.Reg(x))
	case v.Op == ir.Floor || v.Op == ir.Round:
		const quietly = 8
		return s.opImm(name, v.Type, quietly+native.Either[int64](v.Op == ir.Floor, 1, 0), s.Reg(x))
	case (v.Op == ir.Shl || v.Op == ir.Shr) && y.Op == ir.Const:
		return s.opImm(name, v.Type, y.Int(), s.Reg(x))
	case s.AVX512 && isRotation(v):
		return s.opImm("vprold", v.Type, x.Args[1].Int(), s.Reg(x.Args[0]))
	case v.Op == ir.Less && !s.AVX512 && !x.Kind.IsFloat():
		return s.Give(v.Type, s.on(name, y, x))
	default:
		return s.Give(v.Type, s.on(name, x, y))
	}
}

func isRotation(v value) bool {
	x, y := v.Args[0], v.Args[1]
	return v.Op == ir.Or && v.Kind == ir.U32 && x.Op == ir.Shl && y.Op == ir.Shr && x.Args[0] == y.Args[0] &&
		x.Args[1].Op == ir.Const && y.Args[1].Op == ir.Const && x.Args[1].Bits+y.Args[1].Bits == 32
}

// mulAdd overwrites an operand that is not needed again, if there is one.
func (s selector) mulAdd(x, y, z value) reg {
	if s.Dies(y) && !s.Dies(x) {
		x, y = y, x
	}
	if s.Dies(x) && !s.Dies(z) {
		return s.Give(x.Type, s.on("vfmadd213"+floating(x.Type), x, y, z))
	}
	return s.Give(x.Type, s.on("vfmadd231"+floating(x.Type), z, x, y))
}

// mulHigh multiplies the even and the odd lanes apart, as 64-bit ones.
func (s selector) mulHigh(x, factor value) reg {
	t, pairs := x.Type, native.Type{Kind: ir.U64, Lanes: max(x.Lanes/2, 2)}
	even := s.op("vpmuludq", t, s.Reg(x), s.Reg(factor))
	odd := s.op("vpmuludq", t, s.opImm("vpsrlq", t, 32, s.Reg(x)), s.Reg(factor))
	ending := native.Either(s.AVX512, "d", "")
	return s.op("vpor"+ending, t, s.opImm("vpsrlq", t, 32, even), s.op("vpand"+ending, t, odd, s.uniform(pairs, math.MaxUint32<<32)))
}

var vectorKinds = [...]string{ir.I32: "dq", ir.U32: "udq", ir.I64: "qq", ir.U64: "uqq", ir.F32: "ps", ir.F64: "pd"}

// conversionName returns the name of the form that converts to or from floats, or one that there is no form for.
func conversionName(from, to native.Type) string {
	kind := func(t native.Type) string {
		if from.Lanes > 1 || from.Kind.IsFloat() && to.Kind.IsFloat() {
			return vectorKinds[t.Kind]
		}
		return native.Either(t.Kind.IsFloat(), floating(t), native.Either(t.Kind.IsSigned(), "si", "usi"))
	}
	return native.Either(to.Kind.IsFloat(), "vcvt", "vcvtt") + kind(from) + "2" + kind(to)
}

func (isa ISA) hasConversion(from, to native.Type) bool {
	return !from.Kind.IsFloat() && !to.Kind.IsFloat() || isa.has(conversionName(from, to))
}

func (s selector) convert(v value, to native.Type) reg {
	x, from := s.Reg(v), v.Type
	switch floats := from.Kind.IsFloat() || to.Kind.IsFloat(); {
	case floats && from.General():
		return s.Give(to, inst(conversionName(from, to), from.Bytes(), s.uniform(to, 0), x))
	case floats:
		return s.Give(to, inst(conversionName(from, to), native.Either(to.General(), to.Bytes(), max(from.Bytes(), to.Bytes())), x))
	case from.Wide() == to.Wide(), from.Mask && s.AVX512, to.General() && from.Wide():
		return x
	case to.General():
		return s.Give(to, inst(native.Either(from.Kind.IsSigned(), "movsxd", "mov"), 4, x))
	case to.Wide():
		return s.op(native.Either(from.Kind.IsSigned(), "vpmovsxdq", "vpmovzxdq"), to, x)
	case s.AVX512:
		return s.Give(to, inst("vpmovqd", from.Bytes(), x))
	case from.Bytes() == 16:
		return s.opImm("vpshufd", to, 2<<2, x)
	}
	return s.Give(to, inst("vpermd", 32, s.Constant(eightWords, func(lane int) uint64 { return uint64(2 * lane % 8) }), x))
}

func (s selector) widen(x value, to native.Type) reg {
	switch {
	case x.General():
		return s.op("vcvtph2ps", to, s.inVector(x))
	case x.Lanes >= 4 && s.Folds(x, ir.U16):
		return s.Give(to, s.At(inst("vcvtph2ps", to.Bytes()), x))
	case s.AVX512:
		return s.op("vcvtph2ps", to, s.op("vpmovdw", to, s.Reg(x)))
	}
	return s.op("vcvtph2ps", to, s.narrow(x, 2))
}

var eightWords = native.Type{Kind: ir.I32, Lanes: 8}
