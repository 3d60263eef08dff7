// Package mount gives a path to files that are not on disk, such as those that a program embeds.
// Whatever in this module loads a model, weights, a tokenizer, a table, an image or a sound takes such a path:
//
//	//go:embed model
//	var files embed.FS
//
//	model, err := lm.Load(mount.FS(files) + "/model")
//
// Nothing is written to disk, and nothing can be saved under such a path. It means nothing to package os or to another process.
package mount

import (
	"fmt"
	"io"
	"io/fs"
	"path"
	"testing/fstest"

	"github.com/tinyrepl/tinyrepl/internal/vfs"
)

// FS returns the path of a folder that holds the files of fsys.
//
// Weights go from an embed.FS straight into their tensors. A file without ReadAt and Seek, as in a zip archive, is read into memory first.
func FS(fsys fs.FS) string { return vfs.Mount(fsys) }

// Reader reads r to its end, and returns the path of a file that holds what it read. The name, such as "rows.csv", is the file's.
func Reader(name string, r io.Reader) (string, error) {
	if !fs.ValidPath(name) || name == "." {
		return "", fmt.Errorf("mount: %q is not the name of a file", name)
	}
	data, err := io.ReadAll(r)
	if err != nil {
		return "", fmt.Errorf("mount: reading %s: %w", name, err)
	}
	return path.Join(FS(fstest.MapFS{name: {Data: data}}), name), nil
}

// Release forgets a path from [FS] or [Reader], so that its memory can be freed. Tensors that were loaded from it stay good.
func Release(path string) { vfs.Unmount(path) }
