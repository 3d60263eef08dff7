package whisper

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/internal/frozen"
	"github.com/tinyrepl/tinyrepl/models/internal/generation"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A decoding recognises the windows of one sound.
type decoding struct {
	settings
	model  *Model
	prompt []int // made at the first window with speech, which may have to tell the language
	step   func(tokens, position *tensor.Tensor, heard []*nn.KVCache) (logits *tensor.Tensor)
	heard  []*nn.KVCache // in the last window
	guess  guess         // likewise
	rows   generation.Rows
}

func (m *Model) newDecoding(s settings) *decoding {
	c, spans := m.Config, (m.Config.TextPositions+generation.Span-1)/generation.Span
	said := m.Decoder.Layers.NewCaches(s.beams, c.DecoderHeads, spans*generation.Span, c.Width/c.DecoderHeads)
	nn.Cast(said, m.Decoder.activations())
	nn.To(said, m.device())
	step := func(tokens, position *tensor.Tensor, heard []*nn.KVCache) (logits *tensor.Tensor) {
		tensor.NoGrad(func() {
			logits = loading.Widened(m.Head.Forward(m.Decoder.Forward(tokens, blocks.Pass{Caches: said, Start: position, Remembered: heard})))
			if s.beams > 1 {
				logits = logits.LogSoftmax(2)
			}
		})
		return logits
	}
	var once frozen.Func[func(_, _ *tensor.Tensor, _ []*nn.KVCache) *tensor.Tensor]
	d := &decoding{settings: s, model: m, step: once.Of(&Model{Decoder: m.Decoder, Head: m.Head}, step)}
	if s.beams > 1 {
		d.rows.In(said)
	}
	return d
}

// advance gives each row a token, and returns the logits of the next, row after row. Those of beams are log probabilities.
func (d *decoding) advance(tokens []int, position int) []float32 {
	device := d.model.device()
	logits := d.step(tensor.New(tokens, len(tokens), 1).To(device), tensor.New([]int{position}).To(device), d.heard).Float32s()
	if slices.ContainsFunc(logits[:len(logits)/d.beams], func(x float32) bool { return x != x }) {
		panic(tensor.Errorf("Whisper", "the model's weights are not finite"))
	}
	return logits
}

// after gives every row the same token, and returns the logits of the next.
func (d *decoding) after(token, position int) []float32 {
	logits := d.advance(slices.Repeat([]int{token}, d.beams), position)
	return logits[:len(logits)/d.beams]
}

// recognise returns the tokens of a window of the spectrogram, without the prompt and the end.
// It returns none for what is only noise, or once ctx is done.
func (d *decoding) recognise(ctx context.Context, window *tensor.Tensor, madeUp func(guess) bool) (tokens []int) {
	m := d.model
	tensor.NoGrad(func() { d.heard = m.Decoder.Layers.Remember(blocks.Pass{Memory: m.Encode(window.Unsqueeze(0))}) })
	tensor.Realize(slices.Collect(maps.Values(state.Of(d.heard)))...)

	s, logits := &m.rules, d.after(m.rules.Start, 0)
	noSpeech := math.Exp(float64(logits[s.NoTimestamps-1]) - logSumExp(logits)) // that token is <|nospeech|>
	prompt := d.prompt
	if prompt == nil {
		prompt = s.prompt(d.settings, logits)
	}
	for i, token := range prompt[1:] {
		logits = d.after(token, 1+i)
	}
	said := generation.Sequence{IDs: slices.Clip(prompt), Prompt: len(prompt), Limit: s.limit(m.Config.TextPositions - len(prompt)), Ends: s.Ends}
	g, searches := &d.guess, d.beams > 1 && said.Limit > 0
	*g = guess{noSpeech: noSpeech}
	// Beams find a likely text in any noise, so the greedy one tells whether there is speech.
	if doubted := noSpeech > min(suspicion, s.NoSpeech); doubted || !searches {
		tokens, g.sureness = d.follow(ctx, said, logits, nil, doubted || d.details)
		if g.endless = len(prompt)+len(tokens) == m.Config.TextPositions; madeUp(*g) || noSpeech > s.NoSpeech && g.sureness < s.Unsure {
			return nil
		}
	}
	if d.prompt = prompt; searches {
		if tokens = d.search(ctx, said, slices.Clone(logits)); d.details {
			_, g.sureness = d.follow(ctx, said, logits, tokens, true)
		}
	}
	return slices.DeleteFunc(tokens, func(token int) bool { return slices.Contains(s.Ends, token) })
}

// follow goes on from a prompt with the given tokens, or else with the likeliest at each step.
// It returns those before the end, and if that is asked for their mean log probability.
func (d *decoding) follow(ctx context.Context, said generation.Sequence, logits []float32, given []int, scored bool) (tokens []int, sureness float64) {
	logits, sum, steps := slices.Clone(logits), 0.0, 0.0
	for step := range said.Limit {
		if ctx.Err() != nil {
			return nil, 0
		}
		token := 0
		for i, logit := range d.allowed(logits, said) {
			if logit > logits[token] {
				token = i
			}
		}
		if step < len(given) {
			token = given[step]
		}
		if scored {
			sum, steps = sum+float64(logits[token])-logSumExp(logits), steps+1
		}
		if slices.Contains(said.Ends, token) {
			break
		}
		logits = d.after(token, len(said.IDs))
		said.IDs = append(said.IDs, token)
	}
	return said.IDs[said.Prompt:], sum / steps
}

// search returns the tokens of the best beam after a prompt, with the end.
func (d *decoding) search(ctx context.Context, prompt generation.Sequence, logits []float32) []int {
	how := d.model.rules.Search
	how.Beams = d.beams
	d.rows.Hold(d.beams, prompt.IDs)
	ids, err := how.Best(ctx, generation.Decoder{
		Advance: func(beams []generation.Beam) []float32 { return d.advance(d.rows.Follow(beams), len(beams[0].IDs)-1) },
		Rules:   func(scores []float32, said generation.Sequence) { ban(scores[len(d.allowed(scores, said)):]) },
		Room:    prompt.Limit,
	}, prompt, logits)
	switch {
	case ctx.Err() != nil:
		return nil
	case err != nil:
		panic(tensor.Errorf("Whisper", "%v", err))
	}
	return ids[prompt.Prompt:]
}

func (s *rules) isTime(token int) bool { return token > s.NoTimestamps }

// allowed applies the rules to the logits after a sequence, and returns them, without the times unless those are wanted.
func (d *decoding) allowed(logits []float32, said generation.Sequence) []float32 {
	s := &d.model.rules
	if s.Apply(logits, said); !d.timestamps {
		return logits[:s.NoTimestamps+1]
	}
	s.keepTime(logits, said.IDs[said.Prompt:])
	return logits
}

func ban(logits []float32) {
	for i := range logits {
		logits[i] = float32(math.Inf(-1))
	}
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
