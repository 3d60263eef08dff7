package jinja

import (
	"fmt"
	"slices"
	"strings"
)

// dot is value.name, which looks for an attribute before an item. index looks the other way round.
func (r *renderer) dot(value any, name string) any {
	if found, ok := r.attribute(value, name); ok {
		return found
	}
	if found, ok := r.item(value, name); ok {
		return found
	}
	return absent(value, name)
}

func (r *renderer) index(value, key any) any {
	if found, ok := r.item(value, key); ok {
		return found
	}
	if name, ok := plain(key).(string); ok {
		if found, ok := r.attribute(value, name); ok {
			return found
		}
	}
	return absent(value, key)
}

func absent(value, key any) undefined {
	switch k := plain(key).(type) {
	case string:
		return undefined{"the " + typeName(value) + " has no " + k[:min(len(k), 40)]}
	case int:
		return undefined{fmt.Sprintf("the %s has no item %d", typeName(value), k)}
	}
	return undefined{"the " + typeName(value) + " has no such item"}
}

func (r *renderer) item(value, key any) (found any, ok bool) {
	mustExist(value)
	if d, ok := value.(*dict); ok && !is[[]any](key) && !is[*dict](key) {
		return d.get(r, key)
	}
	i, ok := plain(key).(int)
	if !ok || !isIndexed(value) {
		return nil, false
	}
	n := r.length(value)
	if i < -n || i >= n {
		return nil, false
	}
	i = (i + n) % n
	if all, ok := elements(value); ok {
		return all[i], true
	}
	return r.slice(value, i, i+1, nil), true
}

func isIndexed(value any) bool {
	return slices.Contains([]string{"str", "list", "tuple", "range"}, typeName(value))
}

func (r *renderer) slice(value, start, stop, step any) any {
	if mustExist(value); !isIndexed(value) {
		panic(fail("cannot slice a value of type %s", typeName(value)))
	}
	all, isList := elements(value)
	if !isList {
		return like(value, string(cut([]rune(r.text(value)), start, stop, step)))
	}
	all = cut(all, start, stop, step)
	switch r.spend(len(all), stepWork/2); value.(type) {
	case tuple:
		return tuple(all)
	case view:
		return view{kind: "range", items: all}
	}
	return all
}

// like returns text as markup if the original is that.
func like(original any, text string) any {
	if is[markup](original) {
		return markup(text)
	}
	return text
}

func cut[T any](all []T, start, stop, step any) (part []T) {
	n, by := len(all), 1
	if step != nil {
		by = min(max(integer(step), -n-1), n+1)
	}
	if by == 0 {
		panic(fail("the step of a slice cannot be zero"))
	}
	from, to := 0, n
	if by < 0 {
		from, to = n-1, -1
	}
	low, high := min(from, to), max(from, to)
	place := func(bound any, otherwise int) int {
		if bound == nil {
			return otherwise
		}
		i := integer(bound)
		if i < 0 {
			i += n
		}
		return min(max(i, low), high)
	}
	for i, end := place(start, from), place(stop, to); by > 0 && i < end || by < 0 && i > end; i += by {
		part = append(part, all[i])
	}
	return part
}

// mutators are the methods that the sandbox hides, and lacking the attributes that this package has not, by type.
var (
	mutators = map[string][]string{
		"list": {"append", "clear", "extend", "insert", "pop", "remove", "reverse", "sort"},
		"dict": {"clear", "pop", "popitem", "setdefault", "update"},
	}
	numberAttributes = strings.Fields("as_integer_ratio bit_count bit_length conjugate denominator from_bytes fromhex hex imag is_integer numerator real to_bytes")
	lacking          = map[string][]string{
		"str": strings.Fields(`casefold encode expandtabs format_map isascii isdecimal isidentifier isnumeric isprintable istitle maketrans
			swapcase translate`),
		"dict":        {"fromkeys"},
		"int":         numberAttributes,
		"bool":        numberAttributes,
		"float":       numberAttributes,
		"range":       {"count", "index", "start", "step", "stop"},
		"dict_keys":   {"isdisjoint", "mapping"},
		"dict_items":  {"isdisjoint", "mapping"},
		"dict_values": {"mapping"},
		"generator":   {"close", "send", "throw"},
		"function":    {"arguments", "caller", "catch_kwargs", "catch_varargs", "fromkeys", "name"},
	}
)

func (r *renderer) attribute(value any, name string) (found any, ok bool) {
	mustExist(value)
	switch v := value.(type) {
	case *namespace:
		return v.attributes.get(r, name)
	case *loop:
		return v.attribute(name)
	}
	kind := typeName(value)
	if m := methodOf(value, name); m != nil {
		return m, true
	}
	if slices.Contains(mutators[kind], name) {
		return undefined{"a template may not change a " + kind + ", as " + name + " would"}, true
	}
	if slices.Contains(lacking[kind], name) {
		panic(unsupported("%s.%s", kind, name))
	}
	return nil, false
}
