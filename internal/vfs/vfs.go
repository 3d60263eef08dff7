// Package vfs reads files by their paths, as package os does, but also those of the file systems that have been mounted.
// Whatever reads a user's model or data goes through it.
package vfs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
)

var (
	mounts  sync.Map // an fs.FS by the name of its folder
	counter atomic.Int64
	mounted = regexp.MustCompile(`^<fs\d+>$`)
)

// Mount returns the name of a new folder, which holds the files of fsys.
func Mount(fsys fs.FS) string {
	folder := fmt.Sprintf("<fs%d>", counter.Add(1))
	mounts.Store(folder, fsys)
	return folder
}

// Unmount forgets the file system in which a path lies.
func Unmount(name string) {
	folder, _ := split(name)
	mounts.Delete(folder)
}

// IsMounted reports whether a path is one within a mounted file system, which may have been unmounted since.
func IsMounted(name string) bool {
	folder, _ := split(name)
	return mounted.MatchString(folder)
}

func split(name string) (folder, inside string) {
	folder, inside, _ = strings.Cut(filepath.ToSlash(name), "/")
	return folder, path.Clean("./" + inside)
}

// route calls the function of package os, or that of package fs, whose errors then name the whole path.
func route[T any](name string, onDisk func(string) (T, error), inFS func(fs.FS, string) (T, error)) (result T, err error) {
	if !IsMounted(name) {
		return onDisk(name)
	}
	folder, inside := split(name)
	fsys, ok := mounts.Load(folder)
	if !ok {
		err = fs.ErrNotExist
	} else if result, err = inFS(fsys.(fs.FS), inside); err == nil {
		return result, nil
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	return result, &fs.PathError{Op: "open", Path: name, Err: err}
}

// Stat is os.Stat.
func Stat(name string) (fs.FileInfo, error) { return route(name, os.Stat, fs.Stat) }

// ReadFile is os.ReadFile.
func ReadFile(name string) ([]byte, error) { return route(name, os.ReadFile, fs.ReadFile) }

// ReadDir is os.ReadDir.
func ReadDir(name string) ([]fs.DirEntry, error) { return route(name, os.ReadDir, fs.ReadDir) }

// DirFS is os.DirFS.
func DirFS(folder string) fs.FS {
	if !IsMounted(folder) {
		return os.DirFS(folder)
	}
	return below(folder)
}

type below string

func (folder below) Open(name string) (fs.File, error) {
	return route(string(folder)+"/"+name, nil, fs.FS.Open)
}

// Glob is filepath.Glob.
func Glob(pattern string) ([]string, error) {
	return route(pattern, filepath.Glob, func(fsys fs.FS, inside string) ([]string, error) {
		folder, _ := split(pattern)
		matches, err := fs.Glob(fsys, inside)
		for i, match := range matches {
			matches[i] = filepath.Join(folder, match)
		}
		return matches, err
	})
}

// Abs is filepath.Abs. A mounted path is the same from any working folder.
func Abs(name string) (string, error) {
	if IsMounted(name) {
		return name, nil
	}
	return filepath.Abs(name)
}

// A File can be read at any place.
type File interface {
	fs.File
	io.ReaderAt
	io.Seeker
}

// Open is os.Open. A mounted file that can be read only in order, as in a zip archive, is read into memory.
func Open(name string) (File, error) {
	return route(name, func(name string) (File, error) { return os.Open(name) }, func(fsys fs.FS, name string) (File, error) {
		file, err := fsys.Open(name)
		if direct, ok := file.(File); ok || err != nil {
			return direct, err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return nil, err
		}
		data, err := io.ReadAll(file)
		return inMemory{bytes.NewReader(data), info}, err
	})
}

type inMemory struct {
	*bytes.Reader
	info fs.FileInfo
}

func (f inMemory) Stat() (fs.FileInfo, error) { return f.info, nil }

func (inMemory) Close() error { return nil }
