// Package mpnet is the text encoder of "MPNet: Masked and Permuted Pre-training for Language Understanding":
// RoBERTa, with a bias on attention by distance. Package text does its tasks.
package mpnet

import (
	"cmp"
	"math/bits"

	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/encoder"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/encoders"
	"github.com/tinyrepl/tinyrepl/models/internal/keys"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Config is what config.json says of the encoder. The fields after Heads may be left at zero.
type Config struct {
	Vocabulary int `json:"vocab_size"`
	Context    int `json:"max_position_embeddings"` // two more than the longest sequence
	Width      int `json:"hidden_size"`
	Inner      int `json:"intermediate_size"`
	Layers     int `json:"num_hidden_layers"`
	Heads      int `json:"num_attention_heads"`

	Activation       string  `json:"hidden_act"`          // "gelu" by default
	Eps              float64 `json:"layer_norm_eps"`      // 1e-12 by default
	Dropout          float64 `json:"hidden_dropout_prob"` // of the embeddings, each branch and the heads
	AttentionDropout float64 `json:"attention_probs_dropout_prob"`
}

// An Encoder has the parameter names of transformers' MPNetModel, without its pooler.
// The last projection of a layer's MLP is its MLPOut.
type Encoder struct {
	Config Config

	Embeddings *encoder.Embeddings
	Layers     blocks.Stack  `state:"encoder.layer"`
	Bias       *nn.Embedding `state:"encoder.relative_attention_bias"` // (buckets, heads), for all layers
}

const (
	padding  = 1 // whatever the config says
	buckets  = 32
	farthest = 128 // distances beyond it share its bucket
)

var (
	layerNames = blocks.Names{
		"AttentionStep": "attention", "Attention": "attention.attn", "AttentionPostNorm": "attention.LayerNorm",
		"MLP": "intermediate", "MLPJoin": "output", "MLPOut": "output.dense", "MLPPostNorm": "output.LayerNorm",
	}
	attentionNames = blocks.Names{"Query": "q", "Key": "k", "Value": "v", "Output": "o"}
)

// New returns an encoder with random weights. It panics if the config makes no sense.
func New(c Config) *Encoder {
	encoders.CheckSizes(c.Layers, c.Width, c.Heads)
	c.Activation, c.Eps = cmp.Or(c.Activation, "gelu"), cmp.Or(c.Eps, 1e-12)
	e := &Encoder{Config: c, Bias: encoders.Table(buckets, c.Heads, nil), Embeddings: &encoder.Embeddings{
		Words: encoders.Table(c.Vocabulary, c.Width, new(padding)), Positions: encoders.Table(c.Context, c.Width, new(padding)),
		Norm: c.sizes().Norm(), Dropout: nn.NewDropout(c.Dropout), Skipped: new(padding),
	}}
	projection := func() nn.Layer { return encoders.Linear(c.Width, c.Width) }
	for range c.Layers {
		attention := &blocks.Attention{
			Names: attentionNames, Heads: c.Heads, Query: projection(), Key: projection(), Value: projection(), Dropout: c.AttentionDropout,
		}
		l := c.sizes().Layer(attention)
		l.Names, attention.Output, l.AttentionOut = layerNames, l.AttentionOut, nil
		e.Layers = append(e.Layers, l)
	}
	return e
}

func (c Config) sizes() encoders.Sizes {
	return encoders.Sizes{Width: c.Width, Inner: c.Inner, Activation: c.Activation, Eps: c.Eps, Dropout: c.Dropout}
}

// bucket returns that of a key which comes so far after its query. Each direction has half of the buckets:
// eight for the nearest keys, and then one for each factor of √2.
func bucket(distance int) (b int) {
	if b = max(distance, -distance); b >= 8 {
		b = min(8+bits.Len(uint(b*b/64))-1, buckets/2-1)
	}
	if distance > 0 {
		b += buckets / 2
	}
	return b
}

// bias returns what is added to the scores, (1, heads, queries, keys).
func (e *Encoder) bias(time int, device string) *tensor.Tensor {
	var table []int
	for distance := -farthest; distance <= farthest; distance++ {
		table = append(table, bucket(distance))
	}
	places := tensor.Arange(time).To(device)
	distances := places.Sub(places.Unsqueeze(1)).Clamp(-farthest, farthest).Add(farthest)
	return e.Bias.Forward(tensor.New(table).To(device)).Cast(tensor.Float32).Embedding(distances).Permute(2, 0, 1).Unsqueeze(0)
}

// States returns those of the embeddings, and those after each layer.
func (e *Encoder) States(b encoder.Batch) []*tensor.Tensor {
	pass := b.Pass(e.Info().Context)
	pass.Bias = e.bias(b.Time(), b.IDs.Device())
	return e.Layers.States(loading.Trainable(e.Embeddings.Forward(b), e), pass)
}

// NewHead returns the head for a task, with random weights.
func (e *Encoder) NewHead(task encoder.Task, outputs int) *encoder.Head {
	return e.Config.sizes().RobertaHead(task, outputs, e.Embeddings.Words)
}

// Info describes the encoder.
func (e *Encoder) Info() encoder.Info {
	return encoder.Info{Name: "mpnet", Width: e.Config.Width, Context: e.Config.Context - padding - 1, Device: e.Embeddings.Words.Weight.Device()}
}

// ReadConfig returns what a model's config.json says.
func ReadConfig(r *hub.Repo) (Config, error) {
	c := Config{Vocabulary: 30527, Context: 512, Width: 768, Inner: 3072, Layers: 12, Heads: 12, Dropout: 0.1, AttentionDropout: 0.1}
	_, file, err := keys.Config(r, "mpnet")
	err = cmp.Or(err, file.Decode(&c, configKeys...))
	return c, err
}

var configKeys = append([]keys.Table{{
	Idle: "pad_token_id embedding_size", // the last turns a check off
	Only: map[string]string{"relative_attention_num_buckets": "32"},
}}, encoders.Keys...)
