package jinja

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

func (r *renderer) recase(s string, caser cases.Caser) string {
	r.spend(len(s)+stepWork, 8)
	return caser.String(s)
}

func (r *renderer) upper(s string) string { return r.recase(s, cases.Upper(language.Und)) }
func (r *renderer) lower(s string) string { return r.recase(s, cases.Lower(language.Und)) }

func (r *renderer) capitalize(s string) string {
	_, size := utf8.DecodeRuneInString(s)
	return r.recase(s[:size], cases.Title(language.Und)) + r.lower(s)[len(r.lower(s[:size])):]
}

// words changes each run of the characters that are in a word.
func (r *renderer) words(s string, inWord func(rune) bool, change func(string) string) string {
	var out strings.Builder
	for s != "" {
		start := strings.TrimLeftFunc(s, func(c rune) bool { return !inWord(c) })
		rest := strings.TrimLeftFunc(start, inWord)
		r.add(&out, s[:len(s)-len(start)], change(start[:len(start)-len(rest)]))
		s = rest
	}
	return out.String()
}

// isSpace is Python's str.isspace.
func isSpace(r rune) bool { return unicode.IsSpace(r) || 0x1c <= r && r <= 0x1f }

func isLower(r rune) bool        { return unicode.In(r, unicode.Ll, unicode.Other_Lowercase) }
func isUpper(r rune) bool        { return unicode.In(r, unicode.Lu, unicode.Other_Uppercase) }
func isCased(r rune) bool        { return isLower(r) || isUpper(r) || unicode.IsTitle(r) }
func isAlphanumeric(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) }

func isDigit(r rune) bool {
	if unicode.Is(unicode.No, r) { // some of these are digits to Python, and Go has no table of which
		panic(unsupported("isdigit of %q", r))
	}
	return unicode.IsDigit(r)
}

func consistsOf(s string, class func(rune) bool) bool {
	return s != "" && strings.TrimLeftFunc(s, class) == ""
}

func inCase(s string, wanted func(rune) bool) bool {
	return strings.ContainsFunc(s, wanted) && !strings.ContainsFunc(s, func(r rune) bool { return isCased(r) && !wanted(r) })
}
