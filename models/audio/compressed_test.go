package audio

import (
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/internal/testenv/recorded"
	"github.com/tinyrepl/tinyrepl/models/audio/internal/mp3"
)

const compressed = "testdata/compressed.tar.gz"

func TestMP3AndFLACReadAsInSoundfile(t *testing.T) {
	for _, s := range recorded.Files(t, compressed) {
		want := make([]float32, len(s.Answer)/4)
		if _, err := binary.Decode(s.Answer, binary.LittleEndian, want); err != nil {
			t.Fatal(err)
		}
		rate, length, want := int(want[0]), int(want[1]), want[2:]
		got, warning, err := decoded(t, string(s.Content), rate)
		if err != nil || warning != "" || len(got) != length {
			t.Errorf("%s: %d samples for %d, the error %v and the warning %q", s.Name, len(got), length, err, warning)
			continue
		}
		var some []float32
		for part := range slices.Chunk(got, 13) {
			some = append(some, part[0])
		}
		tolerance := 1e-5 * distance(want, make([]float32, len(want)))
		if strings.HasSuffix(s.Name, "flac") {
			tolerance = 0
		}
		if d := distance(some, want); d > tolerance {
			t.Errorf("%s: off by %.2g, which may be %.2g", s.Name, d, tolerance)
		}
		if other, _, _ := decoded(t, string(s.Content), 15000); !slices.Equal(other, Resample(got, rate, 15000)) {
			t.Errorf("%s: resampling it in parts gives another sound", s.Name)
		}
	}
}

func TestDecodeAtMost(t *testing.T) {
	files := map[string][]byte{"wav": []byte(riff(chunk("fmt ", format(pcm, 1, 16, 8000)), chunk("data", strings.Repeat("ab", 800))))}
	for _, s := range recorded.Files(t, compressed) {
		files[s.Name] = s.Content
	}
	for name, file := range files {
		whole, _ := Decode(file, 8000)
		lasts := time.Duration(len(whole)) * time.Second / 8000
		if got, err := DecodeAtMost(file, 8000, lasts+time.Millisecond); err != nil || !slices.Equal(got, whole) {
			t.Errorf("%s: got %d samples of %d, and %v", name, len(got), len(whole), err)
		}
		if _, err := DecodeAtMost(file, 8000, lasts-time.Millisecond); err == nil || !strings.Contains(err.Error(), "longer than the limit") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func decoded(t *testing.T, file string, rate int) (samples []float32, warning string, err error) {
	warning = expect.Stderr(t, func() { samples, err = decode(t.TempDir(), []byte(file), rate, unlimited) }) // a warning is given once for a name
	return samples, warning, err
}

func TestMP3AndFLACAsTheyAreFound(t *testing.T) {
	files := map[string]string{}
	for _, s := range recorded.Files(t, compressed) {
		files[s.Name] = string(s.Content)
	}
	const frame = 576 // bytes and samples, at this rate
	m, bare, f := files["8000 constant.mp3"], files["8000 constant.mp3"][frame:], files["fixed.flac"]
	whole, blocks := len(bare), "\xff\xf8"
	for name, c := range map[string]struct {
		file, message string
		samples       int
	}{
		"in WAV":         {riff(chunk("fmt ", format(layer3, 1, 0, 8000)), chunk("data", m)), "", 4000},
		"after zeros":    {strings.Repeat("\x00", 5000) + m, "", 4000},
		"from a stream":  {bare[100:], "", whole - frame},
		"joined":         {bare + "TAG" + strings.Repeat(" ", 125) + "ID3\x03\x00\x00\x00\x00\x00\x01x" + bare, "", 2 * whole},
		"with a hole":    {bare[:3*frame] + "rubbish" + bare[3*frame:], "skipped", whole},
		"cut off":        {m[:len(m)-2*frame], "2 frames fewer", whole - 2*frame - 1105},
		"in a frame":     {bare[:whole-9], "within a frame", whole - frame},
		"two rates":      {m + files["16000 constant.mp3"], "changes from 8000 to 16000", 0},
		"FLAC cut off":   {f[:len(f)-9], "cut off", 256},
		"FLAC at a seam": {f[:strings.LastIndex(f, blocks)], "cut off", 256},
		"FLAC changed":   {f[:len(f)-40] + "?" + f[len(f)-39:], "damaged", 0},
		"FLAC for years": {f[:21] + string([]byte{f[21] | 15}) + f[22:], "limit", 0},
	} {
		got, message, err := decoded(t, c.file, 8000)
		if err != nil {
			message = err.Error()
		}
		if len(got) != c.samples || !strings.Contains(message, c.message) || c.message == "" && message != "" {
			t.Errorf("%s: got %d samples, want %d, with the message %q", name, len(got), c.samples, message)
		}
	}
}

func FuzzMP3(f *testing.F) {
	for _, s := range recorded.Files(f, compressed) {
		f.Add(s.Content)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if s, err := mp3.Parse(file); err == nil {
			s.Decode(func(samples []float32) {
				if slices.ContainsFunc(samples, func(x float32) bool { return !(math.Abs(float64(x)) <= math.MaxFloat32) }) {
					t.Fatal("a sample is not finite")
				}
			})
		}
	})
}
