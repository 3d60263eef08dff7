package text

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sort"

	"github.com/tinyrepl/tinyrepl/models/encoder"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Filling is a token that may stand in the place of a mask.
type Filling struct {
	Score    float64 `json:"score"`
	Token    int     `json:"token"`
	Text     string  `json:"token_str"`
	Sequence string  `json:"sequence"` // the whole text with it, decoded; with the special tokens if there are other masks
}

// Fill returns, for each mask in a text, the top most likely tokens, best first. A mask is written as the model's tokenizer
// has it, such as [MASK] or <mask>. A text beyond MaxTokens is an error.
func (m *Model) Fill(ctx context.Context, text string, top int) ([][]Filling, error) {
	if err := cmp.Or(m.needs(encoder.Masks, "fill a mask"), ctx.Err()); err != nil {
		return nil, err
	}
	mask, masks := m.Tokenizer.Special("mask_token")
	ids := m.Tokenizer.Encode(text)
	var places []int
	for i, id := range ids {
		if id == mask {
			places = append(places, i)
		}
	}
	switch {
	case top < 1:
		return nil, fmt.Errorf("cannot give the top %d tokens", top)
	case !masks:
		return nil, fmt.Errorf("the tokenizer of %s has no mask_token", m.source)
	case places == nil:
		return nil, fmt.Errorf("the text has no %s to fill", m.Tokenizer.Token(mask))
	case len(ids) > m.longest():
		return nil, fmt.Errorf("the text has %d tokens, and the model takes %d", len(ids), m.longest())
	}
	var shares []float32
	if err := tensor.Try(func() {
		device := m.Network.Encoder.Info().Device
		b := encoder.Batch{IDs: tensor.New(ids, 1, len(ids)).To(device)}
		tensor.NoGrad(func() { shares = m.guess.Of(m.Network, m.probabilities)(b, tensor.New(places).To(device)).Float32s() })
	}); err != nil {
		return nil, err
	}
	all, vocabulary := make([][]Filling, len(places)), len(shares)/len(places)
	for i, place := range places {
		row := shares[i*vocabulary:][:vocabulary]
		for _, token := range largest(row, top) {
			all[i] = append(all[i], Filling{float64(row[token]), token, m.Tokenizer.Join([]int{token}), m.filled(ids, place, token, len(places) == 1)})
		}
	}
	return all, nil
}

// probabilities returns those of each word at some places of one sequence. The head, which is large, sees no others.
func (m *Model) probabilities(b encoder.Batch, places *tensor.Tensor) *tensor.Tensor {
	return m.Network.Head.Forward(encoder.Last(m.Network.Encoder, b).Squeeze(0).Embedding(places)).Softmax(1)
}

// filled returns the text of ids with a token in one place.
func (m *Model) filled(ids []int, place, token int, onlyMask bool) string {
	ids = slices.Clone(ids)
	if ids[place] = token; onlyMask {
		return m.Tokenizer.Decode(ids)
	}
	pad, pads := m.Tokenizer.Special("pad_token")
	return m.Tokenizer.Join(slices.DeleteFunc(ids, func(id int) bool { return pads && id == pad }))
}

// largest returns the indices of the k largest values, from the top down.
func largest(values []float32, k int) (indices []int) {
	for i, value := range values {
		if len(indices) == k && value <= values[indices[k-1]] {
			continue
		}
		at := sort.Search(len(indices), func(j int) bool { return values[indices[j]] < value })
		indices = slices.Insert(indices, at, i)[:min(len(indices)+1, k)]
	}
	return indices
}
