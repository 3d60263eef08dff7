package jinja

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

// A layout says how % or str.format writes one value.
type layout struct {
	fill, align, sign string // align is <, >, ^, or = to fill between the sign and the digits
	width, precision  string // digits, or nothing
	verb              string
}

func (r *renderer) lay(value any, l layout) string {
	width, _ := strconv.Atoi(l.width) // the patterns allow few digits
	precision, _ := strconv.Atoi(cmp.Or(l.precision, "6"))
	r.spend(width+precision+stepWork, 1)
	var text, sign string
	switch base := map[string]int{"d": 10, "x": 16, "X": 16, "o": 8}[l.verb]; {
	case l.verb == "s":
		if text = r.text(value); l.precision != "" {
			text = r.text(r.slice(text, nil, precision, nil))
		}
	case base != 0 && l.precision == "":
		if text = strconv.FormatInt(int64(integer(value)), base); l.verb == "X" {
			text = strings.ToUpper(text)
		}
	case (l.verb == "f" || l.verb == "e") && math.Abs(float(value)) <= math.MaxFloat64:
		text = strconv.FormatFloat(float(value), l.verb[0], precision, 64)
	default:
		panic(unsupported("the format %q for this %s", l.verb, typeName(value)))
	}
	if digits, negative := strings.CutPrefix(text, "-"); l.verb != "s" {
		if text, sign = digits, l.sign; negative {
			sign = "-"
		}
	}
	room := max(width-len(sign)-utf8.RuneCountInString(text), 0)
	fill := func(n int) string { return strings.Repeat(cmp.Or(l.fill, " "), n) }
	switch l.align {
	case "<":
		return sign + text + fill(room)
	case "^":
		return fill(room/2) + sign + text + fill(room-room/2)
	case "=":
		return sign + fill(room) + text
	}
	return fill(room) + sign + text
}

func pattern(source string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(source) })
}

var (
	percentField = pattern(`(?s)%(\([^()]*\))?([-+ 0]*)(\d{0,6})(\.\d{1,6})?(.?)`)
	braceField   = pattern(`\{\{|\}\}|\{(\w*)(![rs])?(?::(?:([^{}])?([<>^]))?([+ ]?)(0?)(\d{0,6})(?:\.(\d{1,6}))?([a-zX]?))?\}|[{}]`)
	timeField    = pattern(`(?s)%(-?)(.?)`)
)

// substitute replaces each match of a pattern by what field makes of its groups.
func (r *renderer) substitute(text string, re *regexp.Regexp, field func(groups []string) string) string {
	r.spend(len(text), stepWork)
	return re.ReplaceAllStringFunc(text, func(match string) string { return r.text(field(re.FindStringSubmatch(match))) })
}

// percent is Python's format % values.
func (r *renderer) percent(format string, values any) string {
	rest, several := values.(tuple)
	if !several {
		rest = tuple{values}
	}
	text := r.substitute(format, percentField(), func(groups []string) string {
		key, flags := groups[1], groups[2]
		var value any
		var ok bool
		switch {
		case groups[0] == "%%":
			return "%"
		case key != "":
			value, ok = as[*dict](values).get(r, key[1:len(key)-1])
			rest = nil
		case len(rest) > 0:
			value, ok, rest = rest[0], true, rest[1:]
		}
		if !ok {
			panic(fail("no value is given for %s", groups[0]))
		}
		return r.percentField(value, flags, layout{width: groups[3], precision: strings.TrimPrefix(groups[4], "."), verb: groups[5]})
	})
	if len(rest) > 0 && !is[*dict](values) && !is[[]any](values) && !is[undefined](values) {
		panic(fail("the format %.40q has too few places for its values", format))
	}
	return text
}

func (r *renderer) percentField(value any, flags string, l layout) string {
	switch l.verb {
	case "s":
		value = r.str(value)
	case "r":
		value, l.verb = r.repr(value), "s"
	case "d", "i":
		if l.verb = "d"; is[float64](value) {
			value = truncate(float(value))
		}
	}
	for _, sign := range []string{" ", "+"} {
		if strings.Contains(flags, sign) {
			l.sign = sign
		}
	}
	if strings.Contains(flags, "-") {
		l.align = "<"
	} else if strings.Contains(flags, "0") && l.verb != "s" {
		l.fill, l.align = "0", "="
	}
	return r.lay(value, l)
}

// format is Python's str.format.
func format(c *call, text string) any {
	positional, named := c.rest(), c.restNamed()
	counted, numbered := 0, false
	return c.substitute(text, braceField(), func(groups []string) string {
		switch whole := groups[0]; whole {
		case "{{", "}}":
			return whole[:1]
		case "{", "}":
			panic(unsupported("the format %.40q", text))
		}
		value, ok := named.get(c.renderer, groups[1])
		if i, err := strconv.Atoi(groups[1]); err == nil {
			value, ok = c.item(positional, i)
			numbered = true
		} else if groups[1] == "" {
			value, ok = c.item(positional, counted)
			counted++
		}
		if !ok || numbered && counted > 0 {
			panic(fail("no value is given for %s", groups[0]))
		}
		l := layout{groups[3], groups[4], groups[5], groups[7], groups[8], groups[9]}
		if groups[2] == "!r" {
			value = c.repr(value)
		} else if groups[2] == "!s" || l == (layout{}) && groups[6] == "" {
			value = c.str(value)
		}
		if typeName(value) == "str" {
			if l.sign != "" {
				panic(fail("a str cannot have a sign, as in %s", groups[0]))
			}
			l.align, l.verb = cmp.Or(l.align, "<"), cmp.Or(l.verb, "s")
		}
		if groups[6] == "0" {
			l.fill, l.align = cmp.Or(l.fill, "0"), cmp.Or(l.align, "=")
		}
		l.verb = cmp.Or(l.verb, "d")
		return c.lay(value, l)
	})
}

// timeLayouts are strftime's directives, in the C locale, as Go's layouts.
var timeLayouts = map[string]string{
	"Y": "2006", "y": "06", "m": "01", "B": "January", "b": "Jan", "d": "02", "e": "_2", "j": "002", "A": "Monday", "a": "Mon",
	"H": "15", "I": "03", "M": "04", "S": "05", "p": "PM", "%": "%",
	"F": "2006-01-02", "D": "01/02/06", "x": "01/02/06", "T": time.TimeOnly, "X": time.TimeOnly, "R": "15:04", "c": time.ANSIC,
}

func strftimeNow(c *call) any {
	return c.substitute(c.text(c.need("format")), timeField(), func(groups []string) string {
		layout, ok := timeLayouts[groups[2]]
		if !ok {
			panic(unsupported("%s in strftime_now", groups[0]))
		}
		text := c.now.Format(layout)
		if n, err := strconv.Atoi(strings.TrimSpace(text)); err == nil && groups[1] == "-" {
			return strconv.Itoa(n)
		}
		return text
	})
}
