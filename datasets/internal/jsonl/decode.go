package jsonl

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/tinyrepl/tinyrepl/datasets/internal/value"
)

// Decode returns the fields of a record. With an error it gives how many lines further down that is.
func Decode(text []byte) (fields map[string]any, down int, err error) {
	if !utf8.Valid(text) {
		return nil, 0, errors.New("it is not UTF-8 text; save the file as UTF-8")
	}
	text = spellNumbers(text)
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	if err = d.Decode(&fields); err != nil {
		if fault, ok := errors.AsType[*json.SyntaxError](err); ok {
			down = bytes.Count(text[:min(int(fault.Offset), len(text))], []byte("\n"))
		}
		return nil, down, fmt.Errorf("it is not valid JSON: %w", err)
	}
	convert(fields)
	return fields, 0, nil
}

// Keys returns those of a record that decodes, in the order of its text.
func Keys(text []byte) (keys []string) {
	d := json.NewDecoder(bytes.NewReader(spellNumbers(text)))
	for _, err := d.Token(); err == nil && d.More(); err = d.Decode(new(json.RawMessage)) {
		token, _ := d.Token()
		key, _ := token.(string)
		keys = append(keys, key)
	}
	return keys
}

// Python writes NaN and Infinity, which JSON lacks. They become numbers that nobody writes.
const nan, infinity = "0e-0000", "1e999"

var stringOrWord = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\b(?:NaN|Infinity)\b`) })

func spellNumbers(text []byte) []byte {
	if !bytes.Contains(text, []byte("NaN")) && !bytes.Contains(text, []byte("Infinity")) {
		return text
	}
	return stringOrWord().ReplaceAllFunc(text, func(match []byte) []byte {
		switch match[0] {
		case 'N':
			return []byte(nan)
		case 'I':
			return []byte(infinity)
		}
		return match
	})
}

func convert(v any) any {
	switch v := v.(type) {
	case json.Number:
		return number(string(v))
	case []any:
		for i := range v {
			v[i] = convert(v[i])
		}
		return value.List(v)
	case map[string]any:
		for key := range v {
			v[key] = convert(v[key])
		}
	}
	return v
}

func number(text string) any {
	if text == nan {
		return math.NaN()
	}
	if !strings.ContainsAny(text, ".eE") {
		if n, err := strconv.Atoi(text); err == nil {
			return n
		} else if n, err := strconv.ParseUint(text, 10, 64); err == nil {
			return n
		}
	}
	x, _ := strconv.ParseFloat(text, 64) // out of range is an infinity, as in Python
	return x
}
