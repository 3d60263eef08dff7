// Package schema holds a language model's output to a JSON schema, by ruling out at each step the tokens after which
// the text could no longer become a valid one. Most programs need only [Compile], and lm.Schema.
//
// These keywords are obeyed:
//
//   - for any value: type, enum, const, allOf, anyOf, and $ref within the schema, which may be recursive;
//     oneOf if its choices differ in type, in constants, in range, or so in a required property;
//   - for objects: properties, required and additionalProperties;
//   - for arrays: items, prefixItems, minItems and maxItems;
//   - for numbers: minimum, maximum, exclusiveMinimum and exclusiveMaximum;
//   - for strings: minLength, maxLength, pattern without lookaround, back references or \b, and these values of format:
//     date, time, date-time, duration, email, hostname, ipv4, ipv6, uri, uri-reference, uuid and uuid4.
//
// Those that only describe, such as title and default, are passed over. Any other is refused by name.
//
// Every finished text is valid, but not every valid text can be written. Properties come in the schema's order,
// and where it lists some, others follow only if additionalProperties is given. The names of those may repeat.
// An integer has at most 18 digits. A number with bounds has at most 15, and no exponent. White space is one space,
// or one line break and an indent of at most 32.
package schema

import (
	"errors"
	"fmt"
	"sync"
)

// The limits of a schema. [Compile] also refuses one whose patterns or combinations would take more than some megabytes.
const (
	MaxBytes   = 256 << 10 // of its text
	MaxDepth   = 64        // of the nesting of its text
	MaxChoices = 256       // of anyOf and oneOf for one value, multiplied out
)

// A Schema is a compiled JSON schema. It may be used by several goroutines at once.
type Schema struct {
	start position
	bytes int
}

// Compile reads a JSON schema, of draft 2020-12. It is an error if nothing can be written under it.
func Compile(text []byte) (*Schema, error) {
	s, err := compile(text)
	if err != nil {
		return nil, fmt.Errorf("JSON schema: %w", err)
	}
	return s, nil
}

func compile(text []byte) (*Schema, error) {
	document, err := decode(text)
	if err != nil {
		return nil, err
	}
	c := newCompiler(document)
	top, err := c.rule(document, "#")
	if err != nil {
		return nil, err
	}
	root := c.node(top)
	if err := c.finish(); err != nil {
		return nil, err
	}
	if len(root.shapes) == 0 {
		return nil, errors.New("no value that can be written satisfies it")
	}
	return &Schema{startOf(root), len(text) + c.spent}, nil
}

// Bytes returns about how much memory compiling the schema took. It may hold several times less.
func (s *Schema) Bytes() int { return s.bytes }

// Object returns the schema of any JSON object.
func Object() *Schema { return anyObject() }

var anyObject = sync.OnceValue(func() *Schema {
	s, _ := Compile([]byte(`{"type": "object"}`)) // which is sound
	return s
})

// Match reports whether a text is the start of one that can be written under the schema, and whether it is a whole one.
func (s *Schema) Match(text string) (begun, whole bool) {
	p := s.start.afterAll(text)
	return p != nowhere, p.whole()
}
