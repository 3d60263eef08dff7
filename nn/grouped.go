package nn

import (
	"github.com/tinyrepl/tinyrepl/internal/quant"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A GroupedLinear is several linear maps without bias, of which each group of inputs takes one, as in a mixture of experts.
type GroupedLinear struct {
	// Weight is (maps, out, in), or packed by [Quantize]. In a state dict it has the name of the layer.
	Weight *tensor.Tensor `state:""`
}

// Forward maps x, (groups, rows, in), to (groups, rows, out), by the map that which, (groups), gives for each group.
// It reads no other map's weights.
func (l *GroupedLinear) Forward(x, which *tensor.Tensor) *tensor.Tensor {
	if len(quant.Shape(l.Weight)) != 3 || x.Rank() != 3 || which.Rank() != 1 || which.Dim(0) != x.Dim(0) {
		panic(tensor.Errorf("GroupedLinear", "needs weights of (maps, out, in), an input of (groups, rows, in) and a map for each group, not %s, %s and %s",
			shapeOf(l.Weight), shapeOf(x), shapeOf(which)))
	}
	// A product with one matrix is faster than its share of a batched one, unless it is of floats and one row. But each is a kernel to plan.
	const mostProducts = 64
	if x.Dim(0) > mostProducts && quant.RoundsOnCPU(l.Weight) { // a batched product would not, and so give other values
		return quant.EachLinear(x, l.Weight, which)
	}
	if groups := x.Dim(0); groups == 0 || groups > mostProducts || x.Dim(1) == 1 && !quant.IsPacked(l.Weight) {
		return x.MatMul(quant.Unpack(l.Weight.Embedding(which)).Transpose(1, 2))
	}
	products := make([]*tensor.Tensor, x.Dim(0))
	for i := range products {
		products[i] = x.Index(i).Linear(quant.Unpack(l.Weight.Embedding(which.Index(i))), nil)
	}
	return tensor.Stack(0, products...)
}
