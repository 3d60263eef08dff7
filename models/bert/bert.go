// Package bert is the text encoder of "BERT: Pre-training of Deep Bidirectional Transformers for
// Language Understanding", and the sentence embeddings of Sentence-BERT.
//
//	model, err := bert.Load("sentence-transformers/all-MiniLM-L6-v2")
//	vectors := model.Embed("A cat sat.", "A kitten rested.")
package bert

import (
	"cmp"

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
}

// An Encoder has the parameter names of transformers' BertModel, without its pooler.
type Encoder struct {
	Config Config

	embeddings nn.Hooks
	words      *nn.Embedding `state:"embeddings.word_embeddings"`
	positions  *nn.Embedding `state:"embeddings.position_embeddings"`
	segments   *nn.Embedding `state:"embeddings.token_type_embeddings"`
	norm       *nn.LayerNorm `state:"embeddings.LayerNorm"`
	layers     []*layer      `state:"encoder.layer"`
	act        nn.Func
	drop       *nn.Dropout
	thin       loading.AttentionDropout
}

type layer struct {
	Self     struct{ Query, Key, Value *nn.Linear } `state:"attention.self"`
	Attended residual                               `state:"attention.output"`
	Up       *nn.Linear                             `state:"intermediate.dense"`
	Output   residual

	hooks, attention, intermediate nn.Hooks
	selfAttention                  nn.Hooks `state:"attention.self"`
}

// A residual ends a branch: it adds it to the trunk, and normalises the sum.
type residual struct {
	Dense *nn.Linear
	Norm  *nn.LayerNorm `state:"LayerNorm"`
	drop  *nn.Dropout
	hooks nn.Hooks
}

// New returns an encoder with the paper's random weights. It panics if the config makes no sense.
func New(c Config) *Encoder {
	loading.Require(c.Layers > 0 && c.Heads > 0 && c.Width%c.Heads == 0, "cannot make %d layers of width %d with %d heads", c.Layers, c.Width, c.Heads)
	c.Segments, c.Activation, c.Eps = cmp.Or(c.Segments, 2), cmp.Or(c.Activation, "gelu"), cmp.Or(c.Eps, 1e-12)
	table := func(rows int) *nn.Embedding { return &nn.Embedding{Weight: loading.Normal(0.02, rows, c.Width)} }
	linear := func(in, out int) *nn.Linear { return loading.Linear(in, out, 0.02, true) }
	norm := func() *nn.LayerNorm { return nn.NewLayerNorm(c.Width, nn.Eps(c.Eps)) }

	e := &Encoder{
		Config: c, words: loading.Embedding(table(c.Vocabulary).Weight, c.Padding), positions: table(c.Context), segments: table(c.Segments), norm: norm(),
		act: loading.Activation(c.Activation), drop: nn.NewDropout(c.Dropout), thin: loading.AttentionDropout{Rate: c.AttentionDropout},
	}
	end := func(in int) residual { return residual{Dense: linear(in, c.Width), Norm: norm(), drop: e.drop} }
	for range c.Layers {
		l := &layer{Up: linear(c.Width, c.Inner)}
		l.Self.Query, l.Self.Key, l.Self.Value = linear(c.Width, c.Width), linear(c.Width, c.Width), linear(c.Width, c.Width)
		l.Attended, l.Output = end(c.Width), end(c.Inner)
		e.layers = append(e.layers, l)
	}
	return e
}

// Forward maps token ids (batch, time) to their states, (batch, time, width).
func (e *Encoder) Forward(ids *tensor.Tensor) *tensor.Tensor { return e.Encode(ids, nil, nil) }

// Encode is Forward with two more tensors of the shape of ids, each of which may be nil: mask is
// false or 0 at padding, and segments says which sentence of a pair a token is in.
func (e *Encoder) Encode(ids, mask, segments *tensor.Tensor) *tensor.Tensor {
	loading.CheckIDs(ids, e.Config.Context)
	if segments == nil {
		segments = tensor.ZerosLike(ids)
	}
	same := func(x *tensor.Tensor) *tensor.Tensor { return x }
	return e.encode(ids, segments, tensor.Arange(ids.Dim(1)).To(ids.Device()), mask, same, same)
}

// encode takes tokens in any arrangement. For attention, pad puts their states in rows of (batch, time, width), and unpad takes them back.
func (e *Encoder) encode(ids, segments, positions, mask *tensor.Tensor, pad, unpad nn.Func) *tensor.Tensor {
	if mask != nil {
		mask = mask.Cast(tensor.Bool).Unsqueeze(1).Unsqueeze(1) // (batch, 1, 1, keys)
	}
	x := e.embeddings.Call(ids, func(ids *tensor.Tensor) *tensor.Tensor {
		x := e.words.Forward(ids).Cast(tensor.Float32).Add(e.segments.Forward(segments))
		return e.drop.Forward(e.norm.Forward(x.Add(e.positions.Forward(positions))))
	})
	for _, l := range e.layers {
		attend := func(x *tensor.Tensor) *tensor.Tensor {
			heads := func(p *nn.Linear) *tensor.Tensor {
				return pad(p.Forward(x)).Unflatten(2, e.Config.Heads, -1).Transpose(1, 2)
			}
			y := tensor.Attention(heads(l.Self.Query), heads(l.Self.Key), heads(l.Self.Value), tensor.Mask(mask), e.thin.Option()) // (batch, heads, time, dim)
			return unpad(y.Transpose(1, 2).Flatten(2))
		}
		x = l.hooks.Call(x, func(x *tensor.Tensor) *tensor.Tensor { return l.forward(x, attend, e.act) })
	}
	return x
}

func (l *layer) forward(x *tensor.Tensor, attend, act nn.Func) *tensor.Tensor {
	x = l.attention.Call(x, func(x *tensor.Tensor) *tensor.Tensor { return l.Attended.join(x, l.selfAttention.Call(x, attend)) })
	return l.Output.join(x, l.intermediate.Call(x, func(x *tensor.Tensor) *tensor.Tensor { return act(l.Up.Forward(x)) }))
}

func (r *residual) join(trunk, branch *tensor.Tensor) *tensor.Tensor {
	return r.hooks.Call(branch, func(x *tensor.Tensor) *tensor.Tensor {
		return r.Norm.Forward(trunk.Add(r.drop.Forward(r.Dense.Forward(x))))
	})
}
