// Package dinov2 is DINOv2 of Oquab et al. (2023), also with the registers of Darcet et al. (2023), with transformers' parameter names.
// It is a Vision Transformer that takes images of any size. Package vision adds the preprocessing that goes with pretrained weights.
package dinov2

import (
	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Config is what config.json says of the model. Start from [Base].
type Config struct {
	Channels  int     `json:"num_channels"`
	ImageSize int     `json:"image_size"` // at which the positions need no resizing
	PatchSize int     `json:"patch_size"`
	Classes   int     `json:"num_labels"` // 0 for no classifier
	Width     int     `json:"hidden_size"`
	MLPRatio  float64 `json:"mlp_ratio"`
	Layers    int     `json:"num_hidden_layers"`
	Heads     int     `json:"num_attention_heads"`

	WithRegisters bool `json:"-"` // it is transformers' dinov2_with_registers
	Registers     int  `json:"num_register_tokens"`

	QKVBias          bool    `json:"qkv_bias"`
	SwiGLU           bool    `json:"use_swiglu_ffn"`
	MaskToken        bool    `json:"use_mask_token"`
	Activation       string  `json:"hidden_act"`
	Eps              float64 `json:"layer_norm_eps"`
	LayerScale       float64 `json:"layerscale_value"`
	Dropout          float64 `json:"hidden_dropout_prob"` // of the embeddings
	AttentionDropout float64 `json:"attention_probs_dropout_prob"`
	DropPath         float64 `json:"drop_path_rate"`
}

// Base returns ViT-B/14.
func Base() Config {
	return Config{
		Channels: 3, ImageSize: 224, PatchSize: 14, Width: 768, MLPRatio: 4, Layers: 12, Heads: 12,
		QKVBias: true, MaskToken: true, Activation: "gelu", Eps: 1e-6, LayerScale: 1,
	}
}

// A Model embeds images, and classifies them if it has a Classifier.
type Model struct {
	Names  blocks.Names
	Config Config

	Embeddings *blocks.Patches
	MaskToken  *tensor.Tensor // which stood for hidden patches in pretraining; nothing here uses it
	Layers     blocks.Stack
	Norm       *nn.LayerNorm
	Classifier *nn.Linear
}

const deviation = 0.02 // of new weights

// New returns a model with random weights. It panics if the config makes no sense.
func New(c Config) *Model {
	loading.Require(c.Heads > 0 && c.Width%c.Heads == 0, "%d heads do not divide a width of %d", c.Heads, c.Width)
	loading.Require(c.PatchSize > 0 && c.PatchSize <= c.ImageSize, "patches of %d pixels do not fit images of %d", c.PatchSize, c.ImageSize)
	side, in := c.ImageSize/c.PatchSize, c.prefix()
	m := &Model{
		Names:  blocks.Names{"Embeddings": in + "embeddings", "MaskToken": in + "embeddings.mask_token", "Layers": in + "encoder.layer", "Norm": in + "layernorm"},
		Config: c,
		Embeddings: &blocks.Patches{
			Names:      blocks.Names{"Projection": "patch_embeddings.projection", "Class": "cls_token", "Registers": "register_tokens", "Positions": "position_embeddings"},
			Projection: nn.NewConv2d(c.Channels, c.Width, c.PatchSize, nn.Stride(c.PatchSize)),
			Class:      loading.Normal(deviation, 1, 1, c.Width),
			Positions:  loading.Normal(deviation, 1, 1+side*side, c.Width),
			Dropout:    nn.NewDropout(c.Dropout),
			Antialias:  c.WithRegisters,
		},
		Norm: nn.NewLayerNorm(c.Width, nn.Eps(c.Eps)),
	}
	if c.WithRegisters {
		m.Embeddings.Registers = loading.Filled(0, 1, c.Registers, c.Width)
	}
	if c.MaskToken {
		m.MaskToken = loading.Filled(0, 1, c.Width)
	}
	for range c.Layers {
		m.Layers = append(m.Layers, NewLayer(c))
	}
	m.ResetClassifier(c.Classes)
	return m
}

func (c Config) prefix() string {
	if c.WithRegisters {
		return "dinov2_with_registers."
	}
	return "dinov2."
}

// NewLayer returns one layer of the encoder.
func NewLayer(c Config) *blocks.Layer {
	linear := func(in, out int, bias bool) nn.Layer { return loading.Linear(in, out, deviation, bias) }
	scale := func() nn.Layer {
		return &blocks.LayerScale{Names: blocks.Names{"Weight": "lambda1"}, Weight: loading.Filled(c.LayerScale, c.Width)}
	}
	inner := int(float64(c.Width) * c.MLPRatio)
	mlp := &blocks.MLP{Names: blocks.Names{"Up": "fc1", "GateUp": "weights_in", "Down": "fc2"}}
	if c.SwiGLU {
		inner = (inner*2/3 + 7) / 8 * 8
		mlp.GateUp, mlp.Activation, mlp.Names["Down"] = linear(c.Width, 2*inner, true), blocks.NewActivation("silu"), "weights_out"
	} else {
		mlp.Up, mlp.Activation = linear(c.Width, inner, true), blocks.NewActivation(c.Activation)
	}
	mlp.Down = linear(inner, c.Width, true)
	return &blocks.Layer{
		Names:         blocks.Names{"AttentionNorm": "norm1", "AttentionOut": "layer_scale1", "MLPNorm": "norm2", "MLPOut": "layer_scale2", "Dropout": "drop_path"},
		AttentionNorm: nn.NewLayerNorm(c.Width, nn.Eps(c.Eps)),
		Attention: &blocks.Attention{
			Names: blocks.Names{"Query": "attention.query", "Key": "attention.key", "Value": "attention.value", "Output": "output.dense"},
			Query: linear(c.Width, c.Width, c.QKVBias), Key: linear(c.Width, c.Width, c.QKVBias), Value: linear(c.Width, c.Width, c.QKVBias),
			Output: linear(c.Width, c.Width, true), Heads: c.Heads, Dropout: c.AttentionDropout,
		},
		AttentionOut: scale(),
		MLPNorm:      nn.NewLayerNorm(c.Width, nn.Eps(c.Eps)),
		MLP:          mlp,
		MLPOut:       scale(),
		Dropout:      &blocks.DropPath{Rate: c.DropPath},
	}
}

// Encode maps normalised images, (batch, channels, height, width) of any size, to the last states of the class token,
// the registers and the patches: (batch, tokens, Width).
func (m *Model) Encode(x *tensor.Tensor) *tensor.Tensor {
	return m.Norm.Forward(m.Layers.Forward(m.embed(x), blocks.Pass{}))
}

// EmbedImages returns the last state of the class token: (batch, Width).
func (m *Model) EmbedImages(x *tensor.Tensor) *tensor.Tensor {
	return m.Encode(x).Narrow(1, 0, 1).Squeeze(1)
}

// Forward maps normalised images to logits, (batch, classes). Without a classifier it gives the features.
func (m *Model) Forward(x *tensor.Tensor) *tensor.Tensor {
	return loading.Classify(m.Classifier, m.Features(x))
}

// Features returns what Classifier is given, the class token beside the mean of the patches: (batch, 2·Width).
func (m *Model) Features(x *tensor.Tensor) *tensor.Tensor {
	x, first := m.Encode(x), 1
	if m.Embeddings.Registers != nil {
		first += m.Embeddings.Registers.Dim(1)
	}
	return tensor.Cat(1, x.Narrow(1, 0, 1).Squeeze(1), x.Narrow(1, first, x.Dim(1)-first).Mean(1))
}

// HiddenStates returns the embeddings and what each layer gives, (batch, tokens, Width). Norm has yet to be applied.
func (m *Model) HiddenStates(x *tensor.Tensor) []*tensor.Tensor {
	return m.Layers.States(m.embed(x), blocks.Pass{})
}

func (m *Model) embed(x *tensor.Tensor) *tensor.Tensor {
	return loading.Trainable(m.Embeddings.Forward(x), m)
}

// GetClassifier returns Classifier.
func (m *Model) GetClassifier() *nn.Linear { return m.Classifier }

// ResetClassifier gives the model a new Classifier, or none for 0 classes.
func (m *Model) ResetClassifier(classes int) {
	m.Config.Classes, m.Classifier = classes, loading.Classifier(m, 2*m.Config.Width, classes)
}

// Load returns a pretrained model of transformers in Float32, frozen and in evaluation mode. It is named as for [hub.Open].
func Load(name string) (*Model, error) {
	r, err := hub.Open(name)
	if err != nil {
		return nil, err
	}
	return Read(r)
}

var configKeys = []keys.Table{keys.Transformers, keys.Encoder, {
	// The weights must fit the first, and the others are of a backbone.
	Idle: "head_dim out_features out_indices _out_features _out_indices stage_names apply_layernorm reshape_hidden_states",
}}

// Read is [Load] for a model that is open already.
func Read(r *hub.Repo) (*Model, error) {
	architecture, config, err := keys.Config(r, "dinov2", "dinov2_with_registers")
	if err != nil {
		return nil, err
	}
	c := Base()
	if c.WithRegisters = architecture != "dinov2"; c.WithRegisters {
		c.PatchSize, c.Registers = 16, 4
	}
	if err := config.Decode(&c, configKeys...); err != nil {
		return nil, err
	}
	f, err := r.Weights(loading.Under(c.prefix()))
	if err != nil {
		return nil, err
	}
	c.Classes = loading.Outputs(f.Tensors, "classifier")
	return loading.BuildFloat32(r.String(), func() *Model { return New(c) }, f.Tensors)
}
