package simplify

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// scanBlock is the most elements that one thread of a GPU scans.
const scanBlock = 64

// Adapt returns nodes with the values of the outputs, in forms that suit their devices. It panics if a device lacks a type. On a GPU:
//
//	Pad(Cast(half))            becomes   Cast(Pad(half))
//	Scan of 4,096 elements     becomes   64 scans of 64, each combined with a scan of their totals
func Adapt(outputs []*graph.Node, target func(device string) ir.Target) []*graph.Node {
	return mapGraph(outputs, func(n *graph.Node) *graph.Node {
		switch t := target(n.Device); {
		case n.DType == graph.Float64 && t.NoFloat64:
			panic(graph.Errorf("Realize", "the device %s has no float64; cast to float32 before moving a tensor there", n.Device))
		case n.Op == graph.Pad && n.Bits == 0 && n.DType == graph.Float32 && t.Threads > 0 && n.Src[0].Op == graph.Cast && n.Src[0].Src[0].DType.IsSmallFloat():
			// Pad before widening, so that a convolution of halves can go to a matrix unit.
			padded := n.With(n.Src[0].Src[0])
			padded.DType = padded.Src[0].DType
			return padded.Cast(n.DType).Sized(n.Sizes())
		case n.Op == graph.Scan && t.Threads > 0:
			return scanInBlocks(n.Src[0], n.Fn, n.Ints[0])
		}
		return n
	})
}

// scanInBlocks scans blocks side by side, and then combines each with the scan of the totals of those before it.
func scanInBlocks(x *graph.Node, fn graph.Op, axis int) *graph.Node {
	shape, at := x.Sizes(), size.Of(axis)
	// with returns an op whose shape is that of x with other sizes in place of the axis.
	with := func(op graph.Op, lengths, ints []size.Size, src ...*graph.Node) *graph.Node {
		n := &graph.Node{Op: op, DType: x.DType, Device: x.Device, Src: src}
		switch op {
		case graph.Scan:
			n.Fn = fn
		case graph.Pad:
			n.Bits = fn.Identity(x.DType)
		}
		return n.Sized(slices.Concat(shape[:axis], lengths, shape[axis+1:]), ints...)
	}
	list, length, one := func(s ...size.Size) []size.Size { return s }, shape[axis], size.Of(1)
	if length.Typical() <= scanBlock || length.CeilDiv(scanBlock).Least() < 2 && length.Typical() <= 4*scanBlock {
		return with(graph.Scan, list(length), list(at), x)
	}
	blocks := length.CeilDiv(scanBlock)
	square, whole := list(blocks, size.Of(scanBlock)), list(blocks.Times(scanBlock))
	within := with(graph.Scan, square, list(at.Plus(1)), with(graph.Reshape, square, nil, with(graph.Pad, whole, list(at, size.Of(0)), x)))
	totals := scanInBlocks(with(graph.Slice, list(blocks, one), list(at.Plus(1), size.Of(scanBlock-1), one), within), fn, axis)
	before := with(graph.Expand, square, nil, with(graph.Pad, list(blocks, one), list(at, one), totals))
	return with(graph.Pad, list(length), list(at, size.Of(0)), with(graph.Reshape, whole, nil, with(fn, square, nil, before, within)))
}
