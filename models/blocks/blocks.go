// Package blocks has the parts of which the zoo's transformers are made: [Attention], [MLP], the residual [Layer] and a [Stack] of those.
//
// A block is a struct that is written as a literal. Its parts are exported fields, to read, freeze or replace, and one that is nil is left out:
//
//	layer := &blocks.Layer{
//		AttentionNorm: nn.NewLayerNorm(64),
//		Attention:     &blocks.Attention{Heads: 4, Causal: true, QKV: nn.NewLinear(64, 3*64), Output: nn.NewLinear(64, 64)},
//		MLPNorm:       nn.NewLayerNorm(64),
//		MLP:           &blocks.MLP{Up: nn.NewLinear(64, 256), Activation: nn.GELU(), Down: nn.NewLinear(256, 64)},
//	}
//
// Misuse panics with a *tensor.Error.
package blocks

import (
	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Names gives the fields of a block the names that they have in a checkpoint, by which state dicts, hooks and LoRA know them:
//
//	blocks.Names{"Query": "self.query", "Output": "output.dense"}
//
// An entry works as a `state` tag on that field would: dots add levels, "" adds none, and "-" hides the field. A field without
// an entry is named in snake case. The hooks that are tagged "-" are points that few libraries have, and an entry reveals them.
// Any struct whose first field is a Names is named in this way.
type Names = walk.Names

// apply returns what a layer makes of x, or x if there is no layer.
func apply(l nn.Layer, x *tensor.Tensor) *tensor.Tensor {
	if l == nil {
		return x
	}
	return l.Forward(x)
}

// plus returns x + y, either of which may be nil.
func plus(x, y *tensor.Tensor) *tensor.Tensor {
	switch {
	case x == nil:
		return y
	case y == nil:
		return x
	}
	return x.Add(y)
}
