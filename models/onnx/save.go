package onnx

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/tinyrepl/tinyrepl/internal/safefile"
	"github.com/tinyrepl/tinyrepl/internal/vfs"
	"github.com/tinyrepl/tinyrepl/models/onnx/internal/format"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// An origin is the file that a model was read from.
type origin struct {
	sync.Mutex
	source  source
	info    fs.FileInfo
	weights map[int]string // the name of each, by its place in [tensorsOf]
}

// Save writes the model as one ONNX file, with the weights that it has now. All else is copied from the file
// that was loaded, which must be as it was, and may be the one that is replaced. The whole must be under 2 GiB.
func (m *Model) Save(path string) error {
	if m.program == nil {
		return errNotLoaded
	}
	if err := m.program().origin.save(path, m.Weights); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

func (o *origin) save(path string, weights state.Dict) error {
	o.Lock()
	defer o.Unlock()
	s := o.source
	defer s.close()
	if now, err := vfs.Stat(s.path); err != nil || now.Size() != o.info.Size() || !now.ModTime().Equal(o.info.ModTime()) {
		return errors.Join(fmt.Errorf("%s has changed since it was loaded", s.path), err)
	}
	file, err := s.read()
	if err != nil {
		return err
	}
	for i, t := range tensorsOf(file) {
		if name, ok := o.weights[i]; ok {
			err = replace(t, name, weights[name])
		} else if t.External {
			t.Raw, err = t.Bytes(s.external)
			t.External, t.Location = false, nil
		}
		if err != nil {
			return err
		}
	}
	old, _ := vfs.Stat(path)
	err = safefile.Replace(path, func(w io.Writer) error {
		defer s.close() // before it is replaced, which Windows would forbid
		return format.Write(w, file)
	})
	if err == nil && os.SameFile(old, o.info) {
		o.info, err = vfs.Stat(s.path)
	}
	return err
}

func replace(t *format.Tensor, name string, w ten) error {
	shape, err := t.Sizes()
	if err != nil || w == nil || !slices.Equal(w.Shape(), shape) {
		return fmt.Errorf("the weight %q is missing, or no longer has shape %v", name, tensor.Shape(shape))
	}
	d, _ := t.Element.DType()
	return tensor.Try(func() { *t = *format.TensorOf(t.Name, w.Cast(d)) })
}

// tensorsOf lists the initializers and the attributes that are tensors.
func tensorsOf(file *format.Model) (list []*format.Tensor) {
	var visit func(g *format.Graph)
	visit = func(g *format.Graph) {
		list = append(list, g.Initializers...)
		for _, n := range g.Nodes {
			for _, a := range n.Attributes {
				if a.Tensor != nil {
					list = append(list, a.Tensor)
				}
				if a.Graph != nil {
					visit(a.Graph)
				}
			}
		}
	}
	visit(file.Graph)
	for _, f := range file.Functions {
		visit(&format.Graph{Nodes: f.Nodes})
	}
	return list
}
