package nn

import "github.com/tinyrepl/tinyrepl/tensor"

// A function is a layer that is known to have no weights.
type function struct {
	name  string
	apply weightless
	hooks Hooks
}

type weightless func(x *tensor.Tensor) *tensor.Tensor

func stateless(name string, apply func(x *tensor.Tensor) *tensor.Tensor) Layer {
	return &function{name: name, apply: apply}
}

func (l *function) Forward(x *tensor.Tensor) *tensor.Tensor { return l.hooks.Call(x, l.apply) }

// ReLU returns a layer that zeroes what is negative.
func ReLU() Layer { return stateless("ReLU", (*tensor.Tensor).ReLU) }

// GELU returns a layer of the exact Gaussian error linear unit.
func GELU() Layer { return stateless("GELU", (*tensor.Tensor).GELU) }

// SiLU returns a layer of x·sigmoid(x).
func SiLU() Layer { return stateless("SiLU", (*tensor.Tensor).SiLU) }

// Tanh returns a layer of the hyperbolic tangent.
func Tanh() Layer { return stateless("Tanh", (*tensor.Tensor).Tanh) }

// Sigmoid returns a layer of the logistic function.
func Sigmoid() Layer { return stateless("Sigmoid", (*tensor.Tensor).Sigmoid) }

// Flatten returns a layer that joins all axes but the first.
func Flatten() Layer {
	return stateless("Flatten", func(x *tensor.Tensor) *tensor.Tensor {
		if x.Rank() < 2 {
			panic(tensor.Errorf("Flatten", "needs a batch axis and at least one more, not %s", shapeOf(x)))
		}
		return x.Reshape(x.Dim(0), tensor.Shape(x.Shape()[1:]).Size())
	})
}

// MaxPool2d returns a layer that takes the greatest of each window. It takes Kernel, Stride (the kernel's
// size by default), Padding, Dilation and CeilMode.
func MaxPool2d(kernel int, opts ...Option) Layer {
	forOp := poolOptions("MaxPool2d", kernel, opts, "Dilation")
	return stateless("MaxPool2d", func(x *tensor.Tensor) *tensor.Tensor { return x.MaxPool2d(kernel, forOp...) })
}

// AvgPool2d returns a layer that takes the mean of each window. It takes Kernel, Stride (the kernel's
// size by default), Padding and CeilMode.
func AvgPool2d(kernel int, opts ...Option) Layer {
	forOp := poolOptions("AvgPool2d", kernel, opts)
	return stateless("AvgPool2d", func(x *tensor.Tensor) *tensor.Tensor { return x.AvgPool2d(kernel, forOp...) })
}

func poolOptions(op string, kernel int, opts []Option, allowed ...string) []tensor.Option {
	given := accept(op, opts, append(allowed, "Kernel", "Stride", "Padding", "CeilMode")...)
	checkSizes(op, setting(given, "Kernel", []int{kernel})...)
	return given.forOp()
}

// AdaptiveAvgPool2d returns a layer that averages an image of any size down to height by width.
func AdaptiveAvgPool2d(height, width int) Layer {
	checkSizes("AdaptiveAvgPool2d", height, width)
	return stateless("AdaptiveAvgPool2d", func(x *tensor.Tensor) *tensor.Tensor { return x.AdaptiveAvgPool(height, width) })
}

// Dropout zeroes elements at random in training, and scales the others to keep the mean.
type Dropout struct {
	mode  Mode
	p     float64
	hooks Hooks
}

// NewDropout returns a Dropout that zeroes each element with probability p.
func NewDropout(p float64) *Dropout {
	fraction("NewDropout", p)
	return &Dropout{p: p}
}

// Forward returns x itself in evaluation mode.
func (l *Dropout) Forward(x *tensor.Tensor) *tensor.Tensor { return l.hooks.Call(x, l.forward) }

func (l *Dropout) forward(x *tensor.Tensor) *tensor.Tensor {
	if l.p == 0 || !l.mode.Training() {
		return x
	}
	return x.Dropout(l.p)
}
