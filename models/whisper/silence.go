package whisper

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// Whisper makes up words for a window in which nothing is said, and its own guess that there is no speech is
// about as sure for a single word as for noise. So it hears only windows in which the sound rises and falls.
// What it makes of one with no voice in it is kept only if it is confident.

const (
	syllable = 15  // frames; a click is over within half of that
	breath   = 150 // frames, within which a voice has dipped on either side of a syllable
	rise     = 8   // decibels, more than steady noise wavers by
	bands    = 8

	suspicion = 0.3 // the probability of no speech, above which the model has not heard a whispered sentence
	guessing  = -1  // the mean log-probability of tokens below which the paper distrusts them
)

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

// voiced reports whether the lively frames of a sound have the pitch of a voice somewhere, which a breath or a knock has not.
func voiced(samples []float32, lively []bool) bool {
	const (
		length            = 3 * hop
		shortest, longest = SampleRate / 500, SampleRate / 60 // periods
		alike             = 0.4                               // the correlation of one period with the next
		lasting           = 3                                 // frames
	)
	slopes, run := make([]float64, length+longest), 0 // which weigh a rumble less than the samples do
	for t := 0; t < len(lively) && t*hop+len(slopes) < len(samples) && run < lasting; t++ {
		if run++; !lively[t] {
			run = 0
			continue
		}
		for i := range slopes {
			slopes[i] = float64(samples[t*hop+i+1] - samples[t*hop+i])
		}
		periodic := false
		for period := shortest; period <= longest && !periodic; period++ {
			now, next := slopes[:length], slopes[period:][:length]
			periodic = floats.Dot(now, next) > alike*math.Sqrt(floats.Dot(now, now)*floats.Dot(next, next))
		}
		if !periodic {
			run = 0
		}
	}
	return run == lasting
}
