// Package enginetest holds what the tests of the engine's packages share.
package enginetest

import (
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Binary is a function of two tensors.
type Binary = func(x, y *tensor.Tensor) *tensor.Tensor

// Modes has the ways to call a function: as it is, jitted and frozen.
var Modes = map[string]func(Binary) Binary{
	"plain":  func(fn Binary) Binary { return fn },
	"jitted": func(fn Binary) Binary { return jit.New(fn) },
	"frozen": func(fn Binary) Binary { return jit.New(fn, jit.Frozen()) },
}

// Repeat calls step n times.
func Repeat(n int, step func()) {
	for range n {
		step()
	}
}

// Vector returns a tensor of some values.
func Vector(values ...float32) *tensor.Tensor { return tensor.New(values) }

// Weight is Vector for one that requires gradients.
func Weight(values ...float32) *tensor.Tensor { return Vector(values...).SetRequiresGrad(true) }
