package lm

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/tinyrepl/tinyrepl/models/internal/generation"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// An Option changes how tokens are generated, and wins over the model's generation_config.json. Where neither
// says otherwise, 128 at most are chosen greedily. One with a value out of its range panics with a *tensor.Error.
//
// These keys of generation_config.json are obeyed, as is general.sampling in a GGUF file:
//
//   - for sampling: do_sample, temperature, top_k, top_p and min_p;
//   - also when greedy: repetition_penalty, no_repeat_ngram_size, bad_words_ids, sequence_bias, suppress_tokens,
//     begin_suppress_tokens, forced_bos_token_id and forced_eos_token_id;
//   - for beam search: num_beams, length_penalty, early_stopping and renormalize_logits;
//   - for the end: eos_token_id, stop_strings, max_new_tokens, max_length, min_new_tokens, min_length and max_time.
//
// Rarer methods, such as sampled or grouped beams, typical_p, penalty_alpha and guidance_scale, make Generate and Say return an error.
type Option struct {
	set      func(*settings)
	fallback bool
}

type settings struct {
	tokens, topK            int
	temperature, topP, minP float64
	coolLast                bool    // the temperature does not change which tokens may be drawn, as in llama.cpp
	length                  int     // of the prompt and the new tokens together; it stands for tokens unless it is 0
	seconds                 float64 // after which to stop, unless it is 0
	rules                   generation.Rules
	search                  generation.Search
	stops                   bool // the files have stop strings
	ends                    []int
	stream                  func(string)
	presence, frequency     float64
	biases                  map[int]float64
	seed                    *uint64
	stopAt                  []string
	logProbs                bool
	top                     int // how many of the likeliest tokens are told with each
	constrain               func(*tokenizer.Tokenizer) (Constraint, error)
}

// configure applies the fallbacks, then the advice, then the other options.
func configure(a advice, opts []Option) settings {
	s := settings{tokens: 128, topP: 1}
	apply := func(fallback bool) {
		for _, o := range opts {
			if o.set == nil {
				panic(tensor.Errorf("lm", "an option is empty"))
			}
			if o.fallback == fallback {
				o.set(&s)
			}
		}
	}
	apply(true)
	a.apply(&s)
	apply(false)
	s.searchOrSample(a, opts)
	return s
}

func option(name string, value any, valid bool, wanted string, set func(*settings)) Option {
	if !valid {
		panic(tensor.Errorf(name, "%v is not %s", value, wanted))
	}
	return Option{set: set}
}

// Tokens sets the most tokens to generate.
func Tokens(n int) Option {
	return option("Tokens", n, n >= 0, "0 or more", func(s *settings) { s.tokens, s.length = n, 0 })
}

// Temperature makes each token a random draw from softmax(logits/t), which [Seed] or tensor.Seed can fix. 0 is greedy.
func Temperature(t float64) Option {
	return option("Temperature", t, 0 <= t && t <= math.MaxFloat64, "0 or more", func(s *settings) { s.temperature = t })
}

// TopK draws only from the k likeliest tokens. 0 is all of them. It has no effect at a [Temperature] of 0.
func TopK(k int) Option {
	return option("TopK", k, k >= 0, "0 or more", func(s *settings) { s.topK = k })
}

// TopP draws only from the fewest likeliest tokens whose probabilities reach p, after [TopK].
func TopP(p float64) Option {
	return option("TopP", p, 0 <= p && p <= 1, "from 0 to 1", func(s *settings) { s.topP = p })
}

// RepetitionPenalty divides by p the logit of each token that the text has already, or multiplies it if it is negative. 1 is none.
func RepetitionPenalty(p float64) Option {
	return option("RepetitionPenalty", p, 0 < p && p <= math.MaxFloat32, "positive", func(s *settings) { s.rules.Penalty = p })
}

// MinP draws only from the tokens that are at least p times as likely as the likeliest, after [TopP].
func MinP(p float64) Option {
	return option("MinP", p, 0 <= p && p <= 1, "from 0 to 1", func(s *settings) { s.minP = p })
}

// PresencePenalty subtracts p from the logit of each token that has been generated. Those of the prompt do not count.
func PresencePenalty(p float64) Option {
	return option("PresencePenalty", p, math.Abs(p) <= math.MaxFloat32, "finite", func(s *settings) { s.presence = p })
}

// FrequencyPenalty subtracts p from the logit of a token for each time that it has been generated.
func FrequencyPenalty(p float64) Option {
	return option("FrequencyPenalty", p, math.Abs(p) <= math.MaxFloat32, "finite", func(s *settings) { s.frequency = p })
}

// LogitBias adds an amount to the logit of each of some ids, before any penalty. -Inf forbids one.
func LogitBias(amounts map[int]float64) Option {
	var own map[int]float64
	if len(amounts) > 0 {
		own = maps.Clone(amounts)
	}
	for id, amount := range own {
		if id < 0 || !(amount <= math.MaxFloat32) {
			panic(tensor.Errorf("LogitBias", "cannot add %v to the logit of the token %d", amount, id))
		}
	}
	return Option{set: func(s *settings) { s.biases = own }}
}

// Seed gives the draws of a [Temperature] a generator of their own, so that they do not depend on what else the program draws.
func Seed(seed uint64) Option { return Option{set: func(s *settings) { s.seed = &seed }} }

// Stop ends the text before the first of these strings that is generated. None may be empty.
func Stop(texts ...string) Option {
	own := append([]string(nil), texts...)
	valid := !slices.ContainsFunc(own, func(s string) bool { return s == "" || !utf8.ValidString(s) })
	return option("Stop", fmt.Sprintf("%q", own), valid, "a list of texts that are not empty", func(s *settings) { s.stopAt = own })
}

// LogProbs gives each [Token] of a [Reply] its log probability, and the top likeliest tokens at its place.
func LogProbs(top int) Option {
	return option("LogProbs", top, top >= 0, "0 or more", func(s *settings) { s.logProbs, s.top = true, top })
}

// Constrain holds the text to a [Constraint], which begin makes anew for each text.
func Constrain(begin func(*tokenizer.Tokenizer) (Constraint, error)) Option {
	return Option{set: func(s *settings) { s.constrain = begin }}
}

// Stream calls fn with each part of the text as it is generated. A part never splits a character.
func Stream(fn func(part string)) Option { return Option{set: func(s *settings) { s.stream = fn }} }

// Fallback makes an option give way to the model's files, for a program that has defaults of its own.
func Fallback(o Option) Option { return Option{o.set, true} }
