package simplify

import "github.com/tinyrepl/tinyrepl/compiler/graph"

// Decompose returns nodes with the values of the outputs, in which the only composite ops are those that the scheduler has
// nests for: contractions and the results of loops. A target that gets a better way to do an op keeps that op here.
//
//	Conv(x, w)   becomes   Reshape(Contract(Reshape(Window(Pad(x))), Reshape(w)))
func Decompose(outputs []*graph.Node) []*graph.Node {
	return mapGraph(outputs, func(n *graph.Node) *graph.Node {
		if !n.Op.IsComposite() || n.Op == graph.Contract || n.Op == graph.Result {
			return n
		}
		return n.Decompose()
	})
}
