// Package deberta is the text encoder of "DeBERTa: Decoding-enhanced BERT with Disentangled Attention",
// in its versions 2 and 3. Package text does its tasks.
package deberta

import (
	"cmp"
	"math"

	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/encoder"
	"github.com/tinyrepl/tinyrepl/models/internal/encoders"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Config is what config.json says of the encoder. The fields after Heads may be left at zero.
type Config struct {
	Vocabulary int `json:"vocab_size"`
	Context    int `json:"max_position_embeddings"`
	Width      int `json:"hidden_size"`
	Inner      int `json:"intermediate_size"`
	Layers     int `json:"num_hidden_layers"`
	Heads      int `json:"num_attention_heads"`

	EmbeddingWidth int     `json:"embedding_size"` // Width by default
	Segments       int     `json:"type_vocab_size"`
	Activation     string  `json:"hidden_act"`     // "gelu" by default
	Eps            float64 `json:"layer_norm_eps"` // 1e-7 by default
	Padding        *int    `json:"pad_token_id"`   // whose embedding is not trained

	Absolute          bool `json:"position_biased_input"`  // the embeddings have positions, as BERT's do
	Relative          bool `json:"relative_attention"`     // attention has them
	ContentToPosition bool `json:"-"`                      // a query is matched with its distance to a key
	PositionToContent bool `json:"-"`                      // and a key with that distance
	SharedProjections bool `json:"share_att_key"`          // distances go through the projections of the queries and keys
	NormDistances     bool `json:"-"`                      // their embeddings are normalised
	Farthest          int  `json:"max_relative_positions"` // of the distances that are told apart; Context by default
	Buckets           int  `json:"position_buckets"`       // for each direction; by default each distance has its own

	ConvKernel     int    `json:"conv_kernel_size"` // of a convolution beside the first layer; 0 is none
	ConvGroups     int    `json:"conv_groups"`      // 1 by default
	ConvActivation string `json:"conv_act"`         // "tanh" by default

	Dropout          float64 `json:"hidden_dropout_prob"`
	AttentionDropout float64 `json:"attention_probs_dropout_prob"`

	PoolerActivation string   `json:"pooler_hidden_act"` // "gelu" by default
	PoolerDropout    float64  `json:"pooler_dropout"`
	HeadDropout      *float64 `json:"cls_dropout"` // of the head for sequences; Dropout by default
	Legacy           bool     `json:"legacy"`      // the head for masks has BERT's names
}

// An Encoder has the parameter names of transformers' DebertaV2Model.
// The last projections of a layer's attention and MLP are its AttentionOut and MLPOut.
type Encoder struct {
	Config Config

	Embeddings   *encoder.Embeddings
	Layers       blocks.Stack  `state:"encoder.layer"`
	Distances    *nn.Embedding `state:"encoder.rel_embeddings"` // a row for each bucket; this and the next two may be nil
	DistanceNorm nn.Layer      `state:"encoder.LayerNorm"`
	Conv         *Conv         `state:"encoder.conv"`
}

// New returns an encoder with random weights. It panics if the config makes no sense.
func New(c Config) *Encoder {
	encoders.CheckSizes(c.Layers, c.Width, c.Heads)
	c.EmbeddingWidth, c.Farthest, c.Eps = cmp.Or(c.EmbeddingWidth, c.Width), cmp.Or(max(c.Farthest, 0), c.Context), cmp.Or(c.Eps, 1e-7)
	c.Activation, c.PoolerActivation = cmp.Or(c.Activation, "gelu"), cmp.Or(c.PoolerActivation, "gelu")
	e := &Encoder{Config: c, Embeddings: &encoder.Embeddings{
		Words: encoders.Table(c.Vocabulary, c.EmbeddingWidth, c.Padding), Norm: c.sizes().Norm(), Dropout: nn.NewDropout(c.Dropout),
	}}
	if c.Absolute {
		e.Embeddings.Positions = encoders.Table(c.Context, c.EmbeddingWidth, nil)
	}
	if c.Segments > 0 {
		e.Embeddings.Segments = encoders.Table(c.Segments, c.EmbeddingWidth, nil)
	}
	if c.EmbeddingWidth != c.Width {
		e.Embeddings.Projection = loading.Linear(c.EmbeddingWidth, c.Width, 0.02, false)
	}
	if c.Relative {
		e.Distances = encoders.Table(2*c.buckets().span(), c.Width, nil)
	}
	if c.NormDistances {
		e.DistanceNorm = c.sizes().Norm()
	}
	if c.ConvKernel > 0 {
		e.Conv = newConv(c)
	}
	for range c.Layers {
		e.Layers = append(e.Layers, c.sizes().Layer(newAttention(c)))
	}
	return e
}

func (c Config) sizes() encoders.Sizes {
	return encoders.Sizes{Width: c.Width, Inner: c.Inner, Activation: c.Activation, Eps: c.Eps, Dropout: c.Dropout}
}

// States returns those of the embeddings, and those after each layer.
func (e *Encoder) States(b encoder.Batch) []*tensor.Tensor {
	pass := b.Pass(math.MaxInt) // distances set no limit
	if e.Config.Absolute {
		pass = b.Pass(e.Config.Context)
	}
	x := loading.Trainable(e.Embeddings.Forward(b), e)
	if e.Distances != nil {
		rows := e.Config.buckets().within(b.Time())
		pass.Memory = loading.Entering(e.Distances.Forward(rows.To(x.Device())), x.DType())
		if e.DistanceNorm != nil {
			pass.Memory = e.DistanceNorm.Forward(pass.Memory)
		}
	}
	first := e.Layers[:1].Forward(x, pass)
	if e.Conv != nil {
		first = e.Conv.Forward(x, first, b)
	}
	return append([]*tensor.Tensor{x}, e.Layers[1:].States(first, pass)...)
}

// A Conv is a convolution over the embeddings, whose result joins that of the first layer.
type Conv struct {
	Conv, Dropout, Activation nn.Layer
	Norm                      nn.Layer `state:"LayerNorm"`
}

func newConv(c Config) *Conv {
	loading.Require(c.ConvKernel%2 == 1, "conv_kernel_size is %d, and must be odd", c.ConvKernel)
	return &Conv{
		Conv:    nn.NewConv1d(c.Width, c.Width, c.ConvKernel, nn.Padding(c.ConvKernel/2), nn.Groups(cmp.Or(c.ConvGroups, 1))),
		Dropout: nn.NewDropout(c.Dropout), Activation: blocks.NewActivation(cmp.Or(c.ConvActivation, "tanh")), Norm: c.sizes().Norm(),
	}
}

// Forward returns the states with the convolution of the embeddings added.
func (c *Conv) Forward(embeddings, states *tensor.Tensor, b encoder.Batch) *tensor.Tensor {
	rows := tensor.Where(b.Present().Unsqueeze(2), b.Packing.Pad(embeddings), 0)
	y := b.Packing.Unpad(c.Conv.Forward(rows.Transpose(1, 2)).Transpose(1, 2))
	return c.Norm.Forward(states.Add(c.Activation.Forward(c.Dropout.Forward(y))))
}

// NewHead returns the head for a task, with random weights.
func (e *Encoder) NewHead(task encoder.Task, outputs int) *encoder.Head {
	switch c := e.Config; {
	case task == encoder.Sequences:
		return &encoder.Head{
			Names: blocks.Names{"Dense": "pooler.dense", "Output": "classifier"}, Pool: encoder.First,
			InputDropout: nn.NewDropout(c.PoolerDropout), Dense: encoders.Linear(c.Width, c.Width), Activation: blocks.NewActivation(c.PoolerActivation),
			Dropout: nn.NewDropout(*cmp.Or(c.HeadDropout, &c.Dropout)), Output: encoders.Linear(c.Width, outputs),
		}
	case task == encoder.Masks && c.Legacy:
		return c.sizes().MaskHead(e.Embeddings.Words, encoders.Predictions)
	case task == encoder.Masks:
		const head = "lm_predictions.lm_head"
		return c.sizes().MaskHead(e.Embeddings.Words, blocks.Names{"Dense": head + ".dense", "Norm": head + ".LayerNorm", "Output": head})
	}
	return encoders.TokenHead(task, e.Config.Width, outputs, e.Config.Dropout)
}

// Info describes the encoder. Without absolute positions, it also takes sequences that are longer than its context.
func (e *Encoder) Info() encoder.Info {
	return encoder.Info{Name: "deberta", Width: e.Config.Width, Context: e.Config.Context, Device: e.Embeddings.Words.Weight.Device()}
}
