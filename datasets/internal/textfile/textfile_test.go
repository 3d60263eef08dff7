package textfile

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

func TestEncodings(t *testing.T) {
	for _, e := range []encoding.Encoding{
		unicode.UTF8, unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		data, _ := e.NewEncoder().Bytes([]byte("café\r\n猫 😀\rthe end\n"))
		if text, err := decode(data); text != "café\n猫 😀\nthe end\n" || err != nil {
			t.Errorf("%v: got %q, %v", e, text, err)
		}
	}
	for _, mark := range []string{"", "\ufeff"} {
		if text, err := decode([]byte(mark + "a \ufffd of its own")); text != "a \ufffd of its own" || err != nil {
			t.Errorf("got %q, %v", text, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	for data, line := range map[string]int{
		"tea\rtea\r\ncaf\xe9 \x80":      3, // Windows-1252
		"\ufeff\ufffd\ncaf\xe9":         2,
		"a\n\xe7\x8c":                   2, // cut short
		"\xff\xfea\x00\n\x00b":          2,
		"\xff\xfe\x00\xd8a\x00":         1, // half a surrogate pair
		"a\x00b\x00":                    1, // UTF-16 without a mark
		"\xff\xfe\x00\x00a\x00\x00\x00": 1, // UTF-32
		"PK\x03\x04\x14\x00":            1, // a workbook
	} {
		want := fmt.Sprintf("line %d is not UTF-8 text", line)
		if _, err := decode([]byte(data)); err == nil || !strings.HasPrefix(err.Error(), want) || !strings.Contains(err.Error(), "save the file as UTF-8") {
			t.Errorf("%q: got %v, want %q", data, err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{"a\r\nb", "caf\xe9", "\xff\xfe\x3d\xd8\x00\xde", "\xfe\xff\x00a"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		text, _ := decode(data)
		if !utf8.ValidString(text) || strings.ContainsAny(text, "\r\x00") || strings.Count(text, "\ufffd") > strings.Count(string(data), "\ufffd") {
			t.Errorf("got %q", text)
		}
	})
}
