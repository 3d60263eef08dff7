package nn

import (
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/quant"
	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Linear is an affine map of the last axis. Weight is (out, in) or packed by [Quantize], and Bias is (out) or nil.
type Linear struct {
	Weight, Bias *tensor.Tensor

	down      *Linear `state:"lora_A"` // see AddLoRA
	up        *Linear `state:"lora_B"`
	loraScale float64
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
func (l *Linear) Forward(x *tensor.Tensor) *tensor.Tensor {
	y := x.Linear(quant.Unpack(l.Weight), l.Bias)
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
		panic(graph.Errorf("AddLoRA", "a layer has an adapter already; MergeLoRA first"))
	}
	Freeze(model)
	for _, l := range walk.All[Linear](model) {
		if slices.Contains(layers, l) {
			l.down, l.up = NewLinear(quant.Shape(l.Weight)[1], rank, NoBias()), &Linear{Weight: constant(0, l.Weight.Dim(0), rank)}
			l.loraScale = alpha / float64(rank)
			To([]*Linear{l.down, l.up}, l.Weight.Device())
		}
		Unfreeze([]*Linear{l.down, l.up})
	}
	handle.DropCaptures()
}

// linearsNamed returns the layers whose name ends in one of the names, or all if there are none.
func linearsNamed(model any, names []string) (layers []*Linear) {
	all := walk.Find[Linear](model)
	if len(all) == 0 {
		panic(graph.Errorf("AddLoRA", "the model has no Linear layer"))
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
			panic(graph.Errorf("AddLoRA", "no Linear layer is named %q; the first is %q", name, all[0].Name))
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
			merged = merged.Detach().SetRequiresGrad(true).SetRequiresGrad(varOf(l.Weight).IsLeaf()) // so that Unfreeze knows it
			*l = Linear{Weight: merged, Bias: l.Bias}
		}
	}
	handle.DropCaptures()
}

// An Embedding is a table of vectors. Weight is (count, dim), or packed by [Quantize].
type Embedding struct {
	Weight *tensor.Tensor
	opts   options
}

// NewEmbedding returns a table of count standard normal vectors. It takes PaddingIndex.
func NewEmbedding(count, dim int, opts ...Option) *Embedding {
	checkSizes("NewEmbedding", count, dim)
	l := &Embedding{Weight: tensor.Randn(count, dim), opts: accept("NewEmbedding", opts, "PaddingIndex")}
	if len(opts) > 0 {
		row := setting(l.opts, "PaddingIndex", 0)
		if row < 0 || row >= count {
			panic(graph.Errorf("NewEmbedding", "the padding index %d is not one of %d rows", row, count))
		}
		l.Weight = tensor.Where(tensor.Arange(count).Reshape(count, 1).Eq(row), 0, l.Weight)
	}
	l.Weight.SetRequiresGrad(true)
	return l
}

// Forward looks up integers of any shape, and returns that shape with dim added.
// One that is negative or too large is an error when the result is computed.
func (l *Embedding) Forward(x *tensor.Tensor) *tensor.Tensor {
	index, table := varOf(x).Load(), varOf(l.Weight).Load()
	if !index.DType.IsInt() || index.Device != table.Device || len(quant.Shape(l.Weight)) != 2 {
		panic(graph.Errorf("Embedding", "needs integers on the device of a matrix, not %v on %s for %s on %s", x.DType(), x.Device(), shapeOf(l.Weight), table.Device))
	}
	count, dim := table.Shape[0], quant.Shape(l.Weight)[1]
	rows := index.Cast(graph.Int64).Reshape([]int{index.Size(), 1})
	outside := rows.Less(rows.Like(0)).Binary(graph.Or, rows.Like(float64(count-1)).Less(rows))
	rows = rows.Assert(outside, rows, func(row int64) *graph.Error {
		return graph.Errorf("Embedding", "index %d is out of range for %d rows", row, count)
	})
	picked := graph.Resized(table.Shape, 0, index.Size())
	y := quant.Unpack(wrap(table.Gather(0, rows.Reshape(append([]int{index.Size()}, slices.Repeat([]int{1}, len(picked)-1)...)).Expand(picked))))
	if row := setting(l.opts, "PaddingIndex", -1); row >= 0 {
		y = tensor.Where(wrap(rows).Eq(row), y.Detach(), y)
	}
	return y.Reshape(append(x.Shape(), dim)...)
}
