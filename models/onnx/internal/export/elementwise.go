package export

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// operators has the ops that ONNX has too, by its names.
var operators = map[graph.Op]string{
	graph.Neg: "Neg", graph.Abs: "Abs", graph.Floor: "Floor", graph.Round: "Round", graph.Sqrt: "Sqrt", graph.Exp: "Exp", graph.Log: "Log",
	graph.Sin: "Sin", graph.Cos: "Cos", graph.Atan: "Atan", graph.Tanh: "Tanh", graph.Erf: "Erf",
	graph.Add: "Add", graph.Sub: "Sub", graph.Mul: "Mul", graph.Div: "Div", graph.Pow: "Pow", graph.Max: "Max", graph.Min: "Min",
	graph.And: "And", graph.Or: "Or", graph.Xor: "Xor", graph.Less: "Less", graph.LessEq: "LessOrEqual", graph.Equal: "Equal",
}

func (t *translator) elementwise(n *node) value {
	src := mapped(n.src, t.loose)
	if n.op == graph.Where {
		return t.choose(n.dtype, src[0], src[1], src[2])
	}
	y, x, d := value{dims: t.common(src...)}, mapped(src, func(v value) string { return v.name }), n.src[0].dtype
	switch {
	case n.op == graph.Cast, n.op == graph.Bitcast && d.IsInt() && n.dtype.IsInt():
		return y.named(t.converted(x[0], d, n.dtype))
	case n.op == graph.Bitcast:
		return y.named(t.lack("Bitcast from %v to %v", d, n.dtype))
	case d.IsFloat():
		y.name = t.ofFloats(n.op, carrier(d), x)
	case d == graph.Bool && slices.Contains([]graph.Op{graph.And, graph.Or, graph.Xor, graph.Equal}, n.op):
		return y.named(t.op(operators[n.op], x))
	case d == graph.Bool:
		y.name = t.op(operators[n.op], mapped(x, func(x string) string { return t.cast(x, d, graph.Int32) }))
		if n.op != graph.Less && n.op != graph.LessEq {
			y.name = t.cast(y.name, graph.Int32, d)
		}
	default:
		y.name = t.ofIntegers(n, x)
	}
	return y.named(t.narrowed(y.name, n.dtype))
}

// converted casts between carried values.
func (t *translator) converted(x string, from, to graph.DType) string {
	switch {
	case from == graph.Uint64 && to.IsFloat():
		return t.narrowed(t.cast(t.cast(x, graph.Int64, from), from, carrier(to)), to)
	case from.IsFloat() && to == graph.Uint64:
		return t.cast(t.cast(x, carrier(from), to), to, graph.Int64)
	}
	return t.narrowed(t.cast(x, carrier(from), carrier(to)), to)
}

// choose is Where, which ONNX Runtime lacks for bools.
func (t *translator) choose(d graph.DType, condition, yes, no value) value {
	if d != graph.Bool {
		return t.broadcast("Where", condition, yes, no)
	}
	return t.broadcast("Or", t.broadcast("And", condition, yes), t.broadcast("And", t.broadcast("Not", condition), no))
}

func (t *translator) ofFloats(op graph.Op, d graph.DType, x []string) string {
	one := t.scalar(d, 1)
	switch {
	case d == graph.Float64 && (op == graph.Atan || op == graph.Erf): // ONNX Runtime has no kernel
		return t.lack("%v of %v", op, d)
	case op == graph.Rem:
		return t.op("Mod", x, integer("fmod", 1))
	case op == graph.Expm1: // tanh(x/2) (exp(x) + 1), which is exact near 0
		return t.op("Mul", t.op("Tanh", t.op("Mul", x[0], t.scalar(d, 0.5))), t.op("Add", t.op("Exp", x[0]), one))
	case op == graph.Log1p: // log(u) x / (u - 1) for u = 1 + x, whose rounding cancels
		u := t.op("Add", x[0], one)
		isPlain := t.op("Or", t.op("Equal", u, one), t.op("Equal", u, t.scalar(d, math.Inf(1))))
		return t.op("Where", isPlain, x[0], t.op("Mul", t.op("Log", u), t.op("Div", x[0], t.op("Sub", u, one))))
	}
	return t.op(operators[op], x)
}

func (t *translator) ofIntegers(n *node, x []string) string {
	own := n.src[0].dtype
	d := carrier(own)
	switch n.op {
	case graph.Floor, graph.Round:
		return x[0]
	case graph.And, graph.Or, graph.Xor:
		return t.op("Bitwise"+operators[n.op], x)
	case graph.Shl, graph.Shr:
		return t.shifted(n.op, own, x[0], x[1])
	case graph.Neg, graph.Add, graph.Sub, graph.Mul, graph.Equal:
	default:
		if own == graph.Uint64 {
			return t.lack("%v of %v", n.op, own)
		}
	}
	if n.op != graph.Div && n.op != graph.Rem {
		return t.op(operators[n.op], x)
	}
	divisor, one := x[1], t.scalar(d, 1)
	quotient := t.op("Div", x[0], divisor)
	if by := 0.0; !steady(&by)(n.src[1]) || by < 1 { // a division by 0, or of the least integer by -1, would end the runtime's process
		divisor = t.op("Where", t.op("Equal", divisor, t.scalar(d, 0)), one, divisor)
		negates := t.op("Equal", divisor, t.scalar(d, -1))
		quotient = t.op("Where", negates, t.op("Neg", x[0]), t.op("Div", x[0], t.op("Where", negates, one, divisor)))
	}
	if n.op == graph.Div {
		return quotient
	}
	return t.op("Sub", x[0], t.op("Mul", quotient, divisor))
}

// shifted shifts as Uint64, since BitShift takes no signs. A negative number goes right as its complement does.
func (t *translator) shifted(op graph.Op, own graph.DType, x, count string) string {
	const wide = graph.Int64
	x, count = t.cast(x, carrier(own), wide), t.cast(count, carrier(own), wide)
	zero, direction, sign := t.scalar(wide, 0), "LEFT", t.scalar(wide, 0)
	if op == graph.Shr {
		if direction = "RIGHT"; own.IsSigned() {
			sign = t.op("Neg", t.cast(t.op("Less", x, zero), graph.Bool, wide))
		}
	}
	fits := t.op("And", t.op("LessOrEqual", zero, count), t.op("Less", count, t.scalar(wide, float64(8*own.Size()))))
	x, count = t.cast(t.op("BitwiseXor", x, sign), wide, graph.Uint64), t.cast(t.op("Where", fits, count, zero), wide, graph.Uint64)
	y := t.cast(t.op("BitShift", x, count, text("direction", direction)), graph.Uint64, wide)
	return t.cast(t.op("BitwiseXor", t.op("Where", fits, y, zero), sign), wide, carrier(own))
}
