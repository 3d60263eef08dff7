package whisper

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
)

// Load returns a pretrained model of transformers, frozen and in evaluation mode, named as for [hub.Open].
// Its weights keep their type, and it computes in Float32.
func Load(name string) (*Model, error) {
	r, err := hub.Open(name)
	if err != nil {
		return nil, err
	}
	if _, err := r.Architecture("whisper"); err != nil {
		return nil, err
	}
	c := struct {
		Config
		Activation string `json:"activation_function"`
	}{Activation: "gelu"}
	special, frames := specialTokens{Start: -1, LatestStart: 50}, framing{SampleRate, frameLength, hop}
	for _, file := range []struct {
		name string
		into any
	}{{"config.json", &c}, {"generation_config.json", &special}, {"preprocessor_config.json", &frames}} {
		if err := r.JSON(file.name, file.into); err != nil {
			return nil, err
		}
	}
	if c.Activation != "gelu" {
		return nil, fmt.Errorf("%s: activation_function is %q, and only gelu is supported", name, c.Activation)
	}
	if frames != (framing{SampleRate, frameLength, hop}) {
		return nil, fmt.Errorf("%s: preprocessor_config.json has frames that are not Whisper's: %+v", name, frames)
	}
	if err := special.check(c.Vocabulary); err != nil {
		return nil, fmt.Errorf("%s: generation_config.json %w", name, err)
	}
	words, err := tokenizer.Read(r)
	if err != nil {
		return nil, err
	}
	f, err := r.Weights()
	if err != nil {
		return nil, err
	}
	m, err := loading.Build(name, func() *Model { return New(c.Config) }, f.Tensors)
	if err != nil {
		return nil, err
	}
	m.tokenizer, m.special = words, special
	return m, nil
}

type framing struct {
	Rate   int `json:"sampling_rate"`
	Length int `json:"n_fft"`
	Hop    int `json:"hop_length"`
}

// specialTokens is generation_config.json. A model that knows only English has no languages or tasks.
type specialTokens struct {
	Start        int            `json:"decoder_start_token_id"`
	End          int            `json:"eos_token_id"`           // the tokens before it are text
	NoTimestamps int            `json:"no_timestamps_token_id"` // the tokens after it are times, a position of the audio apart
	Languages    map[string]int `json:"lang_to_id"`
	Tasks        map[string]int `json:"task_to_id"`
	Banned       []int          `json:"suppress_tokens"`
	BannedFirst  []int          `json:"begin_suppress_tokens"`
	LatestStart  int            `json:"max_initial_timestamp_index"`
}

func (s specialTokens) check(vocabulary int) error {
	if s.Start < 0 || s.End < 1 || s.NoTimestamps <= s.End || s.NoTimestamps+1 >= vocabulary {
		return errors.New("needs a decoder_start_token_id, an eos_token_id, and a no_timestamps_token_id between that and the end of the vocabulary")
	}
	if len(s.Languages) > 0 && (s.Tasks["transcribe"] == 0 || s.Tasks["translate"] == 0) {
		return errors.New("has a lang_to_id, and so needs a task_to_id with transcribe and translate")
	}
	all := slices.Concat([]int{s.Start, s.LatestStart}, s.Banned, s.BannedFirst, slices.Collect(maps.Values(s.Languages)), slices.Collect(maps.Values(s.Tasks)))
	if slices.Min(all) < 0 || slices.Max(all) >= vocabulary {
		return fmt.Errorf("names a token outside the vocabulary of %d", vocabulary)
	}
	return nil
}
