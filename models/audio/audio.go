// Package audio reads WAV, FLAC and MP3 files, and changes their sampling rate.
package audio

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/tinyrepl/tinyrepl/internal/fault"
	"github.com/tinyrepl/tinyrepl/internal/vfs"
	"github.com/tinyrepl/tinyrepl/models/audio/internal/mp3"
)

// MinRate and MaxRate bound the sampling rates that the package takes, in hertz.
const MinRate, MaxRate = 1_000, 768_000

func checkRate(rate int) error {
	if rate < MinRate || rate > MaxRate {
		return fmt.Errorf("the sampling rate %d is not from %d to %d", rate, MinRate, MaxRate)
	}
	return nil
}

// Load returns the sound of a WAV, FLAC or MP3 file at a sampling rate, with its channels averaged. Full scale is ±1.
// A WAV file may hold integers of 8 to 32 bits, floats, A-law, µ-law, IMA or Microsoft ADPCM, or GSM,
// as RIFF, RIFX or RF64. MP3 loses the delay and padding that its header tells of.
// A file that is cut off gives what it has, with a warning.
// The rate is one that [Resample] takes.
func Load(path string, rate int) ([]float32, error) {
	data, err := vfs.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return decode(path, data, rate, unlimited)
}

// Decode is [Load] for the content of a file, such as an audio column of a data set holds.
func Decode(file []byte, rate int) ([]float32, error) { return decode("data", file, rate, unlimited) }

// DecodeAtMost is [Decode] for a stranger's file. It refuses a sound that lasts longer than a limit before that fills the memory.
func DecodeAtMost(file []byte, rate int, longest time.Duration) ([]float32, error) {
	return decode("data", file, rate, longest)
}

const unlimited = time.Duration(math.MaxInt64)

func checkLength(samples, rate int, longest time.Duration) error {
	if float64(samples)/float64(rate) > longest.Seconds() {
		return fmt.Errorf("the sound is longer than the limit of %v; split the file", longest)
	}
	return nil
}

func decode(path string, data []byte, rate int, longest time.Duration) ([]float32, error) {
	read := readMP3
	switch data = mp3.SkipID3(data); {
	case isWAV(data):
		read = readWAV
	case bytes.HasPrefix(data, []byte("fLaC")):
		read = readFLAC
	}
	samples, damage, err := read(data, rate, longest)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if damage != "" {
		fault.Warn("%s %s", path, damage)
	}
	return samples, nil
}

func readWAV(file []byte, rate int, longest time.Duration) (samples []float32, damage string, err error) {
	f, err := parseWAV(file)
	if err != nil {
		return nil, "", err
	}
	if f.encoding == layer3 {
		return readMP3(f.data, rate, longest)
	}
	if samples, err = f.mono(); f.missing > 0 {
		damage = fmt.Sprintf("ends %d bytes earlier than its header says", f.missing)
	}
	if err := checkLength(len(samples), f.rate, longest); err != nil {
		return nil, "", err
	}
	return Resample(samples, f.rate, rate), damage, err
}

func readMP3(file []byte, rate int, longest time.Duration) (samples []float32, damage string, err error) {
	s, err := mp3.Parse(file)
	if errors.Is(err, mp3.ErrFormat) {
		err = errors.New("not a WAV, FLAC or MP3 file, or MP3 of another layer or a free bit rate; " + advice)
	}
	if err != nil {
		return nil, "", err
	}
	if err := checkLength(s.Samples(), s.Rate, longest); err != nil {
		return nil, "", err
	}
	r := newResampler(s.Rate, rate)
	s.Decode(r.add)
	return r.finish(), s.Damage, nil
}
