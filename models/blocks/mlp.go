package blocks

import (
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// An MLP is Down(Activation(Up(x))), or with a gate Down(Activation(Gate(x)) · Up(x)).
type MLP struct {
	Names Names
	Hooks nn.Hooks
	Inner nn.Hooks `state:"-"` // around all but Dropout and Down

	Gate, Up   nn.Layer
	GateUp     nn.Layer // stands for both: the first half of what it gives is the gate
	Activation nn.Layer
	Dropout    nn.Layer // before Down
	Down       nn.Layer
}

// Forward maps (..., width) to (..., width).
func (m *MLP) Forward(x *tensor.Tensor) *tensor.Tensor {
	return m.Hooks.Call(x, func(x *tensor.Tensor) *tensor.Tensor {
		return apply(m.Down, apply(m.Dropout, m.Inner.Call(x, m.widen)))
	})
}

func (m *MLP) widen(x *tensor.Tensor) *tensor.Tensor {
	switch {
	case m.GateUp != nil:
		return gated(m.Activation, m.GateUp.Forward(x))
	case m.Gate != nil:
		return apply(m.Activation, m.Gate.Forward(x)).Mul(apply(m.Up, x))
	}
	return apply(m.Activation, apply(m.Up, x))
}

// gated returns the activation of the first half of the features, times the second.
func gated(activation nn.Layer, x *tensor.Tensor) *tensor.Tensor {
	halves := x.Unflatten(-1, 2, -1).Unbind(-2)
	return apply(activation, halves[0]).Mul(halves[1])
}

// NewActivation returns the function that a config of transformers names, such as "gelu_new". It panics if there is no such one.
func NewActivation(name string) nn.Layer {
	loading.Activation(name)
	return &activation{name: name}
}

type activation struct {
	name  string
	hooks nn.Hooks
}

func (a *activation) Forward(x *tensor.Tensor) *tensor.Tensor {
	return a.hooks.Call(x, loading.Activation(a.name))
}

// A LayerScale multiplies each feature by a weight of its own, as in CaiT and DINOv2.
type LayerScale struct {
	Names  Names
	Hooks  nn.Hooks
	Weight *tensor.Tensor
}

// Forward scales (..., width).
func (l *LayerScale) Forward(x *tensor.Tensor) *tensor.Tensor {
	return l.Hooks.Call(x, func(x *tensor.Tensor) *tensor.Tensor { return x.Mul(l.Weight) })
}
