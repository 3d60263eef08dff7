package encoder

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Batch has the tokens of some sequences, in padded rows or packed. It may be an argument of a jitted function.
type Batch struct {
	IDs      *tensor.Tensor  // (batch, time), or with a Packing (tokens)
	Segments *tensor.Tensor  // like IDs: which text of a pair a token is in; nil is the first throughout
	Mask     *tensor.Tensor  // (batch, time): false or 0 at padding; nil if there is none
	Packing  *blocks.Packing // nil for rows
}

// Pack returns a batch whose sequences lie one after another, so that little time goes to padding.
// segments may be nil. It panics if there is no sequence, or an empty one.
func Pack(ids, segments [][]int, device string) Batch {
	lengths := make([]int, len(ids))
	for i, sequence := range ids {
		lengths[i] = len(sequence)
	}
	b := Batch{Packing: blocks.NewPacking(lengths, device)}
	b.IDs, b.Mask = tensor.New(slices.Concat(ids...)).To(device), b.Packing.Mask
	if segments != nil {
		b.Segments = tensor.New(slices.Concat(segments...)).To(device)
	}
	return b
}

// Padded returns the batch in rows. Those of a packed batch are filled with zeros.
func (b Batch) Padded() Batch {
	if b.Packing == nil {
		return b
	}
	padded := Batch{IDs: b.Rows(b.IDs).Mul(b.Mask), Mask: b.Mask}
	if b.Segments != nil {
		padded.Segments = b.Rows(b.Segments).Mul(b.Mask)
	}
	return padded
}

// Rows puts a number for each token, such as its id, in rows of (batch, time).
func (b Batch) Rows(x *tensor.Tensor) *tensor.Tensor {
	return b.Packing.Pad(x.Unsqueeze(-1)).Squeeze(-1)
}

// Time returns the length of the longest sequence, with any padding.
func (b Batch) Time() int {
	if b.Packing != nil {
		return b.Packing.Mask.Dim(1)
	}
	return b.IDs.Dim(1)
}

// Present returns a Bool of (batch, time) that is false at padding.
func (b Batch) Present() *tensor.Tensor {
	if b.Mask == nil {
		return tensor.OnesLike(b.Rows(b.IDs)).Cast(tensor.Bool)
	}
	return b.Mask.Cast(tensor.Bool)
}

// Pass returns what the layers need to know of the batch. It panics if a sequence is longer than the context.
func (b Batch) Pass(context int) blocks.Pass {
	rows := b.IDs
	if b.Packing != nil {
		rows = b.Packing.Mask
	}
	loading.CheckIDs(rows, context)
	return blocks.Pass{Mask: b.Mask, Packing: b.Packing}
}
