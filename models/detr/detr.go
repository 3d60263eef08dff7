// Package detr is the detection transformer of Carion et al. (2020), with transformers' parameter names, and torchvision's in its ResNet.
// Package vision adds the preprocessing and the labels that go with pretrained weights, and turns predictions into boxes.
package detr

import (
	"math"

	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/models/resnet"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Config is what config.json says of the model. Start from [Base].
type Config struct {
	Backbone resnet.Config `json:"-"`
	Classes  int           `json:"num_labels"` // besides "no object"
	Queries  int           `json:"num_queries"`
	Width    int           `json:"d_model"`

	EncoderLayers int `json:"encoder_layers"`
	EncoderInner  int `json:"encoder_ffn_dim"`
	EncoderHeads  int `json:"encoder_attention_heads"`
	DecoderLayers int `json:"decoder_layers"`
	DecoderInner  int `json:"decoder_ffn_dim"`
	DecoderHeads  int `json:"decoder_attention_heads"`

	Activation        string  `json:"activation_function"`
	Dropout           float64 `json:"dropout"`
	AttentionDropout  float64 `json:"attention_dropout"`
	ActivationDropout float64 `json:"activation_dropout"`
	NormEachLayer     bool    `json:"auxiliary_loss"` // with which transformers applies the decoder's norm after each layer too
}

// Base returns DETR on a ResNet-50, for COCO.
func Base() Config {
	return Config{
		Backbone: resnet.Standard(50), Classes: 91, Queries: 100, Width: 256, Activation: "relu", Dropout: 0.1,
		EncoderLayers: 6, EncoderInner: 2048, EncoderHeads: 8, DecoderLayers: 6, DecoderInner: 2048, DecoderHeads: 8,
	}
}

// A Model finds objects in images.
type Model struct {
	Config   Config
	Backbone *resnet.Model `state:"model.backbone.conv_encoder.model"` // whose norms are frozen
	*Transformer

	renamed bool // the backbone came with the names of transformers' ResNet
}

// A Transformer is all that comes after the backbone.
type Transformer struct {
	Projection *nn.Conv2d    `state:"model.input_projection"`
	Dropout    *nn.Dropout   `state:"model.encoder.dropout"`
	Encoder    blocks.Stack  `state:"model.encoder.layers"`
	Queries    *nn.Embedding `state:"model.query_position_embeddings"`
	Decoder    blocks.Stack  `state:"model.decoder.layers"`
	Norm       *nn.LayerNorm `state:"model.decoder.layernorm"`
	Classifier *nn.Linear    `state:"class_labels_classifier"` // its last class is "no object"
	Boxes      []*nn.Linear  `state:"bbox_predictor.layers"`

	normEachLayer bool
}

const deviation = 0.02 // of new weights

// New returns a model with random weights. It panics if the config makes no sense.
func New(c Config) *Model {
	loading.Require(c.Width > 0 && c.Width%4 == 0, "the width %d is no multiple of 4, as sines and cosines of two axes need", c.Width)
	c.Backbone.Classes, c.Backbone.FrozenNorm = 0, true
	m := &Model{Config: c, Backbone: resnet.New(c.Backbone)}
	m.Transformer = &Transformer{
		Projection:    nn.NewConv2d(c.Backbone.Widths[3], c.Width, 1),
		Dropout:       nn.NewDropout(c.Dropout),
		Queries:       loading.Embedding(loading.Normal(deviation, c.Queries, c.Width), nil),
		Norm:          nn.NewLayerNorm(c.Width),
		Classifier:    linear(c.Width, c.Classes+1),
		Boxes:         []*nn.Linear{linear(c.Width, c.Width), linear(c.Width, c.Width), linear(c.Width, 4)},
		normEachLayer: c.NormEachLayer,
	}
	for range c.EncoderLayers {
		m.Encoder = append(m.Encoder, c.layer(c.EncoderHeads, c.EncoderInner))
	}
	for range c.DecoderLayers {
		l := c.layer(c.DecoderHeads, c.DecoderInner)
		l.Cross, l.CrossPostNorm = c.attention(c.DecoderHeads), nn.NewLayerNorm(c.Width)
		m.Decoder = append(m.Decoder, l)
	}
	return m
}

func (c Config) layer(heads, inner int) *blocks.Layer {
	return &blocks.Layer{
		Names: blocks.Names{
			"Attention": "self_attn", "AttentionPostNorm": "self_attn_layer_norm", "Cross": "encoder_attn", "CrossPostNorm": "encoder_attn_layer_norm",
			"MLP": "", "MLPPostNorm": "final_layer_norm",
		},
		Attention: c.attention(heads), AttentionPostNorm: nn.NewLayerNorm(c.Width),
		MLP: &blocks.MLP{
			Names: blocks.Names{"Hooks": "mlp", "Up": "fc1", "Activation": "activation_fn", "Dropout": "activation_dropout", "Down": "fc2"},
			Up:    linear(c.Width, inner), Activation: blocks.NewActivation(c.Activation), Dropout: nn.NewDropout(c.ActivationDropout), Down: linear(inner, c.Width),
		},
		MLPPostNorm: nn.NewLayerNorm(c.Width), Dropout: nn.NewDropout(c.Dropout),
	}
}

func (c Config) attention(heads int) *blocks.Attention {
	loading.Require(heads > 0 && c.Width%heads == 0, "%d heads do not divide a width of %d", heads, c.Width)
	return &blocks.Attention{
		Names: blocks.Names{"Query": "q_proj", "Key": "k_proj", "Value": "v_proj", "Output": "out_proj"},
		Query: linear(c.Width, c.Width), Key: linear(c.Width, c.Width), Value: linear(c.Width, c.Width), Output: linear(c.Width, c.Width),
		Heads: heads, Dropout: c.AttentionDropout,
	}
}

func linear(in, out int) *nn.Linear { return loading.Linear(in, out, deviation, true) }

// Predict maps normalised images, (batch, channels, height, width) of any size, to the logits of each query, (batch, Queries, Classes+1),
// and its box, (batch, Queries, 4): the centre's x and y, the width and the height, as shares of the image's.
// The mask, (batch, height, width), is false at padding below and to the right of an image, or nil.
func (m *Model) Predict(x, mask *tensor.Tensor) (logits, boxes *tensor.Tensor) {
	return m.Heads(m.Decode(m.Backbone.HiddenStates(x)[4], mask))
}

// Decode maps the backbone's last maps to the last states of the queries, (batch, Queries, Width). The mask is as for [Model.Predict].
func (t *Transformer) Decode(maps, mask *tensor.Tensor) *tensor.Tensor {
	x := t.Projection.Forward(loading.Trainable(maps, t)).Flatten(2).Transpose(1, 2) // (batch, places, width)
	image, seen := blocks.Pass{}, tensor.Ones(1, maps.Dim(2), maps.Dim(3)).To(x.Device())
	if mask != nil {
		seen = mask.Cast(tensor.Float32).Interpolate(maps.Shape()[2:], "nearest")
		image.Mask = seen.Flatten(1)
	}
	image.Placement = sines(seen, x.Dim(2)).Cast(x.DType())
	memory := t.Encoder.Forward(t.Dropout.Forward(x), image)

	queries := loading.Trainable(t.Queries.Forward(tensor.Arange(t.Queries.Weight.Dim(0)).To(x.Device())), t)
	objects := blocks.Pass{Placement: queries, Memory: memory, MemoryMask: image.Mask, MemoryPlacement: image.Placement}
	y := tensor.ZerosLike(queries).Unsqueeze(0).Expand(x.Dim(0), queries.Dim(0), queries.Dim(1))
	for _, l := range t.Decoder {
		if y = l.Forward(y, objects); t.normEachLayer {
			y = t.Norm.Forward(y)
		}
	}
	return t.Norm.Forward(y)
}

// Heads maps what Decode gives to logits and boxes.
func (t *Transformer) Heads(states *tensor.Tensor) (logits, boxes *tensor.Tensor) {
	states = loading.Trainable(states, t.Classifier, t.Boxes)
	boxes = states
	for i, l := range t.Boxes {
		if i > 0 {
			boxes = boxes.ReLU()
		}
		boxes = l.Forward(boxes)
	}
	return loading.Widened(t.Classifier.Forward(states)), loading.Widened(boxes).Sigmoid()
}

// sines says where each place is in its image, which is 1 in seen, (batch, rows, columns). It returns (batch, places, width):
// sines and cosines in turn, half of them of the row and half of the column, each of which runs up to 2π.
func sines(seen *tensor.Tensor, width int) *tensor.Tensor {
	periods := tensor.Arange(width / 4).To(seen.Device()).Mul(4 / float64(width)).RPow(10000)
	along := func(axis int) *tensor.Tensor {
		angles := seen.CumSum(axis).Div(seen.SumKeep(axis).Add(1e-6)).Mul(2 * math.Pi).Unsqueeze(3).Div(periods)
		return tensor.Stack(4, angles.Sin(), angles.Cos()).Flatten(3)
	}
	return tensor.Cat(3, along(1), along(2)).Flatten(1, 2)
}
