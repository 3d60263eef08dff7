package tokenizer

import (
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// A charMap is SentencePiece's precompiled table of what replaces what: a double-array trie whose leaves
// point into strings that end in a zero byte. The zero charMap has no rules.
type charMap struct {
	units        []uint32
	replacements string
}

func newCharMap(data []byte) (m charMap, err error) {
	if len(data) == 0 {
		return m, nil
	}
	if len(data) < 4 || int64(binary.LittleEndian.Uint32(data)) > int64(len(data)-4) {
		return m, errors.New("the precompiled_charsmap is cut short")
	}
	size := int(binary.LittleEndian.Uint32(data))
	m = charMap{make([]uint32, size/4), string(data[4+size:])}
	_, err = binary.Decode(data[4:], binary.LittleEndian, m.units)
	return m, err
}

// match returns the length of the shortest or the longest start of text that has a rule, or 0, and its replacement.
func (m charMap) match(text string, longest bool) (n int, replacement string) {
	const isLeaf, hasLeaf = 1 << 31, 1 << 8
	unit := func(at uint32) uint32 {
		if int64(at) >= int64(len(m.units)) {
			return isLeaf // whose label no byte has
		}
		return m.units[at]
	}
	children := func(at uint32) uint32 { return at ^ unit(at)>>10<<(unit(at)>>6&8) }
	at := children(0)
	for i := 0; i < len(text) && text[i] != 0 && (longest || n == 0); i++ {
		node := at ^ uint32(text[i])
		if unit(node)&(isLeaf|0xff) != uint32(text[i]) {
			break
		}
		if at = children(node); unit(node)&hasLeaf != 0 && (i+1 == len(text) || utf8.RuneStart(text[i+1])) {
			rest := m.replacements[min(int(unit(at)&^isLeaf), len(m.replacements)):]
			if found, _, _ := strings.Cut(rest, "\x00"); utf8.ValidString(found) {
				n, replacement = i+1, found
			}
		}
	}
	return n, replacement
}

// byGrapheme is the Precompiled normaliser of the tokenizers library, which is not quite SentencePiece's own:
// a grapheme of under six bytes is replaced as a whole if any start of it has a rule, and others go by character.
func (m charMap) byGrapheme(a aligned) aligned {
	w := a.rewrite()
	replace := func(start, end int) bool {
		n, replacement := m.match(a.text[start:end], false)
		for _, r := range replacement {
			w.put(string(r), start)
			if _, size := utf8.DecodeRuneInString(a.text[start:]); start+size < end {
				start += size
			}
		}
		return n > 0
	}
	var end int
	for start := 0; start < len(a.text); start = end {
		if end = start + 1; a.text[start] >= utf8.RuneSelf || end < len(a.text) && (a.text[end] >= utf8.RuneSelf || a.text[end] == '\n') {
			grapheme, _, _, _ := uniseg.FirstGraphemeClusterInString(a.text[start:], -1)
			end = start + len(grapheme)
		}
		if end-start < 6 && replace(start, end) {
			continue
		}
		for i, r := range a.text[start:end] {
			if from, to := start+i, start+i+utf8.RuneLen(r); to-from == end-start || !replace(from, to) {
				w.keep(from, to)
			}
		}
	}
	return w.done()
}
