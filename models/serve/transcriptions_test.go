package serve

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tinyrepl/tinyrepl/models/audio"
	"github.com/tinyrepl/tinyrepl/models/speech"
	"github.com/tinyrepl/tinyrepl/models/whisper"
)

func TestTranscriptions(t *testing.T) {
	s, m, file := start(t, Config{Limits: Limits{Sound: 2 * time.Second}}), tinyWhisper(t), warble(27_123)
	check(s.Add("whisper", m))
	samples := must(audio.Decode(file, 16000))
	want := strings.TrimLeft(must(m.TranscribeSamples(t.Context(), samples, speech.Language("de"))).Text, " ")
	type transcript struct {
		Text, Language  string
		Segments, Words []struct{ Start, End float64 }
	}
	if got := as[transcript](t, s.upload(file, "language", "de", "temperature", "0.0")); got.Text != want || want == "" {
		t.Errorf("got %q, want %q", got.Text, want)
	}
	if got := s.upload(file, "language", "de", "stream", "true"); !strings.HasSuffix(got.body, fmt.Sprintf(`{"text":%q,"type":"transcript.text.done"}`+"\n\n", want)) {
		t.Errorf("got %v, want %q", got, want)
	}
	words := must(m.TranscribeSamples(t.Context(), samples, speech.Language("de"), speech.Words())).Chunks
	got := as[transcript](t, s.upload(file, "language", "de", "response_format", "verbose_json", "timestamp_granularities[]", "word"))
	if got.Language != "german" || got.Segments != nil || len(got.Words) != len(words) || got.Words[0].End != words[0].Timestamp[1] {
		t.Errorf("got %+v, want %v", got, words)
	}

	for name, value := range map[string]string{"language": "elvish", "prompt": "Hi", "temperature": "0.5", "response_format": "diarized_json", "timestamp_granularities": "word"} {
		s.upload(file, name, value).refuses(t, 400, name)
	}
	for _, file := range [][]byte{nil, {}, []byte("no sound"), warble(32_001)} {
		s.upload(file).refuses(t, 400, "file")
	}
	s.post("audio/transcriptions", "{}").refuses(t, 400, "invalid_value")

	const ctc = "../speech/testdata/base"
	check(s.Load(ctc))
	s.upload(file).refuses(t, 400, "model")
	want = must(must(speech.Load(ctc)).TranscribeSamples(t.Context(), samples)).Text
	if got := s.upload(file, "model", ctc, "response_format", "text"); got.body != want+"\n" {
		t.Errorf("got %v, want %q", got, want)
	}
	if got := s.upload(file, "model", ctc, "response_format", "srt"); !regexp.MustCompile(`^1\n00:00:0\d,\d{3} --> `).MatchString(got.body) {
		t.Errorf("got %v", got)
	}
}

func TestSubtitles(t *testing.T) {
	segments := []whisper.Segment{{Start: 0, End: 1.5, Text: " One\n\ntwo."}, {Start: 3661.007, End: 3662, Text: " -->"}}
	for format, want := range map[string]string{
		"srt": "1\n00:00:00,000 --> 00:00:01,500\nOne two.\n\n2\n01:01:01,007 --> 01:01:02,000\n->\n\n",
		"vtt": "WEBVTT\n\n00:00:00.000 --> 00:00:01.500\nOne two.\n\n01:01:01.007 --> 01:01:02.000\n->\n\n",
	} {
		if got := string(subtitles(format, segments)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
