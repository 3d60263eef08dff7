package weights

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const briefRunes, briefItems = 100, 6

// An excerpt stands for a list of which only the start is kept.
type excerpt struct {
	first []any
	count int
}

// brief spells a value of metadata on one short line, with lists opened to the given depth.
func brief(value any, depth int) string {
	switch value := value.(type) {
	case nil:
		return "null"
	case string:
		quoted := fmt.Sprintf("%.*q", briefRunes, value)
		if len(value) > utf8.UTFMax*briefRunes || utf8.RuneCountInString(value) > briefRunes {
			return fmt.Sprintf("%s… (%d bytes)", quoted, len(value))
		}
		return quoted
	case []byte:
		return fmt.Sprintf("(%d bytes)", len(value))
	case map[string]any:
		return fmt.Sprintf("{… (%d items)}", len(value))
	case excerpt:
		return briefList(reflect.ValueOf(value.first), value.count, depth)
	}
	if list := reflect.ValueOf(value); list.Kind() == reflect.Slice {
		return briefList(list, list.Len(), depth)
	}
	return fmt.Sprint(value)
}

func briefList(first reflect.Value, count, depth int) string {
	var items []string
	for i := 0; depth > 0 && i < min(first.Len(), briefItems); i++ {
		items = append(items, brief(first.Index(i).Interface(), depth-1))
	}
	if len(items) < count {
		items = append(items, fmt.Sprintf("… (%d items)", count))
	}
	return "[" + strings.Join(items, ", ") + "]"
}

// maxText bounds the text that textMetadata makes of values that are not strings, well within a header's limit.
const maxText = 32 << 20

// textMetadata returns the metadata as safetensors can hold it: strings as they are, and other
// values as JSON. What JSON cannot spell, or is too large, is given in brief.
func (f *File) textMetadata() map[string]string {
	texts, left := map[string]string{}, maxText
	for _, key := range sortedKeys(f.Metadata) {
		value := f.Metadata[key]
		text, isText := value.(string)
		if !isText {
			text = brief(value, 1)
			if size := textSize(value); size <= left {
				if encoded, err := json.Marshal(value); err == nil {
					text, left = string(encoded), left-size
				}
			}
		}
		texts[strings.ToValidUTF8(key, "\uFFFD")] = strings.ToValidUTF8(text, "\uFFFD")
	}
	return texts
}

// textSize estimates the length of a value's JSON without making it: a list may share one long string many times.
func textSize(value any) int {
	size := 8
	switch v := reflect.ValueOf(value); v.Kind() {
	case reflect.String:
		size += v.Len()
	case reflect.Slice:
		for i := 0; i < v.Len() && size <= maxText; i++ {
			size += textSize(v.Index(i).Interface())
		}
	}
	return size
}

// toUTF8 drops the byte order mark that an editor may have put before text, and decodes UTF-16.
func toUTF8(text []byte) []byte {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), text) // which replaces what is invalid
	return decoded
}
