package schedule

import (
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/nest"
)

// call adds the nest that stands for a Host node. Its operands are the sources that are not empty, since the others have no buffer.
func (s *scheduler) call(n *graph.Node, b *nest.Buffer) {
	var sources []*nest.Value
	for _, src := range n.Src {
		if src.Size() > 0 {
			sources = append(sources, s.first(s.buffers[src]))
		}
	}
	s.Nests = append(s.Nests, &nest.Nest{Kind: nest.Call, Stores: []nest.Store{{Place: s.first(b), Value: s.Compute(graph.Host, b.DType, sources...)}}})
}
