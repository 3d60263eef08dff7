package graph

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/size"
)

// RoundedRun is how many activations share a scale when they are rounded to bytes.
const RoundedRun = 32

// Codes says how a product takes the weights of a Quantization: a run of so many is a scale times codes less Zero, and perhaps plus an offset.
type Codes struct {
	Run, Zero int
	Offset    bool
}

// Codes returns those of q. If signed is not set, signed bytes are taken with their top bit flipped.
func (q Quantization) Codes(signed bool) Codes {
	if q == Q80 && signed {
		return Codes{Run: 32}
	}
	return [...]Codes{
		Q40: {32, 8, false}, Q41: {32, 0, true}, Q50: {32, 16, false}, Q51: {32, 0, true}, Q80: {32, 128, false},
		Q2K: {16, 0, true}, Q3K: {16, 4, false}, Q4K: {32, 0, true}, Q5K: {32, 0, true}, Q6K: {16, 32, false},
	}[q]
}

// StepBlocks is how many blocks a product in integers takes at a step. Two small ones make whole words.
func (q Quantization) StepBlocks() int {
	if q.Values() == RoundedRun {
		return 2
	}
	return 1
}

// InIntegers returns nearly the value of the QuantizedProduct n, or nil if its shape does not suit. Each run of activations is rounded to 255 levels.
//
// The sources of the IntegerProduct are the matrix, the Int8 levels as (rows, runs, 32), the scale of each run, and unless it is
// nothing, what the weights' Zero or Offset takes from each run of Codes: the Int32 sum of the levels times -Zero, or the sum of the activations.
//
// For a GPU the runs take two axes, (runs of a step, steps), so that threads which take neighbouring steps read neighbouring levels.
// And if two runs of Codes share a scale, each has a source of its own, so that one team of threads finds all that a run needs.
func (n *Node) InIntegers(signed, forGPU bool) *Node {
	x, matrix, q := n.Src[0], n.Src[1], Quantization(n.Ints[0])
	if slices.ContainsFunc(matrix.Sizes(), size.Size.IsOpen) || n.DType != Float32 || n.Size() == 0 || matrix.Size() == 0 || matrix.Shape[1]%q.StepBlocks() != 0 {
		return nil
	}
	rows, columns, codes := size.Product(x.Sizes()[:len(x.Shape)-1]), matrix.Shape[1]*q.Values(), q.Codes(signed)
	inRows := func(y *Node, rest ...int) *Node {
		return y.ReshapeTo(append([]size.Size{rows}, size.List(rest...)...)...)
	}
	runs := columns / RoundedRun
	x = inRows(x, runs, RoundedRun)
	peak := x.Unary(Abs).Reduce(Max, []int{2})
	scale := peak.Mul(peak.Like(1.0/math.MaxInt8)).Binary(Max, peak.Like(0x1p-126)) // the least that has a reciprocal
	levels := apply(Mul, x, scale.Like(1).Div(scale)).Unary(Round).Cast(Int8)
	src := []*Node{matrix, levels, scale}
	terms := []*Node{inRows(levels, runs, RoundedRun/codes.Run, codes.Run).Cast(Int32)}
	if forGPU && codes.Run < RoundedRun {
		whole := inRows(terms[0], runs, 1, RoundedRun)
		places, half := whole.positions(Int32, 3, whole.Sizes()), whole.Like(float64(codes.Run))
		terms = []*Node{whole.Masked(places.Binary(Less, half), 0), whole.Masked(half.Binary(LessEq, places), 0)}
	}
	for _, part := range terms {
		switch sums := part.Reduce(Add, []int{3}); {
		case codes.Offset:
			src = append(src, apply(Mul, sums.Cast(Float32), scale.unsqueeze(0)))
		case codes.Zero != 0:
			src = append(src, sums.Mul(sums.Like(float64(-codes.Zero))))
		}
	}
	if steps := matrix.Shape[1] / q.StepBlocks(); forGPU {
		for i, s := range src[1:] {
			src[1+i] = inRows(s, append([]int{steps, runs / steps}, s.Shape[2:]...)...).MoveAxis(1, 2)
		}
	}
	product := deriveWith(IntegerProduct, nil, Float32, []int{rows.Typical(), matrix.Shape[0]}, src...)
	return product.Sized([]size.Size{rows, matrix.Sizes()[0]}, size.Of(int(q))).ReshapeTo(n.Sizes()...)
}
