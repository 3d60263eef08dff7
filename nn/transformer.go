package nn

import "github.com/tinyrepl/tinyrepl/tensor"

// A TransformerEncoderLayer is self-attention followed by a feed-forward network, each added to its input.
// Any field may be replaced, such as a norm by an [RMSNorm].
type TransformerEncoderLayer struct {
	SelfAttn                    *MultiheadAttention
	Linear1, Linear2            *Linear
	Norm1, Norm2                Layer
	Activation                  Layer
	Dropout, Dropout1, Dropout2 *Dropout // after the activation, and on what each block adds
	NormFirst                   bool     // normalise the input of each block, in place of the sum

	hooks Hooks
}

// A TransformerDecoderLayer is a [TransformerEncoderLayer] that attends to an encoder's output between its two blocks.
type TransformerDecoderLayer struct {
	SelfAttn, MultiheadAttn               *MultiheadAttention
	Linear1, Linear2                      *Linear
	Norm1, Norm2, Norm3                   Layer
	Activation                            Layer
	Dropout, Dropout1, Dropout2, Dropout3 *Dropout
	NormFirst                             bool

	hooks Hooks
}

// A TransformerEncoder is a stack of layers, and a last norm that may be nil.
type TransformerEncoder struct {
	Layers []*TransformerEncoderLayer
	Norm   Layer

	hooks Hooks
}

// A TransformerDecoder is a stack of layers, and a last norm that may be nil.
type TransformerDecoder struct {
	Layers []*TransformerDecoderLayer
	Norm   Layer

	hooks Hooks
}

// NewTransformerEncoderLayer returns a layer over dim features. It takes FeedForward (2048), Activation (ReLU), DropoutRate (0.1),
// NormFirst, Eps (1e-5), BatchFirst, NoBias, and Causal, which then holds for every call.
func NewTransformerEncoderLayer(dim, heads int, opts ...Option) *TransformerEncoderLayer {
	p := newTransformerParts("NewTransformerEncoderLayer", dim, heads, opts)
	return &TransformerEncoderLayer{
		SelfAttn: p.attention("Causal"),
		Linear1:  p.linear(dim, p.hidden), Linear2: p.linear(p.hidden, dim),
		Norm1: p.norm(), Norm2: p.norm(),
		Activation: setting(p.opts, "Activation", ReLU()),
		Dropout:    p.dropout(), Dropout1: p.dropout(), Dropout2: p.dropout(),
		NormFirst: p.opts.has("NormFirst"),
	}
}

// NewTransformerDecoderLayer returns a layer over dim features. It takes the options of [NewTransformerEncoderLayer].
// As in PyTorch, it is not Causal unless it is told so, here or in each call.
func NewTransformerDecoderLayer(dim, heads int, opts ...Option) *TransformerDecoderLayer {
	p := newTransformerParts("NewTransformerDecoderLayer", dim, heads, opts)
	return &TransformerDecoderLayer{
		SelfAttn: p.attention("Causal"), MultiheadAttn: p.attention(),
		Linear1: p.linear(dim, p.hidden), Linear2: p.linear(p.hidden, dim),
		Norm1: p.norm(), Norm2: p.norm(), Norm3: p.norm(),
		Activation: setting(p.opts, "Activation", ReLU()),
		Dropout:    p.dropout(), Dropout1: p.dropout(), Dropout2: p.dropout(), Dropout3: p.dropout(),
		NormFirst: p.opts.has("NormFirst"),
	}
}

// NewTransformerEncoder stacks count copies of layer, which all start with its weights. norm may be nil.
func NewTransformerEncoder(layer *TransformerEncoderLayer, count int, norm Layer) *TransformerEncoder {
	return &TransformerEncoder{Layers: copiesOf("NewTransformerEncoder", layer, count), Norm: norm}
}

// NewTransformerDecoder stacks count copies of layer, which all start with its weights. norm may be nil.
func NewTransformerDecoder(layer *TransformerDecoderLayer, count int, norm Layer) *TransformerDecoder {
	return &TransformerDecoder{Layers: copiesOf("NewTransformerDecoder", layer, count), Norm: norm}
}

// Forward is Encode with no mask.
func (l *TransformerEncoderLayer) Forward(x *tensor.Tensor) *tensor.Tensor { return l.Encode(x) }

// Forward is Encode with no mask.
func (l *TransformerEncoder) Forward(x *tensor.Tensor) *tensor.Tensor { return l.Encode(x) }

// Encode maps x, which is (time, batch, dim), to the same shape. It takes Causal, AttnMask and KeyPaddingMask.
func (l *TransformerEncoderLayer) Encode(x *tensor.Tensor, opts ...Option) *tensor.Tensor {
	return l.hooks.Call(x, func(x *tensor.Tensor) *tensor.Tensor { return l.encode(x, opts) })
}

