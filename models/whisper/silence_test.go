package whisper

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// sound returns so many seconds of a function of the time and of white noise.
func sound(seconds float64, at func(t, noise float64) float64) []float32 {
	random, samples := rand.New(rand.NewPCG(1, 2)), make([]float32, int(seconds*SampleRate))
	for i := range samples {
		samples[i] = float32(at(float64(i)/SampleRate, random.NormFloat64()))
	}
	return samples
}

// syllables swells twice a second.
func syllables(t float64) float64 { return math.Pow(math.Sin(2*math.Pi*t), 4) }

func beeping(t float64) float64 { return math.Floor(math.Mod(t, 1) + 0.3) }

// vowel has a pitch that wavers about 130 Hz.
func vowel(t float64) float64 { return buzz(t + math.Sin(20*t)/100) }

func buzz(t float64) (x float64) {
	for harmonic := 1.0; harmonic < 20; harmonic++ {
		x += math.Sin(2*math.Pi*130*harmonic*t) / harmonic
	}
	return x
}

func TestWhatCountsAsSound(t *testing.T) {
	m := &Model{Config: Config{Mels: 80, AudioPositions: 1}}
	for name, c := range map[string]struct {
		at             func(t, noise float64) float64
		lively, voiced bool
	}{
		"silence":        {at: func(_, _ float64) float64 { return 0 }},
		"dither":         {at: func(_, noise float64) float64 { return noise / 65536 }},
		"loud hiss":      {at: func(_, noise float64) float64 { return noise / 10 }},
		"hum":            {at: func(t, noise float64) float64 { return buzz(t)/10 + noise/1e4 }},
		"hiss, then not": {at: func(t, noise float64) float64 { return noise * math.Floor(1.5-t/6) / 100 }},
		"clicks":         {at: func(t, noise float64) float64 { return noise * (1e-4 + math.Floor(math.Mod(t, 1)+0.005)) }},
		"breaths":        {func(t, noise float64) float64 { return noise * syllables(t) / 100 }, true, false},
		"beeps":          {func(t, noise float64) float64 { return math.Sin(6000*t)*beeping(t) + noise/1e4 }, true, false},
		"a buzzer":       {func(t, _ float64) float64 { return buzz(t) * beeping(t) }, true, false},
		"a siren":        {func(t, _ float64) float64 { return math.Sin(6000*t + 600*math.Sin(3*t)) }, true, false},
		"a faint voice":  {func(t, noise float64) float64 { return vowel(t)*syllables(t)/5000 + noise/65536 }, true, true},
	} {
		samples := sound(6, c.at)
		frames := lively(m.logMel(samples), m.Config.Mels)
		if some, voice := slices.Contains(frames, true), voiced(samples, frames); some != c.lively || voice != c.voiced {
			t.Errorf("%s: lively is %v and voiced %v", name, some, voice)
		}
	}
}

func TestAWordThatIsCutCloselyIsAudible(t *testing.T) {
	m := &Model{Config: Config{Mels: 80, AudioPositions: 1}}
	for name, at := range map[string]func(t, noise float64) float64{
		"word": func(t, _ float64) float64 { return vowel(t) },
		"hum":  func(t, _ float64) float64 { return buzz(t) },
		"hiss": func(_, noise float64) float64 { return noise },
	} {
		samples := sound(0.4, at)
		if got := slices.Contains(audible(samples, m.logMel(samples), m.Config.Mels), true); got != (name == "word") {
			t.Errorf("%s: audible is %v", name, got)
		}
	}
}

// The numbers are those of openai/whisper-tiny.
func TestWhatIsMadeUp(t *testing.T) {
	for name, c := range map[string]struct {
		guess
		oneWord, voiced, want bool
	}{
		"a sentence in noise": {guess: guess{0.07, -0.94, false}},
		"a whispered word":    {guess: guess{0.53, -0.49, false}},
		"a word in noise":     {guess: guess{0.21, -1.26, false}, voiced: true},
		"a hasty word":        {guess: guess{0.74, -0.4, false}, voiced: true},
		"a word cut closely":  {guess: guess{0.76, -1.1, false}, voiced: true, oneWord: true},
		"a chime":             {guess: guess{0.86, -0.76, false}, want: true},
		"a buzzer":            {guess: guess{0.46, -0.2, true}, want: true},
		"a bell":              {guess: guess{0.82, -1.27, false}, voiced: true, want: true},
		"music":               {guess: guess{0.46, -2.19, false}, voiced: true, want: true},
	} {
		if got := c.madeUp(c.oneWord, func() bool { return c.voiced }); got != c.want {
			t.Errorf("%s: madeUp is %v", name, got)
		}
	}
}

func TestSilenceHasNoWords(t *testing.T) {
	m, hiss := load(t, "testdata/multilingual"), sound(7, func(_, noise float64) float64 { return noise / 1000 })
	for _, samples := range [][]float32{make([]float32, SampleRate), make([]float32, 7*SampleRate), hiss} {
		if segments := heard(t, m, samples); segments != nil {
			t.Errorf("%d samples of nothing gave %v", len(samples), segments)
		}
	}
	segments := heard(t, m, slices.Concat(hiss, warble(2*SampleRate), hiss))
	if len(segments) == 0 || segments[0].Start < 6.9 || segments[len(segments)-1].Start > 10 {
		t.Errorf("a sound from 7 to 9 seconds gave %v", segments)
	}
}
