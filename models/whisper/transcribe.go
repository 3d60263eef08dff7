package whisper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/audio"
	"github.com/tinyrepl/tinyrepl/models/internal/generation"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// An Option changes how a sound is transcribed, and wins over the model's generation_config.json.
//
// Without options, the file's language, task and return_timestamps apply, or else an older model's forced_decoder_ids. Its
// beams, bans, penalties and lengths apply too, and condition_on_prev_tokens is refused.
type Option struct{ set func(*settings) }

type settings struct {
	language, task             string
	timestamps, words, details bool
	beams                      int
}

// Language names the language that is spoken, such as "de" or "german". If it is empty and the model's
// files name none, it is told from the first 30 seconds with speech.
func Language(name string) Option { return Option{func(s *settings) { s.language = name }} }

// Translate gives English, whatever is spoken.
func Translate() Option { return Option{func(s *settings) { s.task = "translate" }} }

// Untranslated gives the language that is spoken, from a model whose files say to translate.
func Untranslated() Option { return Option{func(s *settings) { s.task = "transcribe" }} }

// Timestamps cuts a sound of up to 30 seconds into timed segments, as a longer one always is.
func Timestamps() Option { return Option{func(s *settings) { s.timestamps = true }} }

// Words gives each segment its words with their times, which are found by what the model attends to. It implies [Timestamps].
func Words() Option { return Option{func(s *settings) { s.timestamps, s.words = true, true }} }

// Detailed gives each segment its [Details].
func Detailed() Option { return Option{func(s *settings) { s.details = true }} }

// Details are what the model made of the window of sound in which a segment lies.
type Details struct {
	Language string  // in English, such as "german"
	Start    float64 // of the window, in seconds
	LogProb  float64 // the mean of its tokens
	NoSpeech float64 // the probability that it has none
}

// Beams follows the n likeliest texts at each step, as transformers' beam search does. 1 is greedy, and the fastest.
func Beams(n int) Option { return Option{func(s *settings) { s.beams = n }} }

// A Segment is a stretch of speech. The Text of one follows that of the last with nothing between them.
type Segment struct {
	Start, End float64 // in seconds
	Text       string
	Tokens     []int    // of the text
	Words      []Word   // if they are asked for
	Details    *Details // likewise
}

// Transcribe returns what is said in a file of any length that [audio.Load] reads.
func (m *Model) Transcribe(path string, opts ...Option) (string, error) {
	return m.TranscribeContext(context.Background(), path, opts...)
}

// TranscribeContext is [Model.Transcribe], which stops when ctx is done.
func (m *Model) TranscribeContext(ctx context.Context, path string, opts ...Option) (string, error) {
	samples, err := audio.Load(path, SampleRate)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	for segment, err := range m.SegmentsContext(ctx, samples, opts...) {
		if err != nil {
			return "", err
		}
		text.WriteString(segment.Text)
	}
	return strings.TrimSpace(text.String()), nil
}

// Segments yields what is said in a sound at SampleRate, as it is recognised. It decodes
// a window of 30 seconds at a time; a segment that one window cuts off begins the next.
// Silence, noise and tones yield nothing. An error ends it.
//
// Sound counts as speech if it rises and falls as syllables do, however faint it is. Other sounds that come and go, such as
// music, reach the model too. Its text is dropped if it doubts that there is speech, and either is unsure of its words or
// nothing sounds like a voice. The model's no_speech_threshold and logprob_threshold apply as well.
func (m *Model) Segments(samples []float32, opts ...Option) iter.Seq2[Segment, error] {
	return m.SegmentsContext(context.Background(), samples, opts...)
}

