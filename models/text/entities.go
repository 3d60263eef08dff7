package text

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/encoder"
	"github.com/tinyrepl/tinyrepl/models/internal/encoders"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
)

// An Entity is a run of tokens of one kind, such as a person's name.
type Entity struct {
	Group string  `json:"entity_group"` // the label, without its B- or I-
	Score float64 `json:"score"`        // the mean probability of its tokens' labels
	Word  string  `json:"word"`         // its tokens, decoded; the Span has it as the text does
	Span
}

// Entities returns those of each text, in order, as the pipeline does with aggregation_strategy="simple".
// A text beyond MaxTokens is read to its end, in windows that overlap by a quarter or 128 tokens, as with that stride.
func (m *Model) Entities(ctx context.Context, texts ...string) ([][]Entity, error) {
	if err := m.needs(encoder.Tokens, "find entities"); err != nil {
		return nil, err
	}
	return encoders.InChunks(ctx, texts, func(texts []string) ([][]Entity, error) {
		encodings, err := m.Tokenizer.TokenizeBatch(texts, nil, tokenizer.Truncate(m.longest()), tokenizer.Stride(min(m.longest()/4, 128)))
		if err != nil {
			return nil, err
		}
		rows, err := m.classLogits(ctx, allWindows(encodings))
		if err != nil {
			return nil, err
		}
		all := make([][]Entity, len(texts))
		for i, e := range encodings {
			all[i] = []Entity{} // in JSON, no null
			for _, window := range windows(e) {
				all[i], rows = append(all[i], m.entities(texts[i], window, rows[0])...), rows[1:]
			}
			slices.SortStableFunc(all[i], func(a, b Entity) int { return cmp.Compare(a.Start, b.Start) })
			var earlier Span
			for j := range all[i] {
				earlier = all[i][j].after(earlier, texts[i])
				all[i][j].Span = earlier
			}
			if len(e.Overflow) > 0 {
				all[i] = withoutOverlaps(all[i])
			}
		}
		return all, nil
	})
}

// A tag is the best label of one token.
type tag struct {
	token int // its place in the window
	label string
	score float64
}

// continues reports whether a token belongs to the entity of the one before.
func (t tag) continues(before tag) bool {
	kind := func(label string) string {
		if rest, begins := strings.CutPrefix(label, "B-"); begins {
			return rest
		}
		return strings.TrimPrefix(label, "I-")
	}
	return !strings.HasPrefix(t.label, "B-") && kind(t.label) == kind(before.label)
}

// entities returns those in one window, with their spans in bytes.
func (m *Model) entities(text string, e tokenizer.Encoding, logits []float32) (found []Entity) {
	var runs [][]tag
	for i, special := range e.Special {
		if special {
			continue
		}
		scores := softmax(logits[i*len(m.Labels):][:len(m.Labels)])
		best := max(slices.Index(scores, slices.Max(scores)), 0) // a NaN is found nowhere, and stays in the score
		t := tag{i, m.Labels[best], scores[best]}
		if len(runs) == 0 || !t.continues(runs[len(runs)-1][0]) {
			runs = append(runs, nil)
		}
		runs[len(runs)-1] = append(runs[len(runs)-1], t)
	}
	for _, run := range runs {
		group := run[0].label[strings.Index(run[0].label, "-")+1:]
		if group == "O" {
			continue
		}
		entity := Entity{Group: group, Span: Span{Start: e.Offsets[run[0].token].Start, End: e.Offsets[run[len(run)-1].token].End}}
		var tokens []string
		for _, t := range run {
			entity.Score += t.score / float64(len(run))
			token, at := m.Tokenizer.Token(e.IDs[t.token]), e.Offsets[t.token]
			if unknown, ok := m.Tokenizer.Special("unk_token"); ok && e.IDs[t.token] == unknown {
				token = text[at.Start:at.End]
			}
			tokens = append(tokens, token)
		}
		entity.Word = m.Tokenizer.JoinTokens(tokens)
		found = append(found, entity)
	}
	return found
}

// withoutOverlaps keeps the longest of the entities that windows have found in one place, or of equals the best.
func withoutOverlaps(sorted []Entity) []Entity {
	kept := sorted[:0]
	for _, e := range sorted {
		if len(kept) == 0 || e.Start >= kept[len(kept)-1].End {
			kept = append(kept, e)
		} else if last := &kept[len(kept)-1]; cmp.Or(cmp.Compare(e.EndRune-e.StartRune, last.EndRune-last.StartRune), cmp.Compare(e.Score, last.Score)) > 0 {
			*last = e
		}
	}
	return kept
}
