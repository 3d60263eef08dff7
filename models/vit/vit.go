// Package vit is the Vision Transformer of Dosovitskiy et al. (2020), with transformers' parameter names.
// Package vision adds the preprocessing and the labels that go with pretrained weights.
package vit

import (
	"cmp"
	"fmt"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Config is what config.json says of the model. The fields after Heads may be left at zero.
type Config struct {
	Channels  int `json:"num_channels"`
	ImageSize int `json:"image_size"`
	PatchSize int `json:"patch_size"`
	Classes   int `json:"num_labels"`
	Width     int `json:"hidden_size"`
	Inner     int `json:"intermediate_size"`
	Layers    int `json:"num_hidden_layers"`
	Heads     int `json:"num_attention_heads"`

	QKVBias          bool    `json:"qkv_bias"`
	Activation       string  `json:"hidden_act"`          // "gelu" by default
	Eps              float64 `json:"layer_norm_eps"`      // 1e-12 by default
	Dropout          float64 `json:"hidden_dropout_prob"` // of the embeddings and of each branch
	AttentionDropout float64 `json:"attention_probs_dropout_prob"`
}

// Base returns ViT-B/16, for ImageNet at 224×224.
func Base() Config {
	return Config{
		Channels: 3, ImageSize: 224, PatchSize: 16, Width: 768, Inner: 3072, Layers: 12, Heads: 12,
		Classes: 1000, QKVBias: true, Activation: "gelu", Eps: 1e-12,
	}
}

// A Model classifies images. For other classes, replace Classifier.
type Model struct {
	Config Config

	embeddings nn.Hooks       `state:"vit.embeddings"`
	patches    *nn.Conv2d     `state:"vit.embeddings.patch_embeddings.projection"`
	class      *tensor.Tensor `state:"vit.embeddings.cls_token"`
	positions  *tensor.Tensor `state:"vit.embeddings.position_embeddings"`
	blocks     nn.Sequential  `state:"vit.encoder.layer"`
	norm       *nn.LayerNorm  `state:"vit.layernorm"`
	dropout    *nn.Dropout
	Classifier *nn.Linear
}

const deviation = 0.02 // of new weights

// New returns a model with random weights. It panics if the config makes no sense.
func New(c Config) *Model {
	loading.Require(c.Heads > 0 && c.Width%c.Heads == 0, "%d heads do not divide a width of %d", c.Heads, c.Width)
	loading.Require(c.PatchSize > 0 && c.PatchSize <= c.ImageSize, "patches of %d pixels do not fit images of %d", c.PatchSize, c.ImageSize)
	c.Activation, c.Eps = cmp.Or(c.Activation, "gelu"), cmp.Or(c.Eps, 1e-12)
	side := c.ImageSize / c.PatchSize
	m := &Model{
		Config:     c,
		patches:    nn.NewConv2d(c.Channels, c.Width, c.PatchSize, nn.Stride(c.PatchSize)),
		class:      loading.Normal(deviation, 1, 1, c.Width),
		positions:  loading.Normal(deviation, 1, 1+side*side, c.Width),
		norm:       nn.NewLayerNorm(c.Width, nn.Eps(c.Eps)),
		dropout:    nn.NewDropout(c.Dropout),
		Classifier: loading.Linear(c.Width, c.Classes, deviation, true),
	}
	for range c.Layers {
		m.blocks = append(m.blocks, newBlock(c))
	}
	return m
}

// Forward maps normalised images, (batch, channels, ImageSize, ImageSize), to logits, (batch, classes).
func (m *Model) Forward(x *tensor.Tensor) *tensor.Tensor { return m.Classifier.Forward(m.Features(x)) }

// Features returns what Classifier is given, the last state of the class token: (batch, Width).
func (m *Model) Features(x *tensor.Tensor) *tensor.Tensor {
	x = m.blocks.Forward(m.embeddings.Call(x, m.embed))
	if nn.HasHooks(m.norm) { // which see every token
		return m.norm.Forward(x).Narrow(1, 0, 1).Squeeze(1)
	}
	return m.norm.Forward(x.Narrow(1, 0, 1).Squeeze(1))
}

func (m *Model) embed(x *tensor.Tensor) *tensor.Tensor {
	if size := m.Config.ImageSize; x.Rank() != 4 || x.Dim(2) != size || x.Dim(3) != size {
		panic(tensor.Errorf("ViT", "needs a batch of images of %d×%d pixels, not shape %s", size, size, tensor.Shape(x.Shape())))
	}
	x = m.patches.Forward(x).Flatten(2).Transpose(1, 2)               // (batch, patches, width)
	x = tensor.Cat(1, m.class.Expand(x.Dim(0), 1, m.Config.Width), x) // (batch, 1+patches, width)
	return m.dropout.Forward(x.Add(m.positions))
}

type block struct {
	norm1 *nn.LayerNorm `state:"layernorm_before"`
	query *nn.Linear    `state:"attention.attention.query"`
	key   *nn.Linear    `state:"attention.attention.key"`
	value *nn.Linear    `state:"attention.attention.value"`
	out   *nn.Linear    `state:"attention.output.dense"`
	norm2 *nn.LayerNorm `state:"layernorm_after"`
	up    *nn.Linear    `state:"intermediate.dense"`
	down  *nn.Linear    `state:"output.dense"`

	dropout *nn.Dropout
	act     nn.Func
	thin    loading.AttentionDropout
	heads   int

	hooks, attention, intermediate nn.Hooks
}

func newBlock(c Config) *block {
	return &block{
		norm1: nn.NewLayerNorm(c.Width, nn.Eps(c.Eps)),
		query: loading.Linear(c.Width, c.Width, deviation, c.QKVBias),
		key:   loading.Linear(c.Width, c.Width, deviation, c.QKVBias),
		value: loading.Linear(c.Width, c.Width, deviation, c.QKVBias),
		out:   loading.Linear(c.Width, c.Width, deviation, true),
		norm2: nn.NewLayerNorm(c.Width, nn.Eps(c.Eps)),
		up:    loading.Linear(c.Width, c.Inner, deviation, true),
		down:  loading.Linear(c.Inner, c.Width, deviation, true),

		dropout: nn.NewDropout(c.Dropout),
		act:     loading.Activation(c.Activation),
		thin:    loading.AttentionDropout{Rate: c.AttentionDropout},
		heads:   c.Heads,
	}
}

func (b *block) Forward(x *tensor.Tensor) *tensor.Tensor { return b.hooks.Call(x, b.forward) }

func (b *block) forward(x *tensor.Tensor) *tensor.Tensor {
	x = x.Add(b.dropout.Forward(b.attention.Call(b.norm1.Forward(x), b.attend)))
	return x.Add(b.dropout.Forward(b.down.Forward(b.intermediate.Call(b.norm2.Forward(x), b.widen))))
}

func (b *block) widen(x *tensor.Tensor) *tensor.Tensor { return b.act(b.up.Forward(x)) }

func (b *block) attend(x *tensor.Tensor) *tensor.Tensor {
	heads := func(l *nn.Linear) *tensor.Tensor { // (batch, heads, tokens, width/heads)
		return l.Forward(x).Unflatten(2, b.heads, -1).Transpose(1, 2)
	}
	y := tensor.Attention(heads(b.query), heads(b.key), heads(b.value), b.thin.Option())
	return b.out.Forward(y.Transpose(1, 2).Flatten(2))
}

// Load returns a pretrained classifier of transformers in Float32, frozen and in evaluation mode.
// It is named as for [hub.Open].
func Load(name string) (*Model, error) {
	r, err := hub.Open(name)
	if err != nil {
		return nil, err
	}
	return Read(r)
}

var configKeys = []keys.Table{keys.Transformers, keys.Encoder, {
	Idle: "head_dim encoder_stride pooler_output_size pooler_act", // the weights must fit the first, and the others are of other heads
}}

// Read is [Load] for a model that is open already.
func Read(r *hub.Repo) (*Model, error) {
	_, config, err := keys.Config(r, "vit")
	if err != nil {
		return nil, err
	}
	c := Base()
	if err := config.Decode(&c, configKeys...); err != nil {
		return nil, err
	}
	f, err := r.Weights(state.Skip("vit.pooler"))
	if err != nil {
		return nil, err
	}
	head := f.Tensors["classifier.weight"]
	if head == nil || head.Rank() != 2 {
		return nil, fmt.Errorf("%s has no classifier.weight, so it is not a ViTForImageClassification", r)
	}
	c.Classes = head.Dim(0)
	m, err := loading.Build(r.String(), func() *Model { return New(c) }, f.Tensors)
	if err == nil {
		nn.Cast(m, tensor.Float32)
	}
	return m, err
}
