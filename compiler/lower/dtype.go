package lower

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/approx"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// In a kernel, a narrow integer is a 32-bit one that is kept within its range, and a small float
// is its bits. So a back end needs arithmetic on few types.
var elems = [...]ir.Kind{
	graph.Bool: ir.U8, graph.Uint8: ir.U8, graph.Int8: ir.I8, graph.Uint16: ir.U16, graph.Int16: ir.I16,
	graph.Uint32: ir.U32, graph.Int32: ir.I32, graph.Uint64: ir.U64, graph.Int64: ir.I64,
	graph.Float8E4M3: ir.U8, graph.Float8E5M2: ir.U8, graph.Float16: ir.U16, graph.BFloat16: ir.U16,
	graph.Float32: ir.F32, graph.Float64: ir.F64,
}

func kindOf(d graph.DType) ir.Kind {
	if d == graph.Bool {
		return ir.Bool
	}
	return elems[d].Wide()
}

// ops writes operations on the values of any dtype.
type ops struct{ *ir.Builder }

func (o ops) constant(d graph.DType, bits uint64) *ir.Instr {
	if d.IsSigned() {
		bits = uint64(d.Int(bits))
	}
	return o.Bits(kindOf(d), bits)
}

// with applies an op to x and an integer constant.
func (o ops) with(op ir.Op, x *ir.Instr, c int) *ir.Instr { return o.Do(op, x, o.Int(x.Kind, c)) }

func (o ops) not(x *ir.Instr) *ir.Instr { return o.with(ir.Xor, x, 1) }

// number returns a value of type d in a kind that has arithmetic.
func (o ops) number(x *ir.Instr, d graph.DType) *ir.Instr {
	switch {
	case d == graph.Bool:
		return o.Do(ir.Select, x, o.Int(ir.U32, 1), o.Int(ir.U32, 0))
	case d == graph.Float16 && o.Target.Widens:
		return o.Widen(x)
	case d.IsSmallFloat():
		return o.widen(x, d.Format())
	}
	return x
}

// convert returns a number as a value of type d, as graph.DType.Convert does.
func (o ops) convert(x *ir.Instr, d graph.DType) *ir.Instr {
	switch {
	case d == graph.Bool:
		return o.not(o.with(ir.Equal, x, 0))
	case o.narrows(d):
		return o.Narrow(o.Convert(x, ir.F32), o.Float(ir.F32, 0), halves[d])
	case d.IsSmallFloat():
		return o.narrow(o.Convert(x, ir.F32), d.Format())
	case d.IsInt() && x.Kind.IsFloat():
		x = o.truncate(x, d)
	}
	return o.wrap(o.Convert(x, kindOf(d)), d)
}

var halves = map[graph.DType]ir.Input{graph.Float16: ir.Float16, graph.BFloat16: ir.BFloat16}

// narrows reports whether the target rounds to a type in one instruction.
func (o ops) narrows(d graph.DType) bool {
	input, isHalf := halves[d]
	return isHalf && o.Target.Narrows[input]
}

// narrowPair returns the word that holds two F32s as halves of type d.
func (o ops) narrowPair(low, high *ir.Instr, d graph.DType) *ir.Instr {
	if o.narrows(d) {
		return o.Narrow(low, high, halves[d])
	}
	return o.Do(ir.Or, o.convert(low, d), o.with(ir.Shl, o.convert(high, d), 16))
}

// wrap drops the bits that d has no room for.
func (o ops) wrap(x *ir.Instr, d graph.DType) *ir.Instr {
	spare := 8 * (x.Kind.Size() - d.Size())
	switch {
	case spare == 0:
		return x
	case !x.Kind.IsSigned():
		return o.with(ir.And, x, 1<<(8*d.Size())-1)
	}
	return o.with(ir.Shr, o.with(ir.Shl, x, spare), spare)
}

