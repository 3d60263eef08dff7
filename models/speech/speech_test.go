package speech

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/models/audio"
	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const tinyWhisper = "../whisper/testdata/multilingual"

func tiny(t *testing.T, name string) *Model {
	if name == "whisper" {
		return must(Load(oracle.With(t, tinyWhisper, `{"generation_config.json": {"alignment_heads": [[0, 1], [1, 0], [1, 2]]}}`)))
	}
	return must(Load("testdata/" + name))
}

func warble(count int) []float32 {
	samples := make([]float32, count)
	for i := range samples {
		t := float64(i) / 16000
		samples[i] = float32(0.5 * math.Sin(9000*t+1500*math.Sin(5*t)) * math.Sin(t*t))
	}
	return samples
}

func wave(shape ...int) *tensor.Tensor { return expect.Wave(0, shape...).Cast(tensor.Float32) }

func TestArchitecturesAgreeWithTransformers(t *testing.T) {
	for _, name := range []string{"base", "large"} {
		network := tiny(t, name).CTC.Network
		oracle.Agrees(t, "testdata/"+name, network, 2e-4, func(in state.Dict) state.Dict {
			return state.Dict{"logits": network.Logits(wave(2, 7000), in["lengths"])} // which only the large one is given
		})
	}
	w := tiny(t, "whisper").Whisper
	oracle.Agrees(t, "testdata/whisper", w, 2e-4, func(state.Dict) state.Dict {
		return state.Dict{"logits": w.Decode(tensor.New([]int{28, 5, 9, 28, 27, 1}, 2, 3), w.Encode(wave(2, 20, 200)))}
	})
}

// An answer is what the pipeline made of the file at Path, or else of a warble.
type answer struct {
	Path, Times    string
	Samples, Beams int
	Transcript     Transcript
}

func (want answer) check(t *testing.T, name string, m *Model) {
	samples := warble(want.Samples)
	if want.Path != "" {
		samples = must(audio.Load(want.Path, m.SampleRate()))
	}
	var streamed Transcript
	opts := append(map[string][]Option{"True": {Timestamps()}, "word": {Words()}}[want.Times], Stream(func(part Transcript) {
		streamed = Transcript{streamed.Text + part.Text, append(streamed.Chunks, part.Chunks...)}
	}))
	if want.Beams != 0 {
		opts = append(opts, Beams(want.Beams))
	}
	got := must(m.TranscribeSamples(t.Context(), samples, opts...))
	if !reflect.DeepEqual(got, streamed) {
		t.Errorf("%s: streamed %v of %v", name, streamed, got)
	}
	// Whisper may give a time after the end of the sound. transformers passes that on, and goes on to make up words there.
	if end := float64(want.Samples/160) / 100; m.Whisper != nil && want.Path == "" {
		n := slices.IndexFunc(want.Transcript.Chunks, func(c Chunk) bool { return c.Timestamp[0] >= end-0.1 })
		for _, late := range slices.Backward(want.Transcript.Chunks[n:]) {
			want.Transcript.Text = strings.TrimSuffix(want.Transcript.Text, late.Text)
		}
		want.Transcript.Chunks = want.Transcript.Chunks[:n]
	}
	if got.Text != want.Transcript.Text || !slices.Equal(got.Chunks, want.Transcript.Chunks) {
		t.Errorf("%s, %d samples with times %s: got\n%v, want\n%v", name, want.Samples, want.Times, got, want.Transcript)
	}
}

func TestTinyModelsMatchThePipeline(t *testing.T) {
	for name, answers := range expect.Recorded[[]answer](t, "answers.json") {
		m := tiny(t, name)
		for _, want := range answers {
			want.check(t, name, m)
		}
	}
}

func TestRealModelsMatchThePipeline(t *testing.T) {
	for name, answers := range oracle.Answers[[]answer](t, "testdata/record_transcripts.py", "facebook/wav2vec2-base-960h", "openai/whisper-tiny") {
		m := must(Load(name))
		for _, want := range answers {
			want.check(t, name, m)
		}
	}
}

func TestASavedModelHearsTheSame(t *testing.T) {
	for _, name := range []string{"base", "whisper"} {
		m, folder, sound := tiny(t, name), t.TempDir(), warble(27_123)
		before := must(m.TranscribeSamples(t.Context(), sound))
		nn.Unfreeze(m)
		for name, p := range nn.NamedParameters(m) {
			if strings.HasSuffix(name, "layers.1.final_layer_norm.weight") {
				tensor.NoGrad(func() { p.Assign(p.Neg()) })
			}
		}
		if err := m.Save(folder); err != nil {
			t.Fatal(err)
		}
		want := must(m.TranscribeSamples(t.Context(), sound))
		if got := must(must(Load(folder)).TranscribeSamples(t.Context(), sound)); got.Text != want.Text || got.Text == before.Text {
			t.Errorf("%s: got %q, want %q, which was %q", name, got.Text, want.Text, before.Text)
		}
	}
}

