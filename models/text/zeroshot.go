package text

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/encoder"
	"github.com/tinyrepl/tinyrepl/models/internal/encoders"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
)

// A Choice is a text with the labels that it might have, best first.
type Choice struct {
	Sequence string    `json:"sequence"`
	Labels   []string  `json:"labels"`
	Scores   []float64 `json:"scores"`
}

// Candidates are labels that a model was not trained on.
type Candidates struct {
	Labels     []string
	Template   string // of the hypothesis, with {} for a label; "This example is {}." by default
	MultiLabel bool   // each label gets a probability of its own, as a single one does anyway
}

// ZeroShot scores each label by how far a text entails a sentence about it. It takes a model of natural language inference,
// one of whose Labels is entailment.
func (m *Model) ZeroShot(ctx context.Context, c Candidates, texts ...string) ([]Choice, error) {
	entailment := slices.IndexFunc(m.Labels, func(label string) bool { return strings.HasPrefix(strings.ToLower(label), "entail") })
	template := cmp.Or(c.Template, "This example is {}.")
	switch err := m.needs(encoder.Sequences, "choose among labels"); {
	case err != nil:
		return nil, err
	case entailment < 0:
		return nil, fmt.Errorf("%s has the classes %.200s, and it takes one of entailment to choose among labels", m.source, strings.Join(m.Labels, ", "))
	case len(c.Labels) == 0:
		return nil, errors.New("there are no labels to choose among")
	case strings.Count(template, "{}") != 1:
		return nil, fmt.Errorf("the template %q must have one {}, for the label", template)
	}
	var pairs [][2]string
	for _, text := range texts {
		for _, label := range c.Labels {
			pairs = append(pairs, [2]string{text, strings.Replace(template, "{}", label, 1)})
		}
	}
	rows, err := encoders.InChunks(ctx, pairs, func(pairs [][2]string) ([][]float32, error) {
		premises, hypotheses := unzip(pairs)
		encodings, err := m.Tokenizer.TokenizeBatch(premises, hypotheses, tokenizer.Truncate(m.longest()), tokenizer.OnlyFirst())
		if err != nil {
			return nil, fmt.Errorf("a label is too long: %w", err)
		}
		return m.classLogits(ctx, encodings)
	})
	if err != nil {
		return nil, err
	}
	choices := make([]Choice, len(texts))
	for i, text := range texts {
		choices[i].Sequence = text
		for _, class := range bestFirst(c.Labels, c.scores(rows[i*len(c.Labels):][:len(c.Labels)], entailment)) {
			choices[i].Labels, choices[i].Scores = append(choices[i].Labels, class.Label), append(choices[i].Scores, class.Score)
		}
	}
	return choices, nil
}

// scores turns the logits of each label's hypothesis into probabilities.
func (c Candidates) scores(rows [][]float32, entailment int) (scores []float64) {
	if !c.MultiLabel && len(rows) > 1 {
		for _, logits := range rows {
			scores = append(scores, float64(logits[entailment]))
		}
		return softmax(scores)
	}
	for _, logits := range rows {
		contradiction := logits[0]
		if entailment == 0 {
			contradiction = logits[len(logits)-1]
		}
		scores = append(scores, softmax([]float32{logits[entailment], contradiction})[0])
	}
	return scores
}
