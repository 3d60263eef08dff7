package audio

import (
	"encoding/binary"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv"
	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/internal/testenv/recorded"
)

func packed(values ...any) string {
	var b []byte
	for _, v := range values {
		b, _ = binary.Append(b, binary.LittleEndian, v)
	}
	return string(b)
}

func chunk(id, body string) string { return id + packed(uint32(len(body))) + body }

func format(encoding, channels, bits uint16, rate uint32) string {
	return packed(encoding, channels, rate, uint32(0), channels*bits/8, bits)
}

func riff(chunks ...string) string { return chunk("RIFF", "WAVE"+strings.Join(chunks, "")) }

func loadText(t *testing.T, file string) ([]float32, error) {
	path := filepath.Join(t.TempDir(), "sound.wav")
	if err := os.WriteFile(path, []byte(file), 0o666); err != nil {
		t.Fatal(err)
	}
	return Load(path, 8000)
}

func TestDecodeTakesTheBytesOfAFile(t *testing.T) {
	got, err := Decode([]byte(riff(chunk("fmt ", format(1, 1, 16, 8000)), chunk("data", packed(int16(16384), int16(-8192))))), 8000)
	if err != nil || !slices.Equal(got, []float32{0.5, -0.25}) {
		t.Errorf("got %v and the error %v", got, err)
	}
}

var (
	mono16 = chunk("fmt ", format(pcm, 1, 16, 8000))
	three  = packed([]int16{16384, -32768, 0})
)

