package nn

import (
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/internal/quant"
	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// AddLoRA freezes model, and gives its Linear layers a trainable update of low rank that is scaled
// by alpha/rank and starts at zero. With names, it adapts only the layers whose dotted name ends in one
// of them, such as "q_proj". A layer's new weights are Float32, and are named lora_A.weight and lora_B.weight.
func AddLoRA(model any, rank int, alpha float64, names ...string) {
	checkSizes("AddLoRA", rank)
	layers := linearsNamed(model, names)
	if slices.ContainsFunc(layers, func(l *Linear) bool { return l.down != nil }) {
		panic(tensor.Errorf("AddLoRA", "a layer has an adapter already; MergeLoRA first"))
	}
	checkNotParametrized("AddLoRA", layers)
	Freeze(model)
	for _, l := range walk.All[Linear](model) {
		if slices.Contains(layers, l) {
			l.down, l.up = NewLinear(quant.Shape(l.Weight)[1], rank, NoBias()), &Linear{Weight: constant(0, l.Weight.Dim(0), rank)}
			l.loraScale = alpha / float64(rank)
			To([]*Linear{l.down, l.up}, l.Weight.Device())
		}
		Unfreeze([]*Linear{l.down, l.up})
	}
	jit.Reset()
}

// linearsNamed returns the layers whose name ends in one of the names, or all if there are none.
func linearsNamed(model any, names []string) (layers []*Linear) {
	all := walk.Find[Linear](model)
	if len(all) == 0 {
		panic(tensor.Errorf("AddLoRA", "the model has no Linear layer"))
	}
	if len(names) == 0 {
		return walk.All[Linear](model)
	}
	for _, name := range names {
		before := len(layers)
		for _, l := range all {
			if strings.HasSuffix("."+l.Name, "."+name) {
				layers = append(layers, l.Value)
			}
		}
		if len(layers) == before {
			panic(tensor.Errorf("AddLoRA", "no Linear layer is named %q; the first is %q", name, all[0].Name))
		}
	}
	return layers
}

// MergeLoRA adds each adapter in model to the weight of its layer, and removes it.
// A weight that was tied to another becomes a tensor of its own, and a packed one Float32, so the model computes what it did.
func MergeLoRA(model any) {
	for _, l := range walk.All[Linear](model) {
		if l.down != nil {
			weight := quant.Unpack(l.Weight)
			merged := weight.Add(l.up.Weight.MatMul(l.down.Weight).Mul(l.loraScale)).Cast(weight.DType())
			merged = merged.Detach().SetRequiresGrad(true).SetRequiresGrad(isTrainable(l.Weight)) // so that Unfreeze knows it
			*l = Linear{Weight: merged, Bias: l.Bias, hooks: l.hooks}
		}
	}
	jit.Reset()
}

// LoRA returns the layer's adapter, which adds scale·b·a to its weight: a is (rank, in) and b is (out, rank). Without one they are nil.
func (l *Linear) LoRA() (a, b *tensor.Tensor, scale float64) {
	if l.down == nil {
		return nil, nil, 0
	}
	return l.down.Weight, l.up.Weight, l.loraScale
}

// SetLoRA gives the layer a trainable adapter, as [Linear.LoRA] returns it, in place of any that it has. It takes Float32 copies of a and b.
// It panics if their shapes do not fit the layer, or if its weight is parametrized.
func (l *Linear) SetLoRA(a, b *tensor.Tensor, scale float64) {
	checkNotParametrized("SetLoRA", []*Linear{l})
	shape := quant.Shape(l.Weight)
	if a.Rank() != 2 || a.Dim(1) != shape[1] || !slices.Equal(b.Shape(), []int{shape[0], a.Dim(0)}) {
		panic(tensor.Errorf("SetLoRA", "a %s and b %s are not (rank, %d) and (%d, rank)", shapeOf(a), shapeOf(b), shape[1], shape[0]))
	}
	own := func(t *tensor.Tensor) *Linear {
		return &Linear{Weight: t.Detach().Cast(tensor.Float32).SetRequiresGrad(true)}
	}
	l.down, l.up, l.loraScale = own(a), own(b), scale
	To([]*Linear{l.down, l.up}, l.Weight.Device())
	jit.Reset()
}
