package tensor

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// SequenceMask turns the lengths of sequences that are padded to size into Bools with one more axis, which are true
// at the positions in use. A length that is negative or above size is an error when the result is computed.
func (t *Tensor) SequenceMask(size int) *Tensor {
	const op = "SequenceMask"
	x := t.node(op)
	only(op, x.DType, x.DType.IsInt(), "lengths that are integers")
	shape := checkShape(op, append(slices.Clone(x.Shape), size))
	lengths := within(indicesFor(op, x, x).Cast(graph.Int64), 0, size+1, func(length int64) *Error {
		return graph.Errorf(op, "a length must be from 0 to the padded size of %d, not %d", size, length)
	})
	lengths = unsqueeze(lengths, len(x.Shape)).Expand(shape)
	return wrap(positions(lengths, len(x.Shape), graph.Int64).Less(lengths))
}