func TestManyGoroutinesAndCancelling(t *testing.T) {
	for _, name := range []string{"base", "whisper"} {
		m, texts := tiny(t, name), make([]string, 4)
		var all sync.WaitGroup
		for i := range texts {
			all.Go(func() { texts[i] = must(m.TranscribeSamples(t.Context(), warble(27_123))).Text })
		}
		if all.Wait(); texts[0] == "" || len(slices.Compact(slices.Clone(texts))) != 1 {
			t.Errorf("%s: got %q", name, texts)
		}
		ctx, cancel := context.WithCancel(t.Context())
		if name == "base" {
			cancel()
		}
		if _, err := m.TranscribeSamples(ctx, warble(111_111), Stream(func(Transcript) { cancel() })); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got the error %v", name, err)
		}
		cancel()
	}
}

func TestASoundTooShortForAFrame(t *testing.T) {
	m := tiny(t, "base")
	for _, n := range []int{0, 100} {
		if got := string(must(json.Marshal(must(m.TranscribeSamples(t.Context(), warble(n), Timestamps()))))); got != `{"text":"","chunks":[]}` {
			t.Errorf("%d samples: got %s", n, got)
		}
	}
}

func TestWhatIsRefused(t *testing.T) {
	oracle.Covers(t, "wav2vec2 extractor", &extractorFile{}, extractorKeys)
	fails := func(want string, err error) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
	for edits, want := range map[string]string{
		`{"config.json": {"model_type": "hubert"}}`:                                     "wav2vec2",
		`{"config.json": {"add_adapter": true}}`:                                        "add_adapter",
		`{"config.json": {"conv_kernel": [3]}}`:                                         "conv_kernel",
		`{"config.json": {"feat_extract_norm": "batch"}}`:                               "feat_extract_norm",
		`{"preprocessor_config.json": {"sampling_rate": 0}}`:                            "sampling_rate",
		`{"tokenizer_config.json": {"pad_token": "_"}}`:                                 "blank",
		`{"tokenizer_config.json": {"tokenizer_class": "Wav2Vec2PhonemeCTCTokenizer"}}`: "Phoneme",
		`{"vocab.json": null}`:                                                          "vocab.json",
	} {
		_, err := Load(oracle.With(t, "testdata/base", edits))
		fails(want, err)
	}
	hear := func(m *Model, last float32, o Option) error {
		_, err := m.TranscribeSamples(t.Context(), append(warble(27_122), last), o)
		return err
	}
	m := tiny(t, "base")
	fails("cannot translate", hear(m, 0, Translate()))
	fails("language", hear(m, 0, Language("de")))
	fails("not finite", hear(m, float32(math.Inf(1)), Words()))
	fails("no beams", hear(m, 0, Beams(2)))
	fails("not 0", hear(must(Load(tinyWhisper)), 0, Beams(0)))
	fails("empty", hear(m, 0, Option{}))
	fails("alignment_heads", hear(must(Load(tinyWhisper)), 0, Words()))
	fails("[2 0]", hear(must(Load(oracle.With(t, tinyWhisper, `{"generation_config.json": {"alignment_heads": [[2, 0]]}}`))), 0, Words()))
}

func TestAnAdapterHearsTheSame(t *testing.T) {
	for _, name := range []string{"base", "whisper"} {
		m, folder, sound := tiny(t, name), t.TempDir(), warble(27_123)
		before := must(m.TranscribeSamples(t.Context(), sound))
		nn.AddLoRA(m, 2, 4, "v_proj")
		for i, p := range nn.Parameters(m) {
			p.Assign(expect.Wave(i, p.Shape()...))
		}
		if err := m.SaveLoRA(folder); err != nil {
			t.Fatal(err)
		}
		if saved := must(state.Load(folder)); len(saved) != len(nn.Parameters(m)) {
			t.Errorf("%s: the adapter has %q", name, saved.Names())
		}
		want := must(m.TranscribeSamples(t.Context(), sound))
		if got := must(must(Load(folder)).TranscribeSamples(t.Context(), sound)); got.Text != want.Text || got.Text == before.Text {
			t.Errorf("%s: got %q, want %q, which was %q", name, got.Text, want.Text, before.Text)
		}
	}
}
