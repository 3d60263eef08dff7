package train

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/tinyrepl/tinyrepl/internal/safefile"
	"github.com/tinyrepl/tinyrepl/internal/weights"
)

// claims holds the unlock of the latest run on each path. In a REPL, a run that never came to Finish must not bar the next.
var claims sync.Map

// claim finds what would fail a save before there is work to lose, and keeps other processes from the path.
func (r *Run) claim() error {
	r.ours, r.kept = "", ""
	if err := safefile.Check(r.Path); err != nil {
		return err
	}
	if !weights.KeepsMetadata(r.Path) {
		return errors.New("its format cannot hold one; use .safetensors or .pt")
	}
	file, err := safefile.Follow(r.Path)
	if err == nil {
		err = safefile.Probe(file)
	}
	if err != nil {
		return err
	}
	key, _ := filepath.Abs(file) // there is a working folder, or the probe would have failed
	if unlock, ok := claims.Load(key); ok {
		unlock.(func())()
	}
	unlock, ok := safefile.TryLock(file)
	if !ok {
		return errors.New("another run is saving to it; wait for that, or give this one another -checkpoint")
	}
	r.unlock = unlock
	claims.Store(key, unlock)
	return nil
}

// keepOthers gives the file at Path a second name if it is not this run's, and returns that. Path itself
// is left for the save to replace, so it holds a whole checkpoint wherever the process stops.
func (r *Run) keepOthers() (kept string, err error) {
	file, err := safefile.Follow(r.Path)
	if err != nil {
		return "", err
	}
	there, err := os.Stat(file)
	if errors.Is(err, fs.ErrNotExist) || r.ours != "" && r.ours == weights.Sample(file) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	ext := filepath.Ext(file)
	kept = strings.TrimSuffix(file, ext) + ".previous" + ext
	if earlier, err := os.Lstat(kept); err == nil {
		if os.SameFile(earlier, there) {
			return kept, nil // by a save that did not end
		}
		if err := number(strings.TrimSuffix(kept, ext), ext); err != nil {
			return "", err
		}
	}
	return kept, safefile.Duplicate(file, kept)
}

// number renames STEM.EXT to STEM-N.EXT, with N above that of all such files.
func number(stem, ext string) error {
	files, err := os.ReadDir(safefile.Folder(stem))
	if err != nil {
		return err
	}
	last := 0
	for _, file := range files {
		// Some file systems ignore case.
		digits, numbered := strings.CutPrefix(strings.ToLower(file.Name()), strings.ToLower(filepath.Base(stem))+"-")
		if n, err := strconv.Atoi(strings.TrimSuffix(digits, strings.ToLower(ext))); numbered && err == nil {
			last = max(last, n)
		}
	}
	return os.Rename(stem+ext, fmt.Sprintf("%s-%d%s", stem, last+1, ext))
}
