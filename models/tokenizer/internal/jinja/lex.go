package jinja

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"
)

type kind int

const (
	endOfSource kind = iota
	plainText
	symbol // an operator, a bracket or the delimiter of a tag
	word
	literal
)

type token struct {
	kind  kind
	text  string
	value any // of a literal
	line  int
}

type patterns struct{ tag, raw, endRaw, float, integer, word, quoted, operator, escape *regexp.Regexp }

var syntax = sync.OnceValue(func() patterns {
	const digits, space = `\d+(?:_\d+)*`, `[\s\v\x1c-\x1f\x85\pZ]*`
	return patterns{
		tag:      regexp.MustCompile(`(\{[{%#])([-+]?)`),
		raw:      regexp.MustCompile(`^` + space + `raw` + space + `(?:-%\}` + space + `|%\})`),
		endRaw:   regexp.MustCompile(`\{%([-+]?)` + space + `endraw` + space + `([-+]?%\})`),
		float:    regexp.MustCompile(`^` + digits + `(?:(?:\.` + digits + `)?[eE][-+]?` + digits + `|\.` + digits + `)`),
		integer:  regexp.MustCompile(`^(?i:0b(?:_?[01])+|0o(?:_?[0-7])+|0x(?:_?[\da-f])+|[1-9](?:_?\d)*|0(?:_?0)*)`),
		word:     regexp.MustCompile(`^[\pL_][\pL\d_]*`),
		quoted:   regexp.MustCompile(`(?s)^(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")`),
		operator: regexp.MustCompile(`^(?://|\*\*|[=!<>]=|[-+/*%~\[\](){}<>=.:|,])`),
		escape:   regexp.MustCompile(`(?s)\\(?:[0-7]{1,3}|x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|.)`),
	}
})

// A lexer cuts a template into tokens, and drops its comments and the white space that its tags take.
type lexer struct {
	patterns
	rest   string
	last   byte // the one before rest
	line   *int
	tokens []token
}

func lex(source string, line *int) []token {
	source = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.ToValidUTF8(source, "\ufffd"))
	l := &lexer{patterns: syntax(), rest: strings.TrimSuffix(source, "\n"), last: '\n', line: line}
	*line = 1
	for {
		at := l.tag.FindStringSubmatchIndex(l.rest)
		if at == nil {
			l.emit(plainText, l.rest, nil)
			l.emit(endOfSource, "", nil)
			return l.tokens
		}
		open, sign := l.rest[at[2]:at[3]], l.rest[at[4]:at[5]]
		l.textBefore(l.rest[:at[0]], open, sign)
		l.skip(at[1])
		switch {
		case open == "{#":
			l.comment()
		case open == "{{":
			l.inside(open, "}}")
		case l.raw.MatchString(l.rest):
			l.rawText()
		default:
			l.inside(open, "%}")
		}
	}
}

func (l *lexer) emit(k kind, text string, value any) {
	l.tokens = append(l.tokens, token{k, text, value, *l.line})
}

func (l *lexer) skip(n int) {
	if n > 0 {
		*l.line += strings.Count(l.rest[:n], "\n")
		l.last, l.rest = l.rest[n-1], l.rest[n:]
	}
}

func (l *lexer) skipSpace() { l.skip(len(l.rest) - len(strings.TrimLeftFunc(l.rest, isSpace))) }

// textBefore emits the text before a tag. A minus takes all white space from its end, and a statement
// or a comment without a sign takes its own indentation.
func (l *lexer) textBefore(text, open, sign string) {
	trimmed, lineStart := strings.TrimRightFunc(text, isSpace), strings.LastIndexByte(text, '\n')+1
	if sign == "-" {
		text = trimmed
	} else if sign == "" && open != "{{" && len(trimmed) <= lineStart && (lineStart > 0 || l.last == '\n') {
		text = text[:lineStart]
	}
	l.emit(plainText, text, nil)
}

// closes skips the end of a tag, if that comes next. A minus takes all white space after it, and a
// statement or a comment without a sign takes one line break.
func (l *lexer) closes(end string) bool {
	switch {
	case strings.HasPrefix(l.rest, "-"+end):
		l.skip(3)
		l.skipSpace()
	case end != "}}" && (strings.HasPrefix(l.rest, "+"+end) || strings.HasPrefix(l.rest, end+"\n")):
		l.skip(3)
	case strings.HasPrefix(l.rest, end):
		l.skip(2)
	default:
		return false
	}
	return true
}

func (l *lexer) comment() {
	end := strings.Index(l.rest, "#}")
	if end < 0 {
		panic(fail("a comment has no end"))
	}
	for l.skip(end - 1); !l.closes("#}"); {
		l.skip(1)
	}
}

func (l *lexer) rawText() {
	l.skip(len(l.raw.FindString(l.rest)))
	at := l.endRaw.FindStringSubmatchIndex(l.rest)
	if at == nil {
		panic(fail("raw has no endraw"))
	}
	l.textBefore(l.rest[:at[0]], "{%", l.rest[at[2]:at[3]])
	l.skip(at[4])
	l.closes("%}")
}

// inside emits the tokens of one tag.
func (l *lexer) inside(open, end string) {
	l.emit(symbol, open, nil)
	for braces := 0; ; {
		if l.skipSpace(); braces == 0 && l.closes(end) {
			l.emit(symbol, end, nil)
			return
		}
		k, text, value := l.next()
		l.emit(k, text, value)
		l.skip(len(text))
		if k == symbol {
			braces += strings.Count(text, "{") - strings.Count(text, "}")
		}
	}
}

func (l *lexer) next() (_ kind, text string, value any) {
	if text = l.word.FindString(l.rest); text != "" {
		return word, text, nil
	}
	if text = l.operator.FindString(l.rest); text != "" {
		return symbol, text, nil
	}
	if text = l.quoted.FindString(l.rest); text != "" {
		return literal, text, l.escape.ReplaceAllStringFunc(text[1:len(text)-1], unescape)
	}
	var err error
	if text = l.float.FindString(l.rest); text != "" && l.last != '.' { // a.0.1 has two indices
		value, err = strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	} else if text = l.integer.FindString(l.rest); text != "" {
		var n int64
		n, err = strconv.ParseInt(text, 0, 0)
		value = int(n)
	} else if l.rest == "" {
		panic(fail("a tag has no end"))
	} else {
		panic(fail("unexpected %.10q", l.rest))
	}
	if err != nil {
		panic(unsupported("a number as large as %.40s", text))
	}
	return literal, text, value
}

// unescape returns what a backslash and the characters after it mean in a Python string.
func unescape(escape string) string {
	base, digits := 16, escape[2:]
	switch c := escape[1]; {
	case c == '\n':
		return ""
	case '0' <= c && c <= '7':
		base, digits = 8, escape[1:]
	case c < utf8.RuneSelf && !strings.Contains("xuUN", escape[1:2]):
		if i := strings.IndexByte(`abfnrtv\'"`, c); i >= 0 {
			return "\a\b\f\n\r\t\v\\'\""[i : i+1]
		}
		return escape
	}
	code, err := strconv.ParseInt(digits, base, 32)
	if err != nil || !utf8.ValidRune(rune(code)) {
		panic(unsupported("the escape %s", escape))
	}
	return string(rune(code))
}
