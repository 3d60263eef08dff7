package oracle

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
)

// recorded leads from the testdata of a package of models to that of this one.
const recorded = "../../internal/oracle/testdata/"

// Covers fails unless a struct and its tables account for each key that the library reads from a kind of file,
// as record_keys.py found them.
func Covers(t *testing.T, kind string, into any, tables ...keys.Table) {
	t.Helper()
	read, known := strings.Fields(expect.Recorded[string](t, recorded+"keys.json")[kind]), keys.Known(into, tables...)
	if len(read) == 0 {
		t.Fatalf("no keys of %s are recorded", kind)
	}
	if left := slices.DeleteFunc(read, func(key string) bool { return slices.Contains(known, key) }); len(left) > 0 {
		t.Errorf("%s: these keys are not obeyed, idle or refused: %s", kind, left)
	}
}

// Variants compares what run makes of tiny models whose files have other keys with what record_variants.py got from their library.
func Variants(t *testing.T, kind string, tolerance float64, run func(folder string) []float64) {
	t.Helper()
	type variant struct {
		Model string
		Edits json.RawMessage
		Want  []float64
	}
	variants := expect.Recorded[[]variant](t, recorded+"variants.json")[kind]
	if len(variants) == 0 {
		t.Fatalf("no variants of %s are recorded", kind)
	}
	for _, v := range variants {
		expect.Close(t, v.Model+" with "+string(v.Edits), run(With(t, "../"+v.Model, string(v.Edits))), v.Want, tolerance)
	}
}

// With returns a copy of a model's folder with some keys set. The edits are a JSON object
// that has the new keys of each file, or null to delete it.
func With(t *testing.T, folder, edits string) string {
	t.Helper()
	var files map[string]map[string]json.RawMessage
	edited := t.TempDir()
	err := errors.Join(json.Unmarshal([]byte(edits), &files), os.CopyFS(edited, os.DirFS(folder)))
	for name, changes := range files {
		err = errors.Join(err, set(filepath.Join(edited, name), changes))
	}
	if err != nil {
		t.Fatal(err)
	}
	return edited
}

func set(path string, changes map[string]json.RawMessage) error {
	if changes == nil {
		return os.Remove(path)
	}
	values := map[string]json.RawMessage{}
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &values)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	maps.Copy(values, changes)
	text, err = json.Marshal(values)
	return errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, text, 0o666))
}
