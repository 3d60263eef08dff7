package jinja

import "fmt"

// globals returns the names that every template has.
func globals() map[string]any {
	all := map[string]any{
		"range":           function(newRange),
		"dict":            function(func(c *call) any { return newDict(c) }),
		"namespace":       function(newNamespace),
		"joiner":          function(newJoiner),
		"strftime_now":    function(strftimeNow),
		"raise_exception": function(func(c *call) any { panic(failure(c.str(c.need("message")))) }),
	}
	for _, name := range []string{"cycler", "lipsum", "self"} {
		all[name] = function(func(*call) any { panic(unsupported("%s", name)) })
	}
	return all
}

// maxRange is the sandbox's limit.
const maxRange = 100_000

func newRange(c *call) any {
	start, stop := 0, integer(c.need(""))
	if len(c.positional) > 0 {
		start, stop = stop, integer(c.need(""))
	}
	v, step := view{kind: "range", text: fmt.Sprintf("range(%d, %d)", start, stop)}, integer(c.optional("", 1))
	if step == 0 {
		panic(fail("the step of a range cannot be zero"))
	} else if step != 1 {
		v.text = fmt.Sprintf("range(%d, %d, %d)", start, stop, step)
	}
	n := -integerArithmetic(integerArithmetic(start, "-", stop), "//", step)
	if n > maxRange {
		panic(fail("a range has %d numbers, and the limit is %d", n, maxRange))
	}
	c.spend(n, stepWork/2)
	v.items = make([]any, max(n, 0))
	for i := range v.items {
		v.items[i] = start + i*step
	}
	return v
}

func newDict(c *call) *dict {
	d, from := &dict{}, c.optional("", tuple{})
	if mustExist(from); is[*dict](from) {
		from = from.(*dict).pairs(c.renderer)
	}
	for _, pair := range append(c.items(from), c.restNamed().pairs(c.renderer)...) {
		both := c.items(pair)
		if len(both) != 2 {
			panic(fail("a dict is made of pairs"))
		}
		d.set(c.renderer, both[0], both[1])
	}
	return d
}

func newNamespace(c *call) any {
	ns := &namespace{}
	for name, value := range newDict(c).all() {
		ns.set(c.renderer, name, value)
	}
	return ns
}

// newJoiner returns a function that gives nothing the first time, and a separator from then on.
func newJoiner(c *call) any {
	separator, next := c.optional("sep", ", "), any("")
	return function(func(*call) (result any) {
		result, next = next, separator
		return result
	})
}
