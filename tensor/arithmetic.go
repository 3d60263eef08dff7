package tensor

import "github.com/tinyrepl/tinyrepl/compiler/graph"

// Add returns t + other.
func (t *Tensor) Add(other any) *Tensor {
	return combine("Add", anyType, t, other, arithmetic(graph.Add))
}

// Sub returns t - other.
func (t *Tensor) Sub(other any) *Tensor { return combine("Sub", numbers, t, other, (*graph.Node).Sub) }

// RSub returns other - t.
func (t *Tensor) RSub(other any) *Tensor {
	return combine("RSub", numbers, other, t, (*graph.Node).Sub)
}

// Mul returns t * other.
func (t *Tensor) Mul(other any) *Tensor {
	return combine("Mul", anyType, t, other, arithmetic(graph.Mul))
}

// Div returns t / other, which is a float even for integers.
func (t *Tensor) Div(other any) *Tensor { return combine("Div", reals, t, other, (*graph.Node).Div) }

// RDiv returns other / t.
func (t *Tensor) RDiv(other any) *Tensor { return combine("RDiv", reals, other, t, (*graph.Node).Div) }

// Mod returns the remainder of t / other that has the sign of other, as % does in Python.
func (t *Tensor) Mod(other any) *Tensor {
	return divide("Mod", t, narrowed("Mod", t, other), func(a, b *graph.Node) *graph.Node {
		r := a.Binary(graph.Rem, b)
		return overshoots(r, b).Where(r.Add(b), r)
	})
}

// Fmod returns the remainder of t / other that has the sign of t, as % does in Go.
func (t *Tensor) Fmod(other any) *Tensor {
	return divide("Fmod", t, narrowed("Fmod", t, other), arithmetic(graph.Rem))
}

// FloorDiv returns t / other, rounded down.
func (t *Tensor) FloorDiv(other any) *Tensor { return divide("FloorDiv", t, other, floorDiv) }

func floorDiv(a, b *graph.Node) *graph.Node {
	r := a.Binary(graph.Rem, b)
	q := a.Sub(r).Div(b).Sub(overshoots(r, b).Cast(a.DType))
	if a.DType.IsFloat() {
		return stepped(equals(b, 0).Where(a.Div(b), q).Unary(graph.Round), a, b)
	}
	return q
}

// TruncDiv returns t / other, rounded toward zero, as / does on Go's integers.
func (t *Tensor) TruncDiv(other any) *Tensor {
	return divide("TruncDiv", t, other, func(a, b *graph.Node) *graph.Node { return stepped(trunc(a.Div(b)), a, b) })
}

// stepped gives q, a rounded a / b, a gradient of 0. That of the division would be NaN where b is 0.
func stepped(q, a, b *graph.Node) *graph.Node {
	if !q.Tracked {
		return q
	}
	level := func(g *graph.Node) *graph.Node { return g.Like(0) }
	return bivariate(q, a, b, level, level)
}

// overshoots reports where a division by b that truncated, and left r, rounded up.
func overshoots(r, b *graph.Node) *graph.Node {
	return and(not(equals(r, 0)), xor(below(r, 0), below(b, 0)))
}

// divide is combine for ops in which an integer divisor of 0 is an error.
func divide(op string, t *Tensor, other any, fn func(a, b *graph.Node) *graph.Node) *Tensor {
	byZero := func(int64) *Error { return graph.Errorf(op, "integer division by zero") }
	return exactly(op, numbers, t, other, func(a, b *graph.Node) *graph.Node {
		switch {
		case b.DType.IsFloat(), b.Size() == 0:
		case b.Op != graph.Scalar:
			b = b.Assert(equals(b, 0), b, byZero)
		case b.Bits == 0:
			panic(byZero(0))
		}
		return fn(a, b)
	})
}

