package lm

import (
	"math"

	"github.com/tinyrepl/tinyrepl/models/internal/generation"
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
	search                  beamSearch
	stops                   bool // the files have stop strings
	ends                    []int
	stream                  func(string)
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

// Temperature makes each token a random draw from softmax(logits/t), which tensor.Seed can fix. 0 is greedy.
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

// Stream calls fn with each part of the text as it is generated. A part never splits a character.
func Stream(fn func(part string)) Option { return Option{set: func(s *settings) { s.stream = fn }} }

// Fallback makes an option give way to the model's files, for a program that has defaults of its own.
func Fallback(o Option) Option { return Option{o.set, true} }
