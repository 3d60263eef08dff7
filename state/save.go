package state

import (
	"cmp"
	"fmt"
	"io"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/weights"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Save writes d in the format that the extension names: .npy (of one tensor) and .npz for NumPy,
// .pt, .pth, .bin and .ckpt for PyTorch, and otherwise safetensors. It takes [Metadata] and [ShardSize].
//
// The file is written beside path, synced and renamed, so whenever the process stops, path is the
// old file or the new, whole. It may be the file from which the tensors were loaded.
//
// Save makes missing folders, follows a symbolic link, and keeps the owner and permissions. It refuses a read-only file, and
// the extensions .gguf, .onnx, .h5, .json, .gz and .zip. NumPy's formats have no bfloat16 or float8. A killed save may leave a
// .tinyrepl-*.tmp file, which a later save to that folder removes once it is an hour old.
func Save(path string, d Dict, opts ...Option) error {
	return save(path, d, configure("Save", opts, "Metadata", "ShardSize"))
}

func save(path string, d Dict, s *settings) error {
	entries, err := entriesOf(d, s)
	switch {
	case err != nil:
		return fmt.Errorf("cannot save %s: %w", path, err)
	case s.shardSize > 0:
		return weights.SaveSharded(path, entries, s.metadata, s.shardSize)
	}
	return weights.Save(path, entries, s.metadata)
}

// entriesOf computes the tensors that are pending, in one plan. Those still in a file stay there until their turn.
func entriesOf(d Dict, s *settings) (entries []weights.Entry, err error) {
	if d, err = choose(s, d); err != nil {
		return nil, err
	}
	var pending []*graph.Node
	for _, name := range d.Names() {
		n, err := valueOf(d, name)
		if err != nil {
			return nil, err
		}
		if n.Op != graph.Data {
			pending = append(pending, n)
		}
		entries = append(entries, weights.Entry{Name: name, Array: arrayOf(n)})
	}
	return entries, tensor.Try(func() { handle.Realize(pending...) })
}

func valueOf(d Dict, name string) (n *graph.Node, err error) {
	if err := tensor.Try(func() { n = varOf(d[name]).Load().Detach() }); err != nil {
		return nil, fmt.Errorf("tensor %q: %w", name, err)
	}
	return n, nil
}

func arrayOf(n *graph.Node) *weights.Array {
	return &weights.Array{DType: n.DType, Shape: n.Shape, Stream: func(w io.Writer) (err error) {
		failure := tensor.Try(func() {
			err = handle.Read("Save", transient(n), func(data []byte) error {
				_, err := w.Write(data)
				return err
			})
		})
		return cmp.Or(failure, err)
	}}
}
