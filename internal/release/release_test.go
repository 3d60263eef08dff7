package main

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/archive"
)

func TestNoticesCoverCodeAndData(t *testing.T) {
	t.Chdir("../..")
	text, err := platform{runtime.GOOS, runtime.GOARCH}.notices(program)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"Go: LICENSE", "traefik/yaegi v", "Apache License", "Zalando", "WordNet", "SIL OPEN FONT LICENSE", "The FreeType Project LICENSE"} {
		if !strings.Contains(string(text), want) {
			t.Errorf("%q is missing", want)
		}
	}
	if strings.Contains(string(text), "pgregory.net/rapid") {
		t.Error("a module that only tests use is listed")
	}
}

func TestAPackageNeedsALicence(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "license.go"), nil, 0o666); err != nil {
		t.Fatal(err)
	}
	if _, err := (linked{Dir: dir, Root: dir}).licences(); err == nil || !strings.Contains(err.Error(), "no licence file") {
		t.Errorf("got the error %v", err)
	}
}

func TestArchivesUnpack(t *testing.T) {
	for p, name := range map[platform]string{{"darwin", "arm64"}: "tinyrepl-darwin-arm64.tar.gz", {"windows", "amd64"}: "tinyrepl-windows-amd64.zip"} {
		packed, err := p.pack("tinyrepl", []file{{"a", 0o755, []byte("first")}, {"b", 0o644, []byte("second")}})
		if err != nil || packed.name != name {
			t.Fatalf("got %s, %v, want %s", packed.name, err, name)
		}
		t.Chdir(t.TempDir())
		if err := os.WriteFile(name, packed.data, packed.mode); err != nil {
			t.Fatal(err)
		}
		if err := archive.Extract(name, "out"); err != nil {
			t.Fatal(err)
		}
		folder, _, _ := strings.Cut(name, ".")
		if text, err := os.ReadFile(filepath.Join("out", folder, "b")); string(text) != "second" {
			t.Errorf("%s: got %q, %v", name, text, err)
		}
	}
}
