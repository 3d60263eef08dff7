package jinja

import (
	"slices"
	"strconv"
	"strings"
)

// These are the filters that go through a sequence.

var noItem = undefined{"the sequence is empty"}

func first(c *call, value any) any {
	if item, ok := c.iterate(value)(); ok {
		return item
	}
	return noItem
}

func last(c *call, value any) any {
	if c.length(value) == 0 {
		return noItem
	}
	if all, ok := elements(value); ok {
		return all[len(all)-1]
	}
	return c.slice(value, -1, nil, nil)
}

func reverse(c *call, value any) any {
	if typeName(value) == "str" {
		return c.slice(value, nil, nil, -1)
	}
	all := c.items(value)
	if slices.Reverse(all); is[*generator](value) {
		return all
	}
	return &generator{c.iterate(all)}
}

// lazily returns a generator that does nothing, and so cannot fail, until its first item is asked for.
func lazily(begin func() iterator) *generator {
	var next iterator
	return &generator{func() (any, bool) {
		if next == nil {
			next = begin()
		}
		return next()
	}}
}

func pairs(c *call, value any) any {
	return lazily(func() iterator {
		if is[undefined](value) {
			return c.iterate(value)
		}
		return c.iterate(as[*dict](value).pairs(c.renderer))
	})
}

// getter returns the function that follows a path such as "function.name" from an item.
// What is undefined on the way becomes otherwise, unless that is nil.
func (r *renderer) getter(path, otherwise any) func(any) any {
	var keys []any
	if text, ok := plain(path).(string); ok {
		r.spend(len(text), stepWork)
		for key := range strings.SplitSeq(text, ".") {
			if i, err := strconv.ParseUint(key, 10, 31); err == nil {
				keys = append(keys, int(i))
			} else {
				keys = append(keys, key)
			}
		}
	} else if path != nil {
		keys = []any{path}
	}
	return func(item any) any {
		r.spend(len(keys), stepWork)
		for _, key := range keys {
			if item = r.index(item, key); otherwise != nil && is[undefined](item) {
				item = otherwise
			}
		}
		return item
	}
}

// sortKey returns the function that gives what items are compared by.
func (r *renderer) sortKey(caseSensitive bool, path any) func(any) any {
	get := r.getter(path, nil)
	return func(item any) any {
		if item = get(item); !caseSensitive && typeName(item) == "str" {
			return r.lower(r.text(item))
		}
		return item
	}
}

func join(c *call, value any) any {
	separator, get := c.str(c.optional("d", "")), c.getter(c.optional("attribute", nil), nil)
	return c.join(c.items(value), separator, func(item any) string { return c.str(get(item)) })
}

func sum(c *call, value any) any {
	get, total := c.getter(c.optional("attribute", nil), nil), c.optional("start", 0)
	for _, item := range c.items(value) {
		if total = c.operate(total, "+", get(item)); !is[int](total) && !is[[]any](total) {
			panic(unsupported("the sum of values of type %s", typeName(total))) // that of floats depends on Python's version
		}
	}
	return total
}

func (r *renderer) sorted(all []any, descending bool, key func(any) any) []any {
	for i, item := range all {
		all[i] = tuple{key(item), item}
	}
	slices.SortStableFunc(all, func(a, b any) int {
		if descending {
			a, b = b, a
		}
		return r.order(a.(tuple)[0], b.(tuple)[0])
	})
	for i, both := range all {
		all[i] = both.(tuple)[1]
	}
	return all
}

func sort(c *call, value any) any {
	descending, caseSensitive, given := c.flag("reverse"), c.flag("case_sensitive"), c.optional("attribute", nil)
	keys := []func(any) any{c.sortKey(caseSensitive, given)}
	if paths, ok := plain(given).(string); ok {
		keys = nil
		for path := range strings.SplitSeq(paths, ",") {
			keys = append(keys, c.sortKey(caseSensitive, path))
		}
	}
	return c.sorted(c.items(value), descending, func(item any) any {
		var all []any
		for _, key := range keys {
			all = append(all, key(item))
		}
		return all
	})
}

func dictSort(c *call, value any) any {
	caseSensitive, by := c.flag("case_sensitive"), slices.Index([]string{"key", "value"}, c.text(c.optional("by", "key")))
	if by < 0 {
		panic(fail(`dictsort sorts by "key" or by "value"`))
	}
	return c.sorted(as[*dict](value).pairs(c.renderer), c.flag("reverse"), c.sortKey(caseSensitive, by))
}

func extreme(sign int) filter {
	return func(c *call, value any) any {
		key := c.sortKey(c.flag("case_sensitive"), c.optional("attribute", nil))
		all := c.items(value)
		if len(all) == 0 {
			return noItem
		}
		return slices.MaxFunc(all, func(a, b any) int { return sign * c.order(key(a), key(b)) })
	}
}

func unique(c *call, value any) any {
	key, seen := c.sortKey(c.flag("case_sensitive"), c.optional("attribute", nil)), &dict{}
	return &generator{c.keep(c.iterate(value), func(item any) bool {
		before := len(seen.keys)
		seen.set(c.renderer, key(item), nil)
		return len(seen.keys) > before
	})}
}

func batch(c *call, value any) any {
	size, fill := integer(c.need("linecount")), c.optional("fill_with", nil)
	if size < 1 || is[*generator](value) {
		panic(unsupported("batch(%d) of a %s", size, typeName(value)))
	}
	var rows []any
	for row := range slices.Chunk(c.items(value), size) {
		if fill != nil {
			row = append(row, c.repeat([]any{fill}, size-len(row)).([]any)...)
		}
		rows = append(rows, row)
	}
	return &generator{c.iterate(rows)}
}

// eachIfAny is lazily for the filters that take none, or anything else that is false, as an empty sequence.
func (r *renderer) eachIfAny(value any, change func(iterator) iterator) *generator {
	return lazily(func() iterator {
		if !truth(value) {
			value = tuple{}
		}
		return change(r.iterate(value))
	})
}

func mapItems(c *call, value any) any {
	var change func(any) any
	if len(c.positional) == 0 {
		change = c.getter(c.need("attribute"), c.optional("default", nil))
	} else {
		name, args := c.text(c.need("")), c.forward()
		change = func(item any) any { return args().filter(name, item) }
	}
	return c.eachIfAny(value, func(next iterator) iterator {
		return func() (any, bool) {
			if item, ok := next(); ok {
				return change(item), true
			}
			return nil, false
		}
	})
}

// choose returns the filter that keeps the items which pass a test, or those which fail it.
func choose(passing, byAttribute bool) filter {
	return func(c *call, value any) any {
		get, test := c.getter(nil, nil), truth
		if byAttribute {
			get = c.getter(c.need(""), nil)
		}
		if len(c.positional) > 0 {
			name, args := c.text(c.need("")), c.forward()
			test = func(item any) bool { return args().test(name, item) }
		}
		return c.eachIfAny(value, func(next iterator) iterator {
			return c.keep(next, func(item any) bool { return test(get(item)) == passing })
		})
	}
}
