package jinja

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
)

// str is Python's str.
func (r *renderer) str(value any) string {
	switch value.(type) {
	case string, markup:
		return r.text(value)
	case undefined:
		return ""
	}
	return r.repr(value)
}

// soft is str, but leaves markup as it is.
func (r *renderer) soft(value any) any { return like(value, r.str(value)) }

// repr is Python's repr.
func (r *renderer) repr(value any) string {
	var out strings.Builder
	r.writeRepr(&out, value)
	return out.String()
}

func (r *renderer) writeRepr(out *strings.Builder, value any) {
	r.enter()
	defer r.leave()
	within := func(open string, all []any, end string) {
		r.add(out, open)
		for i, item := range all {
			if i > 0 {
				r.add(out, ", ")
			}
			r.writeRepr(out, item)
			if d, ok := value.(*dict); ok {
				r.add(out, ": ")
				r.writeRepr(out, d.values[i])
			}
		}
		r.add(out, end)
	}
	switch v := value.(type) {
	case nil:
		r.add(out, "None")
	case bool:
		r.add(out, map[bool]string{false: "False", true: "True"}[v])
	case int, huge:
		r.add(out, fmt.Sprint(v))
	case float64:
		r.add(out, floatText(v))
	case string:
		r.add(out, quote(v))
	case markup:
		within("Markup(", []any{string(v)}, ")")
	case undefined:
		r.add(out, "Undefined")
	case []any:
		within("[", v, "]")
	case tuple:
		if len(v) == 1 {
			within("(", v, ",)")
		} else {
			within("(", v, ")")
		}
	case *dict:
		within("{", v.keys, "}")
	case *namespace:
		within("<Namespace ", []any{&v.attributes}, ">")
	case view:
		if v.kind != "range" {
			within(v.kind+"([", v.items, "])")
		} else if r.add(out, v.text); v.text == "" {
			panic(unsupported("printing a slice of a range"))
		}
	default: // Python would print an address
		panic(unsupported("printing a %s", typeName(value)))
	}
}

func floatText(x float64) string {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return strings.ToLower(strings.TrimPrefix(fmt.Sprint(x), "+"))
	}
	if size := math.Abs(x); size >= 1e16 || size < 1e-4 && size != 0 {
		return strconv.FormatFloat(x, 'e', -1, 64)
	}
	text := strconv.FormatFloat(x, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}

func quote(text string) string {
	mark := '\''
	if strings.Contains(text, "'") && !strings.Contains(text, `"`) {
		mark = '"'
	}
	var out strings.Builder
	out.WriteRune(mark)
	for _, c := range text {
		switch i := strings.IndexRune("\n\r\t\\", c); {
		case i >= 0:
			out.WriteString(`\` + `nrt\`[i:i+1])
		case c == mark:
			out.WriteString(`\'`)
		case unicode.IsPrint(c):
			out.WriteRune(c)
		case c <= 0xff:
			fmt.Fprintf(&out, `\x%02x`, c)
		case c <= 0xffff:
			fmt.Fprintf(&out, `\u%04x`, c)
		default:
			fmt.Fprintf(&out, `\U%08x`, c)
		}
	}
	return out.String() + string(mark)
}

// escape returns a value as HTML.
func (r *renderer) escape(value any) markup {
	text := r.str(value)
	if !is[markup](value) {
		for _, pair := range [][2]string{{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {`"`, "&#34;"}} {
			text = r.replace(text, pair[0], pair[1], -1)
		}
	}
	return markup(text)
}
