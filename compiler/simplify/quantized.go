package simplify

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// maxIntegerRows is the most rows that a GPU multiplies by quantised weights in integers. For more, it pays to widen the weights.
const maxIntegerRows = 32

// quantizedProduct returns the best way that a target has to do a QuantizedProduct: in integers, on a matrix unit, or by its definition.
func quantizedProduct(n *graph.Node, target ir.Target) *graph.Node {
	matrix, onGPU := n.Src[1], target.Threads > 0
	if onGPU && n.Size() > maxIntegerRows*matrix.Shape[0] {
		// Float16 will not do, since activations and weights may both be beyond its range.
		if n.DType == graph.Float32 && slices.ContainsFunc(target.MatrixUnits, func(u *ir.MatrixUnit) bool { return u.Input == ir.BFloat16 }) {
			return n.InBFloat16()
		}
		return n.Decompose()
	}
	// A GPU's group keeps at least one row of blocks in shared memory, beside a total for each thread.
	if target.Dots != ir.NoDots && (!onGPU || graph.Count(matrix.Shape[1:])+4*target.Threads <= target.SharedBytes) {
		if product := n.InIntegers(target.Dots == ir.SignedDots, onGPU); product != nil {
			return product
		}
	}
	return n.Decompose()
}
