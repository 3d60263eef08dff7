package schema

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"
)

// A kind is a set of JSON's types.
type kind uint8

const (
	nulls kind = 1 << iota
	booleans
	integers
	fractions
	texts
	arrays
	objects

	numbers  = integers | fractions
	anything = objects<<1 - 1
)

var kindNamed = map[string]kind{
	"null": nulls, "boolean": booleans, "integer": integers, "number": numbers, "string": texts, "array": arrays, "object": objects,
}

func kindOf(scalar any) kind {
	switch v := scalar.(type) {
	case bool:
		return booleans
	case string:
		return texts
	case *big.Rat:
		if v.IsInt() {
			return integers
		}
		return fractions
	}
	return nulls
}

// A span is a range of counts, with both ends.
type span struct{ least, most int }

const unlimited = math.MaxInt32

func (s span) and(t span) span { return span{max(s.least, t.least), min(s.most, t.most)} }

// A rule is the keywords of one schema within the document. A nil *rule allows anything.
type rule struct {
	id    int
	path  string
	kinds kind

	constants map[string]any // by their spelling; nil allows any
	interval  interval
	length    span
	patterns  []string // in Go's syntax

	count  span
	prefix []*rule
	items  *rule

	names      []string
	properties map[string]*rule
	required   []string
	additional *rule

	all     []*rule
	choices [][]*rule // one of each list must hold
}

func (c *compiler) newRule(path string, kinds kind) *rule {
	c.rules++
	return &rule{id: c.rules, path: path, kinds: kinds, length: span{0, unlimited}, count: span{0, unlimited}, properties: map[string]*rule{}}
}

// A refusal is an error that has its place in the document.
type refusal struct{ error }

func (c *compiler) rule(v any, path string) (*rule, error) {
	o, ok := v.(*object)
	switch {
	case v == true:
		return c.newRule(path, anything), nil
	case v == false:
		return c.newRule(path, 0), nil
	case !ok:
		return nil, refusal{fmt.Errorf("%s is not a schema, which is an object, true or false", path)}
	case c.read[o] != nil:
		return c.read[o], nil
	}
	if err := c.spend(400 + len(path)); err != nil {
		return nil, err
	}
	r := c.newRule(path, anything)
	c.read[o] = r
	for _, key := range o.keys {
		if err := c.keyword(r, key, o.values[key]); errors.As(err, new(refusal)) {
			return nil, err
		} else if err != nil {
			return nil, refusal{fmt.Errorf("%q at %s: %w", key, path, err)}
		}
	}
	return r, nil
}

var idle = strings.Fields(`$schema $comment $defs definitions title description default examples example deprecated readOnly writeOnly
	discriminator contentMediaType contentEncoding contentSchema`)

func (c *compiler) keyword(r *rule, key string, v any) (err error) {
	path := r.path + "/" + key
	switch key {
	case "type":
		return r.setType(v)
	case "const":
		r.choices = append(r.choices, c.constants([]any{v}, path))
	case "enum":
		list, err := as[[]any](v, "a list")
		r.choices = append(r.choices, c.constants(list, path))
		return err
	case "$ref":
		return c.refer(r, v)
	case "allOf":
		list, err := c.list(v, path)
		r.all = append(r.all, list...)
		return err
	case "anyOf", "oneOf":
		list, err := c.list(v, path)
		if r.choices = append(r.choices, list); key == "oneOf" {
			c.exclusive = append(c.exclusive, oneOf{r, list})
		}
		return err
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum":
		at, err := as[*big.Rat](v, "a number")
		if b := (bound{at, key[0] == 'e'}); strings.HasSuffix(key, "inimum") {
			r.interval = r.interval.and(interval{low: b})
		} else {
			r.interval = r.interval.and(interval{high: b})
		}
		return err
	case "minLength":
		r.length.least, err = count(v)
	case "maxLength":
		r.length.most, err = count(v)
	case "pattern", "format":
		return r.addPattern(key, v)
	case "minItems":
		r.count.least, err = count(v)
	case "maxItems":
		r.count.most, err = count(v)
	case "prefixItems":
		r.prefix, err = c.list(v, path)
	case "items":
		r.items, err = c.rule(v, path)
	case "properties":
		return c.setProperties(r, v, path)
	case "required":
		r.required, err = names(v)
	case "additionalProperties":
		r.additional, err = c.rule(v, path)
	default:
		if !slices.Contains(idle, key) && !strings.HasPrefix(key, "x-") && !asksNothing(r, key, v) {
			return errors.New("output cannot be held to this keyword")
		}
	}
	return err
}

