// Package safefile writes files so that a kill, a full disk or another writer never leaves a part of one.
package safefile

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/tinyrepl/tinyrepl/internal/vfs"
)

// A save that is not yet renamed has such a name, beside its target.
const tempPrefix, tempSuffix = ".tinyrepl-", ".tmp"

const maxLinks = 255 // in a chain

// WriteFile is [Replace] for bytes that are at hand. Its error names the path.
func WriteFile(path string, data []byte) error {
	err := Replace(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

// Replace makes path hold what write writes, or else leaves it as it was. It follows a symbolic link,
// keeps the owner and the permissions of an old file, and refuses one that is read-only.
func Replace(path string, write func(io.Writer) error) error {
	path, err := Follow(path)
	if err != nil {
		return err
	}
	old, err := replaceable(path)
	if err != nil {
		return err
	}
	return put(path, old, write)
}

// put writes a file beside path and renames it. It gets the owner and the permissions of like, unless that is nil.
func put(path string, like fs.FileInfo, write func(io.Writer) error) error {
	sweep(Folder(path))
	tempPath, mode := tempBeside(path), fs.FileMode(0o666)
	if like != nil {
		mode = 0o600 // until it has those
	}
	temp, link, err := createTemp(tempPath, mode)
	if err != nil {
		return withoutPath(err)
	}
	defer os.Remove(tempPath) // which finds nothing after the rename
	defer temp.Close()
	if like != nil {
		copyOwner(temp, like)
		_ = temp.Chmod(like.Mode().Perm()) // not every file system has permissions
	}
	w := bufio.NewWriterSize(struct{ io.Writer }{temp}, 1<<20) // with ReadFrom hidden, w keeps errors of writing only
	err = write(w)
	if err := cmp.Or(withoutPath(w.Flush()), err); err != nil {
		return err
	}
	if err := cmp.Or(temp.Sync(), link(), temp.Close()); err != nil {
		return withoutPath(err)
	}
	return rename(tempPath, path)
}

// Folder returns the folder of path, ending in a separator. filepath.Dir would take ".." to undo a folder that is a link.
func Folder(path string) string {
	folder, _ := filepath.Split(path)
	return cmp.Or(folder, "."+string(filepath.Separator))
}

func tempBeside(path string) string { return Folder(path) + tempPrefix + rand.Text() + tempSuffix }

// Check returns the error that Replace would have, as far as that is known without writing.
func Check(path string) error {
	path, err := Follow(path)
	if err == nil {
		_, err = replaceable(path)
	}
	return err
}

// Probe returns an error unless a file can be made beside path.
func Probe(path string) error {
	tempPath := tempBeside(path)
	temp, _, err := createTemp(tempPath, 0o600)
	if err == nil {
		temp.Close()
		os.Remove(tempPath)
	}
	return withoutPath(err)
}

// Duplicate gives the file at path a second name, which is free. Where the file system has no hard links, that is a copy.
func Duplicate(path, name string) error {
	if err := hardLink(path, name); err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return put(name, info, func(w io.Writer) error {
		_, err := io.Copy(w, file)
		return err
	})
}

var hardLink = os.Link // which a test takes away

// Follow returns the file that a save to path writes: where its symbolic links lead, though nothing is there yet.
// A link into a folder that is missing is an error, since that may be on a disk that is not mounted.
func Follow(path string) (string, error) {
	if vfs.IsMounted(path) {
		return "", errors.New("it is a mounted path, which can only be read")
	}
	for range maxLinks {
		target, err := os.Readlink(path)
		if err != nil {
			return path, nil // it is no link
		}
		if folder, _ := filepath.Split(path); !filepath.IsAbs(target) {
			target = folder + target // Join would take ".." to undo a folder that is itself a link
		}
		folder, name := filepath.Split(target)
		if folder, err = filepath.EvalSymlinks(folder + "."); err != nil {
			return "", fmt.Errorf("it is a link to %s: %w", target, err)
		}
		path = filepath.Join(folder, name)
	}
	return "", errors.New("its symbolic links lead in a circle")
}

// createNamed is createTemp for a system on which every file has a name.
func createNamed(path string, mode fs.FileMode) (file *os.File, link func() error, err error) {
	file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	return file, func() error { return nil }, err
}

// replaceable returns what is at path, or nil, and refuses to put a file in place of anything else.
func replaceable(path string) (fs.FileInfo, error) {
	info, err := os.Stat(path)
	switch {
	case path == "":
		return nil, errors.New("the path is empty")
	case os.IsPathSeparator(path[len(path)-1]) || err == nil && info.IsDir():
		return nil, errors.New("it is a folder; name a file in it")
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err == nil && !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	case err == nil && isReadOnly(path, info):
		return nil, errors.New("it is read-only; make it writable, or choose another name")
	}
	return info, err
}

// isReadOnly reports whether a file is protected from writing, which a rename would not respect.
func isReadOnly(path string, info fs.FileInfo) bool {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err == nil {
		file.Close()
	}
	return errors.Is(err, fs.ErrPermission) || info.Mode().Perm()&0o222 == 0
}

// withoutPath drops the name of the temporary file from an error.
func withoutPath(err error) error {
	if inPath, ok := errors.AsType[*fs.PathError](err); ok {
		return inPath.Err
	}
	return err
}

// rename moves a file within its folder, and makes that last through a loss of power.
func rename(from, to string) error {
	if runtime.GOOS == "windows" { // where only an os.Root replaces a file that is open
		root, err := os.OpenRoot(Folder(to))
		if err != nil {
			return err
		}
		defer root.Close()
		return root.Rename(filepath.Base(from), filepath.Base(to))
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	if folder, err := os.Open(Folder(to)); err == nil {
		_ = folder.Sync() // not every file system can
		folder.Close()
	}
	return nil
}

// sweep removes what saves that were killed have left in a folder: their files, once an hour has passed without a write.
func sweep(folder string) {
	files, _ := os.ReadDir(folder)
	for _, file := range files {
		if name := file.Name(); strings.HasPrefix(name, tempPrefix) && strings.HasSuffix(name, tempSuffix) {
			if info, err := file.Info(); err == nil && time.Since(info.ModTime()) > time.Hour {
				os.Remove(folder + name)
			}
		}
	}
}
