package interp

import (
	"fmt"
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

type integer interface {
	int8 | uint8 | int16 | uint16 | int32 | uint32 | int64 | uint64
}

type number interface{ integer | float32 | float64 }

// operation prepares an instruction that touches only registers.
func (m *machine) operation(in *ir.Instr) func() {
	switch in.Op {
	case ir.Const, ir.Ramp, ir.Splat, ir.Extract, ir.Join, ir.Zip, ir.Bitcast, ir.Select, ir.Var, ir.Get, ir.Set:
		if in.Kind.Size() == 4 {
			return move[uint32](m, in)
		}
		return move[uint64](m, in)
	case ir.Widen:
		return unary(m, in, widen)
	case ir.Narrow:
		return binary(m, in, func(low, high float32) uint32 {
			return narrow(low, ir.Input(in.Bits)) | narrow(high, ir.Input(in.Bits))<<16
		})
	case ir.Exp2:
		return unary(m, in, func(x float32) float32 { return either(x < -126, 0, float32(math.Exp2(float64(x)))) })
	case ir.Dot:
		return dot(m, in)
	case ir.PairMulAdd:
		return pairMulAdd(m, in)
	}
	switch in.Args[0].Kind {
	case ir.Bool, ir.I32:
		return integerOp[int32](m, in)
	case ir.U32:
		return integerOp[uint32](m, in)
	case ir.I64:
		return integerOp[int64](m, in)
	case ir.U64:
		return integerOp[uint64](m, in)
	case ir.F32:
		return floatOp[float32](m, in)
	}
	return floatOp[float64](m, in)
}

// move prepares an instruction that only places bits.
func move[T uint32 | uint64](m *machine, in *ir.Instr) func() {
	r := lanes[T](m, in)
	if in.Op == ir.Const || in.Op == ir.Ramp {
		for i := range r {
			if r[i] = T(in.Bits); in.Op == ir.Ramp {
				r[i] = T(i)
			}
		}
		return func() {}
	}
	x := lanes[T](m, in.Args[len(in.Args)-1])
	switch in.Op {
	case ir.Splat:
		return func() {
			for i := range r {
				r[i] = x[0]
			}
		}
	case ir.Select:
		condition, ifTrue := lanes[int32](m, in.Args[0]), lanes[T](m, in.Args[1])
		return func() {
			for i := range r {
				if r[i] = x[i]; condition[min(i, len(condition)-1)] != 0 {
					r[i] = ifTrue[i]
				}
			}
		}
	case ir.Join:
		return func() {
			for i, arg := range in.Args {
				r[i] = lanes[T](m, arg)[0]
			}
		}
	case ir.Zip:
		both := [][]T{lanes[T](m, in.Args[0])[in.Bits:], x[in.Bits:]}
		return func() {
			for i := range r {
				r[i] = both[i%2][i/2]
			}
		}
	case ir.Extract:
		x = x[in.Bits:]
	case ir.Set:
		r = lanes[T](m, in.Args[0])
	}
	return func() { copy(r, x) }
}

func unary[T, R number](m *machine, in *ir.Instr, f func(x T) R) func() {
	r, x := lanes[R](m, in), lanes[T](m, in.Args[0])
	return func() {
		for i := range r {
			r[i] = f(x[i])
		}
	}
}

func binary[T, R number](m *machine, in *ir.Instr, f func(x, y T) R) func() {
	r, x, y := lanes[R](m, in), lanes[T](m, in.Args[0]), lanes[T](m, in.Args[1])
	return func() {
		for i := range r {
			r[i] = f(x[i], y[i])
		}
	}
}

func either[T any](condition bool, x, y T) T {
	if condition {
		return x
	}
	return y
}

func numberOp[T number](m *machine, in *ir.Instr) func() {
	switch in.Op {
	case ir.Add:
		return binary(m, in, func(x, y T) T { return x + y })
	case ir.Sub:
		return binary(m, in, func(x, y T) T { return x - y })
	case ir.Mul:
		return binary(m, in, func(x, y T) T { return x * y })
	case ir.Div:
		return binary(m, in, func(x, y T) T { return x / y })
	case ir.Min:
		return binary(m, in, func(x, y T) T { return either(x < y, x, y) })
	case ir.Max:
		return binary(m, in, func(x, y T) T { return either(x > y, x, y) })
	case ir.Less:
		return binary(m, in, func(x, y T) int32 { return either[int32](x < y, 1, 0) })
	case ir.LessEq:
		return binary(m, in, func(x, y T) int32 { return either[int32](x <= y, 1, 0) })
	case ir.Equal:
		return binary(m, in, func(x, y T) int32 { return either[int32](x == y, 1, 0) })
	case ir.Convert:
		return map[ir.Kind]func(*machine, *ir.Instr) func(){
			ir.I32: convert[T, int32], ir.U32: convert[T, uint32], ir.I64: convert[T, int64], ir.U64: convert[T, uint64],
			ir.F32: convert[T, float32], ir.F64: convert[T, float64],
		}[in.Kind](m, in)
	}
	return nil
}

func convert[T, R number](m *machine, in *ir.Instr) func() {
	return unary(m, in, func(x T) R { return R(x) })
}

func dot(m *machine, in *ir.Instr) func() {
	r, x, y, sum := lanes[int32](m, in), lanes[uint32](m, in.Args[0]), lanes[uint32](m, in.Args[1]), lanes[int32](m, in.Args[2])
	return func() {
		for i := range r {
			total := sum[i]
			for shift := 0; shift < 32; shift += 8 {
				a := uint8(x[i] >> shift)
				if in.Bits != 0 && uint64(a) > in.Bits {
					panic(fmt.Sprintf("interp: v%d is given a byte of %d in %v", in.ID, a, m.kernel))
				}
				total += either(in.Bits == 0, int32(int8(a)), int32(a)) * int32(int8(y[i]>>shift))
			}
			r[i] = total
		}
	}
}

func integerOp[T integer](m *machine, in *ir.Instr) func() {
	switch in.Op {
	case ir.Rem:
		return binary(m, in, func(x, y T) T { return x % y })
	case ir.And:
		return binary(m, in, func(x, y T) T { return x & y })
	case ir.Or:
		return binary(m, in, func(x, y T) T { return x | y })
	case ir.Xor:
		return binary(m, in, func(x, y T) T { return x ^ y })
	case ir.Shl:
		return binary(m, in, func(x, y T) T { return x << y })
	case ir.Shr:
		return binary(m, in, func(x, y T) T { return x >> y })
	}
	return numberOp[T](m, in)
}

func floatOp[T float32 | float64](m *machine, in *ir.Instr) func() {
	if f := map[ir.Op]func(float64) float64{ir.Sqrt: math.Sqrt, ir.Floor: math.Floor, ir.Round: math.RoundToEven}[in.Op]; f != nil {
		return unary(m, in, func(x T) T { return T(f(float64(x))) })
	}
	if in.Op != ir.MulAdd {
		return numberOp[T](m, in)
	}
	r, x, y, z := lanes[T](m, in), lanes[T](m, in.Args[0]), lanes[T](m, in.Args[1]), lanes[T](m, in.Args[2])
	single := in.Kind == ir.F32
	return func() {
		for i := range r {
			r[i] = T(mulAdd(float64(x[i]), float64(y[i]), float64(z[i]), single))
		}
	}
}

// mulAdd returns a*b + c, rounded once even if it is then to become a single.
func mulAdd(a, b, c float64, single bool) float64 {
	sum := math.FMA(a, b, c)
	if single && math.Float64bits(sum)<<36 == 0 {
		return offTie(a*b, c, sum)
	}
	return sum
}

func pairMulAdd(m *machine, in *ir.Instr) func() {
	r, x, y, z := lanes[uint32](m, in), lanes[uint32](m, in.Args[0]), lanes[uint32](m, in.Args[1]), lanes[uint32](m, in.Args[2])
	flushed := func(bits uint32) uint32 { return either(bits>>23&255 == 0, bits&(1<<31), bits) }
	step := func(a, b, c uint32) uint32 {
		number := func(bits uint32) float64 { return float64(math.Float32frombits(flushed(bits))) }
		return flushed(math.Float32bits(float32(mulAdd(number(a), number(b), number(c), true))))
	}
	return func() {
		for i := range r {
			r[i] = step(x[i]<<16, y[i]<<16, step(x[i]&^0xffff, y[i]&^0xffff, z[i]))
		}
	}
}

// offTie moves the rounded sum of a and b one place toward the true one, so that rounding
// it again to a float32 cannot meet a tie that is not really there.
func offTie(a, b, sum float64) float64 {
	fromB := sum - a
	if lost := (a - (sum - fromB)) + (b - fromB); lost > 0 || lost < 0 {
		return math.Nextafter(sum, math.Copysign(math.Inf(1), lost))
	}
	return sum
}
