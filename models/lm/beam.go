package lm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/internal/generation"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Beams follows the n likeliest texts at each step, and returns the best that ends, as transformers' beam search does. 1 is no search.
// A search draws nothing at random, and a [Stream] gets its text at the end.
func Beams(n int) Option {
	return option("Beams", n, 1 <= n && n <= generation.MostBeams, fmt.Sprint("from 1 to ", generation.MostBeams), func(s *settings) { s.search.Beams = n })
}

// LengthPenalty ranks the texts of [Beams] by their log probability over their length to the power p. A greater p favours longer ones.
func LengthPenalty(p float64) Option {
	return option("LengthPenalty", p, math.Abs(p) <= math.MaxFloat32, "finite", func(s *settings) { s.search.LengthPenalty = &p })
}

// NoRepeat forbids any n tokens in a row to occur twice. 0 allows it.
func NoRepeat(n int) Option {
	return option("NoRepeat", n, n >= 0, "0 or more", func(s *settings) { s.rules.NoRepeat = n })
}

// adviseSearch changes the settings that the files have a word on.
func (s *settings) adviseSearch(b generation.Search) {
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

// checkSearch returns an error if the settings ask for what a beam search cannot do.
func (s *settings) checkSearch() error {
	switch err := s.search.Check(); {
	case err != nil:
		return err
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
	var best []int
	room := s.network.Context() - len(prompt) + 1
	if failure := tensor.Try(func() {
		d := generation.Decoder{Advance: s.branch(how.search.Beams, min(how.tokens, room)).advance, Rules: how.rules.Apply, Room: room, Seconds: how.seconds}
		best, err = how.search.Best(ctx, d, generation.Sequence{IDs: prompt, Prompt: len(prompt), Limit: how.tokens, Ends: how.ends}, logits)
	}); failure != nil || err != nil {
		return cmp.Or(failure, err)
	}
	for _, id := range best[len(prompt):] {
		if q.add(Token{ID: id}); q.finish != 0 {
			return nil
		}
	}
	if room < how.tokens && len(best) == len(prompt)+room {
		return tooLong{len(best), s.network.Context()}
	}
	q.finish = Cut
	return nil
}
