package weights

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/tinyrepl/tinyrepl/internal/vfs"
)

// Open reads the description of a checkpoint: a file, an index of shards, or a folder that holds one.
// The files stay open, so the arrays can still be read after they are renamed, replaced or removed.
func Open(path string) (*File, error) { return inFull.open(path) }

// A detail is how much of a file's metadata is wanted.
type detail int

const (
	inFull  detail = iota
	inBrief        // only what Inspect shows: a GGUF file's vocabulary takes tens of megabytes
)

func (d detail) open(path string) (*File, error) {
	path, err := locate(path)
	if err != nil {
		return nil, err
	}
	f, err := d.openFile(path)
	switch {
	case errors.Is(err, errIndex):
		return d.openIndex(path)
	case err != nil:
		return nil, err
	}
	return d.withOtherParts(f, path)
}

// openFile opens one file of tensors.
func (d detail) openFile(path string) (*File, error) {
	file, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	s := &source{file: file, path: path}
	var f *File
	if s.stamp, err = stampOf(file); err == nil {
		f, err = d.parse(file, s.stamp.size)
	}
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	f.handles = []io.Closer{file}
	guarded := map[*Array]bool{nil: true}
	for _, e := range f.Entries {
		for _, a := range []*Array{e.Array, e.Blocks} {
			if !guarded[a] && a.Stream != nil {
				guarded[a], a.Stream = true, s.guard(e.Name, a.Stream)
			}
		}
	}
	return f, nil
}

func openRegular(path string) (vfs.File, error) {
	info, err := vfs.Stat(path) // first, since opening a pipe would wait
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: errors.Unwrap(err)}
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s: it is not a regular file, and tensors are read from their places in one", path)
	}
	if runtime.GOOS != "windows" || vfs.IsMounted(path) {
		return vfs.Open(path)
	}
	// Windows lets an open file be replaced only if it is opened as an os.Root opens it.
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return nil, err
	}
	return os.OpenInRoot(filepath.Dir(path), filepath.Base(path))
}

// A source is an open file, and how it was when it was opened.
type source struct {
	file  vfs.File
	path  string
	stamp stamp
}

// guard makes stream fail if the file has changed by the time that it is done.
func (s *source) guard(name string, stream func(io.Writer) error) func(io.Writer) error {
	return func(w io.Writer) error {
		err := stream(w)
		if now, stampErr := stampOf(s.file); stampErr != nil {
			err = stampErr
		} else if now != s.stamp {
			err = errors.New("the file has changed since it was loaded; load it again")
		}
		if err != nil {
			return fmt.Errorf("%s: %w", s.path, inTensor(name, err))
		}
		return nil
	}
}

// A stamp tells a file from a later state of it. The sample of its bytes is for a clock that ticks
// slowly, and for a tool that restores the time.
type stamp struct {
	size, modified int64
	sample         uint32
}

// Sample returns the size of a file and a checksum of some of its bytes, which tell one save from another. It is "" for no file.
func Sample(path string) string {
	file, err := openRegular(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	s, err := stampOf(file)
	if err != nil {
		return ""
	}
	return fmt.Sprint(s.size, s.sample)
}

func stampOf(file vfs.File) (stamp, error) {
	const spots = 8
	info, err := file.Stat()
	if err != nil {
		return stamp{}, err
	}
	s := stamp{size: info.Size(), modified: info.ModTime().UnixNano()}
	spot := make([]byte, min(s.size, 2048))
	for i := range int64(spots) {
		n, err := file.ReadAt(spot, (s.size-int64(len(spot)))*i/(spots-1))
		if err != nil && !errors.Is(err, io.EOF) {
			return s, err
		}
		s.sample = crc32.Update(s.sample, crc32.IEEETable, spot[:n])
	}
	return s, nil
}
