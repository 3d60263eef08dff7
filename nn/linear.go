package nn

import (
	"github.com/tinyrepl/tinyrepl/internal/quant"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Linear is an affine map of the last axis. Weight is (out, in) or packed by [Quantize], and Bias is (out) or nil.
type Linear struct {
	Weight, Bias *tensor.Tensor

	parametrization parametrization `state:"parametrizations.weight"` // see WeightNorm and SpectralNorm

	down      *Linear `state:"lora_A"` // see AddLoRA
	up        *Linear `state:"lora_B"`
	loraScale float64
	hooks     Hooks
}

// NewLinear returns a Linear from in features to out. It takes NoBias.
func NewLinear(in, out int, opts ...Option) *Linear {
	checkSizes("NewLinear", in, out)
	l := &Linear{Weight: uniform(in, out, in)}
	if !accept("NewLinear", opts, "NoBias").has("NoBias") {
		l.Bias = uniform(in, out)
	}
	return l
}

// Forward maps (..., in) to (..., out).
func (l *Linear) Forward(x *tensor.Tensor) *tensor.Tensor { return l.hooks.Call(x, l.forward) }

func (l *Linear) forward(x *tensor.Tensor) *tensor.Tensor {
	y := x.Linear(quant.Unpack(l.slot().forward()), l.Bias)
	if l.down != nil {
		low := l.down.Forward(x.Cast(l.down.Weight.DType())).Mul(l.loraScale)
		y = y.Add(l.up.Forward(low).Cast(y.DType()))
	}
	return y
}

// An Embedding is a table of vectors. Weight is (count, dim), or packed by [Quantize].
type Embedding struct {
	Weight *tensor.Tensor
	opts   options
	hooks  Hooks
}

// NewEmbedding returns a table of count standard normal vectors. It takes PaddingIndex.
func NewEmbedding(count, dim int, opts ...Option) *Embedding {
	checkSizes("NewEmbedding", count, dim)
	l := &Embedding{Weight: tensor.Randn(count, dim), opts: accept("NewEmbedding", opts, "PaddingIndex")}
	if len(opts) > 0 {
		row := setting(l.opts, "PaddingIndex", 0)
		if row < 0 || row >= count {
			panic(tensor.Errorf("NewEmbedding", "the padding index %d is not one of %d rows", row, count))
		}
		l.Weight = tensor.Where(tensor.Arange(count).Reshape(count, 1).Eq(row), 0, l.Weight)
	}
	l.Weight.SetRequiresGrad(true)
	return l
}

// Forward looks up integers of any shape, and returns that shape with dim added.
// One that is negative or too large is an error when the result is computed.
func (l *Embedding) Forward(x *tensor.Tensor) *tensor.Tensor { return l.hooks.Call(x, l.forward) }

func (l *Embedding) forward(x *tensor.Tensor) *tensor.Tensor {
	if len(quant.Shape(l.Weight)) != 2 {
		panic(tensor.Errorf("Embedding", "needs a matrix, not weights of shape %s", shapeOf(l.Weight)))
	}
	rows := x.Reshape(x.Size())
	y := quant.Unpack(l.Weight.Embedding(rows))
	if row := setting(l.opts, "PaddingIndex", -1); row >= 0 {
		y = tensor.Where(rows.Cast(tensor.Int64).Unsqueeze(1).Eq(row), y.Detach(), y)
	}
	return y.Reshape(append(x.Shape(), y.Dim(1))...)
}
