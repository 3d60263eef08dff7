package tokenizer

import (
	"slices"
	"strings"
)

// A sequence collects the tokens of one text.
type sequence struct {
	ids []int

	located bool // whether the rest is wanted
	source  string
	places  []place
	word    aligned // the one at hand
	words   int     // how many came before it
}

// A place is where a token came from.
type place struct {
	Span
	word     int
	spelling string // as the model saw it
}

// add appends a token that stands for the bytes from start to end of the word at hand.
func (s *sequence) add(id, start, end int) {
	if s.ids = append(s.ids, id); s.located {
		s.places = append(s.places, place{s.word.origin(start, end), s.words, s.word.text[start:end]})
	}
}

// truncate keeps the first n tokens.
func (s *sequence) truncate(n int) {
	if s.ids = s.ids[:n]; s.located {
		s.places = s.places[:n]
	}
}

// addWhole appends a word that is one token.
func (s *sequence) addWhole(id int, word aligned) {
	s.word = word
	s.add(id, 0, len(word.text))
	s.words++
}

// locate returns the tokens of a text with their places. If it has far more than are needed, it may give only those of its start:
// more than that many, of which the last ones may be wrong.
func (t *Tokenizer) locate(text string, needed int) sequence {
	const margin = 1024 // bytes other than white space, beyond which no step looks ahead but to the end of a word
	for size := 8 * (min(needed, len(text)) + margin); ; size *= 8 {
		s := sequence{source: text, located: true}
		if size > len(text)/2 || t.fills != "" {
			t.encodeFilling(&s, text)
			return s
		}
		t.encodeFilling(&s, text[:size])
		if len(s.ids) <= needed {
			continue
		}
		later := slices.IndexFunc(s.places, func(p place) bool { return p.word > s.places[needed].word })
		if later >= 0 && len(strings.TrimSpace(text[s.places[later].Start:size])) > margin {
			return s
		}
	}
}

// encodeFilling appends the tokens of a text, in which Code Llama's fill token asks for what goes in its place.
func (t *Tokenizer) encodeFilling(s *sequence, text string) {
	a := original(text, s.located)
	start := strings.Index(a.text, t.fills)
	if t.fills == "" || start < 0 {
		t.encode(s, a)
		return
	}
	end := start + len(t.fills)
	prefix, gap, suffix := a.slice(0, start), a.slice(start, end), a.slice(end, len(a.text))
	if suffix.text == "" {
		t.encode(s, prefix)
		return
	}
	s.addWhole(t.ids[t.named["prefix_token"]], gap)
	t.encode(s, a.prepend(" ").slice(0, start+1))
	s.addWhole(t.ids[t.named["suffix_token"]], gap)
	t.encode(s, suffix)
	s.addWhole(t.ids[t.named["middle_token"]], gap)
}

func (t *Tokenizer) encode(s *sequence, text aligned) {
	first := true
	for outer, id := range t.raw.cut(text) {
		if id != plain {
			s.addWhole(id, outer)
			first = false
			continue
		}
		for inner, id := range t.normal.cut(t.normalize(outer)) {
			if id != plain {
				s.addWhole(id, inner)
			} else {
				for _, s.word = range t.split(nil, inner, first) {
					t.model(s, s.word.text)
					s.words++
				}
			}
			first = false
		}
	}
}
