package serve

import (
	"bytes"
	"compress/zlib"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tinyrepl/tinyrepl/models/audio"
	"github.com/tinyrepl/tinyrepl/models/speech"
	"github.com/tinyrepl/tinyrepl/models/whisper"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A transcriber hears one sound at a time, since a sound takes far more memory than its file.
type transcriber struct {
	*speech.Model
	busy chan struct{}
}

const maxFields = 64

// readForm returns the file of a multipart form, and its other fields as parameters. Nothing goes to disk.
func readForm(r *http.Request) (file []byte, p *params, err error) {
	form, err := r.MultipartReader()
	if err != nil {
		return nil, nil, invalid("", "the body must be multipart/form-data")
	}
	fields := map[string][]string{}
	for range maxFields {
		part, err := form.NextPart()
		if err == io.EOF { //nolint:errorlint // a form that is cut off wraps it
			return file, formParams(fields), nil
		}
		var content []byte
		if err == nil {
			content, err = io.ReadAll(part)
		}
		if err != nil {
			return nil, nil, invalid("", "the form cannot be read: %v", err)
		}
		if name := strings.TrimSuffix(part.FormName(), "[]"); name == "file" && file == nil {
			file = content
		} else if len(content) > 0 {
			fields[name] = append(fields[name], string(content[:min(len(content), 1024)]))
		}
	}
	return nil, nil, invalid("", "the form has more than %d fields", maxFields-1)
}

func formParams(fields map[string][]string) *params {
	p := readParams([]byte("{}"))
	for name, values := range fields {
		var value any = values
		if len(values) == 1 {
			value = values[0]
			if text := []byte(strings.ToLower(strings.TrimSpace(values[0]))); (name == "stream" || name == "temperature") && json.Valid(text) {
				value = json.RawMessage(text)
			}
		}
		p.members[name], _ = json.Marshal(value) // which cannot fail
	}
	return p
}

// A hearing is what a request wants of a transcriber.
type hearing struct {
	format, language        string
	segments, words, stream bool
}

func readHearing(p *params) (h hearing) {
	h.format, h.language, h.stream = p.oneOf("response_format", "json", "text", "verbose_json", "srt", "vtt"), take(p, "language", ""), take(p, "stream", false)
	p.check(take(p, "temperature", 0.0) == 0, "temperature", "only 0 is supported, since nothing is drawn at random")
	p.check(!h.stream || h.format == "json" || h.format == "text", "stream", "it needs the response_format json or text")
	timed := p.texts("timestamp_granularities", maxFields)
	h.words = slices.Contains(timed, "word")
	h.segments = slices.Contains(timed, "segment") || timed == nil && h.format != "json" && h.format != "text"
	p.check(timed == nil || h.format == "verbose_json", "timestamp_granularities", "it needs the response_format verbose_json")
	p.check(!slices.ContainsFunc(timed, func(t string) bool { return t != "word" && t != "segment" }), "timestamp_granularities", "it may have word and segment")
	p.idle("chunking_strategy", `"auto"`)
	return h
}

func (s *Server) transcribe(w *response, r *http.Request, _ []byte) error {
	file, p, err := readForm(r)
	if err != nil {
		return err
	}
	m, err := choose[*transcriber](s, w, p, "transcribe")
	if err != nil {
		return err
	}
	if file == nil {
		p.require("file")
	}
	h := readHearing(p)
	p.check(m.CTC == nil || h.language == "", "language", "a CTC model cannot be told it; only Whisper can")
	if err := p.done(); err != nil {
		return err
	}
	return w.model.queueing(1, func(w *response, r *http.Request) error {
		var segments []whisper.Segment
		var said strings.Builder
		seconds, err := m.hear(r.Context(), file, s.config.Sound, h, func(segment whisper.Segment) error {
			delta := segment.Text
			if segments = append(segments, segment); said.Len() == 0 {
				delta = strings.TrimLeft(delta, " ")
			}
			if said.WriteString(delta); !h.stream {
				return nil
			}
			return w.event(object{"type": "transcript.text.delta", "delta": delta})
		})
		if err != nil {
			return err
		}
		answer := object{"text": said.String(), "usage": object{"type": "duration", "seconds": math.Ceil(seconds)}}
		switch {
		case h.stream:
			return w.event(object{"type": "transcript.text.done", "text": said.String()})
		case h.format == "text":
			return w.send("text/plain; charset=utf-8", []byte(said.String()+"\n"))
		case h.format == "srt" || h.format == "vtt":
			return w.send("text/plain; charset=utf-8", subtitles(h.format, segments))
		case h.format == "verbose_json":
			answer["task"], answer["duration"] = "transcribe", seconds
			h.detail(answer, segments)
		}
		return w.json(answer)
	})(w, r)
}

// hear calls add with each segment of a file, and returns its length in seconds.
func (m *transcriber) hear(ctx context.Context, file []byte, longest time.Duration, h hearing, add func(whisper.Segment) error) (float64, error) {
	select {
	case m.busy <- struct{}{}:
		defer func() { <-m.busy }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	samples, err := audio.DecodeAtMost(file, m.SampleRate(), longest)
	if err != nil {
		return 0, invalid("file", "%s", strings.TrimPrefix(err.Error(), "data: "))
	}
	seconds := float64(len(samples)) / float64(m.SampleRate())
	if m.CTC != nil {
		t, err := m.TranscribeSamples(ctx, samples, speech.Words())
		for _, segment := range phrases(t.Chunks) {
			err = errors.Join(err, add(segment))
		}
		return seconds, err
	}
	opts := []whisper.Option{whisper.Language(h.language), whisper.Untranslated()}
	for _, err := range m.Whisper.SegmentsContext(context.WithoutCancel(ctx), nil, opts...) { // without a sound, only the option can be at fault
		if err != nil {
			return 0, invalid("language", "%v", err)
		}
	}
	if h.segments {
		opts = append(opts, whisper.Timestamps())
	}
	if h.words {
		opts = append(opts, whisper.Words())
	}
	if h.format == "verbose_json" {
		opts = append(opts, whisper.Detailed())
	}
	for segment, err := range m.Whisper.SegmentsContext(ctx, samples, opts...) {
		if err == nil {
			err = add(segment)
		} else if h.words && ctx.Err() == nil && !errors.As(err, new(*tensor.Error)) {
			err = invalid("timestamp_granularities", "%v", err)
		}
		if err != nil {
			return 0, err
		}
	}
	return seconds, nil
}

// phrases groups the words of a CTC model into segments, which end at a pause or when they are as long as a subtitle may be.
func phrases(words []speech.Chunk) (segments []whisper.Segment) {
	const pause, longest = 0.5, 7 // seconds
	for _, c := range words {
		w := whisper.Word{Start: c.Timestamp[0], End: c.Timestamp[1], Text: " " + c.Text}
		if n := len(segments); n == 0 || w.Start-segments[n-1].End > pause || w.End-segments[n-1].Start > longest {
			segments = append(segments, whisper.Segment{Start: w.Start})
		}
		last := &segments[len(segments)-1]
		last.End, last.Text, last.Words = w.End, last.Text+w.Text, append(last.Words, w)
	}
	return segments
}

// detail adds what verbose_json has. A CTC model has no language, tokens or probabilities to tell of.
func (h hearing) detail(answer object, segments []whisper.Segment) {
	answer["language"] = h.language
	timed, words := []object{}, []object{}
	for i, s := range segments {
		one := object{"id": i, "start": s.Start, "end": s.End, "text": s.Text, "temperature": 0, "compression_ratio": compression(s.Text)}
		if d := s.Details; d != nil {
			answer["language"], one["tokens"], one["seek"], one["avg_logprob"], one["no_speech_prob"] = d.Language, s.Tokens, math.Round(d.Start*100), d.LogProb, d.NoSpeech
		}
		timed = append(timed, one)
		for _, w := range s.Words {
			words = append(words, object{"word": strings.TrimSpace(w.Text), "start": w.Start, "end": w.End})
		}
	}
	if h.segments {
		answer["segments"] = timed
	}
	if h.words {
		answer["words"] = words
	}
}

// compression returns how many times smaller zlib makes a text, which is high if it repeats itself.
func compression(text string) float64 {
	var packed bytes.Buffer
	z := zlib.NewWriter(&packed)
	_, _ = z.Write([]byte(text)) // a buffer takes all
	z.Close()
	return float64(len(text)) / float64(packed.Len())
}

func subtitles(format string, segments []whisper.Segment) (file []byte) {
	layout := "15:04:05,000"
	if format == "vtt" {
		file, layout = []byte("WEBVTT\n\n"), "15:04:05.000"
	}
	clock := func(seconds float64) string {
		return time.UnixMilli(int64(math.Round(seconds * 1000))).UTC().Format(layout)
	}
	for i, s := range segments {
		if format == "srt" {
			file = fmt.Appendln(file, i+1)
		}
		file = fmt.Appendf(file, "%s --> %s\n%s\n\n", clock(s.Start), clock(s.End), strings.ReplaceAll(strings.Join(strings.Fields(s.Text), " "), "-->", "->"))
	}
	return file
}
