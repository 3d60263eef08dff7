package tokenizer

import (
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

type normalizer func(aligned) aligned

func newNormalizer(s *step) (normalizer, error) {
	var all []normalizer
	for _, s := range s.leaves() {
		n, err := s.normalizer()
		if err != nil {
			return nil, err
		}
		all = append(all, n)
	}
	return func(a aligned) aligned {
		for _, n := range all {
			if a.text != "" {
				a = n(a)
			}
		}
		return a
	}, nil
}

func (s *step) normalizer() (normalizer, error) {
	switch s.Type {
	case "NFC":
		return normalForm(norm.NFC, norm.NFD), nil
	case "NFD":
		return decompose, nil
	case "NFKC":
		return normalForm(norm.NFKC, norm.NFKD), nil
	case "NFKD":
		return normalForm(norm.NFKD, norm.NFKD), nil
	case "Lowercase":
		return lowercase, nil
	case "StripAccents":
		return func(a aligned) aligned { return without(a, unicode.M) }, nil
	case "BertNormalizer":
		return s.bert, nil
	case "Precompiled":
		m, err := newCharMap(s.CharMap)
		return m.byGrapheme, err
	case "Prepend":
		return func(a aligned) aligned { return a.prepend(s.Prepend) }, nil
	case "Strip":
		return func(a aligned) aligned { return a.trim(s.StripLeft, s.StripRight, unicode.IsSpace) }, nil
	case "Replace":
		find, err := s.finder()
		return func(a aligned) aligned { return a.replace(find, s.Content) }, err
	}
	return nil, unsupported("normalizer", s.Type)
}

var decompose = normalForm(norm.NFD, norm.NFD)

// normalForm returns one of Unicode's normal forms. Both texts have the same decomposition into parts,
// and a new character came from where its first part did.
func normalForm(form, parts norm.Form) normalizer {
	return func(a aligned) aligned {
		text := form.String(a.text)
		if a.from == nil || text == a.text {
			return aligned{text, a.from}
		}
		old, at := a.mapRunes(func(out []byte, r rune) []byte { return append(out, parts.String(string(r))...) }), 0
		w := old.rewrite()
		for _, r := range text {
			w.put(string(r), min(at, len(old.text)-1))
			// The form puts a joiner of its own into a long run of marks.
			if next, _ := utf8.DecodeRuneInString(old.text[min(at, len(old.text)):]); string(r) != norm.GraphemeJoiner || next == r {
				at += len(parts.String(string(r)))
			}
		}
		return w.done()
	}
}

// lowercase differs from strings.ToLower in the one letter whose lower case is two characters.
func lowercase(a aligned) aligned {
	return a.mapRunes(func(out []byte, r rune) []byte {
		if r == 'İ' {
			return append(out, "i\u0307"...)
		}
		return utf8.AppendRune(out, unicode.ToLower(r))
	})
}

// without drops a class of marks, of which ASCII has none.
func without(a aligned, marks *unicode.RangeTable) aligned {
	return a.mapRunes(func(out []byte, r rune) []byte {
		if r >= utf8.RuneSelf && unicode.Is(marks, r) {
			return out
		}
		return utf8.AppendRune(out, r)
	})
}

func (s *step) bert(a aligned) aligned {
	a = a.mapRunes(func(out []byte, r rune) []byte {
		switch {
		case ' ' <= r && r <= '~':
		case s.CleanText && r != '\t' && r != '\n' && r != '\r' && (r == '\ufffd' || unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co)):
			return out
		case s.CleanText && unicode.IsSpace(r):
			r = ' '
		case s.ChineseChars && isIdeograph(r):
			return append(utf8.AppendRune(append(out, ' '), r), ' ')
		}
		return utf8.AppendRune(out, r)
	})
	if s.StripAccents == nil && s.Lowercase || s.StripAccents != nil && *s.StripAccents {
		a = without(decompose(a), unicode.Mn)
	}
	if s.Lowercase {
		a = lowercase(a)
	}
	return a
}

// isIdeograph reports whether BERT makes r a word of its own.
func isIdeograph(r rune) bool {
	for _, block := range [...][2]rune{
		{0x3400, 0x4dbf}, {0x4e00, 0x9fff}, {0xf900, 0xfaff}, {0x20000, 0x2a6df}, {0x2a700, 0x2b81f}, {0x2b920, 0x2ceaf}, {0x2f800, 0x2fa1f},
	} {
		if block[0] <= r && r <= block[1] {
			return true
		}
	}
	return false
}
