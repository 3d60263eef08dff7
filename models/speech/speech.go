// Package speech turns recorded speech into text, with a Whisper or with a wav2vec2 that has a CTC head.
//
//	model, err := speech.Load("facebook/wav2vec2-base-960h")
//	transcript, err := model.Transcribe(ctx, "speech.mp3", speech.Words())
package speech

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/audio"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/whisper"
)

// A Model has one of the two kinds. Several goroutines may transcribe with it at once.
type Model struct {
	Whisper *whisper.Model `state:""`
	CTC     *CTC           `state:""`
}

// Load returns a pretrained model of transformers, frozen and in evaluation mode, named as for [hub.Open].
// As in transformers' pipeline, a Whisper searches with five beams, unless its files have a num_beams.
func Load(name string) (*Model, error) {
	r, err := hub.Open(name)
	if err != nil {
		return nil, err
	}
	return Read(r)
}

// Read is [Load] for a model that is open already.
func Read(r *hub.Repo) (*Model, error) {
	m := &Model{}
	architecture, _, err := keys.Config(r, "wav2vec2", "whisper")
	switch {
	case err != nil:
	case architecture == "whisper":
		if m.Whisper, err = whisper.Read(r); err == nil {
			m.Whisper.Beams = cmp.Or(m.Whisper.Beams, 5)
		}
	default:
		m.CTC, err = readCTC(r)
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

// Save writes the model as a folder that transformers loads.
func (m *Model) Save(folder string) error {
	if m.CTC != nil {
		return m.CTC.save(folder)
	}
	return m.Whisper.Save(folder)
}

// SaveLoRA writes the adapters of nn.AddLoRA as a folder that peft and [Load] read.
func (m *Model) SaveLoRA(folder string) error {
	if m.CTC != nil {
		return m.CTC.saved().SaveLoRA(folder)
	}
	return m.Whisper.SaveLoRA(folder)
}

// SampleRate returns the rate, in hertz, of the sound that the model takes.
func (m *Model) SampleRate() int {
	if m.CTC != nil {
		return m.CTC.extractor.Rate
	}
	return whisper.SampleRate
}

// A Transcript is what transformers' pipeline "automatic-speech-recognition" returns, under the same keys in JSON.
type Transcript struct {
	Text   string  `json:"text"`            // Whisper's begins with a space
	Chunks []Chunk `json:"chunks,omitzero"` // if times were asked for
}

// A Chunk is a segment or a word.
type Chunk struct {
	Text      string     `json:"text"`
	Timestamp [2]float64 `json:"timestamp"` // its start and end, in seconds
}

// An Option changes how a sound is transcribed.
type Option struct{ set func(*settings) }

type settings struct {
	whisper      []whisper.Option
	refused      error // by a CTC model
	timed, words bool
	stream       func(Transcript)
}

func forWhisper(o whisper.Option, refused error) Option {
	return Option{func(s *settings) { s.whisper, s.refused = append(s.whisper, o), cmp.Or(s.refused, refused) }}
}

// Language is [whisper.Language]. A CTC model knows one language, and refuses to be told any.
func Language(name string) Option {
	if name == "" {
		return forWhisper(whisper.Language(""), nil)
	}
	return forWhisper(whisper.Language(name), errors.New("a CTC model cannot be told the language; only Whisper can"))
}

// Translate gives English, whatever is spoken. It needs a Whisper.
func Translate() Option {
	return forWhisper(whisper.Translate(), errors.New("a CTC model cannot translate; only Whisper can"))
}

// Untranslated gives the language that is spoken, from a Whisper whose files say to translate.
func Untranslated() Option { return forWhisper(whisper.Untranslated(), nil) }

// Beams is [whisper.Beams]. A CTC model takes only 1.
func Beams(n int) Option {
	if n == 1 {
		return forWhisper(whisper.Beams(1), nil)
	}
	return forWhisper(whisper.Beams(n), errors.New("a CTC model has no beams; only Whisper has"))
}

// Timestamps fills [Transcript.Chunks] with Whisper's segments, or with a CTC model's words.
func Timestamps() Option {
	return Option{func(s *settings) { s.whisper, s.timed = append(s.whisper, whisper.Timestamps()), true }}
}

// Words fills [Transcript.Chunks] with single words.
func Words() Option {
	return Option{func(s *settings) { s.whisper, s.timed, s.words = append(s.whisper, whisper.Words()), true, true }}
}

// Stream calls f with parts that add up to the transcript. Whisper gives one for each segment as it is recognised, and a CTC model one in all.
func Stream(f func(part Transcript)) Option { return Option{func(s *settings) { s.stream = f }} }

// Transcribe returns what is said in a file of any length that [audio.Load] reads.
func (m *Model) Transcribe(ctx context.Context, path string, opts ...Option) (Transcript, error) {
	samples, err := audio.Load(path, m.SampleRate())
	if err != nil {
		return Transcript{}, err
	}
	return m.TranscribeSamples(ctx, samples, opts...)
}

// TranscribeSamples is [Model.Transcribe] for a sound at [Model.SampleRate].
func (m *Model) TranscribeSamples(ctx context.Context, samples []float32, opts ...Option) (Transcript, error) {
	var s settings
	for _, o := range opts {
		if o.set == nil {
			return Transcript{}, errors.New("an option is empty")
		}
		o.set(&s)
	}
	var whole Transcript
	var text strings.Builder
	if s.timed {
		whole.Chunks = []Chunk{}
	}
	add := func(part Transcript) {
		if !s.timed {
			part.Chunks = nil
		}
		text.WriteString(part.Text)
		if whole.Chunks = append(whole.Chunks, part.Chunks...); s.stream != nil {
			s.stream(part)
		}
	}
	recognise := m.byWhisper
	if m.CTC != nil {
		recognise = m.CTC.recognise
	}
	if err := recognise(ctx, samples, s, add); err != nil {
		return Transcript{}, err
	}
	whole.Text = text.String()
	return whole, nil
}

func (m *Model) byWhisper(ctx context.Context, samples []float32, s settings, add func(Transcript)) error {
	for segment, err := range m.Whisper.SegmentsContext(ctx, samples, s.whisper...) {
		if err != nil {
			return err
		}
		part := Transcript{Text: segment.Text}
		if !s.words {
			part.Chunks = []Chunk{{segment.Text, [2]float64{segment.Start, segment.End}}}
		}
		for _, w := range segment.Words {
			part.Chunks = append(part.Chunks, Chunk{w.Text, [2]float64{w.Start, w.End}})
		}
		add(part)
	}
	return nil
}
