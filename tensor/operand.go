package tensor

import (
	"math"
	"reflect"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// An operand is a tensor's node, or else a Go number or bool.
type operand struct {
	node  *graph.Node
	dtype graph.DType // of a Go value: Bool, Int64, Uint64 or Float64
	bits  uint64
}

func operandOf(op string, value any) operand {
	if t, ok := value.(*Tensor); ok {
		n := t.node(op)
		return operand{node: n, dtype: n.DType}
	}
	o, ok := goValue(reflect.ValueOf(value))
	if !ok {
		panic(graph.Errorf(op, "needs a tensor, a number or a bool, not %T", value))
	}
	return o
}

// numberOf is operandOf where a tensor will not do.
func numberOf(op string, value any) operand {
	o, ok := goValue(reflect.ValueOf(value))
	if !ok {
		panic(graph.Errorf(op, "needs a Go number, not %T", value))
	}
	return o
}

func goValue(v reflect.Value) (o operand, ok bool) {
	switch {
	case v.CanFloat():
		return operand{dtype: graph.Float64, bits: math.Float64bits(v.Float())}, true
	case v.CanInt():
		return operand{dtype: graph.Int64, bits: uint64(v.Int())}, true
	case v.CanUint() && v.Uint() > math.MaxInt64:
		return operand{dtype: graph.Uint64, bits: v.Uint()}, true
	case v.CanUint():
		return operand{dtype: graph.Int64, bits: v.Uint()}, true
	case v.Kind() == reflect.Bool:
		return operand{dtype: graph.Bool, bits: graph.BoolBits(v.Bool())}, true
	}
	return o, false
}

func (o operand) float() float64 { return o.dtype.Float(o.bits) }

// natural returns the type that o has when it stands alone.
func (o operand) natural() graph.DType {
	if o.node == nil && o.dtype == graph.Float64 {
		return graph.Float32
	}
	return o.dtype
}

// fits reports whether a Go value can become a d with no more harm than rounding.
func (o operand) fits(d graph.DType) bool {
	if o.node != nil || !d.IsInt() {
		return true
	}
	return d.Float(o.dtype.Convert(o.bits, d)) == math.Trunc(o.float()) // what wraps is off by far more than rounding
}

func (o operand) mustFit(op string, d graph.DType) operand {
	if !o.fits(d) {
		panic(graph.Errorf(op, "%s does not fit %v", formatExact(o.dtype, o.bits), d))
	}
	return o
}

// as returns o with the given type and shape. A Go value becomes an argument of the kernel that uses it.
func (o operand) as(dtype graph.DType, shape []int, device string) *graph.Node {
	if o.node != nil {
		return o.node.Cast(dtype).Expand(shape)
	}
	return graph.NewScalar(dtype, shape, device, o.dtype.Convert(o.bits, dtype))
}

// like returns o, which is to be stored in a tensor such as x, with the given shape.
func (o operand) like(op string, x *graph.Node, shape []int) *graph.Node {
	if o.node == nil {
		return o.mustFit(op, x.DType).as(x.DType, shape, x.Device)
	}
	sameDevice(op, x, o.node)
	return expand(op, o.node.Cast(x.DType), shape)
}

// standing ranks an operand's say in the type of a result: tensors with axes, scalar tensors, Go values.
func (o operand) standing() int {
	if o.node == nil {
		return 0
	}
	return 1 + min(len(o.node.Shape), 1)
}

// commonType follows PyTorch: an operand of lower standing counts only if it is of a higher kind,
// where the kinds are bool, integer and float.
func commonType(op string, operands ...operand) graph.DType {
	result := graph.Bool
	for standing := range 3 {
		d, found := graph.Bool, false
		for _, o := range operands {
			switch {
			case o.standing() != standing:
			case found:
				d = promote(op, d, o.natural())
			default:
				d, found = o.natural(), true
			}
		}
		if d.IsFloat() || d.IsInt() && !result.IsFloat() {
			result = d
		}
	}
	return result
}

// commonPlace returns the shape to which operands broadcast, and their device. One must be a tensor.
func commonPlace(op string, operands ...operand) (shape []int, device string) {
	var first *graph.Node
	for _, o := range operands {
		switch {
		case o.node == nil:
		case first == nil:
			first, shape = o.node, o.node.Shape
		default:
			sameDevice(op, first, o.node)
			shape = broadcast(op, shape, o.node.Shape)
		}
	}
	return shape, first.Device
}

// unify casts tensors of any shapes, which must share a device, to the working type of their
// result. It returns that result's type.
func unify(op string, in domain, xs ...**graph.Node) graph.DType {
	d := (*xs[0]).DType
	for _, x := range xs[1:] {
		if *x != nil {
			sameDevice(op, *xs[0], *x)
			d = promote(op, d, (*x).DType)
		}
	}
	d = in(op, d)
	for _, x := range xs {
		if *x != nil {
			*x = (*x).Cast(working(d))
		}
	}
	return d
}

// apply computes fn of t in the working type of the result.
func (t *Tensor) apply(op string, in domain, fn func(x *graph.Node) *graph.Node) *Tensor {
	x := t.node(op)
	d := in(op, x.DType)
	return wrap(fn(x.Cast(working(d))).Cast(d))
}

// formula is apply for an fn of many nodes that depends on nothing but the given numbers.
func (t *Tensor) formula(op string, in domain, fn func(x *graph.Node) *graph.Node, numbers ...float64) *Tensor {
	return composed(graph.KeyOf(op, numbers...), func() *Tensor { return t.apply(op, in, fn) }, t)
}

// combine computes fn of two broadcast operands in the working type of the result.
func combine(op string, in domain, left, right any, fn func(a, b *graph.Node) *graph.Node) *Tensor {
	a, b := operandOf(op, left), operandOf(op, right)
	d := in(op, commonType(op, a, b))
	shape, device := commonPlace(op, a, b)
	return wrap(fn(a.as(working(d), shape, device), b.as(working(d), shape, device)).Cast(d))
}

// narrowed rounds other to the type of its result with t, if that is a small float. It is for the ops
// whose answer jumps at other, so that the digits of the working type would put the jump elsewhere.
func narrowed(op string, t *Tensor, other any) any {
	o := operandOf(op, other)
	switch d := commonType(op, operandOf(op, t), o); {
	case !d.IsSmallFloat():
		return other
	case o.node != nil:
		return wrap(o.node.Cast(d))
	default:
		return d.Float(o.dtype.Convert(o.bits, d))
	}
}

// exactly is combine for an op whose answer would be wrong, not just wrapped, if a Go integer did not fit the type.
func exactly(op string, in domain, left, right any, fn func(a, b *graph.Node) *graph.Node) *Tensor {
	return combine(op, func(op string, d graph.DType) graph.DType {
		if d = in(op, d); d.IsInt() {
			operandOf(op, left).mustFit(op, d)
			operandOf(op, right).mustFit(op, d)
		}
		return d
	}, left, right, fn)
}
