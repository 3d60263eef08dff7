// Package bert is the text encoder of "BERT: Pre-training of Deep Bidirectional Transformers for Language Understanding",
// and those that differ little from it: RoBERTa, XLM-R and CamemBERT. Package text does their tasks.
//
//	model, err := bert.Load("sentence-transformers/all-MiniLM-L6-v2")
//	vectors := model.Embed("A cat sat.", "A kitten rested.")
package bert

import (
	"cmp"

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

	Segments   int     `json:"type_vocab_size"` // 2 by default
	Activation string  `json:"hidden_act"`      // "gelu" by default
	Eps        float64 `json:"layer_norm_eps"`  // 1e-12 by default

	Dropout          float64 `json:"hidden_dropout_prob"` // of the embeddings and of each branch
	AttentionDropout float64 `json:"attention_probs_dropout_prob"`
	Padding          *int    `json:"pad_token_id"` // whose embedding is not trained

	HeadDropout *float64 `json:"classifier_dropout"` // Dropout by default
	RoBERTa     bool     `json:"-"`                  // positions begin after Padding, and the heads are RoBERTa's
}

// An Encoder has the parameter names of transformers' BertModel. Its pooler is a part of the head for sequences.
// The last projections of a layer's attention and MLP are its AttentionOut and MLPOut.
type Encoder struct {
	Config Config

	Embeddings *encoder.Embeddings
	Layers     blocks.Stack `state:"encoder.layer"`
}

// New returns an encoder with the paper's random weights. It panics if the config makes no sense.
func New(c Config) *Encoder {
	encoders.CheckSizes(c.Layers, c.Width, c.Heads)
	c.Segments, c.Activation, c.Eps = cmp.Or(c.Segments, 2), cmp.Or(c.Activation, "gelu"), cmp.Or(c.Eps, 1e-12)
	var skipped *int
	if c.RoBERTa {
		loading.Require(c.Padding != nil && *c.Padding >= 0, "RoBERTa needs a pad_token_id, after which its positions begin")
		skipped = c.Padding
	}
	e := &Encoder{Config: c, Embeddings: &encoder.Embeddings{
		Words: encoders.Table(c.Vocabulary, c.Width, c.Padding), Positions: encoders.Table(c.Context, c.Width, skipped),
		Segments: encoders.Table(c.Segments, c.Width, nil), Norm: c.sizes().Norm(), Dropout: nn.NewDropout(c.Dropout), Skipped: skipped,
	}}
	projection := func() nn.Layer { return encoders.Linear(c.Width, c.Width) }
	for range c.Layers {
		attention := &blocks.Attention{Heads: c.Heads, Query: projection(), Key: projection(), Value: projection(), Dropout: c.AttentionDropout}
		e.Layers = append(e.Layers, c.sizes().Layer(attention))
	}
	return e
}

func (c Config) sizes() encoders.Sizes {
	return encoders.Sizes{Width: c.Width, Inner: c.Inner, Activation: c.Activation, Eps: c.Eps, Dropout: c.Dropout}
}

// Forward maps token ids (batch, time) to their states, (batch, time, width).
func (e *Encoder) Forward(ids *tensor.Tensor) *tensor.Tensor { return e.Encode(ids, nil, nil) }

// Encode is Forward with two more tensors of the shape of ids, each of which may be nil: mask is
// false or 0 at padding, and segments says which sentence of a pair a token is in.
func (e *Encoder) Encode(ids, mask, segments *tensor.Tensor) *tensor.Tensor {
	return encoder.Last(e, encoder.Batch{IDs: ids, Mask: mask, Segments: segments})
}

// States returns those of the embeddings, and those after each layer.
func (e *Encoder) States(b encoder.Batch) []*tensor.Tensor {
	pass := b.Pass(e.Info().Context)
	return e.Layers.States(loading.Trainable(e.Embeddings.Forward(b), e), pass)
}

// NewHead returns the head for a task, with random weights.
func (e *Encoder) NewHead(task encoder.Task, outputs int) *encoder.Head {
	s := e.Config.sizes()
	s.Dropout = *cmp.Or(e.Config.HeadDropout, &s.Dropout)
	switch {
	case e.Config.RoBERTa:
		return s.RobertaHead(task, outputs, e.Embeddings.Words)
	case task == encoder.Sequences:
		return &encoder.Head{
			Names: blocks.Names{"Dense": "bert.pooler.dense", "Output": "classifier"}, Pool: encoder.First,
			Dense: encoders.Linear(s.Width, s.Width), Activation: nn.Tanh(), Dropout: nn.NewDropout(s.Dropout), Output: encoders.Linear(s.Width, outputs),
		}
	case task == encoder.Masks:
		return s.MaskHead(e.Embeddings.Words, encoders.Predictions)
	}
	return encoders.TokenHead(task, s.Width, outputs, s.Dropout)
}

// Info describes the encoder.
func (e *Encoder) Info() encoder.Info {
	info := encoder.Info{Name: "bert", Width: e.Config.Width, Context: e.Config.Context, Device: e.Embeddings.Words.Weight.Device()}
	if e.Config.RoBERTa {
		info.Name, info.Context = "roberta", info.Context-*e.Config.Padding-1
	}
	return info
}
