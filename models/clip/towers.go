package clip

import (
	"cmp"

	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A VisionTower is a Vision Transformer. CLIP's has PreNorm and a class token, and SigLIP's has Head.
type VisionTower struct {
	Embeddings *blocks.Patches
	PreNorm    *nn.LayerNorm `state:"pre_layrnorm"` // as transformers spells it
	Layers     blocks.Stack  `state:"encoder.layers"`
	PostNorm   *nn.LayerNorm `state:"post_layernorm"`
	Head       *AttentionPool
}

func newVisionTower(c VisionConfig, siglip bool) *VisionTower {
	loading.Require(c.PatchSize > 0 && c.PatchSize <= c.ImageSize, "patches of %d pixels do not fit images of %d", c.PatchSize, c.ImageSize)
	projection := nn.NewConv2d(c.Channels, c.Width, c.PatchSize, nn.Stride(c.PatchSize))
	t := &VisionTower{Layers: c.layers(false), PostNorm: c.norm(), Embeddings: &blocks.Patches{
		Names:      blocks.Names{"Projection": "patch_embedding", "Class": "class_embedding", "Positions": "position_embedding.weight"},
		Projection: projection, Size: c.ImageSize,
	}}
	side := c.ImageSize / c.PatchSize
	tokens := side * side
	if siglip {
		t.Head = &AttentionPool{Probe: loading.Normal(deviation, 1, 1, c.Width), Attention: nn.NewMultiheadAttention(c.Width, c.Heads, nn.BatchFirst()), Norm: c.norm(), MLP: c.mlp()}
	} else {
		t.PreNorm, t.Embeddings.Class, projection.Bias, tokens = c.norm(), loading.Normal(deviation, c.Width), nil, tokens+1
	}
	t.Embeddings.Positions = loading.Normal(deviation, tokens, c.Width)
	return t
}

func (t *VisionTower) embed(x *tensor.Tensor) *tensor.Tensor {
	if x = loading.Trainable(t.Embeddings.Forward(x), t); t.PreNorm != nil {
		return t.PreNorm.Forward(x)
	}
	return x
}

// Encode maps normalised images to transformers' last hidden state, (batch, tokens, Width), which only in SigLIP has been through PostNorm.
func (t *VisionTower) Encode(x *tensor.Tensor) *tensor.Tensor {
	if x = t.Layers.Forward(t.embed(x), blocks.Pass{}); t.Head != nil {
		return t.PostNorm.Forward(x)
	}
	return x
}

// Pool maps what Encode gives to (batch, Width).
func (t *VisionTower) Pool(states *tensor.Tensor) *tensor.Tensor {
	if states = loading.Trainable(states, t.Head, t.PostNorm); t.Head != nil {
		return t.Head.Forward(states)
	}
	return t.PostNorm.Forward(states.Narrow(1, 0, 1).Squeeze(1))
}

// An AttentionPool sums tokens up by letting one learnt query attend to them.
type AttentionPool struct {
	Probe     *tensor.Tensor
	Attention *nn.MultiheadAttention
	Norm      *nn.LayerNorm `state:"layernorm"`
	MLP       *blocks.MLP
	hooks     nn.Hooks
}

// Forward maps (batch, tokens, width) to (batch, width).
func (l *AttentionPool) Forward(x *tensor.Tensor) *tensor.Tensor {
	return l.hooks.Call(x, func(x *tensor.Tensor) *tensor.Tensor {
		x = l.Attention.Attend(loading.Trainable(l.Probe, l).Expand(x.Dim(0), 1, x.Dim(2)), x, x)
		return x.Add(l.MLP.Forward(l.Norm.Forward(x))).Squeeze(1)
	})
}

// A TextTower is a transformer. CLIP's is causal, and SigLIP's has Head.
type TextTower struct {
	Tokens    *nn.Embedding `state:"embeddings.token_embedding"`
	Positions *nn.Embedding `state:"embeddings.position_embedding"`
	Layers    blocks.Stack  `state:"encoder.layers"`
	Norm      *nn.LayerNorm `state:"final_layer_norm"`
	Head      *nn.Linear
	End       int // as in TextConfig
}

func newTextTower(c TextConfig, siglip bool) *TextTower {
	t := &TextTower{
		Tokens:    loading.Embedding(loading.Normal(deviation, c.Vocabulary, c.Width), nil),
		Positions: loading.Embedding(loading.Normal(deviation, c.Context, c.Width), nil),
		Layers:    c.layers(!siglip), Norm: c.norm(), End: c.End,
	}
	if siglip {
		t.Head = loading.Linear(c.Width, cmp.Or(c.Projection, c.Width), deviation, true)
	}
	return t
}

// Encode maps token ids, (batch, time), to their last states. The mask is false at padding, or nil. It panics if they exceed the context.
func (t *TextTower) Encode(ids, mask *tensor.Tensor) *tensor.Tensor {
	loading.CheckIDs(ids, t.Positions.Weight.Dim(0))
	x := loading.Trainable(t.Tokens.Forward(ids), t).Add(t.Positions.Forward(tensor.Arange(ids.Dim(1)).To(ids.Device())))
	return t.Norm.Forward(t.Layers.Forward(x, blocks.Pass{Mask: mask}))
}

// Pool maps what Encode made of some ids to a vector for each text. CLIP takes the state of the first end token, and SigLIP that of the last position.
func (t *TextTower) Pool(states, ids *tensor.Tensor) *tensor.Tensor {
	if t.Head != nil {
		return t.Head.Forward(loading.Trainable(states, t.Head).Narrow(1, states.Dim(1)-1, 1).Squeeze(1))
	}
	if t.End != 2 {
		ids = ids.Eq(t.End).Cast(tensor.Int32)
	}
	return states.Gather(1, ids.ArgMax(1).Reshape(-1, 1, 1).Expand(states.Dim(0), 1, states.Dim(2))).Squeeze(1)
}

func (c EncoderConfig) layers(causal bool) (layers blocks.Stack) {
	loading.Require(c.Heads > 0 && c.Width%c.Heads == 0, "%d heads do not divide a width of %d", c.Heads, c.Width)
	square := func() nn.Layer { return loading.Linear(c.Width, c.Width, deviation, true) }
	for range c.Layers {
		layers = append(layers, &blocks.Layer{
			Names:         blocks.Names{"AttentionNorm": "layer_norm1", "Attention": "self_attn", "MLPNorm": "layer_norm2"},
			AttentionNorm: c.norm(),
			Attention: &blocks.Attention{
				Names: blocks.Names{"Query": "q_proj", "Key": "k_proj", "Value": "v_proj", "Output": "out_proj"},
				Query: square(), Key: square(), Value: square(), Output: square(), Heads: c.Heads, Causal: causal, Dropout: c.AttentionDropout,
			},
			MLPNorm: c.norm(),
			MLP:     c.mlp(),
		})
	}
	return layers
}

func (c EncoderConfig) norm() *nn.LayerNorm { return nn.NewLayerNorm(c.Width, nn.Eps(c.Eps)) }

func (c EncoderConfig) mlp() *blocks.MLP {
	return &blocks.MLP{
		Names: blocks.Names{"Up": "fc1", "Activation": "activation_fn", "Down": "fc2"},
		Up:    loading.Linear(c.Width, c.Inner, deviation, true), Activation: blocks.NewActivation(c.Activation), Down: loading.Linear(c.Inner, c.Width, deviation, true),
	}
}
