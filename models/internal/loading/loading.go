// Package loading holds what the models share in going from a config and a checkpoint to a model, and in checking its input.
package loading

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/handle"
	"github.com/tinyrepl/tinyrepl/internal/quant"
	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Build makes a model and gives it pretrained weights, which keep their dtype or packing and are
// read when they are first used. The model is frozen, and in evaluation mode.
func Build[M any](name string, construct func() *M, weights state.Dict) (model *M, err error) {
	if err := tensor.Try(func() { model = construct() }); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	nn.Freeze(model)
	nn.Eval(model)
	for _, held := range walk.Find[tensor.Tensor](model) {
		if w := weights[held.Name]; quant.IsPacked(w) && slices.Equal(quant.Shape(w), held.Value.Shape()) {
			(*handle.Var)(held.Value).Replace((*handle.Var)(w).Load(), false) // so that Apply finds the shape right
		}
	}
	if err := state.Apply(model, weights, state.KeepDType(), state.Lazy()); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return model, nil
}

// BuildTied is [Build] for a model whose head may be its embedding. As in transformers, a checkpoint
// that has a head with other values than its embedding keeps the two apart, whatever its config says.
func BuildTied[M any](name string, tied bool, construct func(tied bool) *M, weights state.Dict) (*M, error) {
	model, err := Build(name, func() *M { return construct(tied) }, weights)
	if err != nil && tied {
		if apart, err := Build(name, func() *M { return construct(false) }, weights); err == nil {
			return apart, nil
		}
	}
	return model, err
}

// ResNets returns what transformers and timm call the networks of package resnet.
func ResNets() []string {
	return []string{"resnet", "resnet18", "resnet34", "resnet50", "resnet101", "resnet152"}
}

// Transposed returns the transpose of a matrix that is still in its file. It is turned as it is
// read, so the two are never both on the device.
func Transposed(t *tensor.Tensor) *tensor.Tensor {
	n, load := unread(t)
	if load == nil || len(n.Shape) != 2 {
		return t.Transpose(0, -1)
	}
	rows, columns, size := n.Shape[0], n.Shape[1], n.DType.Size()
	return (*tensor.Tensor)(handle.New(graph.NewData(n.DType, []int{columns, rows}, n.Device, func(dst []byte) error {
		const band = 16 // rows that stay in the processor's cache
		src := make([]byte, len(dst))
		if err := load(src); err != nil {
			return err
		}
		for top := 0; top < rows; top += band {
			for j := range columns {
				for i := top; i < min(top+band, rows); i++ {
					copy(dst[(j*rows+i)*size:][:size], src[(i*columns+j)*size:])
				}
			}
		}
		return nil
	})))
}

// Stacked returns a stack of matrices, each of so many parts one below another, which are still in their file.
// They are read straight into it. It returns nil unless there are parts, and all are matrices of one shape and type.
func Stacked(parts []*tensor.Tensor, each int) *tensor.Tensor {
	var loads []graph.Loader
	for _, t := range parts {
		if t == nil || t.Rank() != 2 || t.DType() != parts[0].DType() || !slices.Equal(t.Shape(), parts[0].Shape()) {
			return nil
		}
		_, load := unread(t)
		loads = append(loads, load)
	}
	if loads == nil {
		return nil
	}
	n, _ := unread(parts[0])
	return (*tensor.Tensor)(handle.New(graph.NewData(n.DType, []int{len(parts) / each, each * n.Shape[0], n.Shape[1]}, n.Device, func(dst []byte) error {
		size := len(dst) / len(loads)
		for i, load := range loads {
			if err := load(dst[i*size:][:size]); err != nil {
				return err
			}
		}
		return nil
	})))
}

// Regrouped takes the first axis of a tensor that is still in its file for (outer, inner, rest), and reads it as (inner, outer, rest).
// It returns t if that does not divide.
func Regrouped(t *tensor.Tensor, outer, inner int) *tensor.Tensor {
	n, load := unread(t)
	if len(n.Shape) == 0 || inner < 1 || n.Shape[0]%(outer*inner) != 0 {
		return t
	}
	return (*tensor.Tensor)(handle.New(graph.NewData(n.DType, n.Shape, n.Device, func(dst []byte) error {
		src, size := make([]byte, len(dst)), len(dst)/(outer*inner)
		err := load(src)
		for i := range outer * inner {
			copy(dst[(i%inner*outer+i/inner)*size:][:size], src[i*size:])
		}
		return err
	})))
}

