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

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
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
		handle.NoteEnclosed(varOf(y), varOf(x))
	}
	return y
}

// Sequential is a chain of layers.
type Sequential []Layer

// Forward passes x through each layer in turn.
func (s Sequential) Forward(x *tensor.Tensor) *tensor.Tensor {
	for i, layer := range s {
		if layer == nil {
			panic(graph.Errorf("Sequential", "layer %d is nil", i))
		}
		x = layer.Forward(x)
	}
	return x
}

func varOf(t *tensor.Tensor) *handle.Var { return (*handle.Var)(t) }

func wrap(n *graph.Node) *tensor.Tensor { return (*tensor.Tensor)(handle.New(n)) }

// composed returns what build does, which must follow from the key and the inputs alone, so that a jitted function need call it only once.
func composed(key graph.Key, build func() *tensor.Tensor, inputs ...*tensor.Tensor) *tensor.Tensor {
	return (*tensor.Tensor)(handle.Memoize(key, func() *handle.Var { return varOf(build()) }, appendHandles(make([]*handle.Var, 0, 6), inputs)...))
}

// composedAll is composed for several results.
func composedAll(key graph.Key, build func() []*tensor.Tensor, inputs ...*tensor.Tensor) (results []*tensor.Tensor) {
	for _, v := range handle.MemoizeAll(key, func() []*handle.Var { return appendHandles(nil, build()) }, appendHandles(nil, inputs)) {
		results = append(results, (*tensor.Tensor)(v))
	}
	return results
}

func appendHandles(vars []*handle.Var, tensors []*tensor.Tensor) []*handle.Var {
	for _, t := range tensors {
		vars = append(vars, varOf(t))
	}
	return vars
}

func shapeOf(t *tensor.Tensor) string { return graph.Tuple(t.Shape()) }

func filled(x float64, dtype tensor.DType, shape ...int) *tensor.Tensor {
	return (*tensor.Tensor)(handle.Filled(x, graph.DType(dtype), shape, tensor.DefaultDevice()))
}

// constant returns a new parameter that is x everywhere.
func constant(x float64, shape ...int) *tensor.Tensor {
	return filled(x, tensor.Float32, shape...).SetRequiresGrad(true)
}

// uniform returns a new parameter drawn evenly from within 1/√fanIn of zero.
func uniform[N int | float64](fanIn N, shape ...int) *tensor.Tensor {
	bound := 1 / math.Sqrt(float64(fanIn))
	return tensor.Uniform(-bound, bound, shape...).SetRequiresGrad(true)
}

func checkSizes(op string, sizes ...int) {
	for _, size := range sizes {
		if size < 1 {
			panic(graph.Errorf(op, "sizes must be positive, but they are %v", sizes))
		}
	}
}
