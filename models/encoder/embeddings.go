package encoder

import (
	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Embeddings are Dropout(Norm(Projection(word + segment + position))). Words, Norm and Dropout are needed, and the others may be nil.
type Embeddings struct {
	Names blocks.Names
	Hooks nn.Hooks

	Words      *nn.Embedding `state:"word_embeddings"`
	Positions  *nn.Embedding `state:"position_embeddings"`
	Segments   *nn.Embedding `state:"token_type_embeddings"`
	Projection nn.Layer      `state:"embed_proj"`
	Norm       nn.Layer      `state:"LayerNorm"`
	Dropout    nn.Layer

	// Skipped is the id of padding in a model that counts positions as RoBERTa does: that token's position is its id,
	// and those of the other tokens follow on from there.
	Skipped *int
}

// Forward returns a vector for each token.
func (e *Embeddings) Forward(b Batch) *tensor.Tensor {
	return e.Hooks.Call(b.IDs, func(ids *tensor.Tensor) *tensor.Tensor {
		b.IDs = ids
		x := loading.Entering(e.Words.Forward(ids), loading.Activations(e.Words.Weight.Device(), e, e.Words, e.Norm))
		if e.Segments != nil && b.Segments != nil {
			x = x.Add(e.Segments.Forward(b.Segments))
		} else if e.Segments != nil {
			x = x.Add(e.Segments.Forward(tensor.ZerosLike(ids)))
		}
		if e.Positions != nil {
			x = x.Add(e.Positions.Forward(e.positions(b)))
		}
		if e.Projection != nil {
			x = e.Projection.Forward(x)
		}
		return e.Dropout.Forward(e.Norm.Forward(x))
	})
}

func (e *Embeddings) positions(b Batch) *tensor.Tensor {
	switch {
	case e.Skipped != nil:
		counted := b.Rows(b.IDs).Ne(*e.Skipped).Cast(tensor.Int32)
		return b.Packing.Unpad(counted.CumSum(1).Mul(counted).Add(*e.Skipped).Unsqueeze(2)).Squeeze(-1)
	case b.Packing != nil:
		return b.Packing.Positions
	}
	return tensor.Arange(b.Time()).To(b.IDs.Device())
}
