package tensor

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
)

// A CPU takes long attention a block of queries at a time, as a loop. So it holds the scores of one block, not of all,
// and the gradient's loop computes them again. A causal block stops at the last key that it sees.
const (
	blockQueries  = 192 // whole register tiles, and whole vectors
	minBlockBytes = 64 << 20
)

func isLong(scores *graph.Node) bool {
	return scores.Shape[len(scores.Shape)-2] >= 4*blockQueries && scores.Bytes() >= minBlockBytes &&
		!graph.IsGroup(scores.Device) && device.TargetOf(scores.Device).Threads == 0 && !handle.Exporting()
}

// inBlocks returns what attend gives for all the queries, from what it gives for each block. The mask is as the user gave it, or nil.
func inBlocks(a graph.Attention, mask *graph.Node, attend func(graph.Attention, *graph.Node) *graph.Node) *graph.Node {
	queries := a.Query.Shape[len(a.Query.Shape)-2]
	count := (queries + blockQueries - 1) / blockQueries
	spare := count*blockQueries - queries

	// The first block is filled up with copies of the first query, which see no key that it does not.
	order := graph.NewIota(graph.Int64, count*blockQueries, a.Query.Device)
	order = order.Sub(graph.NewScalar(graph.Int64, order.Shape, order.Device, uint64(spare))).Binary(graph.Max, order.Like(0))
	blocks := func(x *graph.Node) *Tensor {
		axis := len(x.Shape) - 2
		x = x.Gather(axis, unsqueeze(order, 1).Expand(graph.Resized(x.Shape, axis, order.Size())))
		return wrap(x.Reshape(spliced(x.Shape, axis, axis+1, count, blockQueries)).MoveAxis(axis, 0))
	}
	ends := order.Reshape([]int{count, blockQueries}).Slice(1, blockQueries-1, 1, 1).Reshape([]int{count})
	if ends = ends.Add(ends.Like(1)); a.Length != nil {
		ends = ends.Add(a.Length.Cast(graph.Int64).Expand(ends.Shape)).Sub(graph.NewScalar(graph.Int64, ends.Shape, ends.Device, uint64(queries)))
	}
	sequences := []*Tensor{blocks(a.Query), wrap(ends.Cast(graph.IndexType(max(queries, a.Key.Shape[len(a.Key.Shape)-2]))))}
	if mask != nil && withRank(mask, 2).Shape[max(len(mask.Shape), 2)-2] > 1 {
		sequences = append(sequences, blocks(mask))
	}
	_, stacked := Scan(func(_, elements []*Tensor) (_, outputs []*Tensor) {
		own, ownMask, parts := a, mask, nodes("Scan", elements)
		if own.Query = parts[0]; a.Causal {
			own.Length = parts[1]
		}
		if len(parts) > 2 {
			ownMask = parts[2]
		}
		return nil, []*Tensor{wrap(attend(own, ownMask))}
	}, nil, sequences, Pure())

	y := stacked[0].node("Scan")
	axis := len(y.Shape) - 3
	y = y.MoveAxis(0, axis)
	return y.Reshape(slices.Concat(y.Shape[:axis], []int{order.Size()}, y.Shape[axis+2:])).Resize(axis, -spare, queries)
}
