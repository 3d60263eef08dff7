package whisper

import (
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/models/audio"
	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// An answer is what transformers made of the file at Path, or else of a warble.
type answer struct {
	Path, Language, Task string
	Samples, Every       int
	Segments             []Segment
	Prompt               []int
	Spectrogram, Logits  []float64
}

func warble(count int) []float32 {
	samples := make([]float32, count)
	for i := range samples {
		t := float64(i) / SampleRate
		samples[i] = float32(0.5 * math.Sin(9000*t+1500*math.Sin(5*t)) * math.Sin(t*t))
	}
	return samples
}

func load(t *testing.T, name string) *Model {
	t.Helper()
	m, err := Load(name)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func collect(m *Model, samples []float32, opts ...Option) (segments []Segment, err error) {
	for segment, err := range m.Segments(samples, opts...) {
		if err != nil {
			return nil, err
		}
		segments = append(segments, segment)
	}
	return segments, nil
}

func every(n int, x *tensor.Tensor) (some []float64) {
	for chunk := range slices.Chunk(x.Float64s(), n) {
		some = append(some, chunk[0])
	}
	return some
}

func (want answer) check(t *testing.T, m *Model, samples []float32) {
	spectrogram := m.Spectrogram(samples)
	expect.Close(t, "spectrogram", every(31*want.Every, spectrogram), want.Spectrogram, 2e-4)
	encoded := m.Encode(spectrogram.Narrow(1, 0, m.window()).Unsqueeze(0).Realize())
	logits := every(want.Every, m.Decode(tensor.New(want.Prompt).Unsqueeze(0), encoded))
	worst := tensor.New(logits).Sub(tensor.New(want.Logits)).Abs().Max().Item()
	if t.Logf("the logits are within %.2g", worst); !(worst <= 1e-3) {
		t.Error("that is too far")
	}

	opts := []Option{Language(want.Language)}
	if want.Task == "translate" {
		opts = append(opts, Translate())
	}
	got, err := collect(m, samples, opts...)
	if err != nil || !slices.EqualFunc(got, want.Segments, func(a, b Segment) bool { return slices.Equal(a.Tokens, b.Tokens) }) {
		t.Fatalf("got %v, %v\nwant %v", got, err, want.Segments)
	}
	end := float64(len(samples)/hop) / 100 // which transformers' times may pass
	for i, s := range want.Segments {
		if t.Logf("%d tokens: %s", len(s.Tokens), got[i].Text); len(samples) > m.window()*hop {
			expect.Close(t, "times", []float64{got[i].Start, got[i].End}, []float64{min(s.Start, end), min(s.End, end)}, 1e-6)
		}
	}
}

func TestTinyModelsMatchTransformers(t *testing.T) {
	for name, answers := range expect.Recorded[[]answer](t, "answers.json") {
		t.Run(name, func(t *testing.T) {
			m := load(t, filepath.Join("testdata", name))
			for _, want := range answers {
				want.check(t, m, warble(want.Samples))
			}
		})
	}
}

func TestRealModelMatchesTransformers(t *testing.T) {
	for name, answers := range oracle.Answers[[]answer](t, "testdata/record_speech.py", "openai/whisper-tiny") {
		m := load(t, name)
		for _, want := range answers {
			samples, err := audio.Load(want.Path, SampleRate)
			if err != nil {
				t.Fatal(err)
			}
			want.check(t, m, samples)
			if text, err := m.Transcribe(want.Path); err != nil || !strings.HasPrefix(text, "The train left the station") {
				t.Errorf("got %q, %v", text, err)
			}
		}
	}
}

func TestLaterWindowsCompileNothing(t *testing.T) {
	m := load(t, "testdata/multilingual")
	collect := func(samples int) {
		if segments, err := collect(m, warble(samples)); err != nil || len(segments) == 0 {
			t.Fatal(segments, err)
		}
	}
	collect(5 * SampleRate)
	if work := expect.Work(func() { collect(9 * SampleRate) }); work.Kernels > 0 {
		t.Errorf("a longer sound compiled %d kernels", work.Kernels)
	}
}

func TestNoSoundHasNoSegments(t *testing.T) {
	if segments, err := collect(load(t, "testdata/english"), nil); len(segments) > 0 || err != nil {
		t.Errorf("got %v, %v", segments, err)
	}
}

func TestASoundThatIsNotFiniteIsAnError(t *testing.T) {
	samples := warble(5000)
	samples[2500] = float32(math.NaN())
	if segments, err := collect(load(t, "testdata/english"), samples); err == nil || !strings.Contains(err.Error(), "not finite") {
		t.Errorf("got %v, %v", segments, err)
	}
}

func TestTasksThatAModelLacks(t *testing.T) {
	many, one := load(t, "testdata/multilingual"), load(t, "testdata/english")
	for _, c := range []struct {
		model  *Model
		option Option
		want   string
	}{
		{many, Language("italian"), `"italian"; it knows de en fr`},
		{one, Language("de"), "only English"},
		{one, Translate(), "only English"},
		{New(one.Config), Timestamps(), "no tokenizer"},
	} {
		if _, err := collect(c.model, warble(500), c.option); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got the error %v, want one with %q", err, c.want)
		}
	}
}

func TestFaultyModels(t *testing.T) {
	for _, c := range []struct{ file, old, new, want string }{
		{"config.json", `"whisper"`, `"wav2vec2"`, `"wav2vec2" is not supported`},
		{"config.json", `"gelu"`, `"relu"`, `only "gelu"`},
		{"config.json", `"decoder_attention_heads": 3`, `"decoder_attention_heads": 5`, "5 heads"},
		{"config.json", `"decoder_layers": 2`, `"decoder_layers": 3`, "missing"},
		{"generation_config.json", "no_timestamps_token_id", "other", "no_timestamps_token_id"},
		{"generation_config.json", `"decoder_start_token_id": `, `"decoder_start_token_id": 99`, "outside the vocabulary"},
		{"generation_config.json", "decoder_start_token_id", "other", "decoder_start_token_id"},
		{"generation_config.json", `"is_multilingual": false`, `"lang_to_id": {"<|en|>": 1}`, "task_to_id"},
		{"generation_config.json", "{", `{"num_beams": 4, "num_beam_groups": 2,`, "num_beam_groups is 2"},
		{"generation_config.json", "{", `{"condition_on_prev_tokens": true,`, "condition_on_prev_tokens"},
		{"generation_config.json", "{", `{"forced_decoder_ids": [[2, 30]],`, "forced_decoder_ids"},
		{"preprocessor_config.json", `"chunk_length": 2`, `"chunk_length": 1`, "chunk_length 1"},
		{"preprocessor_config.json", `"dither": 0.0`, `"dither": 0.1`, "dither"},
		{"preprocessor_config.json", "16000", "8000", "8000"},
	} {
		folder := oracle.Edited(t, "testdata/english", c.file, c.old, c.new)
		if _, err := Load(folder); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %s: got the error %v, want one with %q", c.new, err, c.want)
		}
	}
}
