// Package quant packs matrices into the quantised blocks of GGUF, and unpacks them, with tensor ops.
// So the unpacking fuses into a matrix product, and the floats need not be stored.
//
// A packed matrix is Uint8 (rows, blocks, bytes of a block). No two layouts have blocks of one size.
package quant

import (
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Block is how many values of a row [Pack] gives one scale.
const Block = 32

type layout struct {
	values int
	unpack func(b blocks) *tensor.Tensor
}

// layouts holds them by the bytes of a block.
var layouts = map[int]layout{
	18: {32, q40}, 20: {32, q41}, 22: {32, q50}, 24: {32, q51}, 34: {32, q80},
	84: {256, q2K}, 110: {256, q3K}, 144: {256, q4K}, 176: {256, q5K}, 210: {256, q6K},
}

// IsPacked reports whether w is a packed matrix.
func IsPacked(w *tensor.Tensor) bool {
	return w != nil && w.DType() == tensor.Uint8 && w.Rank() == 3 && layouts[w.Dim(2)].values > 0
}

// Shape returns the shape of [Unpack](w).
func Shape(w *tensor.Tensor) []int {
	if !IsPacked(w) {
		return w.Shape()
	}
	return []int{w.Dim(0), w.Dim(1) * layouts[w.Dim(2)].values}
}

// Unpack returns a packed matrix as Float32, and any other tensor as it is.
func Unpack(w *tensor.Tensor) *tensor.Tensor {
	if !IsPacked(w) {
		return w
	}
	unpack := func() *handle.Var { return (*handle.Var)(layouts[w.Dim(2)].unpack(blocks{w}).Reshape(Shape(w)...)) }
	return (*tensor.Tensor)(handle.Memoize(graph.KeyOf("Unpack"), unpack, (*handle.Var)(w)))
}

// Pack returns a matrix whose rows are whole blocks as Q8_0 or Q4_0, for 8 or 4 bits.
func Pack(w *tensor.Tensor, bits int) *tensor.Tensor {
	x := w.Cast(tensor.Float32).Unflatten(1, w.Dim(1)/Block, Block)
	var scale, codes *tensor.Tensor
	scaled := func() *tensor.Tensor { return x.Mul(tensor.Where(scale.Eq(0), 0, scale.Reciprocal())) }
	switch bits {
	case 8:
		scale = x.Abs().MaxKeep(2).Div(127)
		codes = scaled().Round().Cast(tensor.Int8).Bitcast(tensor.Uint8)
	case 4: // the value of the greatest magnitude becomes -8, which has no opposite
		high, low := x.MaxKeep(2), x.MinKeep(2)
		scale = tensor.Where(high.Gt(low.Neg()), high, low).Div(-8)
		halves := scaled().Add(8.5).Minimum(15).Cast(tensor.Uint8).Chunk(2, 2)
		codes = halves[0].Or(halves[1].Shl(4))
	default:
		panic(graph.Errorf("Quantize", "needs 8 or 4 bits, not %d", bits))
	}
	return tensor.Cat(2, scale.Cast(tensor.Float16).Bitcast(tensor.Uint8), codes)
}
