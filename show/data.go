package show

import (
	"reflect"
	"strconv"

	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func checkNotTracing(op string) {
	if jit.Tracing() {
		panic(tensor.Errorf(op, "cannot show a value inside a jitted function, because later calls would not show it again; return it instead"))
	}
}

func tensorOf(op string, data any) (t *tensor.Tensor) {
	checkNotTracing(op)
	if t, ok := data.(*tensor.Tensor); ok {
		return t
	}
	err := tensor.Try(func() {
		if t = tensor.New(data); t.DType() == tensor.Float32 {
			t = tensor.NewAs(tensor.Float64, data)
		}
	})
	if err != nil {
		panic(tensor.Errorf(op, "the data is not a tensor, and does not make one: %w", err))
	}
	return t
}

func read(op string, data any) (values []float64, shape []int) {
	t := tensorOf(op, data)
	return t.Float64s(), t.Shape()
}

// vector reads a vector, or a matrix of one column. A negative length allows any.
func vector(op, name string, data any, length int) []float64 {
	values, shape := read(op, data)
	if len(shape) == 0 || shape[0] != len(values) {
		panic(tensor.Errorf(op, "%s of shape %s is not a vector", name, tensor.Shape(shape)))
	}
	if length >= 0 && len(values) != length {
		panic(tensor.Errorf(op, "%s has %d values, but there are %d points", name, len(values), length))
	}
	return values
}

// A number is a Go number, or a tensor of one element that has not been read yet.
type number struct {
	value  float64
	tensor *tensor.Tensor
	whole  bool
}

func numberOf(op string, x any) number {
	checkNotTracing(op)
	if t, ok := x.(*tensor.Tensor); ok {
		if tensor.Shape(t.Shape()).Size() != 1 {
			panic(tensor.Errorf(op, "a tensor of shape %s is not one number", tensor.Shape(t.Shape())))
		}
		// A handle of its own keeps today's value, whatever is assigned to t.
		return number{tensor: t.Detach(), whole: !t.DType().IsFloat()}
	}
	switch v := reflect.ValueOf(x); {
	case v.CanFloat():
		return number{value: v.Float()}
	case v.CanInt():
		return number{value: float64(v.Int()), whole: true}
	case v.CanUint():
		return number{value: float64(v.Uint()), whole: true}
	}
	panic(tensor.Errorf(op, "a value is a number or a tensor of one element, not a %T", x))
}

func (n number) read() float64 {
	if n.tensor != nil {
		return n.tensor.Item()
	}
	return n.value
}

// String does not panic, since a bar may be drawn when the code that fed it has ended.
func (n number) String() string {
	var x float64
	switch err := tensor.Try(func() { x = n.read() }); {
	case err != nil:
		return "(" + err.Error() + ")"
	case n.whole:
		return strconv.FormatFloat(x, 'f', 0, 64)
	}
	return strconv.FormatFloat(x, 'g', 4, 64)
}
