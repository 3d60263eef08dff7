package quant

import (
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// RoundsOnCPU reports whether w is packed, and on a CPU that rounds the activations of a Linear with it to bytes.
func RoundsOnCPU(w *tensor.Tensor) bool {
	q, isPacked := quantizationOf(w)
	if !isPacked || graph.IsGroup(w.Device()) || w.Dim(-2)%q.StepBlocks() != 0 || handle.Exporting() {
		return false
	}
	target := device.TargetOf(w.Device())
	return target.Threads == 0 && target.Dots != ir.NoDots
}

// EachLinear multiplies each group of x, (groups, rows, in), by the one of some packed matrices that which, (groups), gives for it.
// That is one loop, whatever the number of groups.
func EachLinear(x, matrices, which *tensor.Tensor) *tensor.Tensor {
	checked := tensor.Arange(matrices.Dim(0)).To(which.Device()).Embedding(which) // since a loop's step can have no check
	_, products := tensor.Scan(func(_, group []*tensor.Tensor) (_, product []*tensor.Tensor) {
		all := (*handle.Var)(matrices).Load()
		matrix := all.Gather(0, (*handle.Var)(group[1]).Load().Expand(graph.Resized(all.Shape, 0, 1))).Reshape(all.Shape[1:])
		return nil, []*tensor.Tensor{group[0].Linear(Unpack((*tensor.Tensor)(handle.New(matrix))), nil)}
	}, nil, []*tensor.Tensor{x, checked}, tensor.Pure())
	return products[0]
}