func TestFormsOfOneSound(t *testing.T) {
	with := func(format, data string) string { return riff(chunk("fmt ", format), chunk("data", data)) }
	for name, file := range map[string]string{
		"8 bits":      with(format(pcm, 1, 8, 8000), "\xc0\x00\x80"),
		"24 bits":     with(format(pcm, 1, 24, 8000), "\x00\x00\x40\x00\x00\x80\x00\x00\x00"),
		"32 bits":     with(format(pcm, 1, 32, 8000), packed([]int32{1 << 30, -1 << 31, 0})),
		"doubles":     with(format(ieeeFloat, 1, 64, 8000), packed([]float64{0.5, -1, 0})),
		"stereo":      with(format(ieeeFloat, 2, 32, 8000), packed([]float32{1, 0, -1, -1, 0.25, -0.25})),
		"extensible":  with(format(extensible, 1, 16, 8000)+packed([]uint16{22, 16, 4, 0, pcm, 0, 0, 0, 0, 0, 0, 0}), three),
		"half frame":  with(format(pcm, 1, 16, 8000), three+"x"),
		"tags":        riff(chunk("JUNK", "odd")+"\x00", mono16, chunk("data", three), chunk("LIST", "INFO")),
		"no padding":  riff(chunk("JUNK", "odd"), mono16, chunk("data", three)),
		"format last": riff(chunk("data", three), mono16),
		"piped":       riff(mono16, "data\xff\xff\xff\xff"+three),
		"never ended": riff(mono16, chunk("data", ""), three),
		"RF64":        "RF64" + riff(chunk("ds64", packed([]uint64{0, 6, 3})), mono16, "data\xff\xff\xff\xff"+three, chunk("LIST", "INFO"))[4:],
	} {
		if got, err := loadText(t, file); err != nil || !slices.Equal(got, []float32{0.5, -1, 0}) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestCutOffFileWarns(t *testing.T) {
	file := riff(mono16, chunk("data", three))
	warning := expect.Stderr(t, func() {
		if got, err := loadText(t, file[:len(file)-3]); err != nil || !slices.Equal(got, []float32{0.5}) {
			t.Errorf("got %v, %v", got, err)
		}
	})
	if !strings.Contains(warning, "3 bytes earlier") {
		t.Errorf("the warning is %q", warning)
	}
}

func TestFaultyFiles(t *testing.T) {
	for want, file := range map[string]string{
		"not a WAV, FLAC or MP3": "OggS and the rest of a file",
		"lacks":                  riff(mono16),
		"encoding G.721":         riff(chunk("fmt ", format(0x40, 1, 4, 8000)), chunk("data", three)),
		"encoding 0x99":          riff(chunk("fmt ", format(0x99, 1, 4, 8000)), chunk("data", three)),
		"blocks of 0 bytes":      riff(chunk("fmt ", format(imaADPCM, 1, 4, 8000)), chunk("data", three)),
		"24 bits lie in 4":       riff(chunk("fmt ", format(pcm, 1, 32, 8000)[:14]+"\x18\x00"), chunk("data", "abc\x00")),
		"0 channels":             riff(chunk("fmt ", format(pcm, 0, 16, 8000)), chunk("data", three)),
		"rate 1 ":                riff(chunk("fmt ", format(pcm, 1, 16, 1)), chunk("data", three)),
		"sample 1 is NaN":        riff(chunk("fmt ", format(ieeeFloat, 1, 64, 8000)), chunk("data", packed(0.0, math.NaN()))),
	} {
		if _, err := loadText(t, file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(riff(chunk("ds64", packed([]uint64{0, 6, 3})), mono16, chunk("data", three))))
	for _, s := range recorded.Files(f, "testdata/sounds.tar.gz") {
		f.Add(s.Content)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if !isWAV(file) {
			return
		}
		if w, err := parseWAV(file); err == nil {
			if samples, _ := w.mono(); len(samples) > 5*len(file)+1<<17 { // the last block may be all but missing
				t.Errorf("%d bytes gave %d samples", len(file), len(samples))
			}
		}
	})
}

func TestDecodesAsSoxDoes(t *testing.T) {
	if _, err := exec.LookPath("sox"); err != nil {
		testenv.Missing(t, "sox is not installed")
	}
	folder := t.TempDir()
	sox := func(args string) {
		command := exec.Command("sox", strings.Fields(args)...)
		command.Dir = folder
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("sox %s: %v\n%s", args, err, output)
		}
	}
	for _, form := range []string{"-e a-law", "-e u-law", "-b 8", "-b 16 -B", "-b 24", "-b 24 -B -t wavpcm", "-b 32 -c 4", "-e float -b 32"} {
		sox("-n -r 8000 " + form + " coded.wav synth 0.3 sine 123")
		sox("coded.wav -e float -b 64 -c 1 -L plain.wav")
		got, err := Load(filepath.Join(folder, "coded.wav"), 8000)
		want, _ := Load(filepath.Join(folder, "plain.wav"), 8000)
		if err != nil || len(got) != 2400 || len(want) != 2400 || distance(got, want) > 1e-7 {
			t.Errorf("%s: got %d samples, not those of sox: %v", form, len(got), err)
		}
	}
}

func distance(a, b []float32) (worst float64) {
	for i := range a {
		worst = max(worst, math.Abs(float64(a[i]-b[i])))
	}
	return worst
}

func TestResampleKeepsLowTonesAndRemovesHighOnes(t *testing.T) {
	const to = 16000
	tone := func(hertz float64, rate int) []float32 {
		samples := make([]float32, rate/5)
		for i := range samples {
			samples[i] = float32(math.Sin(2 * math.Pi * hertz * float64(i) / float64(rate)))
		}
		return samples
	}
	for _, from := range []int{8000, 11025, 22050, 44100, 44105, 48000, 96000} {
		nyquist := float64(min(from, to)) / 2
		cases := map[float64][]float32{440: tone(440, to), 0.9 * nyquist: tone(0.9*nyquist, to)}
		if from > to {
			cases[1.01*nyquist] = make([]float32, to/5)
		}
		for hertz, want := range cases {
			got := Resample(tone(hertz, from), from, to)
			if len(got) != len(want) || distance(got[200:3000], want[200:3000]) > 1e-3 {
				t.Errorf("%v Hz from a rate of %d: %d samples, off by %.2g", hertz, from, len(got), distance(got[200:3000], want[200:3000]))
			}
		}
	}
	if got := Resample([]float32{1}, 8000, to); len(got) != 2 {
		t.Errorf("one sample became %v", got)
	}
	expect.Error(t, "rates 0 and", func() { Resample(nil, 0, to) })
}
