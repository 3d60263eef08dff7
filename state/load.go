package state

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine"
	"github.com/tinyrepl/tinyrepl/internal/weights"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Load returns the tensors of a safetensors, PyTorch, .npy, .npz or GGUF file, whatever its
// extension. The path may also be an index of shards, or a folder that holds one checkpoint.
// Nothing in a file is ever run.
//
// Nested containers give dotted names, and a lone array is "tensor". Dtypes are kept, except that
// quantised tensors are Float32 unless [Packed] is given. A tensor of a kind that is not supported,
// such as complex, is an error unless the options leave it out.
//
// A tensor is read onto the default device when it is first used. The file may be renamed, replaced
// or removed before then, but if it has been changed in place, that use fails with a *tensor.Error.
func Load(path string, opts ...Option) (Dict, error) {
	f, err := open(path, configure("Load", opts, "Packed"))
	if err != nil {
		return nil, err
	}
	return f.Tensors, nil
}

// A File is all that a file of weights holds. It needs no closing.
type File struct {
	Tensors Dict

	// Metadata holds the values that are not tensors, under dotted names that no option changes:
	// "epoch", "args.lr", "general.architecture". A value is nil, a bool, an int, a float64, a string,
	// a []byte or a slice of such values; an integer too large for an int is a uint64 or a *big.Int.
	Metadata map[string]any

	// Quantization names the block layout, such as "Q4_K", of each tensor that is stored quantised.
	Quantization map[string]string
}

// Open is [Load] for a caller who wants more than the tensors.
func Open(path string, opts ...Option) (*File, error) {
	return open(path, configure("Open", opts, "Packed"))
}

func open(path string, s *settings) (*File, error) {
	var device string
	if err := tensor.Try(func() { device = engine.DefaultDevice() }); err != nil {
		return nil, err
	}
	stored, err := weights.Open(path)
	if err != nil {
		return nil, err
	}
	chosen, err := chooseEntries(s, stored.Entries)
	if err != nil {
		stored.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	f := &File{Tensors: Dict{}, Metadata: stored.Metadata, Quantization: map[string]string{}}
	nodes := map[*weights.Array]*graph.Node{} // so that tied weights are in memory once
	for name, e := range chosen {
		a := e.Array
		if a.Blocks != nil {
			if f.Quantization[name] = a.Encoding; s.packed {
				a = a.Blocks
			}
		}
		if nodes[a] == nil {
			nodes[a] = graph.NewData(a.DType, a.Shape, device, a.Fill)
		}
		f.Tensors[name] = wrap(nodes[a])
	}
	return f, nil
}

func chooseEntries(s *settings, entries []weights.Entry) (map[string]weights.Entry, error) {
	all := map[string]weights.Entry{}
	for _, e := range entries {
		all[e.Name] = e
	}
	chosen, err := choose(s, all)
	if err != nil {
		return nil, err
	}
	entries = nil
	for _, name := range slices.Sorted(maps.Keys(chosen)) {
		entries = append(entries, chosen[name])
	}
	if err := weights.Supported(entries); err != nil {
		return nil, fmt.Errorf("%w; the option Skip leaves a tensor out", err)
	}
	return chosen, nil
}
