package schema

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// An object is a JSON object that remembers the order of its keys.
type object struct {
	keys   []string
	values map[string]any
}

// decode returns JSON as an *object, []any, *big.Rat, string, bool or nil.
func decode(text []byte) (any, error) {
	if len(text) > MaxBytes {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d", len(text), MaxBytes)
	}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if err := json.Unmarshal(text, new(json.RawMessage)); err != nil {
		return nil, fmt.Errorf("it is not JSON: %w", err)
	}
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	return decodeValue(d, 0)
}

var modestNumber = regexp.MustCompile(`^[-.\d]{1,400}([eE][-+]?0*[0-3]?\d?\d)?$`)

func decodeValue(d *json.Decoder, depth int) (any, error) {
	token, err := d.Token()
	switch token := token.(type) {
	case json.Number:
		if !modestNumber.MatchString(string(token)) {
			return nil, fmt.Errorf("the number %.40s is out of range", token)
		}
		number, _ := new(big.Rat).SetString(string(token))
		return number, nil
	case json.Delim:
		if depth == MaxDepth {
			return nil, fmt.Errorf("it is nested more than %d deep", MaxDepth)
		}
		list := []any{}
		for d.More() {
			v, err := decodeValue(d, depth+1)
			if err != nil {
				return nil, err
			}
			list = append(list, v)
		}
		if _, err := d.Token(); err != nil || token == '[' {
			return list, err
		}
		return objectOf(list)
	}
	return token, err
}

// objectOf takes keys and values in turn.
func objectOf(list []any) (*object, error) {
	o := &object{values: map[string]any{}}
	for i := 0; i < len(list); i += 2 {
		key := list[i].(string)
		if _, twice := o.values[key]; twice {
			return nil, fmt.Errorf("an object has the key %q twice", key)
		}
		o.keys, o.values[key] = append(o.keys, key), list[i+1]
	}
	return o, nil
}

// resolve returns the part of a document that a reference such as "#/$defs/Pet" names.
func resolve(v any, reference string) (any, error) {
	pointer, err := url.PathUnescape(reference)
	steps := strings.Split(pointer, "/")
	if err != nil || steps[0] != "#" {
		return nil, fmt.Errorf("%q is not a path within the schema, such as #/$defs/Name", reference)
	}
	for _, step := range steps[1:] {
		found := false
		switch within := v.(type) {
		case *object:
			v, found = within.values[strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")]
		case []any:
			if i, err := strconv.Atoi(step); err == nil && 0 <= i && i < len(within) {
				v, found = within[i], true
			}
		}
		if !found {
			return nil, fmt.Errorf("%q leads nowhere", reference)
		}
	}
	return v, nil
}

// spell returns the one way in which a constant that is no object or array is written.
func spell(v any) string {
	if number, ok := v.(*big.Rat); ok {
		digits, _ := number.FloatPrec()
		return number.FloatString(digits)
	}
	var text strings.Builder
	e := json.NewEncoder(&text)
	e.SetEscapeHTML(false)
	_ = e.Encode(v) // a string, a bool or nil
	return strings.TrimSuffix(text.String(), "\n")
}
