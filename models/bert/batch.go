package bert

import (
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A batch has the tokens of some texts one after another, so that only attention, which needs them in rows, meets any padding.
type batch struct {
	ids, positions *tensor.Tensor // (tokens)
	mask           *tensor.Tensor // (texts, longest): false at padding

	// These are nil if there is no padding.
	tokens *tensor.Tensor // (texts, longest): the number of each token, or at padding that of its text's first
	places *tensor.Tensor // (tokens): where each is in the rows
}

// newBatch takes the ids of some texts. An empty one is alone, and gets one token of padding.
func newBatch(texts [][]int, device string) batch {
	length := 1
	for _, text := range texts {
		length = max(length, len(text))
	}
	var ids, positions, places []int
	tokens, mask := make([]int, len(texts)*length), make([]bool, len(texts)*length)
	for row, text := range texts {
		for i := range length {
			if at := row*length + i; i < len(text) {
				tokens[at], mask[at] = len(ids), true
				ids, positions, places = append(ids, text[i]), append(positions, i), append(places, at)
			} else {
				tokens[at] = tokens[row*length]
			}
		}
	}
	if ids == nil {
		ids, positions = []int{0}, []int{0}
	}
	b := batch{ids: tensor.New(ids).To(device), positions: tensor.New(positions).To(device), mask: tensor.New(mask, len(texts), length).To(device)}
	if len(ids) < len(tokens) {
		b.tokens, b.places = tensor.New(tokens, len(texts), length).To(device), tensor.New(places).To(device)
	}
	return b
}

func (b batch) pad(x *tensor.Tensor) *tensor.Tensor {
	if b.tokens == nil {
		return x.Unflatten(0, b.mask.Shape()...)
	}
	return x.Embedding(b.tokens)
}

func (b batch) unpad(x *tensor.Tensor) *tensor.Tensor {
	if x = x.Flatten(0, 1); b.places == nil {
		return x
	}
	return x.Embedding(b.places)
}

// states returns those of a batch, in rows.
func (e *Encoder) states(b batch) *tensor.Tensor {
	if nn.HasHooks(e) { // which see rows throughout
		return e.Encode(b.pad(b.ids.Unsqueeze(1)).Squeeze(2).Mul(b.mask), b.mask, nil)
	}
	return b.pad(e.encode(b.ids, tensor.ZerosLike(b.ids), b.positions, b.mask, b.pad, b.unpad))
}

// pooled returns a vector for each text of a batch.
func (e *Encoder) pooled(b batch, pooling string, normalize bool) (vectors *tensor.Tensor) {
	tensor.NoGrad(func() {
		if vectors = poolings[pooling](e.states(b), b.mask.Unsqueeze(2)); normalize {
			vectors = vectors.Normalize(2, 1)
		}
	})
	return vectors
}
