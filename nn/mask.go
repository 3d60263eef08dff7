package nn

import (
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// AttnMask hides keys from queries in a transformer's self-attention. It is (queries, keys) or (batch·heads, queries, keys).
// As in PyTorch's layers, and unlike in tensor.Mask, true means "hidden". Floats are added to the scores, and nil is no mask.
func AttnMask(mask *tensor.Tensor) Option { return Option{name: "AttnMask", value: mask} }

// KeyPaddingMask hides padding from a transformer's self-attention. It is (batch, keys), and otherwise as an [AttnMask].
// For sequences of some lengths, it is lengths.SequenceMask(keys).Not().
func KeyPaddingMask(mask *tensor.Tensor) Option { return Option{name: "KeyPaddingMask", value: mask} }

// MemoryMask is an [AttnMask] for a decoder's attention to the encoder's output.
func MemoryMask(mask *tensor.Tensor) Option { return Option{name: "MemoryMask", value: mask} }

// MemoryKeyPaddingMask is a [KeyPaddingMask] for a decoder's attention to the encoder's output.
func MemoryKeyPaddingMask(mask *tensor.Tensor) Option {
	return Option{name: "MemoryKeyPaddingMask", value: mask}
}

func (l *MultiheadAttention) toItself(op string, x *tensor.Tensor, given options) *tensor.Tensor {
	mask := l.scoresOf(op, x, x).mask(given, "AttnMask", "KeyPaddingMask")
	return l.Attend(x, x, x, append(given.forOp(), tensor.Mask(mask))...)
}

func (l *MultiheadAttention) toMemory(op string, x, memory *tensor.Tensor, given options) *tensor.Tensor {
	mask := l.scoresOf(op, x, memory).mask(given, "MemoryMask", "MemoryKeyPaddingMask")
	return l.Attend(x, memory, memory, tensor.Mask(mask))
}

// scores is the shape of the scores of attention, against which masks are checked.
type scores struct {
	op                          string
	batch, heads, queries, keys int
}

func (l *MultiheadAttention) scoresOf(op string, query, key *tensor.Tensor) scores {
	time, batch := 0, 1
	if l.opts.has("BatchFirst") {
		time, batch = 1, 0
	}
	switch {
	case query.Rank() != 3:
		panic(tensor.Errorf(op, "needs a batch of sequences, with three axes, not %s", shapeOf(query)))
	case key.Rank() != 3 || key.Dim(batch) != query.Dim(batch):
		panic(tensor.Errorf(op, "a memory of shape %s does not have the batch, on axis %d, of an input of shape %s", shapeOf(key), batch, shapeOf(query)))
	}
	return scores{op, query.Dim(batch), l.heads, query.Dim(time), key.Dim(time)}
}

// mask joins the masks of two options into one for tensor.Mask, which is nil if neither is given.
func (s scores) mask(given options, pairsName, paddingName string) *tensor.Tensor {
	pairs := s.checked(given, pairsName, tensor.Shape{s.queries, s.keys}, tensor.Shape{s.batch * s.heads, s.queries, s.keys})
	if pairs != nil && pairs.Rank() == 3 {
		pairs = pairs.Reshape(s.batch, s.heads, s.queries, s.keys)
	}
	padding := s.checked(given, paddingName, tensor.Shape{s.batch, s.keys})
	if padding != nil {
		padding = padding.Reshape(s.batch, 1, 1, s.keys)
	}
	mask := union(pairs, padding)
	if mask != nil && mask.DType() == tensor.Bool {
		return mask.Not()
	}
	return mask
}

// checked returns the mask of an option, if it has one of the shapes, or nil if there is none.
func (s scores) checked(given options, name string, shapes ...tensor.Shape) *tensor.Tensor {
	mask := setting[*tensor.Tensor](given, name, nil)
	switch {
	case mask == nil:
	case mask.DType() != tensor.Bool && !mask.DType().IsFloat():
		panic(tensor.Errorf(s.op, "the %s needs bools or floats, not %v", name, mask.DType()))
	case !slices.ContainsFunc(shapes, func(shape tensor.Shape) bool { return slices.Equal(shape, shapeOf(mask)) }):
		panic(tensor.Errorf(s.op, "the %s is %s, but a batch of %d with %d queries and %d keys needs a shape in %v",
			name, shapeOf(mask), s.batch, s.queries, s.keys, shapes))
	}
	return mask
}

// union returns the mask that hides what either does. Each is nil, Bools that are true where hidden, or floats.
func union(a, b *tensor.Tensor) *tensor.Tensor {
	switch {
	case a == nil:
		return b
	case b == nil:
		return a
	case a.DType() == tensor.Bool && b.DType() == tensor.Bool:
		return a.Or(b)
	case a.DType() == tensor.Bool:
		return tensor.Where(a, math.Inf(-1), b)
	case b.DType() == tensor.Bool:
		return tensor.Where(b, math.Inf(-1), a)
	}
	return a.Add(b)
}
