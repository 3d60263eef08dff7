package generation

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// Search is the keys of generation_config.json that belong to beam search.
type Search struct {
	Beams         int       `json:"num_beams"`
	LengthPenalty *float64  `json:"length_penalty"` // 1 by default
	Stopping      earlyStop `json:"early_stopping"`
	Renormalize   bool      `json:"renormalize_logits"` // after the rules
	Groups        int       `json:"num_beam_groups"`
}

// An earlyStop says when a search ends that has finished as many texts as it has beams.
type earlyStop int

const (
	whenUnlikely   earlyStop = iota // no beam would beat the worst of those, if it ended now
	atOnce                          // early_stopping is true
	whenImpossible                  // it is "never": no beam would at any length
)

func (e *earlyStop) UnmarshalJSON(text []byte) error {
	var value any
	if err := json.Unmarshal(text, &value); err != nil {
		return err
	}
	switch value {
	case false, nil:
		*e = whenUnlikely
	case true:
		*e = atOnce
	case "never":
		*e = whenImpossible
	default:
		return errors.New(`it is true, false or "never"`)
	}
	return nil
}

// MostBeams is the limit of [Search.Beams].
const MostBeams = 256

// Check returns an error if there is no such search.
func (s Search) Check() error {
	switch {
	case s.Beams > MostBeams:
		return fmt.Errorf("num_beams is %d, and may be %d at most", s.Beams, MostBeams)
	case s.Beams > 1 && s.Groups > 1:
		return fmt.Errorf("num_beam_groups is %d, and only 1 is supported", s.Groups)
	}
	return nil
}

// A Beam is a text in the making.
type Beam struct {
	IDs    []int   // with the prompt
	Score  float32 // the sum of the new tokens' log probabilities; once it is finished, penalised for its length
	Parent int     // its row in the step before
}

// A Decoder is what a search needs of a model.
type Decoder struct {
	Advance func([]Beam) []float32    // returns the log probabilities of the token after each, row after row
	Rules   func([]float32, Sequence) // changes one such row
	Room    int                       // for new tokens
	Seconds float64                   // after which the beams end; 0 is never
}

// Best returns the ids of the best text that begins with a prompt, given the logits after that, which it overwrites.
func (s Search) Best(ctx context.Context, d Decoder, prompt Sequence, logits []float32) ([]int, error) {
	width, power, begun := s.Beams, *cmp.Or(s.LengthPenalty, new(1.0)), time.Now()
	penalised := func(score float32, length int) float32 { return score / float32(math.Pow(float64(length), power)) }
	running, finished, vocabulary := []Beam{{IDs: prompt.IDs}}, []Beam(nil), len(logits)
	logSoftmax(logits)
	for length := 1; ; length++ {
		var top []extension // so many that enough go on, even if every beam's likeliest tokens are the ends
		for row, b := range running {
			scores := logits[row*vocabulary:][:vocabulary]
			said := prompt
			said.IDs = b.IDs
			d.Rules(scores, said)
			if s.Renormalize {
				logSoftmax(scores)
			}
			if top = extend(top, width*max(2, 1+len(prompt.Ends)), row, b.Score, scores); top == nil {
				return nil, errors.New("the model's logits are not finite")
			}
		}
		last := length == min(prompt.Limit, d.Room) || d.Seconds > 0 && time.Since(begun).Seconds() > d.Seconds
		var next []Beam
		for rank, e := range top {
			b := Beam{append(slices.Clip(running[e.row].IDs), e.id), e.score, e.row}
			if ends := last || slices.Contains(prompt.Ends, e.id); !ends && len(next) < width {
				next = append(next, b)
			} else if ends && rank < width {
				b.Score = penalised(b.Score, length)
				finished = append(finished, b)
			}
		}
		slices.SortStableFunc(finished, func(a, b Beam) int { return cmp.Compare(b.Score, a.Score) })
		running, finished = next, finished[:min(len(finished), width)]

		hoped := length
		if s.Stopping == whenImpossible && power > 0 {
			hoped = prompt.Limit
		}
		switch {
		case len(running)+len(finished) == 0:
			return nil, errors.New("the rules of generation forbid every token")
		case len(running) == 0,
			len(finished) == width && (s.Stopping == atOnce || penalised(running[0].Score, hoped) <= finished[width-1].Score):
			return finished[0].IDs, nil
		case ctx.Err() != nil:
			return nil, ctx.Err()
		}
		logits = d.Advance(running)
	}
}

// An extension is a token that may follow the beam of a row.
type extension struct {
	row, id int
	score   float32
}

// extend merges a row's extensions into the best so far, and keeps so many, best first. It returns nil if a score is NaN.
func extend(top []extension, most, row int, base float32, scores []float32) []extension {
	top, bar := slices.Grow(top, most+1), float32(math.Inf(-1))
	if len(top) == most {
		bar = top[most-1].score
	}
	for id, score := range scores {
		if score += base; score <= bar {
			continue
		} else if score != score {
			return nil
		}
		at := len(top)
		for at > 0 && top[at-1].score < score {
			at--
		}
		if top = slices.Insert(top, at, extension{row, id, score}); len(top) >= most {
			top, bar = top[:most], top[most-1].score
		}
	}
	return top
}

// Likeliest returns the ids of the n greatest logits, best first, but none that is forbidden. n is positive.
func Likeliest(n int, logits []float32) (ids []int) {
	for _, e := range extend(nil, n, 0, 0, logits) {
		ids = append(ids, e.id)
	}
	return ids
}

// logSoftmax makes logits into log probabilities, unless all are forbidden.
func logSoftmax(logits []float32) {
	if slices.ContainsFunc(logits, func(x float32) bool { return x != never }) {
		copy(logits, tensor.New(logits).LogSoftmax(0).Float32s())
	}
}
