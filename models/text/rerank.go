package text

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/encoder"
	"github.com/tinyrepl/tinyrepl/models/internal/encoders"
	"github.com/tinyrepl/tinyrepl/models/sentence"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Rerank returns how well each text fits a query, in the order given, as sentence-transformers' CrossEncoder does.
// A score has been through the activation that the model's files name, or else a sigmoid. A pair is cut to MaxTokens, the longer text first.
func (m *Model) Rerank(ctx context.Context, query string, texts ...string) ([]float64, error) {
	pairs := make([][2]string, len(texts))
	for i, text := range texts {
		pairs[i] = [2]string{query, text}
	}
	return m.RerankPairs(ctx, pairs...)
}

// RerankPairs is [Model.Rerank] for texts that each come after a query of their own.
func (m *Model) RerankPairs(ctx context.Context, pairs ...[2]string) ([]float64, error) {
	activation, err := sentence.Activation(cmp.Or(m.activation, "torch.nn.Sigmoid"))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", m.source, err)
	}
	if len(m.Labels) > 1 {
		return nil, fmt.Errorf("%s has %d classes, and it takes a model with one score to rerank", m.source, len(m.Labels))
	}
	return encoders.InChunks(ctx, pairs, func(pairs [][2]string) (scores []float64, err error) {
		var queries, texts []string
		for _, pair := range pairs {
			queries, texts = append(queries, pair[0]), append(texts, pair[1])
		}
		rows, err := m.pairLogits(ctx, queries, texts)
		if err != nil {
			return nil, err
		}
		if len(rows[0]) != 1 {
			return nil, fmt.Errorf("%s gives %d scores, and it takes a model with one to rerank", m.source, len(rows[0]))
		}
		err = tensor.Try(func() { scores = activation(tensor.New(slices.Concat(rows...))).Float64s() })
		return scores, err
	})
}

// pairLogits returns those of a cross-encoder's head, or of the modules that it has in place of one.
func (m *Model) pairLogits(ctx context.Context, queries, texts []string) (_ [][]float32, err error) {
	var prompt string
	if _, cross := m.CrossEncoder(); cross {
		if prompt, err = m.Prompt(""); err != nil {
			return nil, err
		}
		if len(m.Layers) > 0 {
			return m.Vectors(ctx, m.Network.Encoder, prompt, queries, texts)
		}
	}
	if err := m.needs(encoder.Sequences, "rerank"); err != nil {
		return nil, err
	}
	encodings, err := m.Tokenize(m.Network.Encoder, prompt, queries, texts)
	if err != nil {
		return nil, err
	}
	return m.run(ctx, encodings)
}
