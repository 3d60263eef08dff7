package lm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tinyrepl/tinyrepl/models/internal/generation"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// beamSearch is the keys of generation_config.json that belong to beam search.
type beamSearch struct {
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

const mostBeams = 256

// Beams follows the n likeliest texts at each step, and returns the best that ends, as transformers' beam search does. 1 is no search.
// A search draws nothing at random, and a [Stream] gets its text at the end.
func Beams(n int) Option {
	return option("Beams", n, 1 <= n && n <= mostBeams, fmt.Sprint("from 1 to ", mostBeams), func(s *settings) { s.search.Beams = n })
}

// LengthPenalty ranks the texts of [Beams] by their log probability over their length to the power p. A greater p favours longer ones.
func LengthPenalty(p float64) Option {
	return option("LengthPenalty", p, math.Abs(p) <= math.MaxFloat32, "finite", func(s *settings) { s.search.LengthPenalty = &p })
}

// NoRepeat forbids any n tokens in a row to occur twice. 0 allows it.
func NoRepeat(n int) Option {
	return option("NoRepeat", n, n >= 0, "0 or more", func(s *settings) { s.rules.NoRepeat = n })
}

// apply changes the settings that the files have a word on.
func (b beamSearch) apply(s *settings) {
	b.Beams, b.LengthPenalty = cmp.Or(b.Beams, s.search.Beams), cmp.Or(b.LengthPenalty, s.search.LengthPenalty)
	s.search = b
}

// searchOrSample settles a request for both beams and random draws: an option wins over the files, and those over a fallback.
// Where the two are of one rank they both stay, and checkSearch refuses them.
func (s *settings) searchOrSample(a advice, opts []Option) {
	var asked settings
	for _, o := range opts {
		if !o.fallback {
			o.set(&asked)
		}
	}
	rank := func(byOption, byFiles bool) int {
		if byOption {
			return 2
		} else if byFiles {
			return 1
		}
		return 0
	}
	switch search, sample := rank(asked.search.Beams > 1, a.Beams > 1), rank(asked.temperature > 0, a.Sample != nil && *a.Sample); {
	case s.search.Beams <= 1 || s.temperature == 0:
	case search > sample:
		s.temperature = 0
	case sample > search:
		s.search.Beams = 1
	}
}

// A beam is a text in the making.
type beam struct {
	ids    []int   // with the prompt
	score  float32 // the sum of the new tokens' log probabilities; once it is finished, penalised for its length
	parent int     // its row in the step before
}

// checkSearch returns an error if the settings ask for what a beam search cannot do.
func (s *settings) checkSearch() error {
	switch b := s.search; {
	case b.Beams > mostBeams:
		return fmt.Errorf("num_beams is %d, and may be %d at most", b.Beams, mostBeams)
	case b.Groups > 1:
		return fmt.Errorf("num_beam_groups is %d, and only 1 is supported", b.Groups)
	case s.temperature > 0:
		return errors.New("beams cannot be drawn at random; ask for one beam, or for a temperature of 0")
	case s.stops:
		return errors.New("stop_strings are not supported in a beam search; ask for one beam")
	case s.constrain != nil || s.logProbs || s.biases != nil || s.presence != 0 || s.frequency != 0:
		return errors.New("a beam search has no constraint, log probabilities, logit bias, or penalty for presence or frequency; ask for one beam")
	}
	return nil
}

// search is [Session.complete] by beams. It adds the tokens of the best, once it knows that.
func (s *Session) search(ctx context.Context, q *sequence) error {
	prompt, how := slices.Clip(q.ids), q.how
	if how.tokens == 0 {
		q.finish = Cut
		return nil
	}
	logits, err := s.logits(ctx, prompt, 0)
	if err != nil {
		return err
	}
	var best beam
	room := s.network.Context() - len(prompt) + 1
	if failure := tensor.Try(func() { best, err = s.bestBeam(ctx, prompt, logits, how, min(how.tokens, room)) }); failure != nil || err != nil {
		return cmp.Or(failure, err)
	}
	for _, id := range best.ids[len(prompt):] {
		if q.add(Token{ID: id}); q.finish != 0 {
			return nil
		}
	}
	if room < how.tokens && len(best.ids) == len(prompt)+room {
		return tooLong{len(best.ids), s.network.Context()}
	}
	q.finish = Cut
	return nil
}

// bestBeam returns the best text of up to limit new tokens, given the logits after the prompt.
func (s *Session) bestBeam(ctx context.Context, prompt []int, logits []float32, how settings, limit int) (beam, error) {
	width, power, begun := how.search.Beams, *cmp.Or(how.search.LengthPenalty, new(1.0)), time.Now()
	penalised := func(score float32, length int) float32 { return score / float32(math.Pow(float64(length), power)) }
	running, finished := []beam{{ids: prompt}}, []beam(nil)
	rows, vocabulary := s.branch(width, limit), len(logits)
	logSoftmax(logits)
	for length := 1; ; length++ {
		var top []extension // so many that enough go on, even if every beam's likeliest tokens are the ends
		for row, b := range running {
			scores := logits[row*vocabulary:][:vocabulary]
			how.rules.Apply(scores, generation.Sequence{IDs: b.ids, Prompt: len(prompt), Limit: how.tokens, Ends: how.ends})
			if how.search.Renormalize {
				logSoftmax(scores)
			}
			if top = extend(top, width*max(2, 1+len(how.ends)), row, b.score, scores); top == nil {
				return beam{}, errors.New("the model's logits are not finite")
			}
		}
		last := length == limit || how.seconds > 0 && time.Since(begun).Seconds() > how.seconds
		var next []beam
		for rank, e := range top {
			b := beam{append(slices.Clip(running[e.row].ids), e.id), e.score, e.row}
			if ends := last || slices.Contains(how.ends, e.id); !ends && len(next) < width {
				next = append(next, b)
			} else if ends && rank < width {
				b.score = penalised(b.score, length)
				finished = append(finished, b)
			}
		}
		slices.SortStableFunc(finished, func(a, b beam) int { return cmp.Compare(b.score, a.score) })
		running, finished = next, finished[:min(len(finished), width)]

		hoped := length
		if how.search.Stopping == whenImpossible && power > 0 {
			hoped = how.tokens
		}
		switch {
		case len(running)+len(finished) == 0:
			return beam{}, errors.New("the rules of generation forbid every token")
		case len(running) == 0,
			len(finished) == width && (how.search.Stopping == atOnce || penalised(running[0].score, hoped) <= finished[width-1].score):
			return finished[0], nil
		case ctx.Err() != nil:
			return beam{}, ctx.Err()
		}
		logits = rows.advance(running)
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

// logSoftmax makes logits into log probabilities, unless all are forbidden.
func logSoftmax(logits []float32) {
	if _, peak := greatest(logits); !math.IsInf(float64(peak), -1) {
		copy(logits, tensor.New(logits).LogSoftmax(0).Float32s())
	}
}