// unread returns a tensor's node, and how to read it if it is still in its file.
func unread(t *tensor.Tensor) (n *graph.Node, load graph.Loader) {
	n = (*handle.Var)(t).Load()
	graph.Hold(func() { load, _ = n.Ref.(graph.Loader) })
	return n, load
}

// Normal returns a trainable tensor of normal random numbers.
func Normal(std float64, shape ...int) *tensor.Tensor {
	Require(slices.Min(shape) > 0, "a size is missing or not positive, which gives a weight of shape %s", graph.Tuple(shape))
	return tensor.Normal(0, std, shape...).SetRequiresGrad(true)
}

// Linear returns a layer as transformers starts one: normal weights, and a bias of zeros or none.
func Linear(in, out int, std float64, bias bool) *nn.Linear {
	l := &nn.Linear{Weight: Normal(std, out, in)}
	if bias {
		l.Bias = tensor.Zeros(out).SetRequiresGrad(true)
	}
	return l
}

// Embedding returns a table of vectors. The row of the padding token, if there is one, gets no gradient.
func Embedding(weight *tensor.Tensor, padding *int) *nn.Embedding {
	table, rows := &nn.Embedding{}, weight.Dim(0)
	if padding != nil && -rows <= *padding && *padding < rows {
		table = nn.NewEmbedding(rows, 1, nn.PaddingIndex((*padding+rows)%rows))
	}
	table.Weight = weight
	return table
}

// EmbeddingAndHead returns the two ends of a language model, which if tied have one weight.
func EmbeddingAndHead(vocabulary, width int, tied bool, padding *int) (*nn.Embedding, *nn.Linear) {
	head := Linear(width, vocabulary, 0.02, false)
	if tied {
		return Embedding(head.Weight, padding), head
	}
	return Embedding(Normal(0.02, vocabulary, width), padding), head
}

// AttentionDropout is the dropout of the weights within attention.
type AttentionDropout struct {
	Rate float64
	mode nn.Mode
}

// Option returns the option for tensor.Attention, which drops nothing in evaluation mode.
func (d *AttentionDropout) Option() tensor.Option {
	if d.mode.Training() {
		return tensor.DropoutRate(d.Rate)
	}
	return tensor.DropoutRate(0)
}

var activations = map[string]nn.Func{
	"gelu": (*tensor.Tensor).GELU, "gelu_python": (*tensor.Tensor).GELU, "quick_gelu": (*tensor.Tensor).QuickGELU,
	"gelu_new": (*tensor.Tensor).GELUTanh, "gelu_fast": (*tensor.Tensor).GELUTanh, "gelu_pytorch_tanh": (*tensor.Tensor).GELUTanh,
	"relu": (*tensor.Tensor).ReLU, "silu": (*tensor.Tensor).SiLU, "swish": (*tensor.Tensor).SiLU, "tanh": (*tensor.Tensor).Tanh,
	"relu6": (*tensor.Tensor).ReLU6, "hardswish": (*tensor.Tensor).HardSwish,
}

// Activation returns the function that a config names.
func Activation(name string) nn.Func {
	Require(activations[name] != nil, "the activation %q is none of %s", name, strings.Join(slices.Sorted(maps.Keys(activations)), ", "))
	return activations[name]
}

// CheckIDs panics with a *tensor.Error unless ids are a batch of sequences that fit a model's context.
func CheckIDs(ids *tensor.Tensor, context int) {
	if ids.Rank() != 2 || ids.Dim(1) > context {
		panic(graph.Errorf("Forward", "needs a batch of sequences of up to %d tokens, not shape %s", context, graph.Tuple(ids.Shape())))
	}
}

// Require panics with a *tensor.Error about a config, unless ok.
func Require(ok bool, format string, args ...any) {
	if !ok {
		panic(graph.Errorf("Config", format, args...))
	}
}

// RequireHeads is [Require] for a network with layers of grouped heads.
func RequireHeads(layers, heads, keyHeads int) {
	Require(layers > 0 && keyHeads > 0 && heads > 0 && heads%keyHeads == 0, "cannot make %d layers in which %d heads share %d heads of keys", layers, heads, keyHeads)
}

// Eps returns a file's epsilon for a Config, in which 0 would stand for the default.
func Eps(eps float64) float64 { return cmp.Or(eps, math.SmallestNonzeroFloat32) }
