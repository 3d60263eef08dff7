package loading

import (
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/quant"
	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Activations returns the type in which a model computes on a device, going by a few of its layers. On a GPU it is Float16 or BFloat16
// if all their weights are, as in transformers, so that products reach the matrix units. Otherwise it is Float32: a CPU would only lose
// precision and time by rounding. A norm should be among the layers, since those of a GGUF file are Float32, as llama.cpp's activations are.
// Weights of Float16 that are being trained get Float32 too, since the gradients of activations would underflow.
func Activations(on string, layers ...any) tensor.DType {
	if device.TargetOf(on).Threads == 0 {
		return tensor.Float32
	}
	types := map[tensor.DType]bool{}
	for _, w := range walk.All[tensor.Tensor](layers) {
		if w.DType() == tensor.Float16 && w.RequiresGrad() {
			return tensor.Float32
		}
		if w.DType().IsFloat() || quant.IsPacked(w) {
			types[w.DType()] = true
		}
	}
	for d := range types {
		if len(types) == 1 && isHalf(d) {
			return d
		}
	}
	return tensor.Float32
}

// LargeActivations is [Activations] for a model whose activations may pass the range of Float16, as those of T5 and Gemma do.
func LargeActivations(on string, layers ...any) tensor.DType {
	if d := Activations(on, layers...); d != tensor.Float16 {
		return d
	}
	return tensor.Float32
}

// Narrowed returns an input in the type of a model's [Activations] if that is a half, and otherwise as it is.
func Narrowed(x *tensor.Tensor, layers ...any) *tensor.Tensor {
	if d := Activations(x.Device(), layers...); isHalf(d) && x.DType().IsFloat() {
		return x.Cast(d)
	}
	return x
}

// Widened returns halves as Float32, in which a model gives its logits, and any other tensor as it is.
func Widened(x *tensor.Tensor) *tensor.Tensor {
	if isHalf(x.DType()) {
		return x.Cast(tensor.Float32)
	}
	return x
}

func isHalf(d tensor.DType) bool { return d == tensor.Float16 || d == tensor.BFloat16 }
