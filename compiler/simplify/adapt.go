package simplify

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// scanBlock is the most elements that one thread of a GPU scans.
const scanBlock = 64

// Adapt returns nodes with the values of the outputs, in forms that suit their devices. It panics if a device lacks a type.
func Adapt(outputs []*graph.Node, target func(device string) ir.Target) []*graph.Node {
	return mapGraph(outputs, func(n *graph.Node) *graph.Node {
		switch t := target(n.Device); {
		case n.DType == graph.Float64 && t.NoFloat64:
			panic(graph.Errorf("Realize", "the device %s has no float64; cast to float32 before moving a tensor there", n.Device))
		case n.Op == graph.Pad && n.Bits == 0 && n.DType == graph.Float32 && t.Threads > 0 && n.Src[0].Op == graph.Cast && n.Src[0].Src[0].DType.IsSmallFloat():
			// Pad before widening, so that a convolution of halves can go to a matrix unit.
			half, axis, before := n.Src[0].Src[0], n.Ints[0], n.Ints[1]
			return half.Pad(axis, before, n.Shape[axis]-before-half.Shape[axis], 0).Cast(n.DType)
		case n.Op == graph.Scan && t.Threads > 0:
			return scanInBlocks(n.Src[0], n.Fn, n.Ints[0])
		}
		return n
	})
}

// scanInBlocks scans blocks side by side, and then combines each with the scan of the totals of those before it.
func scanInBlocks(x *graph.Node, fn graph.Op, axis int) *graph.Node {
	size, identity := x.Shape[axis], fn.Identity(x.DType)
	if size <= scanBlock {
		return x.Scan(fn, axis)
	}
	blocks := (size + scanBlock - 1) / scanBlock
	padded := x.Pad(axis, 0, blocks*scanBlock-size, identity)
	within := padded.Reshape(slices.Insert(graph.Resized(x.Shape, axis, scanBlock), axis, blocks)).Scan(fn, axis+1)
	before := scanInBlocks(within.Slice(axis+1, scanBlock-1, 1, 1), fn, axis).Pad(axis, 1, -1, identity)
	return before.Expand(within.Shape).Binary(fn, within).Reshape(padded.Shape).Slice(axis, 0, size, 1)
}
