package nn

import (
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/quant"
	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/jit"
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

// AddLoRA freezes model, and gives its Linear layers a trainable update of low rank that is scaled
// by alpha/rank and starts at zero. With names, it adapts only the layers whose dotted name ends in one
// of them, such as "q_proj". A layer's new weights are Float32, and are named lora_A.weight and lora_B.weight.
func AddLoRA(model any, rank int, alpha float64, names ...string) {
	checkSizes("AddLoRA", rank)
	layers := linearsNamed(model, names)
	if slices.ContainsFunc(layers, func(l *Linear) bool { return l.down != nil }) {
		panic(tensor.Errorf("AddLoRA", "a layer has an adapter already; MergeLoRA first"))
	}
	checkNotParametrized("AddLoRA", layers)
	Freeze(model)
	for _, l := range walk.All[Linear](model) {
		if slices.Contains(layers, l) {
			l.down, l.up = NewLinear(quant.Shape(l.Weight)[1], rank, NoBias()), &Linear{Weight: constant(0, l.Weight.Dim(0), rank)}
			l.loraScale = alpha / float64(rank)
			To([]*Linear{l.down, l.up}, l.Weight.Device())
		}
		Unfreeze([]*Linear{l.down, l.up})
	}
	jit.Reset()
}

// linearsNamed returns the layers whose name ends in one of the names, or all if there are none.
func linearsNamed(model any, names []string) (layers []*Linear) {
	all := walk.Find[Linear](model)
	if len(all) == 0 {
		panic(tensor.Errorf("AddLoRA", "the model has no Linear layer"))
	}
	if len(names) == 0 {
		return walk.All[Linear](model)
	}
	for _, name := range names {
		before := len(layers)
		for _, l := range all {
			if strings.HasSuffix("."+l.Name, "."+name) {
				layers = append(layers, l.Value)
			}
		}
		if len(layers) == before {
			panic(tensor.Errorf("AddLoRA", "no Linear layer is named %q; the first is %q", name, all[0].Name))
		}
	}
	return layers
}

// MergeLoRA adds each adapter in model to the weight of its layer, and removes it.
// A weight that was tied to another becomes a tensor of its own, and a packed one Float32, so the model computes what it did.
func MergeLoRA(model any) {
	for _, l := range walk.All[Linear](model) {
		if l.down != nil {
			weight := quant.Unpack(l.Weight)
			merged := weight.Add(l.up.Weight.MatMul(l.down.Weight).Mul(l.loraScale)).Cast(weight.DType())
			merged = merged.Detach().SetRequiresGrad(true).SetRequiresGrad(isTrainable(l.Weight)) // so that Unfreeze knows it
			*l = Linear{Weight: merged, Bias: l.Bias, hooks: l.hooks}
		}
	}
	jit.Reset()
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
