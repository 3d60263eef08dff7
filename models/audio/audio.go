// Package audio reads WAV files, and changes their sampling rate.
package audio

import (
	"fmt"
	"math"
	"os"

	"github.com/tinyrepl/tinyrepl/internal/fault"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// The sampling rates that the package takes, in hertz.
const minRate, maxRate = 1_000, 768_000

// Load returns the sound of a WAV file at a sampling rate, with its channels averaged. Full scale is ±1.
// The file may hold integers of 8 to 32 bits, floats, A-law, µ-law, IMA or Microsoft ADPCM, or GSM,
// as RIFF, RIFX or RF64. One that is cut off gives what it has, with a warning.
// The rate is one that [Resample] takes.
func Load(path string, rate int) ([]float32, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return decode(path, data, rate)
}

// Decode is [Load] for the content of a file, such as an audio column of a data set holds.
func Decode(file []byte, rate int) ([]float32, error) { return decode("data", file, rate) }

func decode(path string, data []byte, rate int) ([]float32, error) {
	f, err := parseWAV(data)
	var samples []float32
	if err == nil {
		samples, err = f.mono()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if f.missing > 0 {
		fault.Warn("%s ends %d bytes earlier than its header says", path, f.missing)
	}
	return Resample(samples, f.rate, rate), nil
}

// Resample returns the same sound at another sampling rate, or samples itself if the rates are equal.
// It keeps what is below 90% of the lower rate's Nyquist frequency, and removes what is above that frequency.
// It panics unless both rates are from 1,000 to 768,000.
func Resample(samples []float32, from, to int) []float32 {
	if min(from, to) < minRate || max(from, to) > maxRate {
		panic(tensor.Errorf("Resample", "the rates %d and %d must be from %d to %d", from, to, minRate, maxRate))
	}
	if from == to {
		return samples
	}
	cutoff := 0.95 * min(float64(to)/float64(from), 1)
	reach := int(math.Ceil(zeroCrossings / cutoff))
	filters := map[int][]float32{} // by how far a result lies past a sample, in 1/to of a step
	result := make([]float32, (len(samples)*to+from-1)/from)
	for i := range result {
		before, phase := i*from/to, i*from%to
		if filters[phase] == nil {
			filters[phase] = lowPass(cutoff, reach, float64(phase)/float64(to))
		}
		first := before - reach + 1
		filter := filters[phase][max(-first, 0):]
		near := samples[max(first, 0):min(first+2*reach, len(samples))]
		var sum float32
		for j, sample := range near {
			sum += sample * filter[j]
		}
		result[i] = sum
	}
	return result
}

const zeroCrossings = 56 // on each side of the filter, which sets how steep it is

// lowPass returns a sinc under Blackman's window, at the 2·reach samples around a point that
// lies offset past one of them. The cutoff is a share of the Nyquist frequency.
func lowPass(cutoff float64, reach int, offset float64) []float32 {
	filter := make([]float32, 2*reach)
	for j := range filter {
		angle := math.Pi * (float64(j-reach+1) - offset)
		sinc := cutoff
		if angle != 0 {
			sinc = math.Sin(cutoff*angle) / angle
		}
		window := 0.42 + 0.5*math.Cos(angle/float64(reach)) + 0.08*math.Cos(2*angle/float64(reach))
		filter[j] = float32(sinc * window)
	}
	return filter
}
