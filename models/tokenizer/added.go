package tokenizer

import (
	"iter"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// An addedToken is found in the text before the model sees that, and is never split.
type addedToken struct {
	ID             int // it only orders the tokens
	Content        string
	Special        bool
	Normalized     *bool // if absent, whether it is not special
	LStrip, RStrip bool  // whether it takes in the white space on that side
	SingleWord     bool  `json:"single_word"`

	ascii  bool // whether only ASCII's white space counts
	asText bool // whether it is passed over once it is found
}

func (a addedToken) isNormalized() bool {
	return a.Normalized == nil && !a.Special || a.Normalized != nil && *a.Normalized
}

func (a addedToken) isSpace(r rune) bool {
	return unicode.IsSpace(r) && (!a.ascii || r < utf8.RuneSelf)
}

func (a addedToken) sameAs(b addedToken) bool {
	alike := a.isNormalized() == b.isNormalized()
	a.ID, a.Normalized = b.ID, b.Normalized
	return alike && a == b
}

// addTokens gives each token that the vocabulary lacks the next id, as the tokenizers library does whatever id
// its file says. One that comes twice has its later flags.
func (t *Tokenizer) addTokens(all []addedToken, next int, splitSpecial bool) {
	latest := map[int]addedToken{}
	for _, a := range all {
		if a.Content == "" {
			continue
		}
		id, ok := t.ids[a.Content]
		if !ok {
			id = next
		}
		a.ID, next = id, max(next, id+1)
		t.ids[a.Content], t.unwritten[id], latest[id] = id, t.unwritten[id] || a.Special, a
	}
	for _, id := range slices.Sorted(maps.Keys(latest)) {
		a := latest[id]
		if a.asText = splitSpecial && t.unwritten[id]; a.isNormalized() {
			a.Content = t.normalize(aligned{text: a.Content}).text
			t.normal.add(a)
		} else {
			t.raw.add(a)
		}
		t.tokens[id] = a.Content
	}
}

// addedTokens holds them by their first byte, the longest first.
type addedTokens [256][]addedToken

func (a *addedTokens) add(token addedToken) {
	if token.Content == "" {
		return
	}
	list := &a[token.Content[0]]
	at, _ := slices.BinarySearchFunc(*list, token, func(x, y addedToken) int { return len(y.Content) - len(x.Content) })
	*list = slices.Insert(*list, at, token)
}

// plain is the id of the text between added tokens.
const plain = -1

// cut yields the added tokens in text, and what lies between them.
func (a *addedTokens) cut(whole aligned) iter.Seq2[aligned, int] {
	return func(yield func(aligned, int) bool) {
		text, done := whole.text, 0
		for i := 0; i < len(text); {
			list := a[text[i]]
			found := slices.IndexFunc(list, func(t addedToken) bool { return strings.HasPrefix(text[i:], t.Content) })
			if found < 0 {
				i++
				continue
			}
			token, start := list[found], i
			i += len(token.Content)
			if token.asText || token.SingleWord && touchesWord(text[:start], text[i:]) {
				continue
			}
			from, end := min(done, start), i
			if token.LStrip {
				start = from + len(strings.TrimRightFunc(text[from:start], token.isSpace))
			}
			if token.RStrip {
				end = len(text) - len(strings.TrimLeftFunc(text[i:], token.isSpace))
			}
			if from < start && !yield(whole.slice(from, start), plain) || !yield(whole.slice(start, end), token.ID) {
				return
			}
			done = end
		}
		if done < len(text) {
			yield(whole.slice(done, len(text)), plain)
		}
	}
}

func touchesWord(before, after string) bool {
	left, _ := utf8.DecodeLastRuneInString(before)
	right, _ := utf8.DecodeRuneInString(after)
	return inWord(left) || inWord(right)
}

func inWord(r rune) bool {
	return unicode.In(r, unicode.L, unicode.M, unicode.Nd, unicode.Nl, unicode.Pc, unicode.Other_Alphabetic, unicode.Join_Control)
}