func (o ops) truncate(x *ir.Instr, d graph.DType) *ir.Instr {
	kind, limit := ir.I64, 0x1p63
	if d.Size() < 4 || d == graph.Int32 {
		kind, limit = ir.I32, 0x1p31
	}
	high := o.Float(x.Kind, limit)
	fit := func(x *ir.Instr) *ir.Instr {
		return o.Convert(o.Do(ir.Select, o.Do(ir.Less, approx.Abs(o.Builder, x), high), x, o.Float(x.Kind, -limit)), kind)
	}
	if d != graph.Uint64 {
		return fit(x)
	}
	upperHalf := o.with(ir.Or, fit(o.Do(ir.Sub, x, high)), math.MinInt64)
	return o.Do(ir.Select, o.Do(ir.LessEq, high, x), upperHalf, fit(x))
}

const (
	singleMantissa = 23
	singleBias     = 127
	singleInfinity = 0xff << singleMantissa
)

// widen returns the F32 that a small float's bits stand for.
func (o ops) widen(x *ir.Instr, f graph.Format) *ir.Instr {
	shift := singleMantissa - f.Mantissa
	if f.Bias() == singleBias {
		return o.Bitcast(o.with(ir.Shl, x, shift), ir.F32)
	}
	x = o.Bitcast(x, ir.I32)
	magnitude := o.with(ir.And, x, int(f.NaN()))
	moved := o.with(ir.Shl, magnitude, shift)
	subnormal := o.Do(ir.Mul, o.Convert(magnitude, ir.F32), o.Float(ir.F32, math.Ldexp(1, 1-f.Bias()-f.Mantissa)))
	bits := o.Do(ir.Select, o.with(ir.Less, magnitude, 1<<f.Mantissa),
		o.Bitcast(subnormal, ir.I32), o.with(ir.Add, moved, (singleBias-f.Bias())<<singleMantissa))
	finiteBelow := int(f.Overflow() + graph.BoolBits(f.Finite))
	bits = o.Do(ir.Select, o.with(ir.Less, magnitude, finiteBelow), bits, o.with(ir.Or, moved, singleInfinity))
	sign := o.with(ir.Shl, o.Do(ir.Xor, x, magnitude), 31-f.Exponent-f.Mantissa)
	return o.Bitcast(o.Do(ir.Or, bits, sign), ir.F32)
}

// narrow returns the bits of the small float that is nearest to an F32, or the even one of two.
func (o ops) narrow(x *ir.Instr, f graph.Format) *ir.Instr {
	shift := singleMantissa - f.Mantissa
	a := approx.Abs(o.Builder, x)
	magnitude := o.Bitcast(a, ir.I32)
	odd := o.with(ir.And, o.with(ir.Shr, magnitude, shift), 1)
	rounded := o.Do(ir.Add, o.with(ir.Add, magnitude, 1<<(shift-1)-1-(singleBias-f.Bias())<<singleMantissa), odd)
	bits := o.with(ir.Min, o.with(ir.Shr, rounded, shift), int(f.Overflow()))
	if f.Bias() != singleBias {
		// Adding a number whose last place is the least subnormal does the rounding.
		large := o.Float(ir.F32, math.Ldexp(1, 1-f.Bias()+shift))
		subnormal := o.Do(ir.Sub, o.Bitcast(o.Do(ir.Add, a, large), ir.I32), o.Bitcast(large, ir.I32))
		bits = o.Do(ir.Select, o.Do(ir.Less, a, o.Float(ir.F32, math.Ldexp(1, 1-f.Bias()))), subnormal, bits)
	}
	bits = o.Do(ir.Select, o.Do(ir.Equal, x, x), bits, o.Int(ir.I32, int(f.NaN())))
	sign := o.with(ir.Shl, o.with(ir.Shr, o.Bitcast(x, ir.U32), 31), f.Exponent+f.Mantissa)
	return o.Do(ir.Or, o.Bitcast(bits, ir.U32), sign)
}
