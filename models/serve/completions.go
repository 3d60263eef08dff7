package serve

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tinyrepl/tinyrepl/models/lm"
)

// readPrompts reads a text, its ids, or an array of either.
func (m *writer) readPrompts(p *params, most int) (texts []string, ids [][]int, err error) {
	p.require("prompt")
	switch raw := p.members["prompt"]; {
	case !hasIDs.Match(raw):
		texts = p.texts("prompt", most)
	case bytes.Count(raw, []byte("[")) > 1:
		ids = list[[]int](p, "prompt", most)
	default:
		ids = [][]int{list[int](p, "prompt", math.MaxInt)}
	}
	p.check(len(texts)+len(ids) > 0, "prompt", "it may not be an empty array")
	for _, prompt := range ids {
		if len(prompt) >= m.context {
			return nil, nil, m.tooLong("prompt", len(prompt))
		}
		p.check(len(prompt) > 0, "prompt", "it may not be an empty array")
		p.check(!slices.ContainsFunc(prompt, func(id int) bool { return m.Tokenizer.Token(id) == "" }), "prompt", "it has an id that is not one of the model's tokens")
		texts = append(texts, m.Tokenizer.Decode(prompt))
	}
	for _, text := range texts[len(ids):] {
		prompt, err := m.encode("prompt", text, m.Tokenizer.Encode)
		if err != nil {
			return nil, nil, err
		}
		ids = append(ids, prompt)
	}
	return texts, ids, nil
}

func (s *Server) complete(w *response, p *params) (handler, error) {
	m, err := choose[*writer](s, w, p, "write text")
	if err != nil {
		return nil, err
	}
	how := m.readSampling(p, w.model.room)
	how.tokens = within(p, "max_tokens", 16, 0, math.MaxInt)
	opts := append(readFormat(p, &w.schemas), lm.Stop(how.stops...))
	top, echo := within(p, "logprobs", -1, 0, maxTop), take(p, "echo", false)
	if top >= 0 {
		opts = append(opts, lm.LogProbs(top))
	}
	p.check(!echo || top < 0, "echo", "it cannot go with logprobs, since those of a prompt are not computed")
	p.idle("best_of", fmt.Sprint(how.n))
	p.idle("suffix", `""`)
	texts, ids, err := m.readPrompts(p, int(w.model.room)/how.n)
	if err == nil {
		m.checkScores(p, "logprobs", how, len(ids), top)
		err = p.done()
	}
	if err != nil {
		return nil, err
	}

	offsets := make([]int, len(ids)*how.n) // in characters, from the start of the prompt
	for i := range offsets {
		offsets[i] = utf8.RuneCountInString(texts[i/how.n])
	}
	choice := func(parts []delta, _ bool) object {
		var text strings.Builder
		var tokens []lm.Token
		for _, part := range parts {
			text.WriteString(part.text)
			tokens = append(tokens, part.tokens...)
		}
		last := parts[len(parts)-1]
		choice := object{"index": last.index, "text": text.String(), "logprobs": nil, "finish_reason": orNull(last.finish)}
		if top >= 0 {
			choice["logprobs"] = m.columns(tokens, &offsets[last.index])
		}
		return choice
	}
	return m.answering(w, how, len(ids), style{"cmpl-", "text_completion", "text_completion", choice, nil}, func(d *draft, i int) (string, error) {
		if echo {
			d.emit(delta{text: texts[i]})
		}
		return d.say(lm.Prompt{IDs: ids[i]}, opts...)
	}), nil
}

// columns returns log probabilities as completions have them, and moves an offset past their tokens.
func (m *writer) columns(tokens []lm.Token, offset *int) object {
	names, values, tops, offsets := []string{}, []float64{}, []map[string]float64{}, []int{}
	for _, t := range tokens {
		top := map[string]float64{}
		for _, other := range slices.Backward(append([]lm.Token{t}, t.Top...)) { // of two that read the same, the chosen or the likelier stays
			top[legible(m.spell(other.ID))] = logProb(other)
		}
		names, values, tops, offsets = append(names, legible(m.spell(t.ID))), append(values, logProb(t)), append(tops, top), append(offsets, *offset)
		for _, b := range []byte(m.bytes(t.ID)) {
			if utf8.RuneStart(b) {
				*offset++
			}
		}
	}
	return object{"tokens": names, "token_logprobs": values, "top_logprobs": tops, "text_offset": offsets}
}

// legible writes a token that is part of a character as OpenAI does.
func legible(token string) string {
	if utf8.ValidString(token) {
		return token
	}
	text := []byte("bytes:")
	for _, b := range []byte(token) {
		text = fmt.Appendf(text, `\x%02x`, b)
	}
	return string(text)
}
