package jinja

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A filter takes its other arguments from the call, as a function does.
type filter func(c *call, value any) any

// filters is set by init, since map can reach it.
var filters map[string]filter

// lackingFilters are the others that Jinja has.
var lackingFilters = strings.Fields("filesizeformat forceescape groupby pprint random slice striptags urlencode urlize wordwrap xmlattr")

func init() {
	filters = map[string]filter{
		"default": orDefault,
		"tojson":  toJSON,
		"string":  func(c *call, v any) any { return c.soft(v) },
		"safe":    func(c *call, v any) any { return markup(c.str(v)) },
		"escape":  func(c *call, v any) any { return c.escape(v) },
		"attr":    attr,

		"upper":      asMethod("upper"),
		"lower":      asMethod("lower"),
		"capitalize": asMethod("capitalize"),
		"title":      title,
		"trim":       trim,
		"center":     func(c *call, v any) any { return c.pad(as[string](c.soft(v)), integer(c.optional("width", 80)), 1) },
		"indent":     indent,
		"truncate":   shorten,
		"replace":    replace,
		"format":     formatFilter,
		"wordcount":  wordCount,

		"int":   toInt,
		"float": toFloat,
		"abs":   abs,
		"round": round,

		"length":     func(c *call, v any) any { return c.length(v) },
		"list":       func(c *call, v any) any { return c.items(v) },
		"first":      first,
		"last":       last,
		"reverse":    reverse,
		"items":      pairs,
		"join":       join,
		"sum":        sum,
		"sort":       sort,
		"dictsort":   dictSort,
		"min":        extreme(-1),
		"max":        extreme(1),
		"unique":     unique,
		"batch":      batch,
		"map":        mapItems,
		"select":     choose(true, false),
		"reject":     choose(false, false),
		"selectattr": choose(true, true),
		"rejectattr": choose(false, true),
	}
	filters["d"], filters["e"], filters["count"] = filters["default"], filters["escape"], filters["length"]
}

func (c *call) filter(name string, value any) any {
	f := filters[name]
	if f == nil {
		panic(unsupported("the filter %.40q", name))
	}
	c.spend(1, stepWork)
	result := f(c, value)
	c.done()
	return result
}

func orDefault(c *call, value any) any {
	otherwise, ifFalse := c.optional("default_value", ""), c.flag("boolean")
	if is[undefined](value) || ifFalse && !truth(value) {
		return otherwise
	}
	return value
}

func attr(c *call, value any) any {
	name := c.text(c.need("name"))
	if found, ok := c.attribute(value, name); ok {
		return found
	}
	return absent(value, name)
}

func asMethod(name string) filter {
	return func(c *call, value any) any { return methodOf(c.soft(value), name)(c) }
}

func trim(c *call, value any) any {
	text := c.str(value)
	return like(value, strings.TrimFunc(text, c.stripped("chars", text)))
}

func title(c *call, value any) any {
	inWord := func(r rune) bool { return !isSpace(r) && !strings.ContainsRune("-({[<", r) }
	return c.words(c.str(value), inWord, func(word string) string {
		_, size := utf8.DecodeRuneInString(word)
		return c.upper(word[:size]) + c.lower(word[size:])
	})
}

func wordCount(c *call, value any) any {
	text := c.str(value)
	c.spend(len(text), 8)
	return len(strings.FieldsFunc(text, func(r rune) bool { return !isAlphanumeric(r) && r != '_' }))
}

func indent(c *call, value any) any {
	margin, first, blank := c.indentation(c.optional("width", 4)), c.flag("first"), c.flag("blank")
	var out strings.Builder
	for i, line := range c.lines(c.text(value)+"\n", false) {
		if i > 0 {
			c.add(&out, "\n")
		}
		if i == 0 && first || i > 0 && (blank || line != "") {
			c.add(&out, margin)
		}
		c.add(&out, line.(string))
	}
	return like(value, out.String())
}

