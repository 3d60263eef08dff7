package lm

import (
	"cmp"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/generation"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
)

// advice is what a model's files say about generating with it.
type advice struct {
	generation.Rules
	specialTokens
	generation.Search
	Sample      *bool             `json:"do_sample"`
	Temperature *float64          `json:"temperature"`
	TopK        *int              `json:"top_k"`
	TopP        *float64          `json:"top_p"`
	MinP        float64           `json:"min_p"`
	Stops       keys.List[string] `json:"stop_strings"`
	Seconds     float64           `json:"max_time"`
	Start       *int              `json:"decoder_start_token_id"`
	ForcesBegin bool              `json:"force_bos_token_to_be_generated"` // the first BARTs' forced_bos_token_id

	coolLast bool  // as in settings
	refusal  error // of generating, which does not keep the model from being trained or giving logits
}

type specialTokens struct {
	Begin *int           `json:"bos_token_id"`
	Ends  keys.List[int] `json:"eos_token_id"`
}

var samplingKeys = keys.Table{
	Only: map[string]string{"typical_p": "1", "epsilon_cutoff": "0", "eta_cutoff": "0", "top_h": ""},
}

// readAdvice reads generation_config.json, or for a model without one the same keys of config.json.
func readAdvice(r *hub.Repo) (a advice, err error) {
	if r.IsGGUF() {
		return readGGUFAdvice(r)
	}
	config, err := keys.Read(r, "config.json")
	if err == nil {
		err = config.Decode(&a.specialTokens)
	}
	if err != nil {
		return a, err
	}
	file, err := keys.Optional(r, "generation_config.json")
	if err != nil {
		return a, err
	}
	if !file.Exists() {
		file = config
	}
	if a.refusal = file.Decode(&a, generation.Common, samplingKeys); a.refusal == nil {
		a.refusal = a.check(file)
	}
	return a, file.Decode(&a.specialTokens)
}

// ggufSampling is the metadata under general.sampling.
type ggufSampling struct {
	Temperature *float64 `json:"temp"`
	TopK        *int     `json:"top_k"`
	TopP        *float64 `json:"top_p"`
	MinP        float64  `json:"min_p"`
	Penalty     float64  `json:"penalty_repeat"`
	Window      int      `json:"penalty_last_n"` // 0 is no token, and -1 all
}

var ggufSamplingKeys = keys.Table{
	Idle: "xtc_threshold mirostat_tau mirostat_eta",
	Only: map[string]string{"sequence": `""`, "xtc_probability": "0", "mirostat": "0"},
}

func readGGUFAdvice(r *hub.Repo) (a advice, err error) {
	f, err := r.Weights()
	if err != nil {
		return a, err
	}
	file, s := keys.Metadata(r, f.Metadata, "general.sampling."), ggufSampling{Window: 64}
	if file.Has("temp") { // the model is meant to be sampled, and these are llama.cpp's defaults
		a.Sample, a.coolLast, s.TopK, s.TopP, s.MinP = new(true), true, new(40), new(0.95), 0.05
	}
	a.refusal = file.Decode(&s, ggufSamplingKeys)
	a.Temperature, a.TopK, a.TopP, a.MinP = s.Temperature, s.TopK, s.TopP, s.MinP
	if s.Window != 0 {
		a.Penalty, a.PenaltyWindow = s.Penalty, max(s.Window, 0)
	}
	if a.refusal == nil {
		a.refusal = a.check(file)
	}
	return a, nil
}

func (a *advice) check(file keys.File) error {
	switch {
	case a.Temperature != nil && *a.Temperature < 0:
		return file.Errorf("the temperature %v is negative", *a.Temperature)
	case a.TopP != nil && *a.TopP < 0:
		return file.Errorf("top_p %v is negative", *a.TopP)
	case a.MinP < 0 || a.MinP > 1:
		return file.Errorf("min_p %v is not from 0 to 1", a.MinP)
	}
	return a.Rules.Check(file)
}

// apply changes the settings that the files have a word on.
func (a *advice) apply(s *settings) {
	penalty, noRepeat := cmp.Or(a.Penalty, s.rules.Penalty), cmp.Or(a.NoRepeat, s.rules.NoRepeat)
	s.rules, s.minP, s.coolLast, s.seconds = a.Rules, cmp.Or(a.MinP, s.minP), a.coolLast, a.Seconds
	s.rules.Penalty, s.rules.NoRepeat, s.stops = penalty, noRepeat, len(a.Stops) > 0
	if s.adviseSearch(a.Search); a.ForcesBegin && a.ForcedFirst == nil {
		s.rules.ForcedFirst = a.Begin
	}
	if a.Sample != nil && *a.Sample {
		s.temperature, s.topK, s.topP = 1, 50, 1 // transformers' defaults
	} else if a.Sample != nil {
		s.temperature = 0
	}
	if a.Temperature != nil && s.temperature > 0 {
		s.temperature = *a.Temperature
	}
	if a.TopK != nil {
		s.topK = *a.TopK
	}
	if a.TopP != nil {
		s.topP = *a.TopP
	}
	if a.MaxNewTokens != nil {
		s.tokens = *a.MaxNewTokens
	} else if a.MaxLength != nil {
		s.length = *a.MaxLength
	}
}
