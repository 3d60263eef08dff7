package whisper

import (
	"math"
	"reflect"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func TestNoKeyIsPassedOver(t *testing.T) {
	oracle.Covers(t, "whisper", &configFile{}, configKeys...)
	oracle.Covers(t, "whisper generation", &rules{}, ruleKeys...)
	oracle.Covers(t, "whisper extractor", &extractorFile{}, extractorKeys)
}

func heard(t *testing.T, m *Model, samples []float32, opts ...Option) []Segment {
	t.Helper()
	segments, err := collect(m, samples, opts...)
	if err != nil {
		t.Fatal(err)
	}
	return segments
}

func TestOtherKeysMatchTransformers(t *testing.T) {
	oracle.Variants(t, "speech", 0, func(folder string) (tokens []float64) {
		for _, segment := range heard(t, load(t, folder), warble(27_123)) {
			tokens = append(tokens, tensor.New(segment.Tokens).Float64s()...)
		}
		return tokens
	})
}

func TestKeysThatStandForOptions(t *testing.T) {
	plain, sound := load(t, "testdata/multilingual"), warble(27_123)
	with := func(keys string) *Model {
		return load(t, oracle.With(t, "testdata/multilingual", `{"generation_config.json": {`+keys+`}}`))
	}
	for what, pair := range map[string][2][]Segment{
		"return_timestamps": {heard(t, with(`"return_timestamps": true`), sound), heard(t, plain, sound, Timestamps())},
		"num_beams":         {heard(t, with(`"num_beams": 5`), sound), heard(t, plain, sound, Beams(5))},
		"options win": {
			heard(t, with(`"language": "french", "task": "translate"`), sound, Language("German"), Untranslated()),
			heard(t, plain, sound, Language("de")),
		},
		"thresholds": {heard(t, with(`"no_speech_threshold": 0, "logprob_threshold": 0`), sound), nil},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			t.Errorf("%s: got %v, want %v", what, pair[0], pair[1])
		}
	}
}

func TestDetails(t *testing.T) {
	m, sound := load(t, "testdata/multilingual"), warble(27_123)
	plain, got := heard(t, m, sound, Language("de")), heard(t, m, sound, Language("de"), Detailed())
	if d := got[0].Details; d.Language != "german" || !(-5 < d.LogProb && d.LogProb < 0) || !(0 < d.NoSpeech && d.NoSpeech < 1) {
		t.Errorf("got %+v", d)
	}
	if got[0].Details = nil; !reflect.DeepEqual(got, plain) {
		t.Errorf("got %v, want %v", got, plain)
	}
}

func TestDetailsAreOfTheBestBeam(t *testing.T) {
	m, sound := load(t, "testdata/multilingual"), warble(32_000)
	greedy, plain, got := heard(t, m, sound, Timestamps(), Detailed()), heard(t, m, sound, Timestamps(), Beams(5)), heard(t, m, sound, Timestamps(), Beams(5), Detailed())
	if d, other := got[0].Details, greedy[0].Details; !(-5 < d.LogProb && d.LogProb < 0) || math.Abs(d.LogProb-other.LogProb) < 1e-3 || math.Abs(d.NoSpeech-other.NoSpeech) > 1e-5 {
		t.Errorf("got %+v, and greedily %+v", d, other)
	}
	for i := range got {
		got[i].Details = nil
	}
	if !reflect.DeepEqual(got, plain) {
		t.Errorf("got %v, want %v", got, plain)
	}
}

func TestKeysOfTraining(t *testing.T) {
	with := func(key string) *Model {
		return load(t, oracle.With(t, "testdata/multilingual", `{"config.json": {`+key+`}}`))
	}
	window := expect.Wave(0, 1, 20, 200)
	for _, key := range []string{"dropout", "activation_dropout", "attention_dropout"} {
		m := with(`"` + key + `": 0.5`)
		evaluated := m.Encode(window)
		if nn.Train(m); m.Encode(window).Sub(evaluated).Abs().Max().Item() < 1e-3 {
			t.Errorf("%s drops nothing", key)
		}
	}
	m := with(`"apply_spec_augment": true`)
	m.Encode(window)
	nn.Train(m)
	expect.Error(t, "apply_spec_augment", func() { m.Encode(window) })
}
