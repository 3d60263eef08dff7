// Package nn provides the layers of neural networks, with PyTorch's parameter names, shapes and initialisers.
//
// A model is any Go value that holds tensors. There is no base type and nothing to register: Parameters,
// Train, Eval and the other functions of a model look through its pointers, fields (unexported ones too),
// slices, maps and interfaces. They cannot see what only a closure holds.
//
// Misuse panics with a *tensor.Error.
package nn

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Layer turns one tensor into another.
type Layer interface {
	Forward(x *tensor.Tensor) *tensor.Tensor
}

// A Func is a function used as a Layer. Weights that it captures are not among a model's Parameters,
// so the optimizer's Step panics if it would leave one of them untrained that is not frozen.
type Func func(x *tensor.Tensor) *tensor.Tensor

// Forward returns f(x).
func (f Func) Forward(x *tensor.Tensor) *tensor.Tensor {
	y := f(x)
	if x != nil && y != nil {
		tensor.RegisterClosure(y, x)
	}
	return y
}

// Sequential is a chain of layers.
type Sequential []Layer

// Forward passes x through each layer in turn.
func (s Sequential) Forward(x *tensor.Tensor) *tensor.Tensor {
	if hooks := s.hooks(); hooks != nil {
		return hooks.Call(x, s.forward)
	}
	return s.forward(x)
}

func (s Sequential) forward(x *tensor.Tensor) *tensor.Tensor {
	for i, layer := range s {
		if layer == nil {
			panic(tensor.Errorf("Sequential", "layer %d is nil", i))
		}
		x = layer.Forward(x)
	}
	return x
}

// memoized is tensor.Memoize for one result.
func memoized(key any, build func() *tensor.Tensor, inputs ...*tensor.Tensor) *tensor.Tensor {
	return tensor.Memoize(key, func() []*tensor.Tensor { return []*tensor.Tensor{build()} }, inputs...)[0]
}

func shapeOf(t *tensor.Tensor) tensor.Shape { return t.Shape() }

// filled returns data that is x everywhere. Unlike tensor.Full it needs no kernel,
// and the first plan to read it is the same as those that read what replaces it.
func filled(x float32, shape ...int) *tensor.Tensor {
	return tensor.New(slices.Repeat([]float32{x}, tensor.Shape(shape).Size()), shape...)
}

// constant returns a new parameter that is x everywhere.
func constant(x float32, shape ...int) *tensor.Tensor {
	return filled(x, shape...).SetRequiresGrad(true)
}

// uniform returns a new parameter drawn evenly from within 1/√fanIn of zero.
func uniform[N int | float64](fanIn N, shape ...int) *tensor.Tensor {
	bound := 1 / math.Sqrt(float64(fanIn))
	return tensor.Uniform(-bound, bound, shape...).SetRequiresGrad(true)
}

func checkSizes(op string, sizes ...int) {
	for _, size := range sizes {
		if size < 1 {
			panic(tensor.Errorf(op, "sizes must be positive, but they are %v", sizes))
		}
	}
}
