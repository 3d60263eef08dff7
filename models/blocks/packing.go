package blocks

import "github.com/tinyrepl/tinyrepl/tensor"

// A Packing says where sequences lie whose tokens come one after another. Only attention, which needs them in rows, then meets any padding.
// It may be an argument of a jitted function.
type Packing struct {
	Mask      *tensor.Tensor // (sequences, longest): false at padding
	Positions *tensor.Tensor // (tokens): the place of each in its sequence

	// These are nil if there is no padding.
	tokens *tensor.Tensor // (sequences, longest): the number of each token, or at padding that of its sequence's first
	places *tensor.Tensor // (tokens): where each is in the rows
}

// NewPacking returns the packing of sequences of these lengths. It panics if there is none, or if one is empty.
func NewPacking(lengths []int, device string) *Packing {
	shortest, longest := len(lengths), 0
	for _, length := range lengths {
		shortest, longest = min(shortest, length), max(longest, length)
	}
	if shortest < 1 {
		panic(tensor.Errorf("NewPacking", "needs sequences that are not empty, but their lengths are %v", lengths))
	}
	var positions, places []int
	tokens, mask := make([]int, len(lengths)*longest), make([]bool, len(lengths)*longest)
	for row, length := range lengths {
		for i := range longest {
			if at := row*longest + i; i < length {
				tokens[at], mask[at] = len(places), true
				positions, places = append(positions, i), append(places, at)
			} else {
				tokens[at] = tokens[row*longest]
			}
		}
	}
	p := &Packing{Mask: tensor.New(mask, len(lengths), longest).To(device), Positions: tensor.New(positions).To(device)}
	if len(places) < len(tokens) {
		p.tokens, p.places = tensor.New(tokens, len(lengths), longest).To(device), tensor.New(places).To(device)
	}
	return p
}

// Pad puts (tokens, width) in rows, (sequences, longest, width). Padding repeats a sequence's first token. A nil Packing returns x.
func (p *Packing) Pad(x *tensor.Tensor) *tensor.Tensor {
	switch {
	case p == nil:
		return x
	case p.tokens == nil:
		return x.Unflatten(0, p.Mask.Shape()...)
	}
	return x.Embedding(p.tokens)
}

// Unpad undoes Pad.
func (p *Packing) Unpad(x *tensor.Tensor) *tensor.Tensor {
	switch {
	case p == nil:
		return x
	case p.places == nil:
		return x.Flatten(0, 1)
	}
	return x.Flatten(0, 1).Embedding(p.places)
}