func (l *TransformerEncoderLayer) encode(x *tensor.Tensor, opts []Option) *tensor.Tensor {
	const op = "TransformerEncoderLayer"
	given := accept(op, opts, "Causal", "AttnMask", "KeyPaddingMask")
	x = residual(x, l.Norm1, l.NormFirst, func(x *tensor.Tensor) *tensor.Tensor {
		return l.Dropout1.Forward(l.SelfAttn.toItself(op, x, given))
	})
	return residual(x, l.Norm2, l.NormFirst, Sequential{l.Linear1, l.Activation, l.Dropout, l.Linear2, l.Dropout2}.Forward)
}

// Decode maps x, which is (time, batch, dim), to the same shape, in view of memory, which may have another length.
// It takes Causal, AttnMask and KeyPaddingMask for x, and MemoryMask and MemoryKeyPaddingMask.
func (l *TransformerDecoderLayer) Decode(x, memory *tensor.Tensor, opts ...Option) *tensor.Tensor {
	return l.hooks.Call(x, func(x *tensor.Tensor) *tensor.Tensor { return l.decode(x, memory, opts) })
}

func (l *TransformerDecoderLayer) decode(x, memory *tensor.Tensor, opts []Option) *tensor.Tensor {
	const op = "TransformerDecoderLayer"
	given := accept(op, opts, "Causal", "AttnMask", "KeyPaddingMask", "MemoryMask", "MemoryKeyPaddingMask")
	x = residual(x, l.Norm1, l.NormFirst, func(x *tensor.Tensor) *tensor.Tensor {
		return l.Dropout1.Forward(l.SelfAttn.toItself(op, x, given))
	})
	x = residual(x, l.Norm2, l.NormFirst, func(x *tensor.Tensor) *tensor.Tensor {
		return l.Dropout2.Forward(l.MultiheadAttn.toMemory(op, x, memory, given))
	})
	return residual(x, l.Norm3, l.NormFirst, Sequential{l.Linear1, l.Activation, l.Dropout, l.Linear2, l.Dropout3}.Forward)
}

// Encode is [TransformerEncoderLayer.Encode] of each layer in turn, and then the norm.
func (l *TransformerEncoder) Encode(x *tensor.Tensor, opts ...Option) *tensor.Tensor {
	return l.hooks.Call(x, func(x *tensor.Tensor) *tensor.Tensor { return l.encode(x, opts) })
}

func (l *TransformerEncoder) encode(x *tensor.Tensor, opts []Option) *tensor.Tensor {
	for _, layer := range l.Layers {
		x = layer.Encode(x, opts...)
	}
	return throughAny(l.Norm, x)
}

// Decode is [TransformerDecoderLayer.Decode] of each layer in turn, and then the norm.
func (l *TransformerDecoder) Decode(x, memory *tensor.Tensor, opts ...Option) *tensor.Tensor {
	return l.hooks.Call(x, func(x *tensor.Tensor) *tensor.Tensor { return l.decode(x, memory, opts) })
}

func (l *TransformerDecoder) decode(x, memory *tensor.Tensor, opts []Option) *tensor.Tensor {
	for _, layer := range l.Layers {
		x = layer.Decode(x, memory, opts...)
	}
	return throughAny(l.Norm, x)
}

// residual adds what a block makes of x to x, with a norm before the block or after the sum.
func residual(x *tensor.Tensor, norm Layer, normFirst bool, block func(*tensor.Tensor) *tensor.Tensor) *tensor.Tensor {
	if normFirst {
		return x.Add(block(throughAny(norm, x)))
	}
	return throughAny(norm, x.Add(block(x)))
}

// throughAny passes x through a layer, if there is one.
func throughAny(l Layer, x *tensor.Tensor) *tensor.Tensor {
	if l == nil {
		return x
	}
	return l.Forward(x)
}

func copiesOf[L any](op string, layer *L, count int) []*L {
	if checkSizes(op, count); layer == nil {
		panic(tensor.Errorf(op, "the layer is nil"))
	}
	layers := make([]*L, count)
	for i := range layers {
		layers[i] = Clone(layer).(*L)
	}
	return layers
}

// transformerParts makes the fields of a layer, each with the options that concern it.
type transformerParts struct {
	dim, heads, hidden int
	opts               options
}

func newTransformerParts(op string, dim, heads int, opts []Option) transformerParts {
	given := accept(op, append([]Option{DropoutRate(0.1)}, opts...),
		"FeedForward", "Activation", "DropoutRate", "NormFirst", "Eps", "BatchFirst", "NoBias", "Causal")
	p := transformerParts{dim, heads, setting(given, "FeedForward", 2048), given}
	checkSizes(op, dim, heads, p.hidden)
	return p
}

func (p transformerParts) attention(more ...string) *MultiheadAttention {
	return NewMultiheadAttention(p.dim, p.heads, p.opts.only(append(more, "BatchFirst", "DropoutRate", "NoBias")...)...)
}

func (p transformerParts) linear(in, out int) *Linear {
	return NewLinear(in, out, p.opts.only("NoBias")...)
}

func (p transformerParts) norm() *LayerNorm {
	return NewLayerNorm(p.dim, p.opts.only("Eps", "NoBias")...)
}

func (p transformerParts) dropout() *Dropout { return NewDropout(setting(p.opts, "DropoutRate", 0.0)) }
