package lm

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tinyrepl/tinyrepl/models/internal/generation"
)

// A Constraint holds one text to a form, such as a JSON schema. Its methods are called one at a time.
type Constraint interface {
	// Mask sets to -Inf the logit of each token that may not come next. What it does to the model's Ends has no effect.
	Mask(logits []float32)
	// Accept is told each token that is chosen, but for an end.
	Accept(id int)
	// Complete reports whether the text may end here.
	Complete() bool
}

// A Finish says why a text has ended.
type Finish int

// The zero Finish is that of a text that an error has cut short.
const (
	Ended   Finish = iota + 1 // by the model, or by a constraint that allows no more
	Stopped                   // at a stop string
	Cut                       // at the limit of tokens, of the context or of time
)

// A Token is one that was generated. It has more than an ID only with [LogProbs].
type Token struct {
	ID      int
	LogProb float64 // as the model gave it, before any penalty, constraint or temperature
	Top     []Token // the likeliest at its place, in order
}

// A sequence is ids that grow a token at a time, whoever computes their logits.
type sequence struct {
	how        settings
	ids        []int
	prompt     int // how many of them were given
	constraint Constraint
	emit       func(Token) Finish // is given each new token, and returns 0 for more
	finish     Finish

	choose func(logits []float32) (int, error)
	counts map[int]int // of the new tokens
	begun  time.Time   // when the first logits came
}

func newSequence(prompt []int, how settings, emit func(Token) Finish) (*sequence, error) {
	if how.length > 0 {
		if how.tokens = how.length - len(prompt); how.tokens < 1 {
			return nil, fmt.Errorf("a prompt of %d tokens leaves no room under the model's max_length of %d; say how many tokens to add", len(prompt), how.length)
		}
	}
	q := &sequence{how: how, ids: slices.Clone(prompt), prompt: len(prompt), emit: emit, choose: how.sampler(), counts: map[int]int{}}
	if how.search.Beams > 1 {
		return q, how.checkSearch()
	}
	if how.tokens == 0 {
		q.finish = Cut
	}
	return q, nil
}

// advance chooses the next token by its logits, which it overwrites.
func (q *sequence) advance(logits []float32) error {
	if q.begun.IsZero() {
		q.begun = time.Now()
	}
	var raw []float32
	if q.how.logProbs {
		raw = slices.Clone(logits)
	}
	for id, bias := range q.how.biases {
		if id >= len(logits) {
			return fmt.Errorf("the logit bias names the token %d, but there are only %d", id, len(logits))
		}
		logits[id] += float32(bias)
	}
	q.how.rules.Apply(logits, generation.Sequence{IDs: q.ids, Prompt: q.prompt, Limit: q.how.tokens, Ends: q.how.ends})
	for id, count := range q.counts {
		logits[id] -= float32(q.how.presence + q.how.frequency*float64(count))
	}
	if q.constraint != nil && !q.constrain(logits) {
		if !q.constraint.Complete() {
			return generation.ErrNoToken
		}
		q.finish = Ended
		return nil
	}
	id, err := q.choose(logits)
	if err != nil {
		return err
	}
	if q.constraint != nil && !slices.Contains(q.how.ends, id) {
		q.constraint.Accept(id)
	}
	if q.how.presence != 0 || q.how.frequency != 0 {
		q.counts[id]++
	}
	token := Token{ID: id}
	if q.how.logProbs {
		token = scored(id, raw, q.how.top)
	}
	if q.add(token); q.finish == 0 && q.how.seconds > 0 && time.Since(q.begun).Seconds() > q.how.seconds {
		q.finish = Cut
	}
	return nil
}

// add appends a token that has been chosen.
func (q *sequence) add(t Token) {
	q.ids = append(q.ids, t.ID)
	if q.finish = q.emit(t); q.finish == 0 && len(q.ids)-q.prompt >= q.how.tokens {
		q.finish = Cut
	}
}

// constrain forbids what the constraint does, and reports whether any token is left.
func (q *sequence) constrain(logits []float32) bool {
	never, complete, ends := float32(math.Inf(-1)), q.constraint.Complete(), map[int]float32{}
	for _, id := range q.how.ends {
		if 0 <= id && id < len(logits) {
			if ends[id] = never; complete {
				ends[id] = logits[id]
			}
		}
	}
	q.constraint.Mask(logits)
	for id, logit := range ends {
		logits[id] = logit
	}
	return slices.ContainsFunc(logits, func(logit float32) bool { return logit != never })
}

// scored returns a token with its log probability, and so many of the likeliest.
func scored(id int, logits []float32, top int) Token {
	_, peak := greatest(logits)
	sum := 0.0
	for _, logit := range logits {
		sum += math.Exp(float64(logit - peak))
	}
	whole := float64(peak) + math.Log(sum)
	t := Token{ID: id, LogProb: float64(logits[id]) - whole}
	if top > 0 {
		for _, id := range generation.Likeliest(min(top, len(logits)), logits) {
			t.Top = append(t.Top, Token{ID: id, LogProb: float64(logits[id]) - whole})
		}
	}
	return t
}
