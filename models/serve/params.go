package serve

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"
)

// params are the members of an object in a request that are yet to be read. One that is null counts as absent.
// The first failure is kept, for all the objects of a request, so that code can read on and ask once, with done.
type params struct {
	path    string
	members map[string]json.RawMessage
	failure **failure
}

func readParams(body []byte) *params {
	p := &params{failure: new(*failure)}
	if !utf8.Valid(body) {
		p.fail(badParam("invalid_json", "", "the body is not UTF-8"))
	} else if err := json.Unmarshal(body, &p.members); err != nil || p.members == nil {
		p.fail(badParam("invalid_json", "", "the body is not a JSON object: %v", cmp.Or[any](err, "it is null")))
	}
	return p
}

func (p *params) fail(f *failure) { *p.failure = cmp.Or(*p.failure, f) }

func (p *params) err() error {
	if *p.failure == nil {
		return nil
	}
	return *p.failure
}

// check fails by a member's name unless it is ok.
func (p *params) check(ok bool, name, format string, args ...any) {
	if !ok && *p.failure == nil {
		p.fail(invalid(p.path+name, format, args...))
	}
}

// begins returns the first byte of a member, which tells its type, or 0 if it is absent.
func (p *params) begins(name string) byte {
	if raw := p.members[name]; len(raw) > 0 && raw[0] != 'n' {
		return raw[0]
	}
	return 0
}

func (p *params) has(name string) bool { return p.begins(name) != 0 }

func (p *params) require(names ...string) {
	for _, name := range names {
		if !p.has(name) {
			p.fail(badParam("missing_required_parameter", p.path+name, "the parameter %s is required", p.path+name))
		}
	}
}

// take reads a member.
func take[T any](p *params, name string, otherwise T) (value T) {
	defer delete(p.members, name)
	if !p.has(name) {
		return otherwise
	}
	if json.Unmarshal(p.members[name], &value) != nil {
		p.fail(badParam("invalid_type", p.path+name, "%s must be %s", p.path+name, describe(reflect.TypeFor[T]())))
		return otherwise
	}
	return value
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Pointer:
		return describe(t.Elem())
	case reflect.Slice:
		return "an array of which each item is " + describe(t.Elem())
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Int, reflect.Int64:
		return "an integer"
	case reflect.Float64:
		return "a number"
	}
	return "an object"
}

// within reads a number that has a range.
func within[N int | float64](p *params, name string, otherwise, least, most N) N {
	given := p.has(name)
	value := take(p, name, otherwise)
	if given && (value < least || value > most) {
		p.check(false, name, "%v is not from %v to %v", value, least, most)
		return otherwise
	}
	return value
}

// oneOf reads a string that has few values, of which the first is the default.
func (p *params) oneOf(name string, values ...string) string {
	value := take(p, name, values[0])
	if !slices.Contains(values, value) {
		p.fail(badParam("unsupported_value", p.path+name, "%s: %.100q is not supported; these are: %s", p.path+name, value, strings.Join(values, ", ")))
	}
	return value
}

// An unread is a value of JSON that takes no memory.
type unread struct{}

func (unread) UnmarshalJSON([]byte) error { return nil }

// list reads an array of up to so many items, none of them null.
func list[T any](p *params, name string, most int) (values []T) {
	var counted []unread
	_ = json.Unmarshal(p.members[name], &counted) // take tells of another type
	if p.check(len(counted) <= most, name, "it has %d items, and may have %d", len(counted), most); p.err() != nil {
		return nil
	}
	items := take[[]*T](p, name, nil)
	p.check(!slices.Contains(items, nil), name, "an item is null")
	if p.err() != nil {
		return nil
	}
	for _, item := range items {
		values = append(values, *item)
	}
	return values
}

// texts reads a string, or an array of them.
func (p *params) texts(name string, most int) []string {
	if p.begins(name) == '"' {
		return []string{take(p, name, "")}
	}
	return list[string](p, name, most)
}

// object reads a member that has members. If it is absent, so are they.
func (p *params) object(name string) *params {
	return &params{p.path + name + ".", take[map[string]json.RawMessage](p, name, nil), p.failure}
}

func (p *params) objects(name string, most int) (all []*params) {
	for i, members := range list[map[string]json.RawMessage](p, name, most) {
		all = append(all, &params{fmt.Sprintf("%s%s[%d].", p.path, name, i), members, p.failure})
	}
	return all
}

// ignore passes over members that have no effect on an answer, whatever they are.
func (p *params) ignore(names ...string) {
	for _, name := range names {
		delete(p.members, name)
	}
}

// idle passes over a member if it has one of the values, in JSON, that ask for nothing.
func (p *params) idle(name string, values ...string) {
	var text bytes.Buffer
	if json.Compact(&text, p.members[name]) == nil && slices.Contains(values, text.String()) {
		p.ignore(name)
	}
}

// done ends a request's own object, and returns its first failure.
func (p *params) done() error {
	p.end()
	return p.err()
}

// end refuses any member that has not been read.
func (p *params) end() {
	for _, name := range slices.Sorted(maps.Keys(p.members)) {
		if p.has(name) && *p.failure == nil {
			name = fmt.Sprintf("%s%.100s", p.path, name)
			p.fail(badParam("unsupported_parameter", name, "this server cannot obey the parameter %s; leave it out", name))
		}
	}
}
