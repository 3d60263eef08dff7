package train

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/safefile"
)

func TestNoResultDestroysAnEarlierOne(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, text := range []string{"first", "second", "third"} {
		wantError(t, (&Run{Path: checkpoint}).SaveResult(func(folder string) error {
			write := func(name string) error { return safefile.WriteFile(filepath.Join(folder, name), []byte(text)) }
			return cmp.Or(os.MkdirAll(folder, 0o777), write("config.json"), write("model.safetensors"))
		}), "")
	}
	for folder, want := range map[string]string{"run": "third", "run.previous": "second", "run.previous-1": "first"} {
		for _, name := range []string{"config.json", "model.safetensors"} {
			if got, err := os.ReadFile(filepath.Join(folder, name)); string(got) != want {
				t.Errorf("%s has the %s %q (%v), want %q", folder, name, got, err, want)
			}
		}
	}
}
