package lm

import (
	"errors"
	"fmt"

	"github.com/tinyrepl/tinyrepl/models/tokenizer"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Pairs returns texts, and what a model with an encoder is to write for each, as the padded batch that [Seq2Seq.Loss] takes.
// A text that does not fit the model's context is an error.
func (m *Model) Pairs(sources, targets []string) (source, mask, labels *tensor.Tensor, err error) {
	s, ok := m.Network.(*Seq2Seq)
	if !ok {
		return nil, nil, nil, errors.New("the model has no encoder; train it on windows of a text")
	}
	if len(sources) != len(targets) || len(sources) == 0 {
		return nil, nil, nil, fmt.Errorf("needs a target for each source, but there are %d for %d", len(targets), len(sources))
	}
	if source, err = s.padded(m.Tokenizer, "source", sources); err != nil {
		return nil, nil, nil, err
	}
	if labels, err = s.padded(m.Tokenizer.Target(), "target", targets); err != nil {
		return nil, nil, nil, err
	}
	mask = source.Ne(Ignored)
	return tensor.Where(mask, source, s.padding()), mask, labels, nil
}

// padded returns the ids of texts in rows, which are filled with Ignored.
func (s *Seq2Seq) padded(t *tokenizer.Tokenizer, kind string, texts []string) (ids *tensor.Tensor, err error) {
	rows, longest := make([][]int, len(texts)), 0
	for i, text := range texts {
		if rows[i] = t.Encode(text); len(rows[i]) == 0 || len(rows[i]) > s.Context() {
			return nil, fmt.Errorf("%s %d has %d tokens, and the model takes from 1 to %d", kind, i, len(rows[i]), s.Context())
		}
		longest = max(longest, len(rows[i]))
	}
	for i := range rows {
		for len(rows[i]) < longest {
			rows[i] = append(rows[i], Ignored)
		}
	}
	err = tensor.Try(func() { ids = tensor.New(rows).To(s.device()) })
	return ids, err
}
