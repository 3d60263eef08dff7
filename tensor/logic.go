package tensor

import (
	"math"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// compare is combine for a test. A Go integer is compared by its true value, even if the tensor's type cannot hold it.
func compare(op string, t *Tensor, other any, test func(a, b *graph.Node) *graph.Node) *Tensor {
	a, b := operandOf(op, t), operandOf(op, other)
	d := commonType(op, a, b)
	shape, device := commonPlace(op, a, b)
	if !b.fits(d) { // every element lies on the same side of it as 0 does
		a, d = operand{dtype: graph.Int64}, graph.Float32
	}
	return wrap(test(a.as(d, shape, device), b.as(d, shape, device)))
}

// Eq returns t == other.
func (t *Tensor) Eq(other any) *Tensor { return compare("Eq", t, other, (*graph.Node).Equal) }

// Ne returns t != other.
func (t *Tensor) Ne(other any) *Tensor {
	return compare("Ne", t, other, func(a, b *graph.Node) *graph.Node { return not(a.Equal(b)) })
}

// Lt returns t < other.
func (t *Tensor) Lt(other any) *Tensor { return compare("Lt", t, other, (*graph.Node).Less) }

// Le returns t <= other.
func (t *Tensor) Le(other any) *Tensor { return compare("Le", t, other, atMost) }

// Gt returns t > other.
func (t *Tensor) Gt(other any) *Tensor {
	return compare("Gt", t, other, func(a, b *graph.Node) *graph.Node { return b.Less(a) })
}

// Ge returns t >= other.
func (t *Tensor) Ge(other any) *Tensor {
	return compare("Ge", t, other, func(a, b *graph.Node) *graph.Node { return atMost(b, a) })
}

// And returns t & other, of bools or integers.
func (t *Tensor) And(other any) *Tensor { return combine("And", bitwise, t, other, and) }

// Or returns t | other, of bools or integers.
func (t *Tensor) Or(other any) *Tensor { return combine("Or", bitwise, t, other, or) }

// Xor returns t ^ other, of bools or integers.
func (t *Tensor) Xor(other any) *Tensor { return combine("Xor", bitwise, t, other, xor) }

// Not negates bools, and inverts the bits of integers.
func (t *Tensor) Not() *Tensor { return t.apply("Not", bitwise, not) }

// Shl returns t << other.
func (t *Tensor) Shl(other any) *Tensor {
	return exactly("Shl", integers, t, other, arithmetic(graph.Shl))
}

// Shr returns t >> other, which keeps the sign of a signed type.
func (t *Tensor) Shr(other any) *Tensor {
	return exactly("Shr", integers, t, other, arithmetic(graph.Shr))
}

// Where returns a where the Bool tensor cond is true, and b elsewhere.
func Where(cond *Tensor, a, b any) *Tensor {
	const op = "Where"
	c, x, y := operand{node: condition(op, cond)}, operandOf(op, a), operandOf(op, b)
	d := commonType(op, x, y)
	shape, device := commonPlace(op, c, x, y)
	return wrap(c.node.Expand(shape).Where(x.mustFit(op, d).as(d, shape, device), y.mustFit(op, d).as(d, shape, device)))
}

// MaskedFill returns t with value where the Bool tensor mask is true. Both broadcast to t.
func (t *Tensor) MaskedFill(mask *Tensor, value any) *Tensor {
	const op = "MaskedFill"
	x, m := t.node(op), condition(op, mask)
	sameDevice(op, x, m)
	return wrap(expand(op, m, x.Shape).Where(operandOf(op, value).like(op, x, x.Shape), x))
}

func condition(op string, t *Tensor) *graph.Node {
	c := t.node(op)
	only(op, c.DType, c.DType == graph.Bool, "a condition of bools")
	return c
}

// IsNaN reports which elements are NaN.
func (t *Tensor) IsNaN() *Tensor { return wrap(isNaN(t.node("IsNaN"))) }

// IsInf reports which elements are infinite.
func (t *Tensor) IsInf() *Tensor { return wrap(isInf(asReal(t.node("IsInf")))) }

// IsFinite reports which elements are neither infinite nor NaN.
func (t *Tensor) IsFinite() *Tensor { return wrap(isFinite(asReal(t.node("IsFinite")))) }

func asReal(x *graph.Node) *graph.Node   { return x.Cast(max(x.DType, graph.Float32)) }
func isInf(x *graph.Node) *graph.Node    { return equals(abs(x), math.Inf(1)) }
func isFinite(x *graph.Node) *graph.Node { return below(abs(x), math.Inf(1)) }

// IsClose reports where |t - other| <= atol + rtol*|other|. An infinity is close only to itself, and NaN to nothing.
func (t *Tensor) IsClose(other any, rtol, atol float64) *Tensor {
	return t.isClose("IsClose", other, rtol, atol)
}

// AllClose computes whether [Tensor.IsClose] holds everywhere.
func (t *Tensor) AllClose(other any, rtol, atol float64) bool {
	return t.isClose("AllClose", other, rtol, atol).All().Item() != 0
}

func (t *Tensor) isClose(op string, other any, rtol, atol float64) *Tensor {
	if !(rtol >= 0 && atol >= 0) {
		panic(graph.Errorf(op, "the tolerances must be 0 or more, not %v and %v", rtol, atol))
	}
	if o := operandOf(op, other); !o.fits(t.node(op).DType) {
		t = t.Cast(Float32)
	}
	return compare(op, t, other, func(a, b *graph.Node) *graph.Node {
		gap := asReal(a).Sub(asReal(b))
		if a.DType.IsInt() { // subtract first, so that no digit is lost
			gap = asReal(maximum(a, b).Sub(minimum(a, b)).Bitcast(unsigned(a.DType.Size())))
		}
		allowed := abs(asReal(b)).Mul(argument(gap, rtol)).Add(argument(gap, atol))
		return or(a.Equal(b), and(isFinite(gap), atMost(abs(gap), allowed)))
	})
}
