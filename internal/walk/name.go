package walk

import (
	"reflect"
	"strings"
	"unicode"
)

// hidden is the name of a field that is tagged `state:"-"`. A map key "-" is not hidden.
const hidden = "\x00-"

// Names, as the first field of a struct, gives that one value's other fields the state tags that it has under their names in Go.
type Names map[string]string

// fieldName returns the part that field i of an addressable struct has in a name in a state dict: its entry in the struct's Names,
// or else its state tag, or else its name in snake case, or nothing if it is embedded. The interpreter changes names, so the REPL
// tags each field with the true one.
func fieldName(v reflect.Value, i int) string {
	f := v.Type().Field(i)
	name, embedded := f.Name, f.Anonymous
	if tag, tagged := f.Tag.Lookup("tinyrepl"); tagged {
		name, embedded = strings.CutSuffix(tag, ",embedded")
	}
	tag, tagged := f.Tag.Lookup("state")
	if v.Field(0).Type() == reflect.TypeFor[Names]() {
		if entry, has := field(v, 0).Interface().(Names)[name]; has {
			tag, tagged = entry, true
		}
	}
	switch {
	case tag == "-":
		return hidden
	case tagged:
		return tag
	case embedded:
		return ""
	}
	return snakeCase(name)
}

// snakeCase turns RunningMean into running_mean, QProj into q_proj and LN1 into ln1.
func snakeCase(name string) string {
	var b strings.Builder
	runes := []rune(name)
	for i, r := range runes {
		if i > 0 && unicode.IsUpper(r) && runes[i-1] != '_' &&
			(!unicode.IsUpper(runes[i-1]) || i+1 < len(runes) && unicode.IsLower(runes[i+1])) {
			b.WriteByte('_')
		}
		b.WriteRune(unicode.ToLower(r))
	}
	return b.String()
}
