// Package vision classifies and embeds images, and finds the objects in them, with pretrained models of transformers and timm.
//
//	model, err := vision.Load("timm/resnet18.a1_in1k")
//	best, err := model.Classify("cat.jpg", 5)
//
// An image is a Uint8 tensor, (channels, height, width) of any size, as datasets.ImageFile and datasets.DecodeImage give it.
// The methods that take a context stop between batches of a few images when it is done, and several goroutines may call them at once.
package vision

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/models/internal/frozen"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Model is a network with what must come before and after it.
type Model struct {
	Preprocessor Preprocessor
	Network      nn.Layer `state:""` // from Load, a [Backbone]
	Labels       []string // of each class

	// Problem is transformers' problem_type. With "multi_label_classification", or if there is one class, each
	// has a probability of its own. With "regression" a logit stands for that. Otherwise they add up to 1.
	Problem string

	Tokenizer *tokenizer.Tokenizer `state:"-"` // of CLIP and SigLIP

	origin          origin
	texts           textSettings
	logits, vectors frozen.Func[func(*tensor.Tensor) *tensor.Tensor]
	textVectors     frozen.Func[func(ids, mask *tensor.Tensor) *tensor.Tensor]
}

// A Backbone is the Model of package resnet, convnext, efficientnet, vit, dinov2 or clip. It takes normalised images.
type Backbone interface {
	// Forward returns logits, (batch, classes), or the features if there is no classifier.
	nn.Layer
	// Features returns what the classifier is given, (batch, width).
	Features(x *tensor.Tensor) *tensor.Tensor
	// HiddenStates returns what the stem or the embeddings give, and each stage or layer after that.
	HiddenStates(x *tensor.Tensor) []*tensor.Tensor
	// GetClassifier returns the last layer, or nil.
	GetClassifier() *nn.Linear
	// ResetClassifier puts a new last layer on, which is trainable.
	ResetClassifier(classes int)
}

func (m *Model) backbone(op string) Backbone {
	b, is := m.Network.(Backbone)
	if !is {
		panic(tensor.Errorf(op, "the network is a %T, which is no vision.Backbone", m.Network))
	}
	return b
}

// Forward maps Uint8 images of any size, (batch, channels, height, width), to logits, (batch, classes).
// A network that has no classifier gives its features.
func (m *Model) Forward(images *tensor.Tensor) *tensor.Tensor {
	return m.Network.Forward(m.Preprocessor.Forward(images))
}

// HiddenStates is [Model.Forward] for what transformers gives with output_hidden_states: maps (batch, channels, rows, columns)
// or tokens (batch, tokens, width). It panics if the network is no [Backbone].
func (m *Model) HiddenStates(images *tensor.Tensor) []*tensor.Tensor {
	return m.backbone("HiddenStates").HiddenStates(m.Preprocessor.Forward(images))
}

// NewHead gives the network a new last layer for these classes, of which an image has one, and returns that layer.
// It is trainable, and the rest stays as it is. CLIP and SigLIP lose their tower for texts.
// It panics if there are no labels, or if the network is no [Backbone].
func (m *Model) NewHead(labels ...string) *nn.Linear {
	if len(labels) == 0 {
		panic(tensor.Errorf("NewHead", "needs the label of each class"))
	}
	b := m.backbone("NewHead")
	b.ResetClassifier(len(labels))
	m.Labels, m.Problem = slices.Clone(labels), ""
	return b.GetClassifier()
}