// SegmentsContext is [Model.Segments], which ends with ctx's error when that is done.
func (m *Model) SegmentsContext(ctx context.Context, samples []float32, opts ...Option) iter.Seq2[Segment, error] {
	s := settings{beams: max(m.Beams, 1)}
	for _, o := range opts {
		if o.set == nil {
			return func(yield func(Segment, error) bool) { yield(Segment{}, errors.New("an option is empty")) }
		}
		o.set(&s)
	}
	frames := len(samples) / hop
	long, begun := frames > m.window(), frames
	if !long {
		begun = (len(samples) + hop - 1) / hop // a sound that is filled up with silence has a frame for its last samples too
	}
	s.language, s.task, s.timestamps = cmp.Or(s.language, m.rules.Language), cmp.Or(s.task, m.rules.Task), s.timestamps || m.rules.Timestamps || long
	return func(yield func(Segment, error) bool) {
		err := cmp.Or(ctx.Err(), m.accepts(s))
		if slices.ContainsFunc(samples, func(x float32) bool { return x-x != 0 }) {
			err = errors.New("the sound is not finite")
		}
		if err != nil {
			yield(Segment{}, err)
			return
		}
		d, spectrogram := m.newDecoding(s), m.logMel(samples)
		sound := audible(samples, spectrogram[:frames*m.Config.Mels], m.Config.Mels)
		for at := 0; slices.Contains(sound[at:], true); {
			if pause := slices.Index(sound[at:], true); long && pause > m.window()/6 {
				at += pause - m.window()/60 // to half a second before the sound
			}
			window, end := make([]float32, m.window()*m.Config.Mels), min(at+m.window(), frames)
			copy(window, spectrogram[at*m.Config.Mels:])
			var tokens []int
			var times []float64
			details := Details{Start: seconds(at)}
			madeUp := func(g guess) bool {
				return g.madeUp(frames <= breath, func() bool { return voiced(samples[at*hop:], sound[at:end]) })
			}
			err := tensor.Try(func() {
				if tokens = d.recognise(ctx, m.columns(window), madeUp); s.words && len(tokens) > 0 {
					times = d.align(tokens, at, min(at+m.window(), begun))
				}
			})
			if err = cmp.Or(err, ctx.Err()); err != nil {
				yield(Segment{}, err)
				return
			}
			var segments []Segment
			segments, at = d.cut(tokens, times, at, end)
			for _, segment := range segments {
				if s.details {
					details.Language, details.LogProb, details.NoSpeech = m.rules.languageOf(d.prompt), d.guess.sureness, d.guess.noSpeech
					segment.Details = &details
				}
				// The model's times are rough, so a segment is taken for made up only if the sound was over a second before it.
				if from := max(int(segment.Start*SampleRate/hop)-SampleRate/hop, 0); slices.Contains(sound[from:end], true) && !yield(segment, nil) {
					return
				}
			}
		}
	}
}

func seconds(frames int) float64 { return float64(frames*hop) / SampleRate }

func (m *Model) accepts(s settings) error {
	_, known := m.rules.Languages[languageToken(s.language)]
	switch {
	case m.Tokenizer == nil:
		return errors.New("the model has no tokenizer; only one from Load can transcribe")
	case s.beams < 1 || s.beams > generation.MostBeams:
		return fmt.Errorf("there may be from 1 to %d beams, and not %d", generation.MostBeams, s.beams)
	case s.words && len(m.rules.Aligned) == 0:
		return errors.New("the model cannot time words: its generation_config.json has no alignment_heads")
	case len(m.rules.Languages) == 0:
		if s.task == "translate" || s.language != "" && languageToken(s.language) != "<|en|>" {
			return errors.New("the model knows only English")
		}
	case s.language != "" && !known:
		codes := strings.Join(slices.Sorted(maps.Keys(m.rules.Languages)), " ")
		return fmt.Errorf("the model does not know the language %q; it knows %s", s.language, strings.NewReplacer("<|", "", "|>", "").Replace(codes))
	}
	return nil
}

// cut turns the tokens of the frames from start to end into segments, and returns the frame at which to go on.
// A segment is a time, text and a time. If the last has only begun, it is left to the next window.
// If words are wanted, times says when each token ends.
func (d *decoding) cut(tokens []int, times []float64, start, end int) (segments []Segment, next int) {
	m := d.model
	frame := func(time int) int { return min(start+2*(time-m.rules.NoTimestamps-1), end) }
	add := func(from, to int) {
		tokens, first, last := tokens[from:to], start, end
		if m.rules.isTime(tokens[0]) {
			first = frame(tokens[0])
		}
		if time := tokens[len(tokens)-1]; len(tokens) > 1 && m.rules.isTime(time) {
			last = frame(time)
		}
		text := slices.DeleteFunc(slices.Clone(tokens), func(token int) bool { return token >= m.rules.end })
		if len(text) == 0 {
			return
		}
		s := Segment{Start: seconds(first), End: seconds(last), Text: m.Tokenizer.Decode(text), Tokens: text}
		if times != nil {
			s.Words = d.wordsOf(tokens, times[from:to])
		}
		segments = append(segments, s)
	}
	begun := 0
	for i := 1; i < len(tokens); i++ {
		if m.rules.isTime(tokens[i-1]) && m.rules.isTime(tokens[i]) {
			add(begun, i)
			begun = i
		}
	}
	rest := tokens[begun:]
	if whole := len(rest) > 1 && m.rules.isTime(rest[len(rest)-1]); begun > 0 && !whole && frame(tokens[begun-1]) > start {
		return segments, frame(tokens[begun-1])
	}
	if len(rest) > 0 {
		add(begun, len(tokens))
	}
	return segments, end
}
