package schema

import (
	"errors"
	"fmt"
	"regexp/syntax"
	"slices"
	"strings"
)

const (
	date     = `[1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|` + leapYear + `-02-29`
	leapYear = `([1-9]\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00)`
	clock    = `([01]\d|2[0-3]):[0-5]\d`
	daytime  = clock + `:[0-5]\d(\.\d{1,6})?(Z|[-+]` + clock + `)`
	hours    = `T(\d{1,6}H(\d{1,6}M(\d{1,6}S)?)?|\d{1,6}M(\d{1,6}S)?|\d{1,6}S)`
	octet    = `(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`
	hex      = `[0-9a-fA-F]`
	group    = hex + `{1,4}`
	host     = `([a-zA-Z0-9](-?[a-zA-Z0-9]){0,19}\.){1,4}[a-zA-Z]{2,12}`
	urlPart  = `([-\w.~!$&'()*+,;=:@/?]|%` + hex + hex + `)*`
	uri      = `[a-z][a-z0-9]{0,15}://(localhost|` + host + `)(:[1-9]\d{0,3})?([/?]` + urlPart + `)?(#` + urlPart + `)?`
)

// formats holds for each format the usual ways to write it, which any validator accepts.
var formats = map[string]string{
	"date":          date,
	"time":          daytime,
	"date-time":     `(` + date + `)T` + daytime,
	"duration":      `P((\d{1,4}Y(\d{1,4}M(\d{1,4}D)?)?|\d{1,4}M(\d{1,4}D)?|\d{1,4}D)(` + hours + `)?|` + hours + `|\d{1,4}W)`,
	"email":         `\w([-.+]?\w){0,29}@` + host,
	"hostname":      host,
	"ipv4":          octet + `(\.` + octet + `){3}`,
	"ipv6":          group + `(:` + group + `){7}|(` + group + `(:` + group + `){0,3})?::(` + group + `(:` + group + `){0,2})?`,
	"uri":           uri,
	"uri-reference": uri + `|(/[-\w.~]+)+`,
	"uuid":          hex + `{8}(-` + hex + `{4}){3}-` + hex + `{12}`,
	"uuid4":         hex + `{8}-` + hex + `{4}-4` + hex + `{3}-[89abAB]` + hex + `{3}-` + hex + `{12}`,
}

// idleFormats ask nothing of a string.
var idleFormats = strings.Fields("password binary path int32 int64 float double")

// What some dialect takes for white space, and all else.
const (
	wideSpace    = `\t-\r\x1c-\x20\x85\xa0\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}\x{feff}`
	notWideSpace = `\x00-\x08\x0e-\x1b!-\x84\x86-\x9f\xa1-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}\x{202a}-\x{202e}\x{2030}-\x{205e}` +
		`\x{2060}-\x{2fff}\x{3001}-\x{fefe}\x{ff00}-\x{10ffff}`
)

// translate turns a pattern of JavaScript's into Go's syntax. For ".", \s and \S it allows what both do.
func translate(pattern string) string {
	var out strings.Builder
	inClass, negated := false, false
	for pattern != "" {
		n := 1
		if pattern[0] == '\\' {
			n = min(2, len(pattern))
		}
		part := pattern[:n]
		switch {
		case part == `\u` && len(pattern) >= 6 && pattern[2] != '{':
			part, n = `\x{`+pattern[2:6]+`}`, 6
		case part == `\S` && !inClass:
			part = "[" + notWideSpace + "]"
		case part == `\S` && !negated:
			part = notWideSpace
		case part == `\s` && negated:
			part = wideSpace
		case part == "." && !inClass:
			part = `[^\n\r\x{2028}\x{2029}]`
		case part == "[" && inClass:
			part = `\[`
		case part == "[":
			inClass, negated = true, strings.HasPrefix(pattern, "[^")
		case part == "]":
			inClass, negated = false, false
		}
		out.WriteString(part)
		pattern = pattern[n:]
	}
	return out.String()
}

const longestPattern = 8 << 10

func parsePattern(pattern string) (*syntax.Regexp, error) {
	if len(pattern) > longestPattern {
		return nil, errors.New("it is too long")
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, fmt.Errorf("output cannot be held to it: %w", err)
	}
	if looksAround(parsed) {
		return nil, errors.New(`output cannot be held to \b, \B or the flag m`)
	}
	return parsed, nil
}

func looksAround(r *syntax.Regexp) bool {
	return slices.Contains([]syntax.Op{syntax.OpWordBoundary, syntax.OpNoWordBoundary, syntax.OpBeginLine, syntax.OpEndLine}, r.Op) ||
		slices.ContainsFunc(r.Sub, looksAround)
}

// unrolled returns about how many instructions a pattern takes.
func unrolled(r *syntax.Regexp) int {
	n := 1
	if r.Op == syntax.OpLiteral {
		n = len(r.Rune)
	}
	for _, sub := range r.Sub {
		n += unrolled(sub)
	}
	return n * max(1, r.Min, r.Max)
}
