package whisper

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/dsp/fourier"
	"gonum.org/v1/gonum/dsp/window"
	"gonum.org/v1/gonum/floats"
)

// Whisper makes up words for a window in which nothing is said, and its own guess that there is no speech is
// about as sure for a single word as for noise. So it hears only windows in which the sound rises and falls.
// What it makes of those is kept unless it has doubts, and smaller ones suffice if nothing sounds like a voice.

const (
	syllable = 15  // frames; a click is over within half of that
	breath   = 150 // frames, within which a voice has dipped on either side of a syllable
	rise     = 8   // decibels, more than steady noise wavers by
	bands    = 8

	suspicion = 0.3 // the probability of no speech, which whispers and speech under as much noise stay below
	guessing  = -1  // the mean log-probability of tokens below which the paper distrusts them
)

// A guess is what the model thinks of a window.
type guess struct {
	noSpeech float64 // a probability
	sureness float64 // the mean log-probability of its tokens
	endless  bool    // whether they repeat without end, which it is always sure of
}

// madeUp reports whether the tokens are not speech. Of a sound that is just one word the model is often in doubt, and yet right.
func (g guess) madeUp(oneWord bool, voiced func() bool) bool {
	doubtful, unsure := g.noSpeech > 0.6, g.endless || g.sureness < guessing
	switch {
	case g.noSpeech <= suspicion:
		return false
	case !oneWord && (doubtful && unsure || g.sureness < 2*guessing): // the paper's rule, and music
		return true
	}
	return (doubtful || unsure) && !voiced()
}

// audible reports for each frame of a sound whether something may be said in it.
func audible(samples, spectrogram []float32, mels int) []bool {
	found := lively(spectrogram, mels)
	if len(found) <= breath && !slices.Contains(found, true) { // a word may be cut so closely that it has no rise or no fall
		if all := slices.Repeat([]bool{true}, len(found)); voiced(samples, all) {
			return all
		}
	}
	return found
}

// lively reports for each frame of a spectrogram whether some band stands out from the sound before and after it.
// Loudness plays no part, so a faint voice does, and silence, hiss and hum at any level do not.
func lively(spectrogram []float32, mels int) []bool {
	frames := len(spectrogram) / mels
	found, raw, level := make([]bool, frames), make([]float32, frames), make([]float32, frames)
	for band := range min(bands, mels) {
		low, high := band*mels/min(bands, mels), (band+1)*mels/min(bands, mels)
		clear(raw)
		for t := range raw {
			for _, x := range spectrogram[t*mels+low : t*mels+high] {
				raw[t] += 40 * x / float32(high-low) // a unit is 40 dB
			}
		}
		var near []float32
		for t := range level {
			first := max(min(t-syllable/2, frames-syllable), 0)
			near = append(near[:0], raw[first:min(first+syllable, frames)]...)
			slices.Sort(near)
			level[t] = near[len(near)/2]
		}
		for t, x := range level {
			dips := func(others []float32) bool {
				return slices.ContainsFunc(others, func(y float32) bool { return y <= x-rise })
			}
			found[t] = found[t] || dips(level[max(t-breath, 0):t]) && dips(level[t:min(t+breath, frames)])
		}
	}
	return found
}

// voiced reports whether the lively frames of a sound are like a voice somewhere: it has a pitch, which a breath or
// a knock has not, and unlike a beep, a bell or a siren it has many partials, and they move.
func voiced(samples []float32, lively []bool) bool {
	const (
		lasting = 3     // frames
		echo    = 0.003 // of the greatest power, below which a frame may be only what a room or a codec makes of a beep
	)
	powers := make([]float64, len(lively))
	for t := range powers {
		if lively[t] {
			x := slopes(samples, t, excerpt)
			powers[t] = floats.Dot(x, x)
		}
	}
	fft, faint, run := fourier.NewFFT(excerpt), echo*slices.Max(append(powers, 0)), 0
	for t := 0; t < len(lively) && run < lasting; t++ {
		if run++; powers[t] <= faint || !pitched(slopes(samples, t, excerpt+longestPeriod)) || tonal(fft, samples, t) {
			run = 0
		}
	}
	return run == lasting
}

const (
	excerpt                       = 3 * hop // samples
	shortestPeriod, longestPeriod = SampleRate / 500, SampleRate / 60
)

// slopes returns the differences of the samples from a frame on, which weigh a rumble less than the samples do.
func slopes(samples []float32, frame, count int) []float64 {
	all := make([]float64, count)
	for i := range all {
		if at := frame*hop + i; 0 <= at && at+1 < len(samples) {
			all[i] = float64(samples[at+1] - samples[at])
		}
	}
	return all
}

func alike(a, b []float64, cosine float64) bool {
	return floats.Dot(a, b) > cosine*math.Sqrt(floats.Dot(a, a)*floats.Dot(b, b))
}

func pitched(x []float64) bool {
	for period := shortestPeriod; period <= longestPeriod; period++ {
		if alike(x[:excerpt], x[period:][:excerpt], 0.4) {
			return true
		}
	}
	return false
}

// tonal reports whether a frame has nearly all its power in two partials, or sounds as one a little before or after it does.
func tonal(fft *fourier.FFT, samples []float32, frame int) bool {
	const apart, lobe = 4, 2 // frames, and bins on either side of a partial
	power := func(frame int) (bins []float64) {
		for _, c := range fft.Coefficients(nil, window.Hann(slopes(samples, frame, excerpt))) {
			bins = append(bins, real(c)*real(c)+imag(c)*imag(c))
		}
		return bins
	}
	now := power(frame)
	if alike(now, power(frame-apart), 0.95) || alike(now, power(frame+apart), 0.95) {
		return true
	}
	all := floats.Sum(now)
	for range 2 {
		peak := floats.MaxIdx(now)
		clear(now[max(peak-lobe, 0):min(peak+lobe+1, len(now))])
	}
	return floats.Sum(now) < all/10
}
