package saving

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/safefile"
	"github.com/tinyrepl/tinyrepl/internal/vfs"
	"github.com/tinyrepl/tinyrepl/state"
)

// The contents of a folder are what writes each of its files, by the file's path there.
type contents map[string]func(path string) error

func (c contents) addTensors(name string, d state.Dict) {
	c[name] = func(path string) error { return state.Save(path, d, state.Metadata(map[string]string{"format": "pt"})) }
}

func (c contents) addJSON(name string, object any) {
	c[name] = func(path string) error {
		text, err := json.MarshalIndent(object, "", "  ")
		if err != nil {
			return err
		}
		return writeFile(path, append(text, '\n'))
	}
}

func writeFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return safefile.WriteFile(path, data)
}

// write puts the files in a folder, and sets aside those of the stale ones that it has and are not among them.
// All are written to a hidden folder first, so only renames touch what the user sees, and a new folder appears in one.
func (c contents) write(folder string, stale []string) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot save %s: %w", folder, err)
		}
	}()
	if folder == "" {
		return errors.New("the folder's name is empty")
	}
	if vfs.IsMounted(folder) {
		return errors.New("it is a mounted path, which can only be read")
	}
	info, err := os.Stat(folder)
	exists, home := err == nil, folder
	switch {
	case exists && !info.IsDir():
		return errors.New("it is a file; name a folder")
	case exists:
		defer safefile.Lock(filepath.Join(folder, "saving"))()
	case errors.Is(err, fs.ErrNotExist):
		folder = filepath.Clean(folder)
		home = filepath.Dir(folder)
	default:
		return err
	}
	stage := filepath.Join(home, ".tinyrepl-"+rand.Text()+".tmp")
	defer os.RemoveAll(stage)
	fresh, names := filepath.Join(stage, "new"), slices.Sorted(maps.Keys(c))
	for _, name := range names {
		if !filepath.IsLocal(name) {
			return fmt.Errorf("%q is not a file inside the folder", name)
		}
		if err := safefile.Check(filepath.Join(folder, name)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	for _, name := range names {
		if err := c[name](filepath.Join(fresh, name)); err != nil {
			return err
		}
	}
	if !exists {
		return os.Rename(fresh, folder)
	}
	return replace(folder, stage, names, slices.DeleteFunc(slices.Clone(stale), func(name string) bool { return c[name] != nil }))
}

// replace moves the new files of the stage into the folder. If a move fails, it takes back the others.
func replace(folder, stage string, names, stale []string) (err error) {
	var undo []func() error
	defer func() {
		for i := len(undo) - 1; i >= 0 && err != nil; i-- {
			err = errors.Join(err, undo[i]())
		}
	}()
	for _, name := range stale {
		if path := filepath.Join(folder, name); isThere(path) {
			aside := freeName(path + ".previous")
			if err := os.Rename(path, aside); err != nil {
				return err
			}
			undo = append(undo, func() error { return os.Rename(aside, path) })
		}
	}
	for i, name := range names {
		path, fresh, old := filepath.Join(folder, name), filepath.Join(stage, "new", name), filepath.Join(stage, fmt.Sprint(i))
		restore := func() error { return os.Remove(path) }
		if info, err := os.Stat(path); err == nil {
			if err := safefile.Duplicate(path, old); err != nil {
				return err
			}
			_ = os.Chmod(fresh, info.Mode().Perm()) // not every file system has permissions
			restore = func() error { return os.Rename(old, path) }
		}
		if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o777), os.Rename(fresh, path)); err != nil {
			return err
		}
		undo = append(undo, restore)
	}
	return nil
}

func isThere(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// freeName returns path, with a number after it if that is taken.
func freeName(path string) string {
	free := path
	for n := 1; isThere(free); n++ {
		free = fmt.Sprintf("%s-%d", path, n)
	}
	return free
}
