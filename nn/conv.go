package nn

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// Conv1d convolves (batch, in, length). Weight is (out, in/groups, kernel), and Bias is (out) or nil.
type Conv1d struct {
	Weight, Bias *tensor.Tensor

	parametrization parametrization `state:"parametrizations.weight"`
	opts            options
	hooks           Hooks
}

// Conv2d convolves (batch, in, height, width). Weight is (out, in/groups, kernel, kernel), and Bias is (out) or nil.
type Conv2d struct {
	Weight, Bias *tensor.Tensor

	parametrization parametrization `state:"parametrizations.weight"`
	opts            options
	hooks           Hooks
}

// ConvTranspose1d is the transpose of a Conv1d. Weight is (in, out/groups, kernel), and Bias is (out) or nil.
type ConvTranspose1d struct {
	Weight, Bias *tensor.Tensor

	parametrization parametrization `state:"parametrizations.weight"`
	opts            options
	hooks           Hooks
}

// ConvTranspose2d is the transpose of a Conv2d. Weight is (in, out/groups, kernel, kernel), and Bias is (out) or nil.
type ConvTranspose2d struct {
	Weight, Bias *tensor.Tensor

	parametrization parametrization `state:"parametrizations.weight"`
	opts            options
	hooks           Hooks
}

// NewConv1d returns a Conv1d. It takes Stride, Padding, Dilation, Groups and NoBias.
func NewConv1d(in, out, kernel int, opts ...Option) *Conv1d {
	return (*Conv1d)(newConv("NewConv1d", out, in, out, []int{kernel}, opts))
}

// NewConv2d returns a Conv2d. It takes Kernel, Stride, Padding, Dilation, Groups and NoBias.
func NewConv2d(in, out, kernel int, opts ...Option) *Conv2d {
	return newConv("NewConv2d", out, in, out, []int{kernel, kernel}, opts, "Kernel")
}

// NewConvTranspose1d returns a ConvTranspose1d. It takes OutputPadding and the options of NewConv1d.
func NewConvTranspose1d(in, out, kernel int, opts ...Option) *ConvTranspose1d {
	return (*ConvTranspose1d)(newConv("NewConvTranspose1d", in, out, out, []int{kernel}, opts, "OutputPadding"))
}

// NewConvTranspose2d returns a ConvTranspose2d. It takes OutputPadding and the options of NewConv2d.
func NewConvTranspose2d(in, out, kernel int, opts ...Option) *ConvTranspose2d {
	return (*ConvTranspose2d)(newConv("NewConvTranspose2d", in, out, out, []int{kernel, kernel}, opts, "Kernel", "OutputPadding"))
}

// newConv makes any of the four, with a weight of (first, second/groups, kernel...).
func newConv(op string, first, second, out int, kernel []int, opts []Option, allowed ...string) *Conv2d {
	l := &Conv2d{opts: accept(op, opts, append(allowed, "Stride", "Padding", "Dilation", "Groups", "NoBias")...)}
	groups, sizes := setting(l.opts, "Groups", 1), setting(l.opts, "Kernel", kernel)
	if len(sizes) != len(kernel) {
		panic(tensor.Errorf(op, "Kernel needs %d sizes, not %v", len(kernel), sizes))
	}
	checkSizes(op, slices.Concat([]int{first, second, groups}, sizes)...)
	if first%groups != 0 || second%groups != 0 {
		panic(tensor.Errorf(op, "%d groups do not divide both %d and %d channels", groups, first, second))
	}
	l.opts = slices.DeleteFunc(l.opts, func(o Option) bool { return o.name == "Kernel" }) // the weight says it
	shape := slices.Concat([]int{first, second / groups}, sizes)
	fanIn := tensor.Shape(shape[1:]).Size()
	l.Weight = uniform(fanIn, shape...)
	if !l.opts.has("NoBias") {
		l.Bias = uniform(fanIn, out)
	}
	return l
}

// Forward convolves x.
func (l *Conv2d) Forward(x *tensor.Tensor) *tensor.Tensor { return l.hooks.Call(x, l.forward) }

func (l *Conv2d) forward(x *tensor.Tensor) *tensor.Tensor {
	return x.Conv2d(l.slot().forward(), l.Bias, l.opts.forOp()...)
}

// Forward convolves x.
func (l *Conv1d) Forward(x *tensor.Tensor) *tensor.Tensor { return l.hooks.Call(x, l.forward) }

func (l *Conv1d) forward(x *tensor.Tensor) *tensor.Tensor {
	return x.Conv1d(l.slot().forward(), l.Bias, l.opts.forOp()...)
}

// Forward spreads each element of x over a kernel's length of the result.
func (l *ConvTranspose1d) Forward(x *tensor.Tensor) *tensor.Tensor { return l.hooks.Call(x, l.forward) }

func (l *ConvTranspose1d) forward(x *tensor.Tensor) *tensor.Tensor {
	return x.ConvTranspose1d(l.slot().forward(), l.Bias, l.opts.forOp()...)
}

// Forward spreads each element of x over a kernel's area of the result.
func (l *ConvTranspose2d) Forward(x *tensor.Tensor) *tensor.Tensor { return l.hooks.Call(x, l.forward) }

func (l *ConvTranspose2d) forward(x *tensor.Tensor) *tensor.Tensor {
	return x.ConvTranspose2d(l.slot().forward(), l.Bias, l.opts.forOp()...)
}
