package distributions

import (
	"math"
	"reflect"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// A constraint is the valid values of a parameter or a sample.
type constraint struct {
	words  string // after "must"
	axes   int    // of one value
	holds  func(x *tensor.Tensor) *tensor.Tensor
	allows func(x float64) bool // if a value has no axes
}

var (
	anyReal = constraint{"not be NaN", 0,
		func(x *tensor.Tensor) *tensor.Tensor { return x.Eq(x) }, func(x float64) bool { return !math.IsNaN(x) }}
	positive = constraint{"be above 0", 0,
		func(x *tensor.Tensor) *tensor.Tensor { return x.Gt(0) }, func(x float64) bool { return x > 0 }}
	nonNegative = constraint{"be 0 or more", 0,
		func(x *tensor.Tensor) *tensor.Tensor { return x.Ge(0) }, func(x float64) bool { return x >= 0 }}
	unitInterval = constraint{"be from 0 to 1", 0,
		func(x *tensor.Tensor) *tensor.Tensor { return x.Ge(0).And(x.Le(1)) }, func(x float64) bool { return 0 <= x && x <= 1 }}
)

// vector returns the constraint that c puts on each element of a vector.
func (c constraint) vector() constraint {
	c.axes = 1
	return c
}

// value returns x, a value of a family, with a check that it is in the support.
func (c constraint) value(family string, x *tensor.Tensor) *tensor.Tensor {
	return x.Assert(c.holds(x), family, "a value must "+c.words)
}

// An argument is a parameter as a constructor is given it.
type argument struct {
	name  string
	value any
	constraint
}

// A parameter is an argument as a tensor.
type parameter struct {
	tensor *tensor.Tensor
	shape  []int                                    // to which it is broadcast, or nil if it has that already
	check  func(y, x *tensor.Tensor) *tensor.Tensor // returns y with a check of x, its present value
}

// family returns a distribution whose events have no axes.
func family(name string, of func(p []*tensor.Tensor) law, arguments ...argument) *Distribution {
	d := &Distribution{name: name, key: [2]string{name, arguments[len(arguments)-1].name}, of: of}
	for _, a := range arguments {
		switch t, isTensor := a.value.(*tensor.Tensor); {
		case a.value == nil, isTensor && t == nil:
			panic(tensor.Errorf(name, "%s is nil", a.name))
		case !isTensor:
		case d.device != "" && d.device != t.Device():
			panic(tensor.Errorf(name, "the parameters are on %s and on %s", d.device, t.Device()))
		default:
			d.dtype, d.device = wider(d.dtype, t.DType()), t.Device()
		}
	}
	if !d.dtype.IsFloat() {
		d.dtype = tensor.Float32
	}
	if d.device == "" {
		d.device = tensor.DefaultDevice()
	}
	for _, a := range arguments {
		p := d.accept(a)
		shape := p.tensor.Shape()
		batch, ok := broadcast(d.batch, shape[:len(shape)-a.axes])
		if !ok {
			panic(tensor.Errorf(name, "%s has shape %v, which does not broadcast with a batch of %v", a.name, tensor.Shape(shape), tensor.Shape(d.batch)))
		}
		d.batch, d.parameters = batch, append(d.parameters, p)
	}
	for i, p := range d.parameters {
		shape := p.tensor.Shape()
		if split := len(shape) - arguments[i].axes; !slices.Equal(shape[:split], d.batch) {
			d.parameters[i].shape = slices.Concat(d.batch, shape[split:])
		}
	}
	return d
}

// accept checks what can be checked of an argument at once.
func (d *Distribution) accept(a argument) parameter {
	t, isTensor := a.value.(*tensor.Tensor)
	if !isTensor {
		t = constantAs(working(d.dtype), a.value, d.device)
	}
	if t.Rank() < a.axes || a.axes > 0 && t.Dim(-1) == 0 {
		panic(tensor.Errorf(d.name, "%s must be a %s with elements, or a batch of them, not shape %v",
			a.name, [...]string{1: "vector", "matrix"}[a.axes], tensor.Shape(t.Shape())))
	}
	x, isNumber := number(a.value)
	if !isNumber {
		return parameter{tensor: t, check: func(y, x *tensor.Tensor) *tensor.Tensor {
			return y.Assert(a.holds(x.Detach()), d.name, a.name+" must "+a.words)
		}}
	}
	if d.dtype != tensor.Float64 {
		x = float64(float32(x))
	}
	if !a.allows(x) {
		panic(tensor.Errorf(d.name, "%s must %s, but is %v", a.name, a.words, a.value))
	}
	return parameter{tensor: t, check: func(y, _ *tensor.Tensor) *tensor.Tensor { return y }}
}

func number(value any) (float64, bool) {
	switch v := reflect.ValueOf(value); {
	case v.CanFloat():
		return v.Float(), true
	case v.CanInt():
		return float64(v.Int()), true
	case v.CanUint():
		return float64(v.Uint()), true
	}
	return 0, false
}

// constant returns a Go value as a tensor. A number becomes an argument of the kernels that use it, and needs no buffer.
func constant(value any, device string) *tensor.Tensor {
	if _, ok := number(value); ok {
		return tensor.Full(value).To(device)
	}
	return tensor.New(value).To(device)
}

func constantAs(dtype tensor.DType, value any, device string) *tensor.Tensor {
	if _, ok := number(value); ok {
		return tensor.FullLike(tensor.Zeros().Cast(dtype), value).To(device)
	}
	return tensor.NewAs(dtype, value).To(device)
}

// broadcast returns the shape to which a and b both broadcast, if there is one.
func broadcast(a, b []int) (shape []int, ok bool) {
	if len(a) < len(b) {
		a, b = b, a
	}
	shape = slices.Clone(a)
	for i, size := range b {
		switch own := &shape[len(a)-len(b)+i]; {
		case *own == 1:
			*own = size
		case size != 1 && size != *own:
			return nil, false
		}
	}
	return shape, true
}
