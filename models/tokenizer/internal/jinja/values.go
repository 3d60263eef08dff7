package jinja

import (
	"fmt"
	"iter"
	"math"
	"strings"
	"unicode/utf8"
)

// Python's None, bool, int, float, str and list are nil, bool, int, float64, string and []any.
// These are the other values, with *dict, *loop and function.
type (
	tuple     []any
	huge      string // an integer beyond 64 bits among the given values, which can be written but not computed with
	markup    string // a str that is marked as safe HTML, and so escapes what is added to it
	undefined struct{ why string }
	namespace struct{ attributes dict }
	generator struct{ next iterator } // it can be gone through once, and has no length

	// A view is a range, or a dict's keys, values or items.
	view struct {
		kind  string
		items []any
		text  string // how Python prints a range, if that is known
	}
)

func undefinedName(name string) undefined { return undefined{name + " is undefined"} }

// typeName returns Python's name of a value's type.
func typeName(value any) string {
	switch v := value.(type) {
	case nil:
		return "None"
	case bool:
		return "bool"
	case int, huge:
		return "int"
	case float64:
		return "float"
	case string, markup:
		return "str"
	case []any:
		return "list"
	case tuple:
		return "tuple"
	case *dict:
		return "dict"
	case view:
		return v.kind
	case *namespace:
		return "namespace"
	case *generator:
		return "generator"
	case *loop:
		return "loop"
	case function:
		return "function"
	}
	return "undefined"
}

func is[T any](value any) bool {
	_, ok := value.(T)
	return ok
}

// mustExist fails if any of the values is undefined.
func mustExist(values ...any) {
	for _, value := range values {
		if u, ok := value.(undefined); ok {
			panic(failure(u.why))
		}
	}
}

// as returns a value that must be of a type.
func as[T any](value any) T {
	v, ok := value.(T)
	if !ok {
		if mustExist(value); typeName(v) == typeName(value) {
			panic(unsupported("this use of a str marked as safe, or of an int beyond 64 bits,"))
		}
		panic(fail("expected a value of type %s, found %s", typeName(v), typeName(value)))
	}
	return v
}

// plain returns the string, int or float64 that a value counts as, or else the value.
func plain(value any) any {
	switch v := value.(type) {
	case markup:
		return string(v)
	case bool:
		if v {
			return 1
		}
		return 0
	}
	return value
}

func integer(value any) int {
	if is[bool](value) {
		value = plain(value)
	}
	return as[int](value)
}

func float(value any) float64 {
	n, ok := plain(value).(int)
	if !ok {
		return as[float64](value)
	}
	if math.Abs(float64(n)) >= 1<<53 {
		panic(unsupported("an int as large as %d beside a float", n))
	}
	return float64(n)
}

func isNumber(value any) bool {
	return is[int](value) || is[float64](value) || is[bool](value) || is[huge](value)
}

// text returns a value that must be a string, and counts the work of reading it.
func (r *renderer) text(value any) string {
	if is[markup](value) {
		value = plain(value)
	}
	s := as[string](value)
	r.spend(len(s), 1)
	return s
}

// elements returns those of a list, a tuple or a view, or a dict's keys.
func elements(value any) (all []any, ok bool) {
	switch v := value.(type) {
	case []any:
		return v, true
	case tuple:
		return v, true
	case view:
		return v.items, true
	case *dict:
		return v.keys, true
	}
	return nil, is[undefined](value)
}

func truth(value any) bool {
	if all, ok := elements(value); ok {
		return len(all) > 0
	}
	v := plain(value)
	return v != nil && v != "" && v != 0 && v != 0.0
}

func (r *renderer) length(value any) int {
	if all, ok := elements(value); ok {
		return len(all)
	}
	if l, ok := value.(*loop); ok {
		return l.length()
	}
	if typeName(value) != "str" {
		panic(fail("a value of type %s has no length", typeName(value)))
	}
	return utf8.RuneCountInString(r.text(value))
}

// An iterator returns the next item each time, until it has no more.
type iterator func() (item any, ok bool)

func (r *renderer) iterate(value any) iterator {
	if g, ok := value.(*generator); ok {
		return func() (any, bool) {
			r.enter()
			defer r.leave()
			return g.next()
		}
	}
	all, ok := elements(value)
	if s, isText := plain(value).(string); isText {
		r.spend(len(s), stepWork)
		for _, char := range s {
			all = append(all, string(char))
		}
	} else if !ok {
		panic(fail("cannot loop over a value of type %s", typeName(value)))
	}
	return func() (item any, ok bool) {
		if len(all) == 0 {
			return nil, false
		}
		r.spend(1, stepWork)
		item, all = all[0], all[1:]
		return item, true
	}
}

// items returns a new list of all that a loop over a value would see.
func (r *renderer) items(value any) []any {
	all := []any{}
	for next := r.iterate(value); ; {
		item, ok := next()
		if !ok {
			return all
		}
		all = append(all, item)
	}
}

func (r *renderer) keep(next iterator, wanted func(any) bool) iterator {
	return func() (any, bool) {
		for {
			if item, ok := next(); !ok || wanted(item) {
				return item, ok
			}
		}
	}
}

// A dict keeps its keys in the order in which they came.
type dict struct {
	keys, values []any
	places       map[any]int
}

// hash returns a Go map's key that is the same for values that are equal.
func (r *renderer) hash(key any) any {
	r.enter()
	defer r.leave()
	switch k := plain(key).(type) {
	case string:
		return r.text(k)
	case nil, int, huge:
		return k
	case undefined:
		return undefined{}
	case float64:
		if k == math.Trunc(k) && math.Abs(k) < math.MaxInt {
			return int(k)
		}
		return k
	case tuple:
		var parts strings.Builder
		for _, part := range k {
			r.add(&parts, fmt.Sprintf("%T %#[1]v,", r.hash(part)))
		}
		return [1]string{parts.String()}
	}
	panic(fail("a value of type %s cannot be a key", typeName(key)))
}

func (d *dict) get(r *renderer, key any) (value any, ok bool) {
	i, ok := d.places[r.hash(key)]
	if !ok {
		return nil, false
	}
	return d.values[i], true
}

func (d *dict) set(r *renderer, key, value any) {
	hash := r.hash(key)
	if i, ok := d.places[hash]; ok {
		d.values[i] = value
		return
	}
	if r.spend(2, stepWork); d.places == nil {
		r.spend(8, stepWork)
		d.places = map[any]int{}
	}
	d.places[hash], d.keys, d.values = len(d.keys), append(d.keys, key), append(d.values, value)
}

func (d *dict) all() iter.Seq2[any, any] {
	return func(yield func(key, value any) bool) {
		for i, key := range d.keys {
			if !yield(key, d.values[i]) {
				return
			}
		}
	}
}

func (d *dict) pairs(r *renderer) []any {
	r.spend(len(d.keys), 2*stepWork)
	all := make([]any, len(d.keys))
	for i, key := range d.keys {
		all[i] = tuple{key, d.values[i]}
	}
	return all
}

func (ns *namespace) set(r *renderer, name, value any) {
	if strings.HasPrefix(r.text(name), "_") {
		panic(fail("an attribute of a namespace cannot begin with an underscore, as %s does", name))
	}
	ns.attributes.set(r, name, value)
}
