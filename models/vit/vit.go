// Package vit is the Vision Transformer of Dosovitskiy et al. (2020), with transformers' parameter names.
// Package vision adds the preprocessing and the labels that go with pretrained weights.
package vit

import (
	"cmp"
	"maps"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Config is what config.json says of the model. The fields after Heads may be left at zero.
type Config struct {
	Channels  int `json:"num_channels"`
	ImageSize int `json:"image_size"`
	PatchSize int `json:"patch_size"`
	Classes   int `json:"num_labels"` // 0 for no classifier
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

	Embeddings *blocks.Patches `state:"vit.embeddings"`
	Layers     blocks.Stack    `state:"vit.encoder.layer"`
	Norm       *nn.LayerNorm   `state:"vit.layernorm"`
	Pooler     *Pooler         `state:"vit.pooler"` // only in some pretrained models that have no classifier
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
		Config: c,
		Embeddings: &blocks.Patches{
			Names:      blocks.Names{"Projection": "patch_embeddings.projection", "Class": "cls_token", "Positions": "position_embeddings"},
			Projection: nn.NewConv2d(c.Channels, c.Width, c.PatchSize, nn.Stride(c.PatchSize)),
			Class:      loading.Normal(deviation, 1, 1, c.Width),
			Positions:  loading.Normal(deviation, 1, 1+side*side, c.Width),
			Dropout:    nn.NewDropout(c.Dropout),
			Size:       c.ImageSize,
		},
		Norm: nn.NewLayerNorm(c.Width, nn.Eps(c.Eps)),
	}
	if c.Classes != 0 {
		m.Classifier = loading.Linear(c.Width, c.Classes, deviation, true)
	}
	for range c.Layers {
		m.Layers = append(m.Layers, NewLayer(c))
	}
	return m
}

// NewLayer returns one layer of the encoder. The config's Activation and Eps must be set.
func NewLayer(c Config) *blocks.Layer {
	linear := func(in, out int, bias bool) nn.Layer { return loading.Linear(in, out, deviation, bias) }
	return &blocks.Layer{
		Names:         blocks.Names{"AttentionNorm": "layernorm_before", "MLPNorm": "layernorm_after", "MLP": ""},
		AttentionNorm: nn.NewLayerNorm(c.Width, nn.Eps(c.Eps)),
		Attention: &blocks.Attention{
			Names: blocks.Names{"Query": "attention.query", "Key": "attention.key", "Value": "attention.value", "Output": "output.dense"},
			Query: linear(c.Width, c.Width, c.QKVBias), Key: linear(c.Width, c.Width, c.QKVBias), Value: linear(c.Width, c.Width, c.QKVBias),
			Output: linear(c.Width, c.Width, true), Heads: c.Heads, Dropout: c.AttentionDropout,
		},
		MLPNorm: nn.NewLayerNorm(c.Width, nn.Eps(c.Eps)),
		MLP: &blocks.MLP{
			Names: blocks.Names{"Hooks": "-", "Inner": "intermediate", "Up": "intermediate.dense", "Activation": "-", "Down": "output.dense"},
			Up:    linear(c.Width, c.Inner, true), Activation: blocks.NewActivation(c.Activation), Down: linear(c.Inner, c.Width, true),
		},
		Dropout: nn.NewDropout(c.Dropout),
	}
}

// Forward maps normalised images, (batch, channels, ImageSize, ImageSize), to logits, (batch, classes).
// Without a classifier it gives the features.
func (m *Model) Forward(x *tensor.Tensor) *tensor.Tensor {
	return loading.Classify(m.Classifier, m.Features(x))
}

// Features returns what Classifier is given, the last state of the class token: (batch, Width).
func (m *Model) Features(x *tensor.Tensor) *tensor.Tensor {
	x = m.Layers.Forward(m.embed(x), blocks.Pass{})
	if nn.HasHooks(m.Norm) { // which see every token
		return m.Norm.Forward(x).Narrow(1, 0, 1).Squeeze(1)
	}
	return m.Norm.Forward(x.Narrow(1, 0, 1).Squeeze(1))
}

// EmbedImages returns the features, after Pooler if there is one.
func (m *Model) EmbedImages(x *tensor.Tensor) *tensor.Tensor {
	if m.Pooler == nil {
		return m.Features(x)
	}
	return m.Pooler.Activation.Forward(m.Pooler.Dense.Forward(m.Features(x)))
}

// A Pooler is a last layer for the class token.
type Pooler struct {
	Dense      *nn.Linear
	Activation nn.Layer
}

// HiddenStates returns the embeddings and what each layer gives, (batch, 1+patches, Width). Norm has yet to be applied.
func (m *Model) HiddenStates(x *tensor.Tensor) []*tensor.Tensor {
	return m.Layers.States(m.embed(x), blocks.Pass{})
}

func (m *Model) embed(x *tensor.Tensor) *tensor.Tensor {
	return loading.Trainable(m.Embeddings.Forward(x), m)
}

// GetClassifier returns Classifier.
func (m *Model) GetClassifier() *nn.Linear { return m.Classifier }

// ResetClassifier gives the model a new Classifier, or none for 0 classes. It removes Pooler.
func (m *Model) ResetClassifier(classes int) {
	m.Config.Classes, m.Pooler, m.Classifier = classes, nil, loading.Classifier(m, m.Config.Width, classes)
}

// Load returns a pretrained model of transformers in Float32, frozen and in evaluation mode.
// It is named as for [hub.Open].
func Load(name string) (*Model, error) {
	r, err := hub.Open(name)
	if err != nil {
		return nil, err
	}
	return Read(r)
}

var configKeys = []keys.Table{keys.Transformers, keys.Encoder, {
	Idle: "head_dim encoder_stride pooler_output_size", // the weights tell the sizes, and the stride is of another head
}}

// configFile is config.json.
type configFile struct {
	Config
	PoolerActivation string `json:"pooler_act"`
}

// Read is [Load] for a model that is open already.
func Read(r *hub.Repo) (*Model, error) {
	_, config, err := keys.Config(r, "vit")
	if err != nil {
		return nil, err
	}
	c := configFile{Base(), "tanh"}
	if err := config.Decode(&c, configKeys...); err != nil {
		return nil, err
	}
	f, err := r.Weights(loading.Under("vit."))
	if err != nil {
		return nil, err
	}
	if c.Classes = loading.Outputs(f.Tensors, "classifier"); c.Classes > 0 { // which passes the pooler by
		maps.DeleteFunc(f.Tensors, func(name string, _ *tensor.Tensor) bool { return strings.HasPrefix(name, "vit.pooler.") })
	}
	return loading.BuildFloat32(r.String(), func() *Model {
		m := New(c.Config)
		if width := loading.Outputs(f.Tensors, "vit.pooler.dense"); width > 0 {
			m.Pooler = &Pooler{nn.NewLinear(c.Width, width), blocks.NewActivation(c.PoolerActivation)}
		}
		return m
	}, f.Tensors)
}
