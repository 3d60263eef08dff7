// Package modernbert is the text encoder of "Smarter, Better, Faster, Longer": BERT with rotary positions, gated MLPs,
// norms before the branches, and attention that is local in most layers. Package text does its tasks.
package modernbert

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

	Local       []bool  `json:"-"`                 // for each layer, whether its attention is
	Window      int     `json:"local_attention"`   // a local query sees half as many positions on either side
	GlobalTheta float64 `json:"global_rope_theta"` // 160,000 by default
	LocalTheta  float64 `json:"-"`                 // 10,000 by default

	Activation    string  `json:"hidden_activation"` // "gelu" by default
	Eps           float64 `json:"norm_eps"`          // 1e-5 by default
	NormBias      bool    `json:"norm_bias"`
	AttentionBias bool    `json:"attention_bias"`
	MLPBias       bool    `json:"mlp_bias"`
	Padding       *int    `json:"pad_token_id"` // whose embedding is not trained

	EmbeddingDropout float64 `json:"embedding_dropout"`
	AttentionDropout float64 `json:"attention_dropout"` // of its weights, and of its result
	MLPDropout       float64 `json:"mlp_dropout"`

	Pooling        string  `json:"classifier_pooling"`    // of the head for sequences: "mean", or by default "cls"
	HeadActivation string  `json:"classifier_activation"` // "gelu" by default
	HeadBias       bool    `json:"classifier_bias"`       // of a head's first layer
	DecoderBias    bool    `json:"decoder_bias"`          // of the last layer of that for masks
	HeadDropout    float64 `json:"classifier_dropout"`
}

// An Encoder has the parameter names of transformers' ModernBertModel.
type Encoder struct {
	Config Config

	Embeddings *encoder.Embeddings
	Layers     blocks.Stack
	Norm       nn.Layer `state:"final_norm"`
}

var (
	embeddingNames = blocks.Names{"Words": "tok_embeddings", "Norm": "norm", "Dropout": "drop"}
	layerNames     = blocks.Names{"AttentionNorm": "attn_norm", "Attention": "attn", "AttentionOut": "attn.out_drop"}
	attentionNames = blocks.Names{"QKV": "Wqkv", "Output": "Wo"}
	mlpNames       = blocks.Names{"GateUp": "Wi", "Activation": "act", "Dropout": "drop", "Down": "Wo"}
)

// New returns an encoder with random weights. It panics if the config makes no sense.
func New(c Config) *Encoder {
	encoders.CheckSizes(c.Layers, c.Width, c.Heads)
	loading.Require(c.Window >= 0, "local_attention is %d, and cannot be negative", c.Window)
	c.Activation, c.HeadActivation, c.Eps = cmp.Or(c.Activation, "gelu"), cmp.Or(c.HeadActivation, "gelu"), cmp.Or(c.Eps, 1e-5)
	global, local := nn.NewRotary(c.Width/c.Heads, cmp.Or(c.GlobalTheta, 160000)), nn.NewRotary(c.Width/c.Heads, cmp.Or(c.LocalTheta, 10000))
	e := &Encoder{Config: c, Norm: c.norm(), Embeddings: &encoder.Embeddings{
		Names: embeddingNames, Words: encoders.Table(c.Vocabulary, c.Width, c.Padding), Norm: c.norm(), Dropout: nn.NewDropout(c.EmbeddingDropout),
	}}
	for i := range c.Layers {
		attention := &blocks.Attention{
			Names: attentionNames, Heads: c.Heads, Rotary: global, Dropout: c.AttentionDropout,
			QKV: loading.Linear(c.Width, 3*c.Width, 0.02, c.AttentionBias), Output: c.closing(c.Width, c.AttentionBias),
		}
		if i < len(c.Local) && c.Local[i] {
			attention.Rotary, attention.Window = local, c.Window/2+1
		}
		mlp := &blocks.MLP{
			Names: mlpNames, GateUp: loading.Linear(c.Width, 2*c.Inner, 0.02, c.MLPBias), Activation: blocks.NewActivation(c.Activation),
			Dropout: nn.NewDropout(c.MLPDropout), Down: c.closing(c.Inner, c.MLPBias),
		}
		l := &blocks.Layer{Names: layerNames, Attention: attention, AttentionOut: nn.NewDropout(c.AttentionDropout), MLPNorm: c.norm(), MLP: mlp}
		if i > 0 { // the embeddings have just been through one
			l.AttentionNorm = c.norm()
		}
		e.Layers = append(e.Layers, l)
	}
	return e
}

func (c Config) norm() *nn.LayerNorm {
	norm := nn.NewLayerNorm(c.Width, nn.Eps(c.Eps))
	if !c.NormBias {
		norm.Bias = nil
	}
	return norm
}

// closing returns the last layer of a branch, which starts the smaller the more branches there are.
func (c Config) closing(in int, bias bool) *nn.Linear {
	return loading.Linear(in, c.Width, 0.02/math.Sqrt(float64(2*c.Layers)), bias)
}

// States returns those of the embeddings, and those after each layer. The last have been through Norm.
func (e *Encoder) States(b encoder.Batch) []*tensor.Tensor {
	pass := b.Pass(e.Config.Context)
	states := e.Layers.States(loading.Trainable(e.Embeddings.Forward(b), e), pass)
	states[len(e.Layers)] = e.Norm.Forward(states[len(e.Layers)])
	return states
}

// NewHead returns the head for a task, with random weights.
func (e *Encoder) NewHead(task encoder.Task, outputs int) *encoder.Head {
	c := e.Config
	head := &encoder.Head{
		Names: blocks.Names{"Dense": "head.dense", "Norm": "head.norm", "Output": "classifier"},
		Dense: c.closing(c.Width, c.HeadBias), Activation: blocks.NewActivation(c.HeadActivation), Norm: c.norm(),
	}
	switch task {
	case encoder.Masks:
		decoder := encoders.Tied(e.Embeddings.Words)
		if !c.DecoderBias {
			decoder.Bias = nil
		}
		head.Names["Output"], head.Output = "decoder", decoder
		return head
	case encoder.Sequences:
		loading.Require(c.Pooling == "" || c.Pooling == "cls" || c.Pooling == "mean", "classifier_pooling is %q, not cls or mean", c.Pooling)
		if head.Pool = encoder.First; c.Pooling == "mean" {
			head.Pool = encoder.Mean
		}
	default:
		loading.Require(task == encoder.Tokens || task == encoder.Questions, "there is no head for the task %q", task)
	}
	head.Dropout, head.Output = nn.NewDropout(c.HeadDropout), loading.Linear(c.Width, outputs, 1/math.Sqrt(float64(c.Width)), true)
	return head
}

// Info describes the encoder.
func (e *Encoder) Info() encoder.Info {
	return encoder.Info{Name: "model", Width: e.Config.Width, Context: e.Config.Context, Device: e.Embeddings.Words.Weight.Device()}
}
