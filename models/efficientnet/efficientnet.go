// Package efficientnet has the networks of inverted residual blocks: MobileNetV2 of Sandler et al. (2018), MobileNetV3 of Howard et al. (2019),
// and EfficientNet and EfficientNetV2 of Tan and Le (2019, 2021). Parameters have timm's names, or transformers' in a model from there.
// Package vision adds the preprocessing and the labels that go with pretrained weights.
package efficientnet

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Config describes a network block by block. [Standard] gives those that have names.
type Config struct {
	Channels int // of an image
	Stem     BlockConfig
	Stages   [][]BlockConfig
	Head     BlockConfig
	Classes  int // 0 for no classifier

	PoolFirst     bool    // the head comes after the pooling, as in MobileNetV3
	Eps, Momentum float64 // of the norms; by default 1e-5 and 0.1
	Dropout       float64 // before the classifier
	DropPath      float64 // it grows from 0 in the first block to nearly this in the last
}

// A Model classifies images.
type Model struct {
	Names  blocks.Names
	Config Config

	Stem       *Block
	Blocks     nn.Sequential // of stages, each a Sequential of *Block; in a model of transformers, of *Block
	Head       *Block
	Dropout    *nn.Dropout
	Classifier *nn.Linear
}

// New returns a model with random weights, drawn as timm draws those of the convolutions. It panics if the config makes no sense.
func New(c Config) *Model {
	m := &Model{Names: blocks.Names{"Stem": "", "Head": ""}, Config: c, Stem: NewBlock(c, c.Stem, c.Channels, 0), Dropout: nn.NewDropout(c.Dropout)}
	in, done, total := c.Stem.width(c.Channels), 0, len(slices.Concat(c.Stages...))
	for _, configs := range c.Stages {
		var stage nn.Sequential
		for _, b := range configs {
			stage = append(stage, NewBlock(c, b, in, c.DropPath*float64(done)/float64(total)))
			in, done = b.width(in), done+1
		}
		m.Blocks = append(m.Blocks, stage)
	}
	m.Head = NewBlock(c, c.Head, in, 0)
	m.Stem.Names = blocks.Names{"Hooks": "-", "Expand": "conv_stem", "ExpandNorm": "bn1"}
	m.Head.Names = blocks.Names{"Hooks": "-", "Expand": "conv_head", "ExpandNorm": "bn2"}
	m.ResetClassifier(c.Classes)
	return m
}

// Forward maps normalised images, (batch, channels, height, width) of any size, to logits, (batch, classes).
// Without a classifier it gives the features.
func (m *Model) Forward(x *tensor.Tensor) *tensor.Tensor {
	return loading.Classify(m.Classifier, m.Features(x))
}

// Features returns what the classifier is given: (batch, Config.Head.Hidden).
func (m *Model) Features(x *tensor.Tensor) *tensor.Tensor {
	if x = m.Blocks.Forward(m.stem(x)); m.Config.PoolFirst {
		x = x.MeanKeep(2, 3)
	}
	return m.Dropout.Forward(m.Head.Forward(x).Mean(2, 3))
}

// HiddenStates returns the maps of the stem and of each of Blocks.
func (m *Model) HiddenStates(x *tensor.Tensor) []*tensor.Tensor {
	return blocks.HiddenStates(m.stem(x), m.Blocks...)
}

func (m *Model) stem(x *tensor.Tensor) *tensor.Tensor {
	return m.Stem.Forward(loading.Narrowed(x, m, m.Stem))
}

// GetClassifier returns Classifier.
func (m *Model) GetClassifier() *nn.Linear { return m.Classifier }

// ResetClassifier gives the model a new Classifier, or none for 0 classes.
func (m *Model) ResetClassifier(classes int) {
	m.Config.Classes, m.Classifier = classes, loading.Classifier(m, m.Config.Head.Hidden, classes)
}
