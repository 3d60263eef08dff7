// Package quant packs matrices into the quantised blocks of GGUF, and unpacks them. A product with
// an unpacked matrix reads the blocks, so the floats need not be stored.
//
// A packed matrix is Uint8 (rows, blocks, bytes of a block). That is how files hold it too, so its shape must tell its quantization.
// A stack of matrices has one more axis in front.
package quant

import (
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Block is how many values of a row [Pack] gives one scale.
const Block = 32

// quantizationOf returns the quantization of w, if it is a packed matrix.
func quantizationOf(w *tensor.Tensor) (q graph.Quantization, isPacked bool) {
	if w == nil || w.DType() != tensor.Uint8 || w.Rank() != 3 && w.Rank() != 4 {
		return 0, false
	}
	for q := range graph.Quantizations {
		if q.Bytes() == w.Dim(-1) {
			return q, true
		}
	}
	return 0, false
}

// IsPacked reports whether w is a packed matrix.
func IsPacked(w *tensor.Tensor) bool {
	_, isPacked := quantizationOf(w)
	return isPacked
}

// Shape returns the shape of [Unpack](w).
func Shape(w *tensor.Tensor) []int {
	if q, isPacked := quantizationOf(w); isPacked {
		return append(w.Shape()[:w.Rank()-2], w.Dim(-2)*q.Values())
	}
	return w.Shape()
}

// Unpack returns a packed matrix as Float32, and any other tensor as it is.
func Unpack(w *tensor.Tensor) *tensor.Tensor {
	q, isPacked := quantizationOf(w)
	switch {
	case !isPacked:
		return w
	case w.Rank() == 4:
		return Unpack(w.Flatten(0, 1)).Reshape(Shape(w)...)
	}
	return (*tensor.Tensor)(handle.New((*handle.Var)(w).Load().Dequantize(q)))
}

// Pack returns a matrix whose rows are whole blocks as Q8_0 or Q4_0, for 8 or 4 bits.
func Pack(w *tensor.Tensor, bits int) *tensor.Tensor {
	if w.Rank() == 3 {
		return Pack(w.Flatten(0, 1), bits).Unflatten(0, w.Dim(0), w.Dim(1))
	}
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
