package text

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/encoder"
	"github.com/tinyrepl/tinyrepl/models/internal/encoders"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
	"github.com/tinyrepl/tinyrepl/nn"
)

// A Class is a label, and its probability.
type Class struct {
	Label string  `json:"label"`
	Score float64 `json:"score"`
}

// Classify returns all the classes of each text, best first. The scores are a softmax, or sigmoids if the model
// is MultiLabel or has one class, or the logits if it is a Regression. A text is cut to MaxTokens.
func (m *Model) Classify(ctx context.Context, texts ...string) ([][]Class, error) {
	return encoders.InChunks(ctx, texts, func(texts []string) ([][]Class, error) { return m.classify(ctx, texts, nil) })
}

// ClassifyPairs is [Model.Classify] for a model that reads two texts together, such as a premise and a hypothesis.
func (m *Model) ClassifyPairs(ctx context.Context, pairs ...[2]string) ([][]Class, error) {
	return encoders.InChunks(ctx, pairs, func(pairs [][2]string) ([][]Class, error) {
		firsts, seconds := unzip(pairs)
		return m.classify(ctx, firsts, seconds)
	})
}

func (m *Model) classify(ctx context.Context, texts, seconds []string) ([][]Class, error) {
	if err := m.needs(encoder.Sequences, "classify a text"); err != nil {
		return nil, err
	}
	encodings, err := m.Tokenize(m.Network.Encoder, "", texts, seconds)
	if err != nil {
		return nil, err
	}
	rows, err := m.classLogits(ctx, encodings)
	if err != nil {
		return nil, err
	}
	all := make([][]Class, len(rows))
	for i, logits := range rows {
		scores := softmax(logits)
		for class, logit := range logits {
			if m.Regression {
				scores[class] = float64(logit)
			} else if m.MultiLabel || len(logits) == 1 {
				scores[class] = softmax([]float32{logit, 0})[0]
			}
		}
		all[i] = bestFirst(m.Labels, scores)
	}
	return all, nil
}

// classLogits is run for a head that gives a logit for each label.
func (m *Model) classLogits(ctx context.Context, encodings []tokenizer.Encoding) ([][]float32, error) {
	if output, ok := m.Network.Head.Output.(*nn.Linear); ok && output.Bias != nil && output.Bias.Dim(0) != len(m.Labels) {
		return nil, fmt.Errorf("the head has %d classes, but there are %d Labels", output.Bias.Dim(0), len(m.Labels))
	}
	return m.run(ctx, encodings)
}

func bestFirst(labels []string, scores []float64) []Class {
	classes := make([]Class, len(labels))
	for i, label := range labels {
		classes[i] = Class{label, scores[i]}
	}
	slices.SortStableFunc(classes, func(a, b Class) int { return cmp.Compare(b.Score, a.Score) })
	return classes
}

func unzip(pairs [][2]string) (firsts, seconds []string) {
	for _, pair := range pairs {
		firsts, seconds = append(firsts, pair[0]), append(seconds, pair[1])
	}
	return firsts, seconds
}
