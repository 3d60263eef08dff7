package whisper

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/tinyrepl/tinyrepl/internal/graph"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A decoding recognises the windows of one sound.
type decoding struct {
	settings
	model  *Model
	prompt []int // made at the first window, which may have to tell the language
	step   func(token, position *tensor.Tensor, heard []nn.KVCache) (logits *tensor.Tensor)
}

func (m *Model) newDecoding(s settings) *decoding {
	c, said := m.Config, make([]*nn.KVCache, m.Config.DecoderLayers)
	for i := range said {
		said[i] = nn.NewKVCache(1, c.DecoderHeads, c.TextPositions, c.Width/c.DecoderHeads)
	}
	nn.To(said, m.head.Device())
	return &decoding{settings: s, model: m, step: jit.New(func(token, position *tensor.Tensor, heard []nn.KVCache) (logits *tensor.Tensor) {
		tensor.NoGrad(func() { logits = m.decode(token, position, heard, said) })
		return logits
	})}
}

// recognise returns the likeliest token at each step for a window of the spectrogram, without the prompt and the end.
func (d *decoding) recognise(window *tensor.Tensor) (tokens []int) {
	m := d.model
	var heard []nn.KVCache
	tensor.NoGrad(func() { heard = m.listen(m.Encode(window.Unsqueeze(0))) })
	tensor.Realize(slices.Collect(maps.Values(state.Of(heard)))...)
	after := func(token, position int) (logits []float64) {
		logits = d.step(tensor.New([]int{token}, 1, 1).To(window.Device()), tensor.New([]int{position}).To(window.Device()), heard).Float64s()
		if floats.HasNaN(logits) {
			panic(graph.Errorf("Whisper", "the sound or the model's weights are not finite"))
		}
		return logits
	}

	logits := after(m.special.Start, 0)
	if d.prompt == nil {
		d.prompt = m.special.prompt(d.settings, logits)
	}
	for i, token := range d.prompt[1:] {
		logits = after(token, 1+i)
	}
	for position := len(d.prompt); position < m.Config.TextPositions; position++ {
		token := m.special.choose(logits, tokens, d.timestamps)
		if token == m.special.End {
			break
		}
		tokens, logits = append(tokens, token), after(token, position)
	}
	return tokens
}

// prompt returns the tokens that set the task. The logits are those after the first of them.
func (s specialTokens) prompt(want settings, logits []float64) []int {
	prompt := []int{s.Start}
	if len(s.Languages) > 0 {
		language, given := s.Languages[languageToken(want.language)]
		if !given {
			language = slices.MaxFunc(slices.Sorted(maps.Values(s.Languages)), func(a, b int) int { return cmp.Compare(logits[a], logits[b]) })
		}
		task := "transcribe"
		if want.translate {
			task = "translate"
		}
		prompt = append(prompt, language, s.Tasks[task])
	}
	if !want.timestamps {
		prompt = append(prompt, s.NoTimestamps)
	}
	return prompt
}

func (s specialTokens) isTime(token int) bool { return token > s.NoTimestamps }

// choose returns the likeliest token that may follow the earlier ones. It overwrites logits.
func (s specialTokens) choose(logits []float64, earlier []int, timestamps bool) int {
	for _, token := range s.Banned {
		logits[token] = math.Inf(-1)
	}
	if len(earlier) == 0 {
		for _, token := range s.BannedFirst {
			logits[token] = math.Inf(-1)
		}
	}
	if timestamps {
		s.keepTime(logits, earlier)
		return floats.MaxIdx(logits)
	}
	return floats.MaxIdx(logits[:s.NoTimestamps+1])
}

// keepTime bans what would not make segments: each is a time, some text and a later time.
func (s specialTokens) keepTime(logits []float64, earlier []int) {
	others, times := logits[:s.NoTimestamps+1], logits[s.NoTimestamps+1:]
	ban := func(logits []float64) {
		for i := range logits {
			logits[i] = math.Inf(-1)
		}
	}
	ban(others[s.NoTimestamps:])
	n, latest := len(earlier), 0
	if n > 0 {
		latest = slices.Max(earlier) - len(others)
	}
	switch {
	case n == 0:
		ban(others)
		ban(times[min(s.LatestStart+1, len(times)):])
	case !s.isTime(earlier[n-1]): // within a segment
		ban(times[:latest+1])
	case n == 1 || s.isTime(earlier[n-2]): // one has begun
		ban(times)
	default: // one has ended
		ban(others[:s.End])
		ban(times[:latest])
	}
	// Neighbouring times share what is likely, so they count together.
	if floats.LogSumExp(times) > floats.Max(others) {
		ban(others)
	}
}
