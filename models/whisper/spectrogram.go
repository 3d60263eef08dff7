package whisper

import (
	"math"
	"runtime"
	"slices"
	"sync"

	"gonum.org/v1/gonum/dsp/fourier"
	"gonum.org/v1/gonum/floats"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// SampleRate is the rate, in hertz, of the sound that a model takes.
const SampleRate = 16000

const (
	frameLength = 400 // samples
	hop         = 160 // from one frame to the next
	frequencies = frameLength/2 + 1
)

// window returns the number of frames that the model hears at once, which make 30 seconds.
func (m *Model) window() int { return 2 * m.Config.AudioPositions }

// Spectrogram returns the log-mel spectrogram of a sound at SampleRate: (Mels, frames), with a hundred
// frames to the second. A sound that is shorter than a window is filled up with silence.
func (m *Model) Spectrogram(samples []float32) *tensor.Tensor {
	return m.columns(m.logMel(samples))
}

// columns returns frames that lie one after the other as the columns of a tensor on the model's device.
func (m *Model) columns(frames []float32) *tensor.Tensor {
	return tensor.New(frames, len(frames)/m.Config.Mels, m.Config.Mels).To(m.device()).T()
}

// logMel returns the frames of the spectrogram, one after the other.
func (m *Model) logMel(samples []float32) []float32 {
	length, filters := max(len(samples), m.window()*hop), melFilters(m.Config.Mels)
	frames := length / hop
	result, each := make([]float32, frames*len(filters)), frames/runtime.GOMAXPROCS(0)+1
	var cores sync.WaitGroup
	for first := 0; first < frames; first += each {
		cores.Go(func() {
			levels(result[first*len(filters):min(first+each, frames)*len(filters)], first, samples, length, filters)
		})
	}
	cores.Wait()
	floor := slices.Max(result) - 8 // 80 dB below the loudest
	for i, level := range result {
		result[i] = (max(level, floor) + 4) / 4
	}
	return result
}

// levels fills in the logarithm of the power in each filter, for the frames from first on of a sound that silence extends to a length.
func levels(result []float32, first int, samples []float32, length int, filters [][]float64) {
	var (
		fft      = fourier.NewFFT(frameLength)
		frame    = make([]float64, frameLength)
		hann     = make([]float64, frameLength)
		spectrum = make([]complex128, frequencies)
		power    = make([]float64, frequencies)
	)
	for i := range hann {
		hann[i] = 0.5 - 0.5*math.Cos(2*math.Pi*float64(i)/frameLength)
	}
	centre := first * hop
	for row := range slices.Chunk(result, len(filters)) {
		clear(frame)
		for i := range frame {
			at := centre + i - frameLength/2
			if at = min(max(at, -at), 2*(length-1)-at); at < len(samples) { // mirrored at both ends
				frame[i] = hann[i] * float64(samples[at])
			}
		}
		for i, c := range fft.Coefficients(spectrum, frame) {
			power[i] = real(c)*real(c) + imag(c)*imag(c)
		}
		for i, filter := range filters {
			row[i] = float32(math.Log10(max(floats.Dot(filter, power), 1e-10)))
		}
		centre += hop
	}
}

// melFilters returns triangles of equal area over the frequencies, spaced evenly on Slaney's mel scale.
// That is linear up to 1 kHz, which is 15 mels, and from there takes 27 mels for each factor of 6.4.
func melFilters(count int) [][]float64 {
	top := 15 + 27*math.Log(SampleRate/2/1000)/math.Log(6.4)
	corner := func(i int) (hertz float64) {
		mel := top * float64(i) / float64(count+1)
		if mel < 15 {
			return 1000 * mel / 15
		}
		return 1000 * math.Pow(6.4, (mel-15)/27)
	}
	filters := make([][]float64, count)
	for i := range filters {
		low, peak, high := corner(i), corner(i+1), corner(i+2)
		for bin := range frequencies {
			hertz := float64(bin) * SampleRate / frameLength
			height := max(0, min((hertz-low)/(peak-low), (high-hertz)/(high-peak)))
			filters[i] = append(filters[i], height*2/(high-low))
		}
	}
	return filters
}
