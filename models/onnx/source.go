package onnx

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/vfs"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/onnx/internal/format"
)

// A source is a model's file, and the files of its external data.
type source struct {
	path   string
	repo   *hub.Repo // nil for a file on this machine
	folder string    // of the model, in the repository
	files  map[string]*io.SectionReader
	open   []opened
}

// An opened is a file, and how it was at first.
type opened struct {
	vfs.File
	first fs.FileInfo
}

// changed returns an error if a file has been written to since it was opened.
func (s *source) changed() error {
	for _, file := range s.open {
		if now, err := file.Stat(); err != nil || now.Size() != file.first.Size() || !now.ModTime().Equal(file.first.ModTime()) {
			return errors.Join(fmt.Errorf("%s changed while it was read; load it again", file.first.Name()), err)
		}
	}
	return nil
}

// locate finds a model by its name. What exists on this machine comes before a repository.
func locate(name string) (*source, error) {
	s := &source{path: name}
	_, err := vfs.Stat(name)
	file, _, _ := strings.Cut(name, "@")
	parts := strings.SplitN(file, "/", 3)
	if err == nil || len(parts) < 3 || path.Ext(file) != ".onnx" || !filepath.IsLocal(name) || parts[0] == "." || vfs.IsMounted(name) {
		return s, err
	}
	if s.repo, err = hub.Open(name); err != nil {
		return nil, err
	}
	s.folder = path.Dir(parts[2])
	s.path, err = s.repo.File(parts[2])
	return s, err
}

func (s *source) close() {
	for _, file := range s.open {
		file.Close()
	}
}

func (s *source) read() (*format.Model, error) {
	file, err := s.whole(s.path, vfs.Stat, vfs.Open)
	if err != nil {
		return nil, err
	}
	return format.Read(file, file.Size())
}

// whole opens a file, unless it is a folder, or a pipe for which that would wait.
func (s *source) whole(name string, stat func(string) (fs.FileInfo, error), open func(string) (vfs.File, error)) (*io.SectionReader, error) {
	info, err := stat(name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", name)
	}
	file, err := open(name)
	if err != nil {
		return nil, err
	}
	if info, err = file.Stat(); err != nil { // again, since it may have been replaced
		return nil, errors.Join(err, file.Close())
	}
	s.open = append(s.open, opened{file, info})
	return io.NewSectionReader(file, 0, info.Size()), nil
}

// external is the model's [format.Opener].
func (s *source) external(location string) (file *io.SectionReader, err error) {
	if !filepath.IsLocal(location) {
		return nil, fmt.Errorf("its data is in %q, which is outside the model's folder", location)
	}
	if location = filepath.Clean(location); s.files[location] != nil {
		return s.files[location], nil
	}
	if vfs.IsMounted(s.path) {
		file, err = s.whole(filepath.Join(filepath.Dir(s.path), location), vfs.Stat, vfs.Open)
	} else if s.repo == nil {
		file, err = s.beside(location)
	} else if fetched, fetchErr := s.repo.File(path.Join(s.folder, filepath.ToSlash(location))); fetchErr != nil {
		err = fetchErr
	} else {
		file, err = s.whole(fetched, vfs.Stat, vfs.Open)
	}
	if s.files == nil {
		s.files = map[string]*io.SectionReader{}
	}
	s.files[location] = file
	return file, err
}

// beside opens a file in the model's folder. In a cache of Hugging Face the model and its data are both links into
// one other folder, so a link may also lead to the folder in which the model really is.
func (s *source) beside(location string) (*io.SectionReader, error) {
	file, err := s.within(filepath.Dir(s.path), location)
	if err == nil {
		return file, nil
	}
	model, modelErr := realPath(s.path)
	data, dataErr := realPath(filepath.Join(filepath.Dir(s.path), location))
	if errors.Join(modelErr, dataErr) != nil {
		return nil, err
	}
	if location, relErr := filepath.Rel(filepath.Dir(model), data); relErr == nil && filepath.IsLocal(location) {
		return s.within(filepath.Dir(model), location)
	}
	return nil, fmt.Errorf("its data is in %q, which leads outside the model's folder", location)
}

func realPath(name string) (string, error) {
	name, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(name)
}

func (s *source) within(folder, name string) (*io.SectionReader, error) {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return s.whole(name, root.Stat, func(name string) (vfs.File, error) { return root.Open(name) })
}
