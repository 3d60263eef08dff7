// Package keys reads the settings in a model's files. Each key that the model's own library reads is obeyed,
// known to be idle, or refused by name. Those that are obeyed are the JSON tags of a struct, and a [Table]
// has the others. A key in neither is one that the library passes over too, as published models have many.
//
// oracle.Covers holds a struct and its tables to the keys that were found in the library's source.
package keys

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/hub"
)

// A Table lists the keys of one kind of file that are not simply decoded.
type Table struct {
	// Idle keys, with spaces between them, cannot change a result. They are not decoded, even if there is a field for one.
	Idle string
	// Only has the keys that are refused unless they are null, empty or one of the JSON values given, such as `0 or 1`.
	Only map[string]string
	// Aliases maps other names for a key to it. They win over it.
	Aliases map[string]string
	// Closed refuses a key that is not known, for an object that the library hands to a constructor.
	Closed bool
}

// A File is a JSON object, or what stands for one.
type File struct {
	name   string // for errors
	values map[string]json.RawMessage
}

// Read returns one of a model's files.
func Read(r *hub.Repo, name string) (File, error) {
	f := File{name: fmt.Sprintf("%s: %s", r, name)}
	err := r.JSON(name, &f.values)
	return f, err
}

// Optional is [Read] for a file that a model need not have.
func Optional(r *hub.Repo, name string) (File, error) {
	f, err := Read(r, name)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return f, err
}

// Metadata returns the entries of a GGUF file whose names have a prefix, without it.
func Metadata(r *hub.Repo, metadata map[string]any, prefix string) File {
	f := File{fmt.Sprintf("%s: %s*", r, prefix), map[string]json.RawMessage{}}
	for key, value := range metadata {
		if key, ok := strings.CutPrefix(key, prefix); ok {
			text, err := json.Marshal(value)
			if err != nil { // a NaN, which as a string fits no number
				text = fmt.Appendf(nil, "%q", fmt.Sprint(value))
			}
			f.values[key] = text
		}
	}
	return f
}

// Exists reports whether there was such a file or object.
func (f File) Exists() bool { return f.values != nil }

// Has reports whether a key has a value that is neither null nor empty.
func (f File) Has(key string) bool {
	return f.values[key] != nil && !oneOf(f.values[key], "null", "{}", "[]")
}

// Object returns the object under the first of the keys that the file [File.Has], or one that does not exist.
func (f File) Object(keys ...string) (File, error) {
	i := slices.IndexFunc(keys, f.Has)
	if i < 0 {
		return File{name: f.name}, nil
	}
	object := File{name: f.name + ": " + keys[i]}
	if json.Unmarshal(f.values[keys[i]], &object.values) != nil {
		return object, f.Errorf("%s is not an object", keys[i])
	}
	return object, nil
}

// Errorf returns an error that names the model and the file.
func (f File) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", f.name, fmt.Errorf(format, args...))
}

// Decode sets the fields of the struct that into points to, unless the tables refuse a key.
// A field keeps its value if its key is missing, and a plain one also if that is null.
func (f File) Decode(into any, tables ...Table) error {
	obeyed, fields, known := map[string]json.RawMessage{}, tags(into), Known(into, tables...)
	for _, key := range fields {
		if value, given := f.values[key]; given {
			obeyed[key] = value
		}
	}
	for _, t := range tables {
		for _, key := range slices.Sorted(maps.Keys(f.values)) {
			only, limited := t.Only[key]
			switch {
			case !f.Has(key):
			case t.Closed && !slices.Contains(known, key), limited && only == "":
				return f.Errorf("%s is not supported, and is %s", key, brief(f.values[key]))
			case limited && !oneOf(f.values[key], strings.Split(only, " or ")...):
				return f.Errorf("%s is %s, and only %s is supported", key, brief(f.values[key]), only)
			case t.Aliases[key] != "":
				obeyed[t.Aliases[key]] = f.values[key]
			}
		}
		for key := range strings.FieldsSeq(t.Idle) {
			delete(obeyed, key)
		}
	}
	for _, key := range fields {
		if value, given := obeyed[key]; given {
			if json.Unmarshal(fmt.Appendf(nil, "{%q: %s}", key, value), into) != nil {
				return f.Errorf("%s cannot be %s", key, brief(value))
			}
		}
	}
	return nil
}

// Known returns the keys that a pointer to a struct and its tables account for.
func Known(into any, tables ...Table) []string {
	known := tags(into)
	for _, t := range tables {
		known = slices.Concat(known, strings.Fields(t.Idle), slices.Collect(maps.Keys(t.Only)), slices.Collect(maps.Keys(t.Aliases)))
	}
	return known
}

func tags(into any) (keys []string) {
	for _, field := range reflect.VisibleFields(reflect.TypeOf(into).Elem()) {
		if key := field.Tag.Get("json"); key != "" && key != "-" {
			keys = append(keys, key)
		}
	}
	return keys
}

func brief(text json.RawMessage) string {
	return fmt.Sprintf("%.80s", strings.Join(strings.Fields(string(text)), " "))
}

// oneOf compares JSON by value, so that 1.0 is 1.
func oneOf(text json.RawMessage, choices ...string) bool {
	var value any
	return json.Unmarshal(text, &value) == nil && slices.ContainsFunc(choices, func(choice string) bool {
		var other any
		return json.Unmarshal([]byte(choice), &other) == nil && reflect.DeepEqual(value, other)
	})
}

// A List is a JSON array, or one value that stands for an array of it.
type List[T any] []T

func (l *List[T]) UnmarshalJSON(text []byte) error {
	switch text[0] {
	case 'n':
		return nil
	case '[':
	default:
		text = fmt.Appendf(nil, "[%s]", text)
	}
	*l = nil // the default may be shared
	return json.Unmarshal(text, (*[]T)(l))
}

// A Count is a whole number that null makes 0, where an int would keep its default.
type Count int

func (c *Count) UnmarshalJSON(text []byte) error {
	*c = 0
	return json.Unmarshal(text, (*int)(c))
}

// A Switch is a bool that null turns off.
type Switch bool

func (s *Switch) UnmarshalJSON(text []byte) error {
	*s = false
	return json.Unmarshal(text, (*bool)(s))
}
