package blocks

import (
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Layer is a residual step for each of self-attention, cross-attention and an MLP that it has. That of the MLP is
//
//	x = MLPPostNorm(x + Dropout(MLPOut(MLP(MLPNorm(x)))))
//
// and the others are alike. So GPT has the Norms and BERT the PostNorms, and the Outs are Gemma's second norms or a [LayerScale].
type Layer struct {
	Names Names
	Hooks nn.Hooks

	AttentionNorm                   nn.Layer
	Attention                       Attender
	AttentionOut, AttentionPostNorm nn.Layer

	CrossNorm               nn.Layer
	Cross                   Attender
	CrossOut, CrossPostNorm nn.Layer

	MLPNorm, MLP, MLPOut, MLPPostNorm nn.Layer

	Dropout  nn.Layer
	Parallel bool // the MLP's branch starts from the layer's input, as in GPT-NeoX

	AttentionStep, CrossStep, MLPStep nn.Hooks `state:"-"` // around a whole step
	AttentionJoin, CrossJoin, MLPJoin nn.Hooks `state:"-"` // around the end of one, from Out on
}

// Forward maps states to as many.
func (l *Layer) Forward(x *tensor.Tensor, p Pass) *tensor.Tensor {
	return l.Hooks.Call(x, func(input *tensor.Tensor) *tensor.Tensor {
		x := input
		if l.Attention != nil {
			x = l.AttentionStep.Call(x, func(x *tensor.Tensor) *tensor.Tensor {
				return l.join(x, l.Attention.Attend(apply(l.AttentionNorm, x), p), l.AttentionOut, l.AttentionPostNorm, &l.AttentionJoin)
			})
		}
		if l.Cross != nil {
			x = l.CrossStep.Call(x, func(x *tensor.Tensor) *tensor.Tensor {
				return l.join(x, l.Cross.Attend(apply(l.CrossNorm, x), p.Cross()), l.CrossOut, l.CrossPostNorm, &l.CrossJoin)
			})
		}
		if l.MLP == nil {
			return x
		}
		return l.MLPStep.Call(x, func(x *tensor.Tensor) *tensor.Tensor {
			source := x
			if l.Parallel {
				source = input
			}
			return l.join(x, l.MLP.Forward(apply(l.MLPNorm, source)), l.MLPOut, l.MLPPostNorm, &l.MLPJoin)
		})
	})
}

func (l *Layer) join(trunk, branch *tensor.Tensor, out, norm nn.Layer, hooks *nn.Hooks) *tensor.Tensor {
	return hooks.Call(branch, func(branch *tensor.Tensor) *tensor.Tensor {
		return apply(norm, trunk.Add(apply(l.Dropout, apply(out, branch))))
	})
}

// A Stack is layers that run in turn.
type Stack []*Layer

// Forward returns the states after the last layer.
func (s Stack) Forward(x *tensor.Tensor, p Pass) *tensor.Tensor {
	p = p.positioned(x)
	for i, l := range s {
		p.Layer = i
		x = l.Forward(x, p)
	}
	return x
}

// States returns x, and the states after each layer.
func (s Stack) States(x *tensor.Tensor, p Pass) []*tensor.Tensor {
	states, p := []*tensor.Tensor{x}, p.positioned(x)
	for i, l := range s {
		p.Layer = i
		states = append(states, l.Forward(states[i], p))
	}
	return states
}

// positioned returns the pass with Positions, so that all layers share them and their sines.
func (p Pass) positioned(x *tensor.Tensor) Pass {
	switch {
	case p.Positions != nil:
	case p.Packing != nil:
		p.Positions = p.Indices(p.Packing.Mask.Dim(1), x.Device())
	case x.Rank() == 3:
		p.Positions = p.Indices(x.Dim(1), x.Device())
	}
	return p
}

// NewCaches returns empty ones for [Pass.Caches], on the default device.
func (s Stack) NewCaches(batch, keyHeads, capacity, dim int) (caches []*nn.KVCache) {
	for range s {
		caches = append(caches, nn.NewKVCache(batch, keyHeads, capacity, dim))
	}
	return caches
}

// Remember returns the keys and values that each layer finds in a pass's Memory, for [Pass.Remembered].
// They are nil for a layer whose Cross has no Remember as that of [Attention].
func (s Stack) Remember(p Pass) []*nn.KVCache {
	remembered := make([]*nn.KVCache, len(s))
	for i, l := range s {
		if cross, ok := l.Cross.(interface{ Remember(Pass) *nn.KVCache }); ok {
			p.Layer = i
			remembered[i] = cross.Remember(p)
		}
	}
	return remembered
}
