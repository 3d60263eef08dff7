package jinja

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// methodOf returns a method that is bound to a value, or nil.
func methodOf(value any, name string) function {
	switch v := value.(type) {
	case string, markup:
		if m := stringMethods[name]; m != nil {
			return func(c *call) any { return c.stringMethod(m, name, v) }
		}
	case *dict:
		if m := dictMethods[name]; m != nil {
			return func(c *call) any { return m(c, v) }
		}
	case []any, tuple:
		if m := listMethods[name]; m != nil && (name != "copy" || !is[tuple](v)) {
			return func(c *call) any { return m(c, c.items(v)) }
		}
	}
	return nil
}

// markupMethods are those that treat markup as they do a string.
var markupMethods = strings.Fields("strip lstrip rstrip upper lower capitalize title startswith endswith find count")

func (c *call) stringMethod(m func(*call, string) any, name string, value any) any {
	if is[markup](value) && !slices.Contains(markupMethods, name) {
		panic(unsupported("%s of a str marked as safe", name))
	}
	result := m(c, c.text(value))
	if text, ok := result.(string); ok {
		return like(value, text)
	}
	return result
}

var dictMethods = map[string]func(*call, *dict) any{
	"keys":   func(_ *call, d *dict) any { return view{kind: "dict_keys", items: d.keys} },
	"values": func(_ *call, d *dict) any { return view{kind: "dict_values", items: d.values} },
	"items":  func(c *call, d *dict) any { return view{kind: "dict_items", items: d.pairs(c.renderer)} },
	"copy":   func(_ *call, d *dict) any { return d }, // since nothing can change either
	"get": func(c *call, d *dict) any {
		value, ok := d.get(c.renderer, c.need(""))
		if otherwise := c.optional("", nil); !ok {
			return otherwise
		}
		return value
	},
}

var listMethods = map[string]func(*call, []any) any{
	"copy": func(_ *call, all []any) any { return all },
	"count": func(c *call, all []any) any {
		wanted := c.need("")
		return len(slices.DeleteFunc(all, func(item any) bool { return !c.equal(item, wanted) }))
	},
	"index": func(c *call, all []any) any {
		wanted := c.need("")
		return mustFind(slices.IndexFunc(all, func(item any) bool { return c.equal(item, wanted) }))
	},
}

func mustFind(index int) int {
	if index < 0 {
		panic(fail("index does not find its value"))
	}
	return index
}

// stringMethods is set by init, since format can reach it. A parameter named "" is given by position only.
var stringMethods map[string]func(*call, string) any

func init() {
	stringMethods = map[string]func(*call, string) any{
		"strip":        func(c *call, s string) any { return strings.TrimFunc(s, c.stripped("", s)) },
		"lstrip":       func(c *call, s string) any { return strings.TrimLeftFunc(s, c.stripped("", s)) },
		"rstrip":       func(c *call, s string) any { return strings.TrimRightFunc(s, c.stripped("", s)) },
		"removeprefix": func(c *call, s string) any { return strings.TrimPrefix(s, c.text(c.need(""))) },
		"removesuffix": func(c *call, s string) any { return strings.TrimSuffix(s, c.text(c.need(""))) },
		"startswith":   func(c *call, s string) any { return c.hasEnd(s, strings.HasPrefix) },
		"endswith":     func(c *call, s string) any { return c.hasEnd(s, strings.HasSuffix) },
		"find":         func(c *call, s string) any { return c.find(s, strings.Index) },
		"rfind":        func(c *call, s string) any { return c.find(s, strings.LastIndex) },
		"index":        func(c *call, s string) any { return mustFind(c.find(s, strings.Index)) },
		"rindex":       func(c *call, s string) any { return mustFind(c.find(s, strings.LastIndex)) },
		"count":        func(c *call, s string) any { return strings.Count(s, c.text(c.need(""))) },
		"split":        func(c *call, s string) any { return c.split(s, false) },
		"rsplit":       func(c *call, s string) any { return c.split(s, true) },
		"partition":    func(c *call, s string) any { return c.partition(s, strings.Index, tuple{s, "", ""}) },
		"rpartition":   func(c *call, s string) any { return c.partition(s, strings.LastIndex, tuple{"", "", s}) },
		"splitlines":   func(c *call, s string) any { return c.lines(s, c.flag("keepends")) },
		"join":         func(c *call, s string) any { return c.join(c.items(c.need("")), s, c.text) },
		"format":       format,
		"replace": func(c *call, s string) any {
			return c.replace(s, c.text(c.need("")), c.text(c.need("")), integer(c.optional("count", -1)))
		},

		"upper":      func(c *call, s string) any { return c.upper(s) },
		"lower":      func(c *call, s string) any { return c.lower(s) },
		"capitalize": func(c *call, s string) any { return c.capitalize(s) },
		"title":      func(c *call, s string) any { return c.words(s, isCased, c.capitalize) },
		"ljust":      func(c *call, s string) any { return c.pad(s, integer(c.need("")), 0) },
		"rjust":      func(c *call, s string) any { return c.pad(s, integer(c.need("")), 2) },
		"center":     func(c *call, s string) any { return c.pad(s, integer(c.need("")), 1) },
		"zfill":      zeroFill,

		"isspace": func(_ *call, s string) any { return consistsOf(s, isSpace) },
		"isalpha": func(_ *call, s string) any { return consistsOf(s, unicode.IsLetter) },
		"isalnum": func(_ *call, s string) any { return consistsOf(s, isAlphanumeric) },
		"isdigit": func(_ *call, s string) any { return consistsOf(s, isDigit) },
		"islower": func(_ *call, s string) any { return inCase(s, isLower) },
		"isupper": func(_ *call, s string) any { return inCase(s, isUpper) },
	}
}

