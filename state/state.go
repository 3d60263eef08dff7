// Package state saves and loads the tensors of models and optimizers, under PyTorch's names.
//
// [Load] reads safetensors, PyTorch, NumPy and GGUF files, and [Apply] gives their tensors to a model:
//
//	weights, err := state.Load("resnet18.pth")
//	...
//	err = state.Apply(model, weights)
//
// The other way is [Of] and [Save]:
//
//	err = state.Save("model.safetensors", state.Of(model))
//
// A [Checkpoint] saves all that a training run needs to resume.
//
// Faults of files are returned as errors. Misuse, such as an option that does not apply, panics with a *tensor.Error.
package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/internal/weights"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Dict holds tensors by their dotted names, such as "layers.0.weight".
type Dict map[string]*tensor.Tensor

// Names returns the names in d, sorted.
func (d Dict) Names() []string { return slices.Sorted(maps.Keys(d)) }

// Select returns the tensors of d that the options [Prefix], [Rename] and [Skip] keep, under their new names.
func (d Dict) Select(opts ...Option) (Dict, error) { return choose(configure("Select", opts), d) }

// Of returns the present value of every tensor in a model, an optimizer or any other Go value.
// It is a snapshot that costs no copy: later steps do not change it. For the tensors themselves, to freeze
// or to give to an optimizer, see nn.NamedParameters.
//
// A field is named by its `state:"name"` tag, or else in snake case; one tagged `state:"-"` is left
// out. An element is named by its index or key. A tensor that is held twice is under each of its
// names. Of panics if two tensors would have one name.
func Of(model any) Dict {
	d := Dict{}
	for _, held := range find("Of", model) {
		d[held.Name] = wrap(varOf(held.Value).Load().Detach())
		varOf(d[held.Name]).Set(handle.Snapshot, varOf(held.Value).Has(handle.Parameter|handle.Snapshot))
	}
	return d
}

// find lists the tensors of a model, each name once.
func find(op string, model any) []walk.Found[tensor.Tensor] {
	var all []walk.Found[tensor.Tensor]
	named := map[string]*tensor.Tensor{}
	for _, held := range walk.Find[tensor.Tensor](model) {
		held.Name = cmp.Or(held.Name, weights.BareName)
		switch named[held.Name] {
		case nil:
			named[held.Name], all = held.Value, append(all, held)
		case held.Value:
		default:
			panic(graph.Errorf(op, "two tensors are named %q; give the field of one a `state:\"name\"` tag", held.Name))
		}
	}
	return all
}

func varOf(t *tensor.Tensor) *handle.Var { return (*handle.Var)(t) }

func wrap(n *graph.Node) *tensor.Tensor { return (*tensor.Tensor)(handle.New(n)) }

// transient returns n for a passing use. If n has not been read from its file yet, that is a copy,
// so that reading it does not keep the elements in memory for as long as n lives.
func transient(n *graph.Node) *graph.Node {
	var load graph.Loader
	graph.Hold(func() { load, _ = n.Ref.(graph.Loader) })
	if load == nil {
		return n
	}
	return graph.NewData(n.DType, n.Shape, n.Device, load)
}
