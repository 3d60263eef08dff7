// Package generation reads how a model's files say to choose its tokens, and applies their rules to logits.
package generation

import (
	"encoding/json"
	"errors"
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/internal/keys"
)

// ErrNoToken is the error of a text that its constraint lets neither go on nor end.
var ErrNoToken = errors.New("the constraint allows no token, and the text is not complete: " +
	"the model's tokens or rules cannot continue it, or its schema has too many choices that begin alike")

// Rules are the keys of generation_config.json that hold whether tokens are drawn or chosen greedily.
// The zero value has none.
type Rules struct {
	MaxLength    *int `json:"max_length"` // with the prompt
	MaxNewTokens *int `json:"max_new_tokens"`
	MinLength    int  `json:"min_length"`
	MinNewTokens *int `json:"min_new_tokens"`

	Penalty       float64 `json:"repetition_penalty"`
	PenaltyWindow int     `json:"-"` // how many of the last tokens are penalised; 0 is all
	NoRepeat      int     `json:"no_repeat_ngram_size"`

	Biases      []bias         `json:"sequence_bias"`
	BadWords    [][]int        `json:"bad_words_ids"`
	Banned      []int          `json:"suppress_tokens"`
	BannedFirst []int          `json:"begin_suppress_tokens"`
	ForcedFirst *int           `json:"forced_bos_token_id"` // after a prompt of one token
	ForcedLast  keys.List[int] `json:"forced_eos_token_id"`
}

// Common has the keys that no model obeys. The idle ones make generating faster, choose what else it returns,
// or belong to a search that is refused. Logits that are not finite are an error here.
var Common = keys.Table{
	Idle: `transformers_version _from_model_config pad_token_id
		use_cache cache_implementation cache_config max_cache_len compile_config disable_compile continuous_batching_config
		prefill_chunk_size low_memory use_mtp is_assistant num_assistant_tokens num_assistant_tokens_schedule
		assistant_confidence_threshold assistant_early_exit assistant_lookbehind target_lookbehind assistant_ensemble_weight
		speculation_type prompt_lookup_num_tokens max_matching_ngram_size
		num_return_sequences return_dict_in_generate output_attentions output_hidden_states output_scores output_logits
		diversity_penalty remove_invalid_values`,
	Only: map[string]string{
		"constraints": "", "force_words_ids": "", "penalty_alpha": "0", "dola_layers": "", "guidance_scale": "1",
		"encoder_repetition_penalty": "1", "encoder_no_repeat_ngram_size": "0", "exponential_decay_length_penalty": "",
		"token_healing": "false", "watermarking_config": "",
	},
}

// A bias is added to the logit of the last of some ids, after the others. In JSON it is [[ids], amount].
type bias struct {
	ids    []int
	amount float32
}

func (b *bias) UnmarshalJSON(text []byte) error {
	return json.Unmarshal(text, &[]any{&b.ids, &b.amount})
}

// Check returns an error about the file that the rules are from, if they make no sense.
func (r *Rules) Check(file keys.File) error {
	if r.Penalty < 0 {
		return file.Errorf("repetition_penalty is %v, and must be positive", r.Penalty)
	}
	for key, length := range map[string]*int{"max_length": r.MaxLength, "max_new_tokens": r.MaxNewTokens} {
		if length != nil && *length < 1 {
			return file.Errorf("%s is %d, and must be positive", key, *length)
		}
	}
	return nil
}

// A Sequence is the tokens so far.
type Sequence struct {
	IDs    []int
	Prompt int   // how many of them were given
	Limit  int   // the most that may be added to those
	Ends   []int // the ids that end it
}

var never = float32(math.Inf(-1))

// Apply changes the logits of the token that follows a sequence, in the order that transformers does.
func (r *Rules) Apply(logits []float32, s Sequence) {
	add := func(amount float32, ids ...int) {
		for _, id := range ids {
			if 0 <= id && id < len(logits) { // lists of ids are often copied from a larger vocabulary
				logits[id] += amount
			}
		}
	}
	complete := func(ids []int, amount float32) {
		if n := len(ids) - 1; 0 <= n && n <= len(s.IDs) && slices.Equal(ids[:n], s.IDs[len(s.IDs)-n:]) {
			add(amount, ids[n])
		}
	}
	for _, b := range r.Biases {
		complete(b.ids, b.amount)
	}
	r.penalise(logits, s.IDs)
	for i := 0; r.NoRepeat > 0 && i <= len(s.IDs)-r.NoRepeat; i++ {
		complete(s.IDs[i:i+r.NoRepeat], never)
	}
	for _, word := range r.BadWords {
		if len(word) != 1 || !slices.Contains(s.Ends, word[0]) {
			complete(word, never)
		}
	}
	added, first := len(s.IDs)-s.Prompt, 0
	if r.MinNewTokens != nil && added < *r.MinNewTokens || r.MinNewTokens == nil && len(s.IDs) < r.MinLength {
		add(never, s.Ends...)
	}
	if r.ForcedFirst != nil && s.Prompt == 1 {
		if first = 1; added == 0 {
			force(logits, *r.ForcedFirst)
		}
	}
	if len(r.ForcedLast) > 0 && added == s.Limit-1 {
		force(logits, r.ForcedLast...)
	}
	if add(never, r.Banned...); added == first {
		add(never, r.BannedFirst...)
	}
}

// penalise makes each token that has been seen less likely, once however often it was.
func (r *Rules) penalise(logits []float32, seen []int) {
	if r.Penalty == 0 || r.Penalty == 1 {
		return
	}
	if r.PenaltyWindow > 0 {
		seen = seen[max(len(seen)-r.PenaltyWindow, 0):]
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(seen))) {
		if logits[id] < 0 {
			logits[id] *= float32(r.Penalty)
		} else {
			logits[id] /= float32(r.Penalty)
		}
	}
}

func force(logits []float32, ids ...int) {
	for id := range logits {
		if logits[id] = never; slices.Contains(ids, id) {
			logits[id] = 0
		}
	}
}
