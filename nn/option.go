package nn

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// An Option changes a default of a layer. One that does not apply to that layer panics.
type Option struct {
	name     string
	value    any
	passedOn *tensor.Option // to the layer's op
}

// options are those that a layer was made with. So a layer that is written as a literal has the defaults.
type options []Option

// accept returns the options if all of them are allowed.
func accept(op string, opts []Option, allowed ...string) options {
	for _, opt := range opts {
		if !slices.Contains(allowed, opt.name) {
			panic(tensor.Errorf(op, "the option %q does not apply", opt.name))
		}
	}
	return slices.Clone(opts)
}

// setting returns the value of the last option of that name.
func setting[T any](opts options, name string, fallback T) T {
	for _, opt := range slices.Backward(opts) {
		if opt.name == name {
			return opt.value.(T)
		}
	}
	return fallback
}

func (o options) has(name string) bool { return setting(o, name, false) }

// only returns the options that have one of the names.
func (o options) only(names ...string) options {
	return slices.DeleteFunc(slices.Clone(o), func(opt Option) bool { return !slices.Contains(names, opt.name) })
}

// forOp returns those options that package tensor has too.
func (o options) forOp() (opts []tensor.Option) {
	for _, opt := range o {
		if opt.passedOn != nil {
			opts = append(opts, *opt.passedOn)
		}
	}
	return opts
}

func passOn(name string, value any, opt tensor.Option) Option { return Option{name, value, &opt} }

func flag(name string) Option { return Option{name: name, value: true} }

func fraction(name string, x float64) Option {
	if !(0 <= x && x <= 1) {
		panic(tensor.Errorf(name, "%v is not between 0 and 1", x))
	}
	return Option{name: name, value: x}
}

// Stride sets the step of a convolution or a pooling: one number for all axes, or one for each.
func Stride(n ...int) Option { return passOn("Stride", nil, tensor.Stride(n...)) }

// Padding pads both ends of each axis of a convolution or a pooling.
func Padding(n ...int) Option { return passOn("Padding", nil, tensor.Padding(n...)) }

// Dilation spaces out the taps of a convolution or a max pooling.
func Dilation(n ...int) Option { return passOn("Dilation", nil, tensor.Dilation(n...)) }

// Groups splits the channels of a convolution into n groups that do not mix.
func Groups(n int) Option { return passOn("Groups", n, tensor.Groups(n)) }

// OutputPadding lengthens each axis of a transposed convolution's result at its end.
func OutputPadding(n ...int) Option { return passOn("OutputPadding", nil, tensor.OutputPadding(n...)) }

// CeilMode makes a pooling keep a last window that is not whole.
func CeilMode() Option { return passOn("CeilMode", nil, tensor.CeilMode()) }

// Kernel gives a convolution or a pooling a kernel that is not square, in place of the size that its constructor is given.
func Kernel(sizes ...int) Option {
	return passOn("Kernel", slices.Clone(sizes), tensor.Kernel(sizes...))
}

// NoBias leaves out a layer's biases.
func NoBias() Option { return flag("NoBias") }

// NoAffine leaves out the weight and the bias of a normalisation.
func NoAffine() Option { return flag("NoAffine") }

// Affine gives an InstanceNorm a weight and a bias.
func Affine() Option { return flag("Affine") }

// Eps sets what a normalisation adds to the variance, or the least norm that a SpectralNorm divides a vector by, from 0 to 1.
func Eps(eps float64) Option { return fraction("Eps", eps) }

// Momentum sets the share of each batch in the running statistics of a BatchNorm, from 0 to 1.
func Momentum(share float64) Option { return fraction("Momentum", share) }

// PaddingIndex names a row of an Embedding that starts at zero and gets no gradient.
func PaddingIndex(row int) Option { return Option{name: "PaddingIndex", value: row} }

// Layers stacks n layers in an RNN, an LSTM or a GRU.
func Layers(n int) Option { return Option{name: "Layers", value: n} }

// Bidirectional makes an RNN, an LSTM or a GRU read its sequence backwards too.
func Bidirectional() Option { return flag("Bidirectional") }

// Lengths tells the Run of an RNN, an LSTM or a GRU how many steps of each sequence are not padding. It is a vector of integers
// in any order, or nil for whole sequences. A length that is negative or too great is an error when the result is computed.
func Lengths(lengths *tensor.Tensor) Option { return Option{name: "Lengths", value: lengths} }

// Nonlinearity gives an RNN or an RNNCell "relu" in place of "tanh".
func Nonlinearity(name string) Option {
	if name != "tanh" && name != "relu" {
		panic(tensor.Errorf("Nonlinearity", "needs \"tanh\" or \"relu\", not %q", name))
	}
	return Option{name: "Nonlinearity", value: name}
}

// BatchFirst makes a recurrent layer, a MultiheadAttention or a transformer's layer take and return (batch, time, features)
// in place of (time, batch, features).
func BatchFirst() Option { return flag("BatchFirst") }

// DropoutRate sets the dropout, in training, between the layers of an RNN, an LSTM or a GRU, on the weights of a MultiheadAttention,
// or throughout a transformer's layer.
func DropoutRate(p float64) Option { return fraction("DropoutRate", p) }

// Causal keeps a MultiheadAttention, or the self-attention of a transformer, from looking at later positions.
func Causal() Option { return passOn("Causal", nil, tensor.Causal()) }

// FeedForward sets the width of the feed-forward network in a transformer's layer.
func FeedForward(width int) Option { return Option{name: "FeedForward", value: width} }

// Activation gives the feed-forward network in a transformer's layer another activation, such as GELU().
func Activation(layer Layer) Option {
	if layer == nil {
		panic(tensor.Errorf("Activation", "the layer is nil"))
	}
	return Option{name: "Activation", value: layer}
}

// NormFirst makes a transformer's layer normalise the input of each block, in place of the sum of its input and output.
func NormFirst() Option { return flag("NormFirst") }

// Dim sets the axis of a weight that a WeightNorm keeps a length along, or that a SpectralNorm takes as the rows.
func Dim(axis int) Option { return Option{name: "Dim", value: axis} }

// PowerIterations sets how many steps of power iteration a SpectralNorm takes in each forward pass of training.
func PowerIterations(n int) Option { return Option{name: "PowerIterations", value: n} }

// Interleaved makes a Rotary pair each even feature with the next, not the first half with the second.
func Interleaved() Option { return flag("Interleaved") }
