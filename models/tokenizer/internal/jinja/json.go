package jinja

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
)

// fromJSON returns the value of a text that is known to be valid.
func (r *renderer) fromJSON(text []byte) any {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return r.decode(decoder)
}

func (r *renderer) decode(decoder *json.Decoder) any {
	r.enter()
	defer r.leave()
	t, _ := decoder.Token()
	switch t {
	case json.Delim('['):
		all := []any{}
		for decoder.More() {
			all = append(all, r.decode(decoder))
		}
		_, _ = decoder.Token()
		return all
	case json.Delim('{'):
		d := &dict{}
		for decoder.More() {
			d.set(r, r.decode(decoder), r.decode(decoder))
		}
		_, _ = decoder.Token()
		return d
	}
	number, ok := t.(json.Number)
	if !ok {
		return t
	}
	if strings.ContainsAny(string(number), ".eE") {
		x, _ := number.Float64() // an infinity if it is too large, as in Python
		return x
	}
	if n, err := strconv.Atoi(string(number)); err == nil {
		return n
	}
	return huge(number)
}

// An encoder is Python's json.dumps.
type encoder struct {
	*renderer
	out           strings.Builder
	ascii, sorted bool
	indent        any // nil or a string
	comma, colon  string
}

func toJSON(c *call, value any) any {
	e := &encoder{renderer: c.renderer, ascii: c.flag("ensure_ascii"), indent: c.optional("indent", nil), comma: ", ", colon: ": "}
	if e.indent != nil {
		e.indent, e.comma = c.indentation(e.indent), ","
	}
	if given := c.optional("separators", nil); given != nil {
		both := c.items(given)
		if len(both) != 2 {
			panic(fail("tojson needs two separators"))
		}
		e.comma, e.colon = c.text(both[0]), c.text(both[1])
	}
	e.sorted = c.flag("sort_keys")
	e.encode(value, 0)
	return e.out.String()
}

// indentation returns a string as it is, and a number as that many spaces.
func (r *renderer) indentation(width any) string {
	if !is[string](width) {
		width = r.repeat(" ", integer(width))
	}
	return r.text(width)
}

func (e *encoder) encode(value any, level int) {
	e.enter()
	defer e.leave()
	switch v := value.(type) {
	case string, markup:
		e.quote(e.text(v))
	case []any, tuple:
		all, _ := elements(v)
		e.within("[", all, "]", level, func(item any) { e.encode(item, level+1) })
	case *dict:
		pairs := v.pairs(e.renderer)
		if e.sorted {
			slices.SortFunc(pairs, e.order)
		}
		e.within("{", pairs, "}", level, func(pair any) {
			key, item := pair.(tuple)[0], pair.(tuple)[1]
			if typeName(key) != "str" {
				key = e.scalar(key)
			}
			e.quote(e.text(key))
			e.add(&e.out, e.colon)
			e.encode(item, level+1)
		})
	default:
		e.add(&e.out, e.scalar(v))
	}
}

func (e *encoder) scalar(value any) string {
	if mustExist(value); value != nil && !isNumber(value) {
		panic(fail("a value of type %s cannot be written as JSON", typeName(value)))
	}
	text := e.repr(value)
	if other, ok := jsonSpellings[text]; ok {
		return other
	}
	return text
}

var jsonSpellings = map[string]string{"None": "null", "True": "true", "False": "false", "nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}

func (e *encoder) within(open string, all []any, end string, level int, write func(any)) {
	e.add(&e.out, open)
	for i, item := range all {
		e.newLine(level + 1)
		if write(item); i+1 < len(all) {
			e.add(&e.out, e.comma)
		} else {
			e.newLine(level)
		}
	}
	e.add(&e.out, end)
}

func (e *encoder) newLine(level int) {
	if e.indent != nil {
		e.add(&e.out, "\n", e.repeat(e.indent, level).(string))
	}
}

func (e *encoder) quote(text string) {
	e.out.WriteByte('"')
	for _, c := range text {
		switch i := strings.IndexRune("\"\\\b\f\n\r\t", c); {
		case i >= 0:
			e.add(&e.out, `\`, `"\bfnrt`[i:i+1])
		case c < ' ' || e.ascii && c > '~':
			for _, half := range utf16.AppendRune(nil, c) {
				e.add(&e.out, fmt.Sprintf(`\u%04x`, half))
			}
		default:
			e.out.WriteRune(c)
		}
	}
	e.out.WriteByte('"')
}
