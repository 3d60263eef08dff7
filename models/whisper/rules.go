package whisper

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/generation"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
)

// rules is generation_config.json. A model that knows only English has no languages or tasks.
type rules struct {
	generation.Rules
	generation.Search
	Start        int            `json:"decoder_start_token_id"`
	Ends         keys.List[int] `json:"eos_token_id"`
	NoTimestamps int            `json:"no_timestamps_token_id"` // the tokens after it are times, a position of the audio apart
	LatestStart  int            `json:"max_initial_timestamp_index"`
	Multilingual bool           `json:"is_multilingual"`
	Languages    map[string]int `json:"lang_to_id"`
	Tasks        map[string]int `json:"task_to_id"`

	Language   string `json:"language"`
	Task       string `json:"task"`
	Timestamps bool   `json:"return_timestamps"`
	forcedPrompt

	// A window is dropped if the model thinks it likelier than this that there is no speech, and is less sure of its tokens than that.
	NoSpeech float64 `json:"no_speech_threshold"`
	Unsure   float64 `json:"logprob_threshold"`

	Aligned [][2]int `json:"alignment_heads"` // the layers and heads of cross-attention that follow the speech

	smoothing int // the positions over which their weights are a median
	end       int // the tokens before it are text
}

// A forcedPrompt is how older files give a language and a task.
type forcedPrompt struct {
	Forced [][2]*int `json:"forced_decoder_ids"` // positions and tokens; the language may be null
}

var ruleKeys = []keys.Table{generation.Common, {
	// transformers samples, retries, prompts and times single words only if a call tells it to.
	Idle: `bos_token_id do_sample temperature top_k top_p min_p top_h typical_p epsilon_cutoff eta_cutoff compression_ratio_threshold
		prev_sot_token_id prompt_condition_type return_token_timestamps num_frames`,
	Only: map[string]string{
		"task": `"transcribe" or "translate"`, "condition_on_prev_tokens": "false", "force_unique_generate_call": "false",
		"stop_strings": "", "max_time": "", "force_bos_token_to_be_generated": "false",
	},
}}

func readRules(r *hub.Repo, config keys.File, vocabulary int) (rules, error) {
	s := rules{Start: -1, LatestStart: math.MaxInt32, Multilingual: true, NoSpeech: 1, Unsure: guessing}
	file, err := keys.Read(r, "generation_config.json")
	if err == nil {
		err = file.Decode(&s, ruleKeys...)
	}
	if err == nil && s.Forced == nil {
		err = config.Decode(&s.forcedPrompt)
	}
	if err != nil {
		return s, err
	}
	if !s.Multilingual {
		s.Languages, s.Language = nil, ""
	}
	if len(s.Ends) > 0 {
		s.end = slices.Min(s.Ends)
	}
	return s, s.check(file, vocabulary)
}

func (s *rules) check(file keys.File, vocabulary int) error {
	if s.Start < 0 || s.end < 1 || s.NoTimestamps <= s.end || s.NoTimestamps+1 >= vocabulary {
		return file.Errorf("needs a decoder_start_token_id, an eos_token_id, and a no_timestamps_token_id between that and the end of the vocabulary")
	}
	if len(s.Languages) > 0 && (s.Tasks["transcribe"] == 0 || s.Tasks["translate"] == 0) {
		return file.Errorf("has a lang_to_id, and so needs a task_to_id with transcribe and translate")
	}
	if s.LatestStart < 0 {
		return file.Errorf("max_initial_timestamp_index is negative")
	}
	all := slices.Concat([]int{s.Start}, slices.Collect(maps.Values(s.Languages)), slices.Collect(maps.Values(s.Tasks)))
	for i, pair := range s.Forced {
		if pair[0] == nil || *pair[0] != i+1 || i > 2 {
			return file.Errorf("forced_decoder_ids are supported only for the positions 1 to 3, in order")
		} else if pair[1] != nil {
			all = append(all, *pair[1])
		}
	}
	if slices.Min(all) < 0 || slices.Max(all) >= vocabulary {
		return file.Errorf("names a token outside the vocabulary of %d", vocabulary)
	}
	if err := s.Search.Check(); err != nil {
		return file.Errorf("%v", err)
	}
	return s.Rules.Check(file)
}

// prompt returns the tokens that set the task. The logits are those after the first of them.
func (s *rules) prompt(want settings, logits []float32) []int {
	const open = -1
	prompt := []int{s.Start, open, open, open} // the language, the task and whether there are times
	if want.language == "" && want.task == "" {
		for i, pair := range s.Forced {
			if pair[1] != nil && *pair[1] != s.NoTimestamps {
				prompt[1+i] = *pair[1]
			}
		}
	}
	if len(s.Languages) > 0 {
		if want.language != "" {
			prompt[1] = s.Languages[languageToken(want.language)]
		} else if prompt[1] == open {
			prompt[1] = slices.MaxFunc(slices.Sorted(maps.Values(s.Languages)), func(a, b int) int { return cmp.Compare(logits[a], logits[b]) })
		}
		if prompt[2] == open {
			prompt[2] = s.Tasks[cmp.Or(want.task, "transcribe")]
		}
	}
	if !want.timestamps {
		prompt = append(prompt, s.NoTimestamps)
	}
	return slices.DeleteFunc(prompt, func(token int) bool { return token == open })
}

// limit returns how many tokens a window may have after a prompt. For Whisper, max_length does not count that.
func (s *rules) limit(room int) int { return min(*cmp.Or(s.MaxNewTokens, s.MaxLength, &room), room) }
