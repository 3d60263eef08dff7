// Package clip is CLIP of Radford et al. (2021) and SigLIP of Zhai et al. (2023), with transformers' parameter names.
// Each has a tower for images and one for texts, whose vectors point the same way if the text describes the image.
// Package vision adds the preprocessing and the tokenizer that go with pretrained weights.
package clip

import (
	"math"

	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/internal/loading"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Config is what config.json says of the model. Start from [Base] or [SigLIPBase].
type Config struct {
	SigLIP     bool         `json:"-"`
	Vision     VisionConfig `json:"-"`
	Text       TextConfig   `json:"-"`
	Projection int          `json:"projection_dim"`         // the length of CLIP's vectors
	LogitScale float64      `json:"logit_scale_init_value"` // the first value of that parameter
}

// EncoderConfig describes the transformer of a tower.
type EncoderConfig struct {
	Width            int     `json:"hidden_size"`
	Inner            int     `json:"intermediate_size"`
	Layers           int     `json:"num_hidden_layers"`
	Heads            int     `json:"num_attention_heads"`
	Activation       string  `json:"hidden_act"`
	Eps              float64 `json:"layer_norm_eps"`
	AttentionDropout float64 `json:"attention_dropout"`
}

// VisionConfig describes the tower for images.
type VisionConfig struct {
	EncoderConfig
	Channels  int `json:"num_channels"`
	ImageSize int `json:"image_size"`
	PatchSize int `json:"patch_size"`
}

// TextConfig describes the tower for texts.
type TextConfig struct {
	EncoderConfig
	Vocabulary int `json:"vocab_size"`
	Context    int `json:"max_position_embeddings"`
	End        int `json:"eos_token_id"`    // whose state CLIP takes. The first models say 2, which stands for a text's highest id
	Projection int `json:"projection_size"` // the length of SigLIP's vectors; by default Width
}

// Base returns CLIP ViT-B/32.
func Base() Config {
	return Config{
		Vision:     VisionConfig{EncoderConfig{768, 3072, 12, 12, "quick_gelu", 1e-5, 0}, 3, 224, 32},
		Text:       TextConfig{EncoderConfig{512, 2048, 12, 8, "quick_gelu", 1e-5, 0}, 49408, 77, 49407, 0},
		Projection: 512, LogitScale: 2.6592,
	}
}

// SigLIPBase returns SigLIP B/16.
func SigLIPBase() Config {
	encoder := EncoderConfig{768, 3072, 12, 12, "gelu_pytorch_tanh", 1e-6, 0}
	return Config{SigLIP: true, Vision: VisionConfig{encoder, 3, 224, 16}, Text: TextConfig{EncoderConfig: encoder, Vocabulary: 32000, Context: 64}, LogitScale: math.Ln10}
}

// A Model compares images with texts. One that has been made a classifier has only Vision and Classifier.
type Model struct {
	Config Config

	Vision                           *VisionTower `state:"vision_model"`
	Text                             *TextTower   `state:"text_model"`
	VisualProjection, TextProjection *nn.Linear   // nil in SigLIP, whose towers have heads
	LogitScale                       *tensor.Tensor
	LogitBias                        *tensor.Tensor // nil in CLIP
	Classifier                       *nn.Linear
}

const deviation = 0.02 // of new weights

// New returns a model with random weights. It panics if the config makes no sense.
func New(c Config) *Model {
	m := &Model{Config: c, Vision: newVisionTower(c.Vision, c.SigLIP), Text: newTextTower(c.Text, c.SigLIP)}
	if c.SigLIP {
		m.LogitScale, m.LogitBias = loading.Filled(c.LogitScale, 1), loading.Filled(-10, 1)
		return m
	}
	project := func(width int) *nn.Linear {
		return loading.Linear(width, c.Projection, 1/math.Sqrt(float64(width)), false)
	}
	m.VisualProjection, m.TextProjection, m.LogitScale = project(c.Vision.Width), project(c.Text.Width), loading.Filled(c.LogitScale)
	return m
}

// EmbedImages maps normalised images, (batch, channels, ImageSize, ImageSize), to vectors, whose lengths mean nothing.
func (m *Model) EmbedImages(x *tensor.Tensor) *tensor.Tensor {
	return loading.Classify(m.VisualProjection, m.Vision.Pool(m.Vision.Encode(x)))
}

// EmbedTexts maps token ids, (batch, time), to vectors. The mask is false at padding, or nil.
// CLIP needs none for padding at the end. SigLIP was trained on texts that were padded to its whole context, without one.
// It panics if the model has been made a classifier.
func (m *Model) EmbedTexts(ids, mask *tensor.Tensor) *tensor.Tensor {
	if m.Text == nil {
		panic(tensor.Errorf("EmbedTexts", "the model has been made a classifier, and has no tower for texts"))
	}
	return loading.Classify(m.TextProjection, m.Text.Pool(m.Text.Encode(ids, mask), ids))
}

// Logits says how well each text describes each image, given their vectors: (images, texts).
// CLIP's go through a softmax, and each of SigLIP's through a sigmoid.
func (m *Model) Logits(images, texts *tensor.Tensor) *tensor.Tensor {
	logits := images.Normalize(2, 1).MatMul(texts.Normalize(2, 1).T()).Mul(loading.Widened(m.LogitScale).Exp())
	if m.LogitBias == nil {
		return logits
	}
	return logits.Add(m.LogitBias)
}

// Forward maps normalised images to the logits of Classifier. Without one it gives the features.
func (m *Model) Forward(x *tensor.Tensor) *tensor.Tensor {
	return loading.Classify(m.Classifier, m.Features(x))
}

// Features returns what Classifier is given, the mean of the last states of the patches: (batch, Vision.Width).
func (m *Model) Features(x *tensor.Tensor) *tensor.Tensor {
	if x = m.Vision.Encode(x); m.Vision.Embeddings.Class != nil {
		x = x.Narrow(1, 1, x.Dim(1)-1)
	}
	return x.Mean(1)
}

// HiddenStates returns what the first layer for images is given, and what each gives: (batch, tokens, Vision.Width).
func (m *Model) HiddenStates(x *tensor.Tensor) []*tensor.Tensor {
	return m.Vision.Layers.States(m.Vision.embed(x), blocks.Pass{})
}

// GetClassifier returns Classifier.
func (m *Model) GetClassifier() *nn.Linear { return m.Classifier }

// ResetClassifier makes the model a classifier of images, as transformers has them. It loses all that concerns texts.
func (m *Model) ResetClassifier(classes int) {
	*m = Model{Config: m.Config, Vision: m.Vision, Classifier: loading.Classifier(m, m.Config.Vision.Width, classes)}
}
