package tokenizer

import (
	"fmt"
	"math"
	"slices"
	"unicode/utf8"
)

// unigram is the model that cuts a word into the tokens whose scores, which are log probabilities, have the highest sum.
type unigram struct {
	modelFile
	longest [256]int // the length of a token, by its first byte
	unknown int
	penalty float64 // the score of a character that has no token
}

func newUnigram(m modelFile) (model, error) {
	if m.UnknownID == nil || *m.UnknownID < 0 || *m.UnknownID >= len(m.scores) {
		return nil, fmt.Errorf("the unk_id of Unigram is not one of its %d tokens", len(m.scores))
	}
	u := &unigram{modelFile: m, unknown: *m.UnknownID, penalty: math.Inf(1)}
	for token, id := range m.Vocab {
		if u.penalty = min(u.penalty, m.scores[id]-10); token != "" {
			u.longest[token[0]] = max(u.longest[token[0]], len(token))
		}
	}
	return u.encode, nil
}

// A path is the best way to cut a word up to some byte. It holds its last token.
type path struct {
	score     float64
	start, id int
	found     bool
}

// viterbi returns the best path to each byte of a word.
func (u *unigram) viterbi(best []path, word string) []path {
	best = append(best, make([]path, len(word)+1)...)
	for start, r := range word {
		offer := func(end, id int, score float64) {
			if score += best[start].score; u.single {
				score = float64(float32(score))
			}
			if !best[end].found || score > best[end].score {
				best[end] = path{score, start, id, true}
			}
		}
		next, known := start+utf8.RuneLen(r), false
		for end := next; end <= min(len(word), start+u.longest[word[start]]); end++ {
			if end < len(word) && !utf8.RuneStart(word[end]) {
				continue
			}
			if id, ok := u.Vocab[word[start:end]]; ok {
				offer(end, id, u.scores[id])
				known = known || end == next
			}
		}
		if !known {
			offer(next, u.unknown, u.penalty)
		}
	}
	return best
}

func (u *unigram) encode(s *sequence, word string) {
	best, symbols := u.viterbi(make([]path, 0, 32), word), make([]symbol, 0, 16)
	for end := len(word); end > 0; end = best[end].start {
		if p, n := best[end], len(symbols); p.id == u.unknown && n > 0 && symbols[n-1].id == u.unknown {
			symbols[n-1].Start = p.start
		} else {
			symbols = append(symbols, symbol{Span: Span{p.start, end}, id: p.id})
		}
	}
	for _, token := range slices.Backward(symbols) {
		ids := []int{token.id}
		if text := word[token.Start:token.End]; token.id == u.unknown && u.ByteFallback {
			if _, known := u.Vocab[text]; !known && u.Vocab.bytes(text) != nil {
				ids = u.Vocab.bytes(text)
			}
		}
		for _, id := range ids {
			s.add(id, token.Start, token.End)
		}
	}
}
