package whisper

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/internal/frozen"
	"github.com/tinyrepl/tinyrepl/models/internal/generation"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A decoding recognises the windows of one sound.
type decoding struct {
	settings
	model  *Model
	prompt []int // made at the first window with speech, which may have to tell the language
	step   func(token, position *tensor.Tensor, heard []*nn.KVCache) (logits *tensor.Tensor)
	heard  []*nn.KVCache // in the last window
}

func (m *Model) newDecoding(s settings) *decoding {
	c := m.Config
	said := m.Decoder.Layers.NewCaches(1, c.DecoderHeads, c.TextPositions, c.Width/c.DecoderHeads)
	nn.To(said, m.device())
	step := func(token, position *tensor.Tensor, heard []*nn.KVCache) (logits *tensor.Tensor) {
		tensor.NoGrad(func() {
			logits = m.Head.Forward(m.Decoder.Forward(token, blocks.Pass{Caches: said, Start: position, Remembered: heard}))
		})
		return logits
	}
	var once frozen.Func[func(_, _ *tensor.Tensor, _ []*nn.KVCache) *tensor.Tensor]
	return &decoding{settings: s, model: m, step: once.Of(&Model{Decoder: m.Decoder, Head: m.Head}, step)}
}

// recognise returns the likeliest token at each step for a window of the spectrogram, without the prompt and the end.
// It returns none for what is only noise, or once ctx is done.
func (d *decoding) recognise(ctx context.Context, window *tensor.Tensor, madeUp func(guess) bool) (tokens []int) {
	m := d.model
	tensor.NoGrad(func() { d.heard = m.Decoder.Layers.Remember(blocks.Pass{Memory: m.Encode(window.Unsqueeze(0))}) })
	tensor.Realize(slices.Collect(maps.Values(state.Of(d.heard)))...)
	after := func(token, position int) (logits []float32) {
		logits = d.step(tensor.New([]int{token}, 1, 1).To(window.Device()), tensor.New([]int{position}).To(window.Device()), d.heard).Float32s()
		if slices.ContainsFunc(logits, func(x float32) bool { return x != x }) {
			panic(tensor.Errorf("Whisper", "the model's weights are not finite"))
		}
		return logits
	}

	s, logits := &m.rules, after(m.rules.Start, 0)
	noSpeech := math.Exp(float64(logits[s.NoTimestamps-1]) - logSumExp(logits)) // that token is <|nospeech|>
	prompt := d.prompt
	if prompt == nil {
		prompt = s.prompt(d.settings, logits)
	}
	for i, token := range prompt[1:] {
		logits = after(token, 1+i)
	}
	said := generation.Sequence{IDs: slices.Clone(prompt), Prompt: len(prompt), Limit: s.limit(m.Config.TextPositions - len(prompt)), Ends: s.Ends}
	surprise, steps := 0.0, 0.0
	for range said.Limit {
		if ctx.Err() != nil {
			return nil
		}
		token := s.choose(logits, said, d.timestamps)
		if d.details || noSpeech > min(suspicion, s.NoSpeech) {
			surprise, steps = surprise+logSumExp(logits)-float64(logits[token]), steps+1
		}
		if slices.Contains(s.Ends, token) {
			break
		}
		logits = after(token, len(said.IDs))
		said.IDs = append(said.IDs, token)
	}
	g := guess{noSpeech, -surprise / steps, len(said.IDs) == m.Config.TextPositions}
	if madeUp(g) || noSpeech > s.NoSpeech && g.sureness < s.Unsure {
		return nil
	}
	d.prompt = prompt
	return said.IDs[len(prompt):]
}

func (s *rules) isTime(token int) bool { return token > s.NoTimestamps }

// choose returns the likeliest token that may follow a sequence. It overwrites logits.
func (s *rules) choose(logits []float32, said generation.Sequence, timestamps bool) int {
	s.Apply(logits, said)
	if timestamps {
		s.keepTime(logits, said.IDs[said.Prompt:])
	} else {
		logits = logits[:s.NoTimestamps+1]
	}
	best := 0
	for i, logit := range logits {
		if logit > logits[best] {
			best = i
		}
	}
	return best
}

func logSumExp(logits []float32) float64 {
	peak, sum := slices.Max(logits), 0.0
	if math.IsInf(float64(peak), 0) {
		return float64(peak)
	}
	for _, logit := range logits {
		sum += math.Exp(float64(logit - peak))
	}
	return float64(peak) + math.Log(sum)
}

// keepTime bans what would not make segments: each is a time, some text and a later time.
func (s *rules) keepTime(logits []float32, earlier []int) {
	others, times := logits[:s.NoTimestamps+1], logits[s.NoTimestamps+1:]
	ban := func(logits []float32) {
		for i := range logits {
			logits[i] = float32(math.Inf(-1))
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
		ban(times[min(s.LatestStart, len(times)-1)+1:])
	case !s.isTime(earlier[n-1]): // within a segment
		ban(times[:latest+1])
	case n == 1 || s.isTime(earlier[n-2]): // one has begun
		ban(times)
	default: // one has ended
		ban(others[:s.end])
		ban(times[:latest])
	}
	// Neighbouring times share what is likely, so they count together.
	if logSumExp(times) > float64(slices.Max(others)) {
		ban(others)
	}
}
