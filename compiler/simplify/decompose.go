package simplify

import (
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// Decompose returns nodes with the values of the outputs, in which the only composite ops are those that the scheduler has
// nests for: contractions and the results of loops. A target that has a better way to do an op takes that here.
//
//	Conv(x, w)                    becomes   Reshape(Contract(Reshape(Window(Pad(x))), Reshape(w)))
//	QuantizedProduct(x, blocks)   becomes   IntegerProduct(blocks, x rounded to bytes, their scales)     with integer dot products
func Decompose(outputs []*graph.Node, target func(device string) ir.Target) []*graph.Node {
	return mapGraph(outputs, func(n *graph.Node) *graph.Node {
		if !n.Op.IsComposite() || n.Op == graph.Contract || n.Op == graph.Result {
			return n
		}
		if n.Op == graph.QuantizedProduct {
			return quantizedProduct(n, target(n.Device))
		}
		return n.Decompose()
	})
}
