package jinja

import (
	"slices"
	"strings"
)

// A predicate is one of Jinja's tests, which follow "is".
type predicate func(c *call, value any) bool

// predicates is set by init, since one of them can reach it.
var predicates map[string]predicate

func init() {
	predicates = map[string]predicate{
		"defined":   func(_ *call, v any) bool { return !is[undefined](v) },
		"undefined": ofType("undefined"),
		"none":      ofType("None"),
		"boolean":   ofType("bool"),
		"integer":   ofType("int"),
		"float":     ofType("float"),
		"number":    ofType("bool int float"),
		"string":    ofType("str"),
		"mapping":   ofType("dict"),
		"sequence":  ofType("str list tuple range dict undefined"),
		"iterable":  ofType("str list tuple range dict undefined dict_keys dict_values dict_items generator loop"),
		"callable":  ofType("function loop undefined"),
		"escaped":   func(_ *call, v any) bool { return is[markup](v) },
		"true":      func(_ *call, v any) bool { return v == true },
		"false":     func(_ *call, v any) bool { return v == false },
		"sameas":    sameAs,

		"odd":         func(c *call, v any) bool { return c.equal(c.operate(v, "%", 2), 1) },
		"even":        func(c *call, v any) bool { return c.equal(c.operate(v, "%", 2), 0) },
		"divisibleby": func(c *call, v any) bool { return c.equal(c.operate(v, "%", c.need("num")), 0) },
		"lower":       func(c *call, v any) bool { return inCase(c.str(v), isLower) },
		"upper":       func(c *call, v any) bool { return inCase(c.str(v), isUpper) },
		"filter": func(c *call, v any) bool {
			return filters[c.str(v)] != nil || slices.Contains(lackingFilters, c.str(v))
		},
		"test": func(c *call, v any) bool { return predicates[c.str(v)] != nil },
	}
	for _, names := range []string{"== eq equalto", "!= ne", "< lt lessthan", "<= le", "> gt greaterthan", ">= ge", "in"} {
		operator, _, _ := strings.Cut(names, " ")
		for name := range strings.FieldsSeq(names) {
			predicates[name] = func(c *call, v any) bool { return c.holds(v, operator, c.need("")) }
		}
	}
}

func (c *call) test(name string, value any) bool {
	p := predicates[name]
	if p == nil {
		panic(unsupported("the test %.40q", name))
	}
	passes := p(c, value)
	c.done()
	return passes
}

func ofType(names string) predicate {
	all := strings.Fields(names)
	return func(_ *call, value any) bool { return slices.Contains(all, typeName(value)) }
}

// sameAs is Python's "is", where that does not depend on how Python stores its values.
func sameAs(c *call, value any) bool {
	other := c.need("other")
	if typeName(value) != typeName(other) {
		return false
	}
	if value != nil && !is[bool](value) && !is[*namespace](value) {
		panic(unsupported("sameas between values of type %s", typeName(value)))
	}
	return value == other
}
