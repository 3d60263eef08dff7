// Package encoders has what the text encoders share behind their API: the layers that several have alike,
// the way from a checkpoint to a model and back, and the batching of texts.
package encoders

import (
	"github.com/tinyrepl/tinyrepl/internal/quant"
	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/encoder"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Linear returns a layer with a bias, as transformers starts one.
func Linear(in, out int) *nn.Linear { return loading.Linear(in, out, 0.02, true) }

// Table returns an embedding as transformers starts one. padding may be nil.
func Table(rows, width int, padding *int) *nn.Embedding {
	return loading.Embedding(loading.Normal(0.02, rows, width), padding)
}

// CheckSizes panics unless there can be such layers.
func CheckSizes(layers, width, heads int) {
	loading.Require(layers > 0 && heads > 0 && width%heads == 0, "cannot make %d layers of width %d with %d heads", layers, width, heads)
}

// Sizes are those of BERT's layers and heads, which RoBERTa, MPNet and DeBERTa have too.
type Sizes struct {
	Width, Inner int
	Activation   string
	Eps, Dropout float64
}

// Norm returns a norm of the states.
func (s Sizes) Norm() *nn.LayerNorm { return nn.NewLayerNorm(s.Width, nn.Eps(s.Eps)) }

var (
	layerNames = blocks.Names{
		"AttentionStep": "attention", "Attention": "attention.self",
		"AttentionJoin": "attention.output", "AttentionOut": "attention.output.dense", "AttentionPostNorm": "attention.output.LayerNorm",
		"MLP": "intermediate", "MLPJoin": "output", "MLPOut": "output.dense", "MLPPostNorm": "output.LayerNorm",
	}
	mlpNames = blocks.Names{"Up": "dense", "Activation": "intermediate_act_fn"}
)

// Layer returns BERT's layer around an attention that has no Output. As in transformers, the last projection of each branch
// belongs to its end: they are AttentionOut and MLPOut.
func (s Sizes) Layer(attention blocks.Attender) *blocks.Layer {
	return &blocks.Layer{
		Names: layerNames, Dropout: nn.NewDropout(s.Dropout),
		Attention: attention, AttentionOut: Linear(s.Width, s.Width), AttentionPostNorm: s.Norm(),
		MLP:    &blocks.MLP{Names: mlpNames, Up: Linear(s.Width, s.Inner), Activation: blocks.NewActivation(s.Activation)},
		MLPOut: Linear(s.Inner, s.Width), MLPPostNorm: s.Norm(),
	}
}

// TokenHead returns the one layer with which most encoders do Tokens and Questions. It panics for another task.
func TokenHead(task encoder.Task, width, outputs int, dropout float64) *encoder.Head {
	if task == encoder.Questions {
		return &encoder.Head{Names: blocks.Names{"Output": "qa_outputs"}, Output: Linear(width, outputs)}
	}
	loading.Require(task == encoder.Tokens, "there is no head for the task %q", task)
	return &encoder.Head{Names: blocks.Names{"Output": "classifier"}, Dropout: nn.NewDropout(dropout), Output: Linear(width, outputs)}
}

// MaskHead returns BERT's head for masks, whose Output shares its weights with the words.
func (s Sizes) MaskHead(words *nn.Embedding, names blocks.Names) *encoder.Head {
	width := quant.Shape(words.Weight)[1]
	return &encoder.Head{
		Names: names, Dense: Linear(s.Width, width), Activation: blocks.NewActivation(s.Activation), Norm: nn.NewLayerNorm(width, nn.Eps(s.Eps)),
		Output: Tied(words),
	}
}

// Tied returns a layer that scores each word by its embedding, and a bias.
func Tied(words *nn.Embedding) *nn.Linear {
	return &nn.Linear{Weight: words.Weight, Bias: tensor.Zeros(words.Weight.Dim(0)).To(words.Weight.Device()).SetRequiresGrad(true)}
}

// Predictions are the names of BERT's head for masks.
var Predictions = blocks.Names{"Dense": "cls.predictions.transform.dense", "Norm": "cls.predictions.transform.LayerNorm", "Output": "cls.predictions.decoder"}

// RobertaHead returns a head of RoBERTa and MPNet. s.Dropout is that of the head.
func (s Sizes) RobertaHead(task encoder.Task, outputs int, words *nn.Embedding) *encoder.Head {
	switch task {
	case encoder.Sequences:
		return &encoder.Head{
			Names: blocks.Names{"Dense": "classifier.dense", "Output": "classifier.out_proj"}, Pool: encoder.First,
			InputDropout: nn.NewDropout(s.Dropout), Dense: Linear(s.Width, s.Width), Activation: nn.Tanh(),
			Dropout: nn.NewDropout(s.Dropout), Output: Linear(s.Width, outputs),
		}
	case encoder.Masks:
		s.Activation = "gelu" // whatever the layers have
		return s.MaskHead(words, blocks.Names{"Dense": "lm_head.dense", "Norm": "lm_head.layer_norm", "Output": "lm_head.decoder"})
	}
	return TokenHead(task, s.Width, outputs, s.Dropout)
}
