package keys

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

type settings struct {
	Size   int       `json:"size"`
	Window Count     `json:"window"`
	On     Switch    `json:"on"`
	Ends   List[int] `json:"ends"`
	Unread int       `json:"unread"`
}

var table = Table{Idle: "unread", Only: map[string]string{"beams": "1", "kind": `"a" or "b"`, "extra": ""}, Aliases: map[string]string{"width": "size"}}

func decode(text string, tables ...Table) string {
	f, s := File{name: "file"}, settings{Size: 1, Window: 2, On: true, Ends: List[int]{3}}
	if json.Unmarshal([]byte(text), &f.values) != nil {
		return ""
	}
	if err := f.Decode(&s, tables...); err != nil {
		return err.Error()
	}
	return fmt.Sprint(s)
}

func TestDecode(t *testing.T) {
	for text, want := range map[string]string{
		`{"stray": [1], "SIZE": 9, "unread": 9}`:                   "{1 2 true [3] 0}",
		`{"size": null, "window": null, "on": null, "ends": null}`: "{1 0 false [3] 0}",
		`{"size": 4, "width": 5, "ends": 6}`:                       "{5 2 true [6] 0}",
		`{"beams": 1.0, "kind": "b", "extra": { }, "ends": [4,5]}`: "{1 2 true [4 5] 0}",
		`{"beams": 2}`:        "file: beams is 2, and only 1 is supported",
		`{"kind": "c"}`:       `file: kind is "c", and only "a" or "b" is supported`,
		`{"extra": {"a": 1}}`: `file: extra is not supported, and is {"a": 1}`,
		`{"ends": "many"}`:    `file: ends cannot be "many"`,
	} {
		if got := decode(text, table); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
	if got := decode(`{"width": 5, "stray": 1}`, table, Table{Closed: true}); !strings.Contains(got, "stray is not supported") {
		t.Errorf("a closed table gave %s", got)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(`{"size": 4, "window": null, "on": true, "ends": [6], "kind": "a", "extra": {}}`)
	f.Fuzz(func(t *testing.T, text string) {
		if got := decode(text, table); got != "" && got[0] != '{' && !strings.HasPrefix(got, "file: ") {
			t.Errorf("the error %q does not name the file", got)
		}
	})
}
