package tokenizer

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// A Span is a part of a text, in bytes: text[Start:End].
type Span struct{ Start, End int }

// Characters returns the span counted in the characters of its text, as Python counts offsets.
func (s Span) Characters(text string) Span {
	start := utf8.RuneCountInString(text[:s.Start])
	return Span{start, start + utf8.RuneCountInString(text[s.Start:s.End])}
}

// An aligned is a text on its way to the model, which knows where it came from.
type aligned struct {
	text string
	from []Span // for each byte, a character of the original; nil if nobody wants offsets
}

// original returns text as valid UTF-8, aligned with itself if offsets are wanted.
func original(text string, offsets bool) aligned {
	if !offsets {
		return aligned{text: strings.ToValidUTF8(text, "\ufffd")}
	}
	out, from, afterBroken := make([]byte, 0, len(text)), make([]Span, 0, len(text)), false
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		broken := r == utf8.RuneError && size == 1
		if !broken || !afterBroken {
			out = utf8.AppendRune(out, r)
		}
		for len(from) < len(out) {
			from = append(from, Span{i, i + size})
		}
		i, afterBroken = i+size, broken
	}
	return aligned{string(out), from}
}

func (a aligned) slice(start, end int) aligned {
	if a.text = a.text[start:end]; a.from != nil {
		a.from = a.from[start:end]
	}
	return a
}

// origin returns where the bytes from start to end, which are not none, came from.
func (a aligned) origin(start, end int) Span { return Span{a.from[start].Start, a.from[end-1].End} }

// prepend puts a prefix before a text that is not empty. It counts as part of the first character.
func (a aligned) prepend(prefix string) aligned {
	if a.text == "" {
		return a
	}
	if a.text = prefix + a.text; a.from != nil {
		a.from = slices.Concat(slices.Repeat(a.from[:1], len(prefix)), a.from)
	}
	return a
}

// trim drops the characters that match from the start, the end or both.
func (a aligned) trim(left, right bool, match func(rune) bool) aligned {
	if left {
		a = a.slice(len(a.text)-len(strings.TrimLeftFunc(a.text, match)), len(a.text))
	}
	if right {
		a = a.slice(0, len(strings.TrimRightFunc(a.text, match)))
	}
	return a
}

// mapRunes replaces each character by what write appends for it.
func (a aligned) mapRunes(write func(out []byte, r rune) []byte) aligned {
	w := a.rewrite()
	for i, r := range a.text {
		w.text = write(w.text, r)
		w.credit(i)
	}
	return w.done()
}

// replace puts content for each piece that matches. It counts as that piece's last character.
func (a aligned) replace(find finder, content string) aligned {
	w := a.rewrite()
	for _, p := range find(a.text) {
		if p.match {
			w.put(content, max(p.End-1, 0))
		} else {
			w.keep(p.Start, p.End)
		}
	}
	return w.done()
}

// A rewriter makes one aligned text from another.
type rewriter struct {
	source aligned
	text   []byte
	from   []Span
}

func (a aligned) rewrite() rewriter {
	w := rewriter{source: a, text: make([]byte, 0, len(a.text)+8)}
	if len(a.from) > 0 {
		w.from = make([]Span, 0, cap(w.text))
	}
	return w
}

// keep copies a part of the source.
func (w *rewriter) keep(start, end int) {
	if w.text = append(w.text, w.source.text[start:end]...); w.from != nil {
		w.from = append(w.from, w.source.from[start:end]...)
	}
}

// put writes text in place of the source's character that has the byte at.
func (w *rewriter) put(text string, at int) {
	w.text = append(w.text, text...)
	w.credit(at)
}

// credit says that what has just been appended to w.text came from the source's byte at.
func (w *rewriter) credit(at int) {
	for w.from != nil && len(w.from) < len(w.text) {
		w.from = append(w.from, w.source.from[at])
	}
}

func (w *rewriter) done() aligned { return aligned{string(w.text), w.from} }
