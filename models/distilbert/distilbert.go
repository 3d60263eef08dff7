// Package distilbert is the text encoder of "DistilBERT, a distilled version of BERT". Package text does its tasks.
package distilbert

import (
	"cmp"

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
	Context    int `json:"max_position_embeddings"`
	Width      int `json:"dim"`
	Inner      int `json:"hidden_dim"`
	Layers     int `json:"n_layers"`
	Heads      int `json:"n_heads"`

	Activation string `json:"activation"`   // "gelu" by default
	Padding    *int   `json:"pad_token_id"` // whose embedding is not trained

	Dropout          float64 `json:"dropout"` // of the embeddings, the MLPs and the head for tokens
	AttentionDropout float64 `json:"attention_dropout"`
	SequenceDropout  float64 `json:"seq_classif_dropout"` // of the head for sequences
	QuestionDropout  float64 `json:"qa_dropout"`
}

// An Encoder has the parameter names of transformers' DistilBertModel.
type Encoder struct {
	Config Config

	Embeddings *encoder.Embeddings
	Layers     blocks.Stack `state:"transformer.layer"`
}

var (
	layerNames     = blocks.Names{"AttentionPostNorm": "sa_layer_norm", "MLP": "ffn", "MLPOut": "ffn.dropout", "MLPPostNorm": "output_layer_norm"}
	attentionNames = blocks.Names{"Query": "q_lin", "Key": "k_lin", "Value": "v_lin", "Output": "out_lin"}
	mlpNames       = blocks.Names{"Up": "lin1", "Down": "lin2"}
)

// New returns an encoder with random weights. It panics if the config makes no sense.
func New(c Config) *Encoder {
	encoders.CheckSizes(c.Layers, c.Width, c.Heads)
	c.Activation = cmp.Or(c.Activation, "gelu")
	norm, projection := c.sizes().Norm, func() nn.Layer { return encoders.Linear(c.Width, c.Width) }
	e := &Encoder{Config: c, Embeddings: &encoder.Embeddings{
		Words: encoders.Table(c.Vocabulary, c.Width, c.Padding), Positions: encoders.Table(c.Context, c.Width, nil),
		Norm: norm(), Dropout: nn.NewDropout(c.Dropout),
	}}
	for range c.Layers {
		attention := &blocks.Attention{
			Names: attentionNames, Heads: c.Heads, Dropout: c.AttentionDropout,
			Query: projection(), Key: projection(), Value: projection(), Output: projection(),
		}
		mlp := &blocks.MLP{
			Names: mlpNames, Up: encoders.Linear(c.Width, c.Inner), Activation: blocks.NewActivation(c.Activation), Down: encoders.Linear(c.Inner, c.Width),
		}
		e.Layers = append(e.Layers, &blocks.Layer{
			Names: layerNames, Attention: attention, AttentionPostNorm: norm(), MLP: mlp, MLPOut: nn.NewDropout(c.Dropout), MLPPostNorm: norm(),
		})
	}
	return e
}

func (c Config) sizes() encoders.Sizes {
	return encoders.Sizes{Width: c.Width, Activation: c.Activation, Eps: 1e-12}
}

// States returns those of the embeddings, and those after each layer.
func (e *Encoder) States(b encoder.Batch) []*tensor.Tensor {
	pass := b.Pass(e.Config.Context)
	return e.Layers.States(loading.Trainable(e.Embeddings.Forward(b), e), pass)
}

// NewHead returns the head for a task, with random weights.
func (e *Encoder) NewHead(task encoder.Task, outputs int) *encoder.Head {
	c := e.Config
	switch task {
	case encoder.Sequences:
		return &encoder.Head{
			Names: blocks.Names{"Dense": "pre_classifier", "Output": "classifier"}, Pool: encoder.First,
			Dense: encoders.Linear(c.Width, c.Width), Activation: nn.ReLU(), Dropout: nn.NewDropout(c.SequenceDropout), Output: encoders.Linear(c.Width, outputs),
		}
	case encoder.Masks:
		return c.sizes().MaskHead(e.Embeddings.Words, blocks.Names{"Dense": "vocab_transform", "Norm": "vocab_layer_norm", "Output": "vocab_projector"})
	}
	head := encoders.TokenHead(task, c.Width, outputs, c.Dropout)
	if task == encoder.Questions {
		head.Dropout = nn.NewDropout(c.QuestionDropout)
	}
	return head
}

// Info describes the encoder.
func (e *Encoder) Info() encoder.Info {
	return encoder.Info{Name: "distilbert", Width: e.Config.Width, Context: e.Config.Context, Device: e.Embeddings.Words.Weight.Device()}
}

// ReadConfig returns what a model's config.json says.
func ReadConfig(r *hub.Repo) (Config, error) {
	c := Config{
		Vocabulary: 30522, Context: 512, Width: 768, Inner: 3072, Layers: 6, Heads: 12, Padding: new(0),
		Dropout: 0.1, AttentionDropout: 0.1, SequenceDropout: 0.2, QuestionDropout: 0.1,
	}
	_, file, err := keys.Config(r, "distilbert")
	err = cmp.Or(err, file.Decode(&c, configKeys...))
	return c, err
}

var configKeys = append([]keys.Table{{
	Idle:    "sinusoidal_pos_embds", // which says how the positions in the checkpoint began
	Aliases: map[string]string{"hidden_size": "dim", "num_attention_heads": "n_heads", "num_hidden_layers": "n_layers"},
}}, encoders.Keys...)
