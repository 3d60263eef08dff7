package state

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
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
//
// # Formats
//
//   - safetensors: every dtype of package tensor.
//   - PyTorch: the zip format and the one before 1.6, with pickle protocols 1 to 5. A whole module gives the names of its state
//     dict, without running its hooks, and a TorchScript file every tensor attribute. Plain pickles and the earliest tar format
//     are refused.
//   - NumPy: versions 1 to 3, in either memory order and byte order.
//   - GGUF: versions 2 and 3, split or not, with floats, integers, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0 and Q2_K to Q6_K.
//   - A folder: model.safetensors, its index, pytorch_model.bin or its index, in that order; or else its only checkpoint.
//
// Complex, sparse, nested and meta tensors are not supported, nor PyTorch's quantised types, GGUF's IQ, TQ and FP4, or NumPy's
// records and objects. A change in place is detected by the file's size, its time and a sample of its bytes.
//
// # Limits
//
//   - A header, pickle or index: 100,000,000 bytes, or 65,536 in .npy.
//   - A pickle: 2²⁴ opcodes. Deflated, 1 MiB plus 32 times the file's size. Its names and values, with shared containers
//     written out, 4 MiB plus 128 times its size and 1 GiB at most.
//   - Nesting: 200 levels, or 10,000 in JSON. A tensor has at most 64 axes.
//   - All tensors, unpacked: 256 MiB plus 1,100 times the file's size.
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
//
// Metadata from safetensors is strings. That from PyTorch and GGUF is nil, bool, int, float64, string or []byte, with lists as
// []any from PyTorch and as typed slices from GGUF. A NumPy array in a pickle is a flat []any, or only a description if it has
// over 65,536 elements. An array of strings in .npz is a string or a []string.
func Open(path string, opts ...Option) (*File, error) {
	return open(path, configure("Open", opts, "Packed"))
}

func open(path string, s *settings) (*File, error) {
	var device string
	if err := tensor.Try(func() { device = tensor.DefaultDevice() }); err != nil {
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