func shorten(c *call, value any) any {
	length, withinWord, end := integer(c.optional("length", 255)), c.flag("killwords"), as[string](c.optional("end", "..."))
	leeway := integer(c.optional("leeway", 5))
	if length < c.length(end) || leeway < 0 {
		panic(fail("truncate's length is less than that of its end, or its leeway is negative"))
	}
	if c.length(value)-leeway <= length {
		return value
	}
	kept := as[string](c.slice(value, nil, length-c.length(end), nil))
	if space := strings.LastIndexByte(kept, ' '); space >= 0 && !withinWord {
		kept = kept[:space]
	}
	return kept + end
}

func replace(c *call, value any) any {
	old, by, most := c.str(c.need("old")), c.str(c.need("new")), c.optional("count", nil)
	if most == nil {
		most = -1
	}
	return c.replace(c.str(value), old, by, integer(most))
}

func formatFilter(c *call, value any) any {
	if len(c.named) > 0 {
		return c.operate(c.soft(value), "%", c.restNamed())
	}
	return c.operate(c.soft(value), "%", tuple(c.rest()))
}

var numeral = pattern(`^(?i:[-+]?(?:(?:\d+(?:_\d+)*(?:\.(?:\d+(?:_\d+)*)?)?|\.\d+(?:_\d+)*)(?:e[-+]?\d+(?:_\d+)*)?|inf|infinity|nan))$`)

// number returns the int or float that a value is or spells, or else nil.
func (r *renderer) number(value any) any {
	if mustExist(value); isNumber(value) {
		return plain(value)
	}
	if typeName(value) != "str" {
		return nil
	}
	text := strings.TrimSpace(r.text(value))
	if r.spend(len(text), stepWork); strings.ContainsFunc(text, func(c rune) bool { return c > '9' && unicode.IsDigit(c) }) {
		panic(unsupported("reading digits other than 0 to 9"))
	}
	if !numeral().MatchString(text) {
		return nil
	}
	text = strings.ReplaceAll(text, "_", "")
	if n, err := strconv.Atoi(text); err == nil && (n != 0 || text[0] != '-') {
		return n
	}
	if strings.EqualFold(strings.TrimLeft(text, "+-"), "nan") {
		return math.NaN()
	}
	x, _ := strconv.ParseFloat(text, 64) // an infinity if it is too large, as in Python
	return x
}

func truncate(x float64) int {
	if !(math.Abs(x) < math.MaxInt) {
		panic(unsupported("%s as an int", floatText(x)))
	}
	return int(x)
}

func toInt(c *call, value any) any {
	otherwise, base := c.optional("default", 0), integer(c.optional("base", 10))
	if base != 10 && typeName(value) == "str" {
		n, err := strconv.ParseInt(c.text(value), base, 0)
		if err != nil || base == 0 {
			panic(unsupported("reading %.40q in base %d", value, base))
		}
		return int(n)
	}
	switch n := c.number(value).(type) {
	case nil:
		return otherwise
	case float64:
		return truncate(n)
	default:
		return n
	}
}

func toFloat(c *call, value any) any {
	otherwise := c.optional("default", 0.0)
	if n := c.number(value); n != nil {
		return float(n)
	}
	return otherwise
}

func abs(_ *call, value any) any {
	if x, ok := value.(float64); ok {
		return math.Abs(x)
	}
	return max(integer(value), integerArithmetic(0, "-", integer(value)))
}

func round(c *call, value any) any {
	digits, method := integer(c.optional("precision", 0)), c.text(c.optional("method", "common"))
	if digits < 0 || digits > 15 || !slices.Contains([]string{"common", "ceil", "floor"}, method) {
		panic(unsupported("round(%d, %.40q)", digits, method))
	}
	if method == "common" && !is[float64](value) {
		return integer(value)
	}
	if method == "common" {
		x, _ := strconv.ParseFloat(strconv.FormatFloat(float(value), 'f', digits, 64), 64)
		return x
	}
	direction := map[string]func(float64) float64{"ceil": math.Ceil, "floor": math.Floor}[method]
	return float(truncate(direction(float(value)*math.Pow10(digits)))) / math.Pow10(digits)
}
