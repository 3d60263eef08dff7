package simplify

import "github.com/tinyrepl/tinyrepl/compiler/graph"

// Stream returns nodes with the values of the outputs, in which attention and its gradients store no scores, wherever a device takes them so.
// See [graph.Node.InStreams]. A stream rounds its own results, so no kernel has to do that after it:
//
//	Cast(Reshape(Attend(Cast(q), Cast(k), Cast(v))))   becomes   Reshape(Streamed(Stream(q, k, v)))     for halves
func Stream(outputs []*graph.Node, takes func(graph.Attention) bool) []*graph.Node {
	return mapGraph(outputs, func(n *graph.Node) *graph.Node {
		switch n.Op {
		case graph.Attend, graph.AttendGrad:
			if takes(n.Attention()) {
				if streamed := n.InStreams(); streamed != nil {
					return streamed
				}
			}
		case graph.Cast:
			if wide := n.Src[0].UnderViews(); wide.Op == graph.Cast && wide.Src[0].Op == graph.Streamed && wide.Src[0].DType == n.DType && wide.DType == graph.Float32 {
				return n.Src[0].Narrowed(n.DType)
			}
		}
		return n
	})
}
