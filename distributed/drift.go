package distributed

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/accel/ranks"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
)

const probeSize = 32 // the most weights of a bucket that are compared

// compareWeights returns a node that fails unless a few weights of each bucket's largest parameter are rank 0's.
// The exchange needs no gradient, so it is over before the backward pass and delays no bucket.
func (w *World) compareWeights(x *handle.Exchange, buckets []*bucket) *graph.Node {
	var probes, limits []*graph.Node
	text := "AverageGradients"
	for _, b := range buckets {
		n := slices.MaxFunc(b.params, func(p, q *handle.Var) int { return p.Peek().Size() - q.Peek().Size() }).Load().Detach()
		if text += b.text; n.Size() > 0 {
			own := probe(n).To(buckets[0].device).Cast(graph.Float32)
			probes, limits = append(probes, own), append(limits, allowance(own, n.DType))
		}
	}
	if probes == nil {
		return graph.NewConst(graph.Int32, nil, buckets[0].device, 0)
	}
	own := graph.Join(0, probes...)
	gap := x.Add(w.op(ranks.Broadcast, own, text), own, own.Shape).Sub(own).Unary(graph.Abs)
	return gap.Assert(graph.Join(0, limits...).Less(gap), gap.Like(0), func(int64) *graph.Error {
		return graph.Errorf("AverageGradients", "the weights of rank %d are no longer those of rank 0; call Broadcast on the model and its optimizer "+
			"before training, and give all ranks the same optimizer, kind of device and TINY_BEAM", w.Rank())
	})
}

// probe returns a vector of up to probeSize elements of n, evenly spaced.
func probe(n *graph.Node) *graph.Node {
	left := probeSize
	for axis, size := range n.Shape {
		count := min(size, left)
		n, left = n.Slice(axis, 0, count, size/count), left/count
	}
	return n.Reshape([]int{n.Size()})
}

// allowance returns how far apart unlike devices may round weights of a type: a part of the largest.
func allowance(weights *graph.Node, of graph.DType) *graph.Node {
	part := 0x1p-10
	if of < graph.Float32 {
		part = 0x1p-5
	}
	largest := weights.Unary(graph.Abs).Reduce(graph.Max, []int{0})
	return largest.Mul(largest.Like(part)).Add(largest.Like(1e-6)).Expand(weights.Shape)
}
