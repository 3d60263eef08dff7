package bert

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/encoders"
	"github.com/tinyrepl/tinyrepl/models/sentence"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Model is a pretrained encoder, and how it makes one vector of a text. Several goroutines may embed with one at once.
// The fields after Encoder are as in [sentence.Modules].
type Model struct {
	*Encoder
	Tokenizer *tokenizer.Tokenizer

	MaxTokens  int
	Pooling    string
	Normalize  bool
	Dimensions int

	modules *sentence.Modules `state:""`
}

// Load returns a pretrained model without its head, frozen and in evaluation mode. It is named as for [hub.Open].
// It pools as its files for sentence-transformers say, and without those by the mean, as that library does.
// Package text loads other encoders too, and does other tasks.
func Load(name string) (*Model, error) {
	r, err := hub.Open(name)
	if err != nil {
		return nil, err
	}
	folder, err := sentence.Transformer(r)
	if err != nil {
		return nil, err
	}
	e, err := encoders.Construct(folder, ReadConfig, New)
	if err != nil {
		return nil, err
	}
	s, err := sentence.Read(r, e)
	if err != nil {
		return nil, err
	}
	if _, cross := s.CrossEncoder(); cross {
		s = sentence.Plain(s.Tokenizer, e)
	}
	if _, err := encoders.Load(folder, e, encoders.Head{}); err != nil { // the large download comes after all that may be refused
		return nil, err
	}
	return &Model{Encoder: e, Tokenizer: s.Tokenizer, MaxTokens: s.MaxTokens, Pooling: s.Pooling, Normalize: s.Normalize, Dimensions: s.Dimensions, modules: s}, nil
}

// Embed returns a vector for each text, (texts, width). It records no gradients, and panics where [Model.EmbedContext] fails.
// Hooks on its layers see padded batches of up to 32 texts, in the order given.
func (m *Model) Embed(texts ...string) *tensor.Tensor {
	vectors, err := m.EmbedContext(context.Background(), texts...)
	if failure, ok := errors.AsType[*tensor.Error](err); ok {
		panic(failure)
	} else if err != nil {
		panic(tensor.Errorf("Embed", "%v", err))
	}
	return vectors
}

// EmbedContext is [Model.Embed] that returns an error, and stops soon when ctx is cancelled.
func (m *Model) EmbedContext(ctx context.Context, texts ...string) (*tensor.Tensor, error) {
	if len(texts) == 0 { // the modules decide the width
		vectors, err := m.EmbedContext(ctx, "a")
		if err != nil {
			return nil, err
		}
		return vectors.Narrow(0, 0, 0), nil
	}
	s := *cmp.Or(m.modules, sentence.Plain(m.Tokenizer, m.Encoder))
	s.Tokenizer, s.MaxTokens, s.Pooling, s.Normalize, s.Dimensions = m.Tokenizer, m.MaxTokens, m.Pooling, m.Normalize, m.Dimensions
	vectors, err := s.Embed(ctx, m.Encoder, "", texts)
	if err != nil {
		return nil, err
	}
	return tensor.New(slices.Concat(vectors...), len(texts), len(vectors[0])).To(m.Info().Device), nil
}