// Pow returns t to the power of other. An integer to a negative power is truncated to an integer,
// or is an error if that power is a Go number.
func (t *Tensor) Pow(other any) *Tensor {
	e := operandOf("Pow", other)
	return exactly("Pow", numbers, t, other, func(a, b *graph.Node) *graph.Node {
		switch {
		case e.node != nil:
			return power(a, b)
		case a.DType.IsFloat():
			return floatPower(a, b, e.float())
		case e.float() < 0:
			panic(graph.Errorf("Pow", "cannot raise %v to the negative power %v; Cast it to a float", a.DType, other))
		}
		return wholePower(a, e.bits)
	})
}

// RPow returns other to the power of t.
func (t *Tensor) RPow(other any) *Tensor { return exactly("RPow", numbers, other, t, power) }

// floatPower returns x to the power of b, whose value is known to be e.
func floatPower(x, b *graph.Node, e float64) *graph.Node {
	switch e {
	case 1, 2, 3:
		return wholePower(x, uint64(e))
	case -1, -2:
		return wholePower(reciprocal(x), uint64(-e)) // in the other order, the gradient overflows too soon
	case 0.5:
		return sqrt(x)
	case -0.5:
		return rsqrt(x)
	}
	return power(x, b)
}

func wholePower(x *graph.Node, e uint64) *graph.Node {
	switch {
	case e == 0:
		return x.Like(1)
	case e == 1:
		return x
	case e%2 == 0:
		return square(wholePower(x, e/2))
	}
	return wholePower(x, e-1).Mul(x)
}

func power(a, b *graph.Node) *graph.Node {
	if a.DType.IsFloat() {
		return a.Binary(graph.Pow, b)
	}
	result, squared := a.Like(1), a
	for bit := range 8 * a.DType.Size() {
		result = equals(and(b, integer(b, 1<<bit)), 0).Where(result, result.Mul(squared))
		squared = square(squared)
	}
	return masked(or(not(below(b, 0)), equals(abs(a), 1)), result, 0)
}

// Maximum returns the greater of t and other. NaN wins.
func (t *Tensor) Maximum(other any) *Tensor { return exactly("Maximum", anyType, t, other, maximum) }

// Minimum returns the lesser of t and other. NaN wins.
func (t *Tensor) Minimum(other any) *Tensor { return exactly("Minimum", anyType, t, other, minimum) }

// Clamp raises t to at least low, and then lowers it to at most high. A nil bound is no bound.
func (t *Tensor) Clamp(low, high any) *Tensor {
	if low == nil && high == nil {
		panic(graph.Errorf("Clamp", "needs a bound, but both are nil"))
	}
	return t.bounded(low, (*graph.Node).Less).bounded(high, func(x, b *graph.Node) *graph.Node { return b.Less(x) })
}

// bounded puts bound, unless it is nil, where t is beyond it. Unlike Maximum and Minimum, it gives t the whole gradient at a tie.
func (t *Tensor) bounded(bound any, beyond func(x, b *graph.Node) *graph.Node) *Tensor {
	if bound == nil {
		return t
	}
	return exactly("Clamp", numbers, t, narrowed("Clamp", t, bound), func(x, b *graph.Node) *graph.Node {
		return or(beyond(x, b), isNaN(b)).Where(b, x)
	})
}

// Lerp returns t + weight * (end - t).
func (t *Tensor) Lerp(end, weight any) *Tensor {
	const op = "Lerp"
	operands := []operand{operandOf(op, t), operandOf(op, end), operandOf(op, weight)}
	d := reals(op, commonType(op, operands...))
	shape, device := commonPlace(op, operands...)
	at := func(i int) *graph.Node { return operands[i].as(working(d), shape, device) }
	a, b, w := at(0), at(1), at(2)
	// Starting from the nearer end makes both ends exact.
	return wrap(below(w, 0.5).Where(a.Add(w.Mul(b.Sub(a))), b.Sub(oneMinus(w).Mul(b.Sub(a)))).Cast(d))
}

// CopySign returns the magnitude of t with the sign of other.
func (t *Tensor) CopySign(other any) *Tensor { return combine("CopySign", reals, t, other, copySign) }

func signBit(x *graph.Node) *graph.Node { return below(x.Bitcast(signed(x.DType.Size())), 0) }

func copySign(x, sign *graph.Node) *graph.Node { return signBit(sign).Where(neg(abs(x)), abs(x)) }
