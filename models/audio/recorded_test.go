package audio

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/internal/testenv/recorded"
)

func TestFilesReadAsInSoundfile(t *testing.T) {
	// In a last block that is cut off, or is only a byte of padding, soundfile decodes what is left in its buffer.
	silentEnd := map[string]int{
		"IMA_ADPCM 1 cut off.wav": 48, "IMA_ADPCM 2 cut off.wav": 24,
		"GSM610 1 cut off.wav": 320, "sox GSM in odd blocks.wav": 320,
	}
	for _, s := range recorded.Files(t, "testdata/sounds.tar.gz") {
		var got []float32
		var err error
		warning := expect.Stderr(t, func() { got, err = loadText(t, string(s.Content)) })
		if (err != nil) != s.Refused || !s.Refused && (warning != "") != strings.Contains(s.Name, "cut off") {
			t.Errorf("%s: the error is %v, and the warning %q", s.Name, err, warning)
			continue
		}
		want := make([]float32, len(s.Answer)/4)
		if err := binary.Read(bytes.NewReader(s.Answer), binary.LittleEndian, want); err != nil {
			t.Fatal(err)
		}
		clear(want[len(want)-silentEnd[s.Name]:])
		if !slices.Equal(got, want) {
			n := min(len(got), len(want))
			t.Errorf("%s: %d samples for %d, off by %.2g", s.Name, len(got), len(want), distance(got[:n], want[:n]))
		}
	}
}
