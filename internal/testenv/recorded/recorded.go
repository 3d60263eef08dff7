// Package recorded reads archives of files, each followed by what a reference library made of it.
package recorded

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
)

// A File is an input and its answer. The answer's name ends in ".refused" if the library gave an error.
type File struct {
	Name            string
	Content, Answer []byte
	Refused         bool
}

// Files returns the files of a .tar.gz archive, in order.
func Files(t testing.TB, path string) (files []File) {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
	}
	packed, err := os.Open(path)
	check(err)
	defer packed.Close()
	unpacked, err := gzip.NewReader(packed)
	check(err)
	archive := tar.NewReader(unpacked)
	for i := 0; ; i++ {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) && i > 0 {
			return files
		}
		check(err)
		content, err := io.ReadAll(archive)
		check(err)
		if i%2 == 0 {
			files = append(files, File{Name: entry.Name, Content: content})
		} else {
			files[i/2].Answer, files[i/2].Refused = content, strings.HasSuffix(entry.Name, ".refused")
		}
	}
}
