package lower

import (
	"github.com/tinyrepl/tinyrepl/compiler/approx"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// direct holds the ops that are one instruction on numbers.
var direct = map[graph.Op]ir.Op{
	graph.Floor: ir.Floor, graph.Round: ir.Round, graph.Sqrt: ir.Sqrt,
	graph.Add: ir.Add, graph.Sub: ir.Sub, graph.Mul: ir.Mul, graph.Div: ir.Div, graph.Rem: ir.Rem,
	graph.Max: ir.Max, graph.Min: ir.Min, graph.And: ir.And, graph.Or: ir.Or, graph.Xor: ir.Xor,
	graph.Shl: ir.Shl, graph.Shr: ir.Shr, graph.Less: ir.Less, graph.LessEq: ir.LessEq, graph.Equal: ir.Equal,
}

var functions = map[graph.Op]func(*ir.Builder, *ir.Instr) *ir.Instr{
	graph.Neg: approx.Neg, graph.Abs: approx.Abs, graph.Exp: approx.Exp, graph.Expm1: approx.Expm1,
	graph.Log: approx.Log, graph.Log1p: approx.Log1p, graph.Sin: approx.Sin, graph.Cos: approx.Cos,
	graph.Atan: approx.Atan, graph.Tanh: approx.Tanh, graph.Erf: approx.Erf,
}

// compute applies an elementwise op to operands of type from, with a result of type to.
func (o ops) compute(op graph.Op, from, to graph.DType, args ...*ir.Instr) *ir.Instr {
	switch {
	case op == graph.Where:
		return o.Do(ir.Select, args...)
	case op == graph.Bitcast:
		return o.wrap(o.Bitcast(args[0], kindOf(to)), to)
	case op == graph.Random:
		return o.threefry(args[0], args[1], to)
	case from == graph.Bool && graph.And <= op && op <= graph.Xor:
		return o.Do(direct[op], args...)
	}
	numbers := make([]*ir.Instr, len(args))
	for i, arg := range args {
		numbers[i] = o.number(arg, from)
	}
	switch {
	case op == graph.Less || op == graph.LessEq || op == graph.Equal:
		return o.Do(direct[op], numbers...)
	case op == graph.Cast:
		return o.convert(numbers[0], to)
	case from.IsFloat():
		return o.convert(o.float(op, numbers), to)
	}
	return o.convert(o.integer(op, numbers[0], numbers[len(numbers)-1]), to)
}

func (o ops) float(op graph.Op, args []*ir.Instr) *ir.Instr {
	x, y := args[0], args[len(args)-1]
	switch op {
	case graph.Pow:
		return approx.Pow(o.Builder, x, y)
	case graph.Rem:
		return approx.Rem(o.Builder, x, y)
	case graph.Max, graph.Min:
		// The instruction passes on a NaN only in its second operand.
		if y.Op == ir.Const && y.Bits == 0 {
			return o.Do(direct[op], y, x)
		}
		return o.Do(ir.Select, o.Do(ir.Equal, x, x), o.Do(direct[op], x, y), x)
	}
	if function := functions[op]; function != nil {
		return function(o.Builder, x)
	}
	return o.Do(direct[op], args...)
}

func (o ops) integer(op graph.Op, x, y *ir.Instr) *ir.Instr {
	zero, one, signed := o.Int(x.Kind, 0), o.Int(x.Kind, 1), x.Kind.IsSigned()
	negated := o.Do(ir.Sub, zero, x)
	switch op {
	case graph.Floor, graph.Round:
		return x
	case graph.Neg:
		return negated
	case graph.Abs:
		return o.Do(ir.Select, o.Do(ir.Less, x, zero), negated, x)
	case graph.Div, graph.Rem:
		// The processor would trap on division by 0, and on the lowest integer over -1.
		if signed {
			minusOne := o.with(ir.Equal, y, -1)
			x, y = o.Do(ir.Select, minusOne, negated, x), o.Do(ir.Select, minusOne, one, y)
		}
		y = o.Do(ir.Select, o.Do(ir.Equal, y, zero), one, y)
	case graph.Shl, graph.Shr:
		last := 8*x.Kind.Size() - 1
		count, gone := o.with(ir.And, y, last), zero
		if op == graph.Shr && signed {
			gone = o.with(ir.Shr, x, last)
		}
		return o.Do(ir.Select, o.Do(ir.Equal, count, y), o.Do(direct[op], x, count), gone)
	}
	return o.Do(direct[op], x, y)
}

// threefry writes graph.Threefry, of which a Uint32 is the low word.
func (o ops) threefry(key, counter *ir.Instr, d graph.DType) *ir.Instr {
	words := func(v *ir.Instr) (low, high *ir.Instr) {
		if v.Kind.Size() == 4 {
			return o.Convert(v, ir.U32), o.Int(ir.U32, 0)
		}
		return o.Convert(v, ir.U32), o.Convert(o.with(ir.Shr, v, 32), ir.U32)
	}
	var keys [3]*ir.Instr
	keys[0], keys[1] = words(key)
	keys[2] = o.with(ir.Xor, o.Do(ir.Xor, keys[0], keys[1]), graph.ThreefryParity)
	x, y := words(counter)
	inject := func(n int) { x, y = o.Do(ir.Add, x, keys[n%3]), o.Do(ir.Add, y, o.with(ir.Add, keys[(n+1)%3], n)) }
	inject(0)
	for round := range graph.ThreefryRounds {
		rotation := graph.ThreefryRotations[round%8]
		x = o.Do(ir.Add, x, y)
		y = o.Do(ir.Xor, o.Do(ir.Or, o.with(ir.Shl, y, rotation), o.with(ir.Shr, y, 32-rotation)), x)
		if round%4 == 3 {
			inject(round/4 + 1)
		}
	}
	if d == graph.Uint32 {
		return x
	}
	return o.Do(ir.Or, o.with(ir.Shl, o.Convert(y, ir.U64), 32), o.Convert(x, ir.U64))
}