// asksNothing knows the harmless uses of keywords that are otherwise refused.
func asksNothing(r *rule, key string, v any) bool {
	o, _ := v.(*object)
	return key == "$id" && r.path == "#" || (key == "uniqueItems" || key == "nullable") && v == false ||
		key == "propertyNames" && o != nil && len(o.keys) == 1 && o.values["type"] == "string"
}

func as[T any](v any, wanted string) (T, error) {
	t, ok := v.(T)
	if !ok {
		return t, fmt.Errorf("it must be %s", wanted)
	}
	return t, nil
}

func count(v any) (int, error) {
	n, ok := v.(*big.Rat)
	if !ok || !n.IsInt() || n.Sign() < 0 {
		return 0, errors.New("it must be a whole number, 0 or more")
	}
	f, _ := n.Float64()
	return int(min(f, unlimited)), nil
}

func names(v any) (all []string, err error) {
	list, err := as[[]any](v, "a list of strings")
	for _, item := range list {
		name, err := as[string](item, "a list of strings")
		if err != nil {
			return nil, err
		}
		all = append(all, name)
	}
	return all, err
}

func (r *rule) setType(v any) error {
	if name, ok := v.(string); ok {
		v = []any{name}
	}
	all, err := names(v)
	r.kinds = 0
	for _, name := range all {
		if kindNamed[name] == 0 {
			return fmt.Errorf("there is no type %q", name)
		}
		r.kinds |= kindNamed[name]
	}
	return err
}

func (r *rule) addPattern(key string, v any) error {
	text, err := as[string](v, "a string")
	if err != nil {
		return err
	}
	if key == "pattern" {
		r.patterns = append(r.patterns, translate(text))
		_, err = parsePattern(translate(text))
		return err
	}
	if pattern, known := formats[text]; known {
		r.patterns = append(r.patterns, "^(?:"+pattern+")$")
	} else if !slices.Contains(idleFormats, text) {
		return fmt.Errorf("output cannot be held to the format %q", text)
	}
	return nil
}

func (c *compiler) refer(r *rule, v any) error {
	reference, err := as[string](v, "a string")
	if err == nil {
		v, err = resolve(c.document, reference)
	}
	if err != nil {
		return err
	}
	target, err := c.rule(v, reference)
	r.all = append(r.all, target)
	return err
}

func (c *compiler) list(v any, path string) ([]*rule, error) {
	list, err := as[[]any](v, "a list of schemas")
	rules := make([]*rule, len(list))
	for i := 0; i < len(list) && err == nil; i++ {
		rules[i], err = c.rule(list[i], fmt.Sprint(path, "/", i))
	}
	return rules, err
}

func (c *compiler) setProperties(r *rule, v any, path string) error {
	o, err := as[*object](v, "an object")
	if err != nil {
		return err
	}
	r.names = o.keys
	for _, name := range o.keys {
		if r.properties[name], err = c.rule(o.values[name], path+"/"+name); err != nil {
			return err
		}
	}
	return nil
}

// constants returns rules of which one holds for just these values: one for each object and array, and one for the rest.
func (c *compiler) constants(values []any, path string) (choices []*rule) {
	scalars := c.newRule(path, 0)
	scalars.constants = map[string]any{}
	exactly := func(v any) *rule { return c.constants([]any{v}, path)[0] }
	for _, v := range values {
		switch v := v.(type) {
		case *object:
			r := c.newRule(path, objects)
			r.names, r.required, r.additional = v.keys, v.keys, c.newRule(path, 0)
			for _, key := range v.keys {
				r.properties[key] = exactly(v.values[key])
			}
			choices = append(choices, r)
		case []any:
			r := c.newRule(path, arrays)
			r.count = span{len(v), len(v)}
			for _, item := range v {
				r.prefix = append(r.prefix, exactly(item))
			}
			choices = append(choices, r)
		default:
			scalars.kinds |= kindOf(v)
			scalars.constants[spell(v)] = v
		}
	}
	if scalars.kinds != 0 {
		choices = append(choices, scalars)
	}
	return choices
}
