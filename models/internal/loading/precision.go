package loading

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/quant"
	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Activations returns the type in which a model computes on a device, going by a few of its layers. On a GPU it is Float16 or BFloat16
// if all their weights are, as in transformers, so that products reach the matrix units. Otherwise it is Float32, or Float64 if they all are:
// a CPU would only lose precision and time by rounding. A norm should be among the layers, since those of a GGUF file are Float32, as llama.cpp's activations are.
// Float32 also takes the place of Float16 if any weight of the model is trained, since the gradients of activations would underflow.
func Activations(on string, model any, layers ...any) tensor.DType {
	types := map[tensor.DType]bool{}
	for _, w := range walk.All[tensor.Tensor](layers) {
		if w.DType().IsFloat() || quant.IsPacked(w) {
			types[w.DType()] = true
		}
	}
	for d := range types {
		if len(types) == 1 && (d == tensor.Float64 || isHalf(d) && device.TargetOf(on).Threads > 0) {
			return holdingGradients(d, model)
		}
	}
	return tensor.Float32
}

// LargeActivations is [Activations] for a model whose activations may pass the range of Float16, as those of T5 and Gemma do.
func LargeActivations(on string, layers ...any) tensor.DType {
	if d := Activations(on, nil, layers...); d != tensor.Float16 {
		return d
	}
	return tensor.Float32
}

// Entering returns x in the type d of a model's [Activations], or as Float32 if it needs a gradient that d would lose.
func Entering(x *tensor.Tensor, d tensor.DType) *tensor.Tensor { return x.Cast(holdingGradients(d, x)) }

// Narrowed returns an input in the type of a model's [Activations] if that is a half or the input is no float, and otherwise as [Trainable] does.
func Narrowed(x *tensor.Tensor, model any, layers ...any) *tensor.Tensor {
	if d := Activations(x.Device(), []any{x, model}, layers...); isHalf(d) || !x.DType().IsFloat() {
		return x.Cast(d)
	}
	return Trainable(x, model)
}

// Trainable returns the input of some layers as Float32 if it is Float16 and gradients will flow through them, and otherwise as it is.
// It is for layers that the part before them, which chose the type, does not know of. x may be nil.
func Trainable(x *tensor.Tensor, layers ...any) *tensor.Tensor {
	if x == nil {
		return nil
	}
	return x.Cast(holdingGradients(x.DType(), x, layers))
}

// holdingGradients returns Float32 in place of Float16 if any tensor of the parts needs a gradient, and otherwise d.
func holdingGradients(d tensor.DType, parts ...any) tensor.DType {
	if d == tensor.Float16 && slices.ContainsFunc(walk.All[tensor.Tensor](parts), (*tensor.Tensor).RequiresGrad) {
		return tensor.Float32
	}
	return d
}

// Widened returns halves as Float32, in which a model gives its logits, and any other tensor as it is.
func Widened(x *tensor.Tensor) *tensor.Tensor {
	if isHalf(x.DType()) {
		return x.Cast(tensor.Float32)
	}
	return x
}

func isHalf(d tensor.DType) bool { return d == tensor.Float16 || d == tensor.BFloat16 }
