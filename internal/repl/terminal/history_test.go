package terminal

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestALineThatWasCutShortCostsNoLaterCell(t *testing.T) {
	folder := t.TempDir()
	t.Setenv("TINY_CACHE", folder)
	if err := os.WriteFile(filepath.Join(folder, "history"), []byte("\"a\"\n\"cu"), 0o600); err != nil {
		t.Fatal(err)
	}
	openHistory().add("b")
	if got := openHistory().cells; !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("the history is %q", got)
	}
}