// stripped takes the argument that says which characters to strip from a text.
func (c *call) stripped(name, text string) func(rune) bool {
	given := c.optional(name, nil)
	if given == nil {
		return isSpace
	}
	chars := c.text(given)
	c.spend(len(text), len(chars)/16)
	return func(r rune) bool { return strings.ContainsRune(chars, r) }
}

func (c *call) hasEnd(s string, has func(s, end string) bool) bool {
	given := c.need("")
	ends, several := given.(tuple)
	if !several {
		ends = tuple{given}
	}
	within, start := c.window(s)
	return start >= 0 && slices.ContainsFunc(c.items(ends), func(end any) bool { return has(within, c.text(end)) })
}

// window takes the arguments that say which part of a text to search. It returns that part, and the number
// of characters before it, which is negative if the part ends before it starts.
func (c *call) window(s string) (within string, start int) {
	if len(c.positional) == 0 {
		return s, 0
	}
	from, to, chars := c.optional("", nil), c.optional("", nil), []rune(s)
	start = len(chars) - len(cut(chars, from, nil, nil))
	if from != nil && max(start, integer(from)) > len(cut(chars, nil, to, nil)) {
		return "", -1
	}
	return string(cut(chars, from, to, nil)), start
}

func (c *call) find(s string, search func(s, part string) int) int {
	part := c.text(c.need(""))
	within, start := c.window(s)
	at := search(within, part)
	if at < 0 || start < 0 {
		return -1
	}
	return start + utf8.RuneCountInString(within[:at])
}

func (c *call) separator(given any) string {
	if given == "" {
		panic(fail("a separator cannot be empty"))
	}
	return as[string](given)
}

func reversed(s string) string { return string(cut([]rune(s), nil, nil, -1)) }

func (c *call) split(s string, fromRight bool) []any {
	given, most := c.optional("sep", nil), integer(c.optional("maxsplit", -1))
	turn := func(s string) string { return s }
	if fromRight {
		turn = reversed
	}
	s = turn(s)
	first := func() (part string, more bool) {
		end := strings.IndexFunc(s, isSpace)
		if end < 0 {
			return s, false
		}
		part, s = s[:end], strings.TrimLeftFunc(s[end:], isSpace)
		return part, s != ""
	}
	if given != nil {
		separator := turn(c.text(c.separator(given)))
		first = func() (part string, more bool) {
			part, s, more = strings.Cut(s, separator)
			return part, more
		}
	} else if s = strings.TrimLeftFunc(s, isSpace); s == "" {
		return nil
	}
	var parts []any
	for more := true; more; {
		part := s
		if more = len(parts) != most; more {
			part, more = first()
		}
		c.spend(1, stepWork)
		parts = append(parts, turn(part))
	}
	if fromRight {
		slices.Reverse(parts)
	}
	return parts
}

func (c *call) partition(s string, search func(s, part string) int, otherwise tuple) tuple {
	separator := c.separator(c.need(""))
	if at := search(s, separator); at >= 0 {
		return tuple{s[:at], separator, s[at+len(separator):]}
	}
	return otherwise
}

func (r *renderer) lines(s string, keepEnds bool) (all []any) {
	for s != "" {
		r.spend(1, stepWork)
		end := strings.IndexAny(s, "\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029")
		if end < 0 {
			return append(all, s)
		}
		_, size := utf8.DecodeRuneInString(s[end:])
		if strings.HasPrefix(s[end:], "\r\n") {
			size = 2
		}
		if keepEnds {
			end, size = end+size, 0
		}
		all, s = append(all, s[:end]), s[end+size:]
	}
	return all
}

func (r *renderer) join(all []any, separator string, text func(any) string) string {
	var out strings.Builder
	for i, item := range all {
		if i > 0 {
			r.add(&out, separator)
		}
		r.add(&out, text(item))
	}
	return out.String()
}

func (r *renderer) replace(s, old, by string, most int) string {
	r.spend(strings.Count(s, old), len(by)+4)
	return strings.Replace(s, old, by, most)
}

// pad fills a text up to a width, with none, one or both halves of the room on its left.
func (c *call) pad(s string, width, halves int) string {
	fill, room := c.text(c.optional("", " ")), max(width, c.length(s))-c.length(s)
	if c.length(fill) != 1 {
		panic(fail("the fill must be one character"))
	}
	c.spend(room, len(fill))
	left := room * halves / 2
	if halves == 1 {
		left += room & width & 1
	}
	return strings.Repeat(fill, left) + s + strings.Repeat(fill, room-left)
}

func zeroFill(c *call, s string) any {
	zeros := c.repeat("0", max(integer(c.need("")), 0)-c.length(s)).(string)
	if strings.HasPrefix(s, "-") || strings.HasPrefix(s, "+") {
		return s[:1] + zeros + s[1:]
	}
	return zeros + s
}
