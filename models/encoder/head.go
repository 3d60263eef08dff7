package encoder

import (
	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Head turns states into logits: Output(Dropout(Norm(Activation(Dense(InputDropout(x)))))). A part that is nil is left out.
type Head struct {
	Names blocks.Names

	// Pool makes one state of each row of (batch, time, width). If it is nil, each token gets logits of its own.
	Pool func(states *tensor.Tensor, b Batch) *tensor.Tensor

	InputDropout, Dense, Activation, Norm, Dropout, Output nn.Layer
}

// Forward maps states (..., width), pooled already, to logits, which are Float32 even if the states are halves.
func (h *Head) Forward(x *tensor.Tensor) *tensor.Tensor {
	x = loading.Trainable(x, h)
	for _, l := range []nn.Layer{h.InputDropout, h.Dense, h.Activation, h.Norm, h.Dropout, h.Output} {
		if l != nil {
			x = l.Forward(x)
		}
	}
	return loading.Widened(x)
}

// First pools by taking the state of the first token, such as [CLS].
func First(states *tensor.Tensor, _ Batch) *tensor.Tensor { return states.Narrow(1, 0, 1).Squeeze(1) }

// Mean pools by the mean of the states that are not padding.
func Mean(states *tensor.Tensor, b Batch) *tensor.Tensor {
	present := b.Present().Unsqueeze(2)
	return tensor.Where(present, loading.Widened(states), 0).Sum(1).Div(present.Sum(1)).Cast(states.DType())
}
