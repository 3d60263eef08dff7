package text

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/encoder"
	"github.com/tinyrepl/tinyrepl/models/internal/encoders"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
)

// An Answer is the part of a passage that answers a question.
type Answer struct {
	// Score is the probability that it starts and ends there, summed over the likely spans that read the same. So it may pass 1.
	Score float64 `json:"score"`
	Span
	Text string `json:"answer"`
}

// These are the defaults of transformers' pipeline.
const (
	answerWindow  = 384 // tokens, with the question
	answerOverlap = 128
	answerTokens  = 15 // of the longest answer
	answerSpans   = 12 // that count, of each window
)

// Answer returns the best answer in each passage, which is whole words of up to 15 tokens. A long passage is read in
// windows of 384 tokens that overlap. One without words gets an empty answer, with a score of 0.
func (m *Model) Answer(ctx context.Context, question string, passages ...string) ([]Answer, error) {
	if err := m.needs(encoder.Questions, "answer a question"); err != nil {
		return nil, err
	}
	if strings.TrimSpace(question) == "" {
		return nil, errors.New("the question is empty")
	}
	size := min(m.longest(), answerWindow)
	return encoders.InChunks(ctx, passages, func(passages []string) ([]Answer, error) {
		encodings, err := m.Tokenizer.TokenizeBatch(slices.Repeat([]string{question}, len(passages)), passages,
			tokenizer.Truncate(size), tokenizer.OnlySecond(), tokenizer.Stride(min(size/2, answerOverlap)))
		if err != nil {
			return nil, fmt.Errorf("the question is too long: %w", err)
		}
		rows, err := m.run(ctx, allWindows(encodings))
		if err != nil {
			return nil, err
		}
		answers := make([]Answer, len(passages))
		for i, e := range encodings {
			var spans []Answer
			for _, window := range windows(e) {
				spans, rows = append(spans, m.likelySpans(window, rows[0])...), rows[1:]
			}
			answers[i] = bestAnswer(passages[i], spans)
		}
		return answers, nil
	})
}

// likelySpans returns those of one window, best first, each widened to whole words.
func (m *Model) likelySpans(e tokenizer.Encoding, logits []float32) (spans []Answer) {
	// [CLS] stands for no answer. It takes its share of the probability, but is in no span.
	cls, hasCLS := m.Tokenizer.Special("cls_token")
	var ends [2][]float64
	for side := range ends {
		for i, id := range e.IDs {
			logit := float64(logits[2*i+side])
			if e.Sequences[i] != 1 && (!hasCLS || id != cls) {
				logit = math.Inf(-1)
			}
			ends[side] = append(ends[side], logit)
		}
		ends[side] = softmax(ends[side])
	}
	type span struct {
		first, last int
		score       float64
	}
	var all []span
	for first := range e.IDs {
		for last := first; last < min(first+answerTokens, len(e.IDs)) && e.Sequences[last] == 1; last++ {
			all = append(all, span{first, last, ends[0][first] * ends[1][last]})
		}
	}
	slices.SortFunc(all, func(a, b span) int { return cmp.Or(cmp.Compare(b.score, a.score), a.first-b.first, a.last-b.last) })
	sameWord := func(i, j int) bool {
		return 0 <= j && j < len(e.IDs) && e.Sequences[j] == 1 && e.Words[j] == e.Words[i]
	}
	for _, s := range all[:min(len(all), answerSpans)] {
		for sameWord(s.first, s.first-1) {
			s.first--
		}
		for sameWord(s.last, s.last+1) {
			s.last++
		}
		spans = append(spans, Answer{Score: s.score, Span: Span{Start: e.Offsets[s.first].Start, End: e.Offsets[s.last].End}})
	}
	return spans
}

// bestAnswer adds the score of each span to the first that reads the same in lower case, and returns the best.
func bestAnswer(passage string, spans []Answer) (best Answer) {
	var merged []Answer
	places := map[string]int{}
	for _, s := range spans {
		s.Text = passage[s.Start:s.End]
		key := strings.ToLower(s.Text)
		if i, seen := places[key]; seen {
			merged[i].Score += s.Score
		} else {
			places[key], merged = len(merged), append(merged, s)
		}
	}
	if merged != nil {
		best = slices.MaxFunc(merged, func(a, b Answer) int { return cmp.Compare(a.Score, b.Score) })
		best.Span = best.after(Span{}, passage)
	}
	return best
}
