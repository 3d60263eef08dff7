package reference

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

var functions = map[graph.Op]func(float64) float64{
	graph.Neg: func(x float64) float64 { return -x }, graph.Abs: math.Abs, graph.Floor: math.Floor,
	graph.Round: math.RoundToEven, graph.Sqrt: math.Sqrt, graph.Exp: exp, graph.Expm1: math.Expm1,
	graph.Log: log, graph.Log1p: math.Log1p, graph.Sin: math.Sin, graph.Cos: math.Cos,
	graph.Atan: math.Atan, graph.Tanh: math.Tanh, graph.Erf: math.Erf,
}

// exp avoids math.Exp's early overflow on amd64.
func exp(x float64) float64 {
	if x > 700 {
		return math.Exp(x-1) * math.E
	}
	return math.Exp(x)
}

// log avoids math.Log's mishandling of subnormal numbers on amd64.
func log(x float64) float64 {
	if x < 0x1p-1000 {
		return math.Log(x*0x1p100) - 100*math.Ln2
	}
	return math.Log(x)
}

// pow avoids the same fault in math.Pow.
func pow(x, y float64) float64 {
	if 0 < x && x < 0x1p-1000 && math.Abs(y) < 2 {
		return math.Pow(x*0x1p100, y) * math.Pow(0x1p-100, y)
	}
	return math.Pow(x, y)
}

func unary(op graph.Op, from, to graph.DType, x uint64) uint64 {
	switch {
	case op == graph.Cast:
		return from.Convert(x, to)
	case op == graph.Bitcast:
		return x
	case from.IsFloat():
		return to.FromFloat(functions[op](from.Float(x)))
	case op == graph.Neg, op == graph.Abs && from.IsSigned() && from.Int(x) < 0:
		return to.FromInt(-from.Int(x))
	}
	return x
}

func binary(op graph.Op, d graph.DType, x, y uint64) uint64 {
	switch {
	case op == graph.Replace:
		return y
	case op == graph.Pow:
		return d.FromFloat(pow(d.Float(x), d.Float(y)))
	case op == graph.Rem && d.IsFloat():
		return d.FromFloat(math.Mod(d.Float(x), d.Float(y)))
	case d.IsFloat():
		return arithmetic(op, d.Float(x), d.Float(y), d.FromFloat)
	case d == graph.Uint64:
		return integer(op, x, y, func(r uint64) uint64 { return r })
	}
	return integer(op, d.Int(x), d.Int(y), d.FromInt)
}

func integer[T int64 | uint64](op graph.Op, x, y T, bits func(T) uint64) uint64 {
	if y == 0 && (op == graph.Div || op == graph.Rem) {
		y = 1
	}
	switch op {
	case graph.Rem:
		return bits(x % y)
	case graph.And:
		return bits(x & y)
	case graph.Or:
		return bits(x | y)
	case graph.Xor:
		return bits(x ^ y)
	case graph.Shl:
		return bits(x << uint64(y))
	case graph.Shr:
		return bits(x >> uint64(y))
	}
	return arithmetic(op, x, y, bits)
}

func arithmetic[T int64 | uint64 | float64](op graph.Op, x, y T, bits func(T) uint64) uint64 {
	switch op {
	case graph.Add:
		return bits(x + y)
	case graph.Sub:
		return bits(x - y)
	case graph.Mul:
		return bits(x * y)
	case graph.Div:
		return bits(x / y)
	case graph.Max:
		return bits(max(x, y))
	case graph.Min:
		return bits(min(x, y))
	case graph.Less:
		return graph.BoolBits(x < y)
	case graph.LessEq:
		return graph.BoolBits(x <= y)
	case graph.Equal:
		return graph.BoolBits(x == y)
	}
	panic("reference: no definition of " + op.String())
}
