// Package text does the tasks of BERT and its kin: it embeds texts, ranks them for a query, labels them or their entities,
// finds the answers to questions, and fills masks.
//
//	model, err := text.Load("distilbert/distilbert-base-uncased-finetuned-sst-2-english")
//	classes, err := model.Classify(ctx, "A fine film.", "Two hours lost.")
//
// The results are those of transformers' pipelines and of sentence-transformers, with their keys in JSON.
// A task records no gradients, stops soon when its context is cancelled, and may run in several goroutines at once.
package text

import (
	"context"
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/tinyrepl/tinyrepl/models/encoder"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/internal/encoders"
	"github.com/tinyrepl/tinyrepl/models/internal/frozen"
	"github.com/tinyrepl/tinyrepl/models/sentence"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Model is a pretrained encoder with its tokenizer, and with the head of one task or none. Every model can embed.
type Model struct {
	Network           *encoder.Model `state:""`
	*sentence.Modules                // the Tokenizer, MaxTokens, and how vectors are made

	Task       encoder.Task // of its head, or "" if it has none
	Labels     []string     // of the classes of a head for sequences or tokens
	MultiLabel bool         // each class of a sequence gets a probability of its own
	Regression bool         // the scores of a sequence are its logits

	source     *hub.Repo
	class      string // how transformers' classes for it begin
	activation string // of a cross-encoder's scores, if its files name one
	fresh      bool   // whether the head is not that of the source

	logits frozen.Func[func(encoder.Batch) *tensor.Tensor]
	guess  frozen.Func[func(b encoder.Batch, places *tensor.Tensor) *tensor.Tensor]
}

// Batch returns texts as the Network's Run takes them, to train it. They are cut to MaxTokens, and not padded.
// Unless seconds is nil, it has the second text of each pair.
func (m *Model) Batch(texts, seconds []string) (b encoder.Batch, err error) {
	encodings, err := m.Tokenize(m.Network.Encoder, "", texts, seconds)
	if err == nil {
		err = tensor.Try(func() { b = encoders.Pack(m.Tokenizer, encodings, m.Network.Encoder.Info().Device) })
	}
	return b, err
}

// Embed returns a vector for each text, as sentence-transformers' encode does. A model without files for that library is pooled by the mean.
func (m *Model) Embed(ctx context.Context, texts ...string) ([][]float32, error) {
	return m.EmbedAs(ctx, "", texts...)
}

// EmbedAs is [Model.Embed] with the prompt of a name, such as "query" or "document", in place of the default one.
func (m *Model) EmbedAs(ctx context.Context, prompt string, texts ...string) ([][]float32, error) {
	if _, cross := m.CrossEncoder(); cross {
		return nil, fmt.Errorf("%s is a cross-encoder, which scores pairs of texts and embeds none", m.source)
	}
	return m.Modules.Embed(ctx, m.Network.Encoder, prompt, texts)
}

var heads = map[encoder.Task]string{
	"": "no head", encoder.Sequences: "a head for sequences", encoder.Tokens: "a head for tokens",
	encoder.Questions: "a head for questions", encoder.Masks: "a head for masks",
}

// needs returns an error unless the model has the head of a task.
func (m *Model) needs(task encoder.Task, purpose string) error {
	if m.Task != task {
		return fmt.Errorf("%s has %s, and it takes %s to %s", m.source, heads[m.Task], heads[task], purpose)
	}
	return nil
}

// run returns the logits of each encoding. Those of its tokens come one after another, and are followed by those of any padding.
func (m *Model) run(ctx context.Context, encodings []tokenizer.Encoding) ([][]float32, error) {
	return encoders.Run(ctx, m.Network, m.Network.Encoder.Info().Device, m.Tokenizer, encodings, m.logits.Of(m.Network, m.Network.Run))
}

// longest returns the most tokens that go through the encoder at once.
func (m *Model) longest() int { return min(m.MaxTokens, m.Network.Encoder.Info().Context) }

// windows returns an encoding and its overflow.
func windows(e tokenizer.Encoding) []tokenizer.Encoding {
	return append([]tokenizer.Encoding{e}, e.Overflow...)
}

func softmax[F float32 | float64](logits []F) []float64 {
	shares, largest, sum := make([]float64, len(logits)), slices.Max(logits), 0.0
	for i, logit := range logits {
		shares[i] = math.Exp(float64(logit - largest))
		sum += shares[i]
	}
	for i := range shares {
		shares[i] /= sum
	}
	return shares
}

// A Span is a part of a text.
type Span struct {
	Start int `json:"-"` // in bytes, as in text[Start:End]
	End   int `json:"-"`

	StartRune int `json:"start"` // in characters, as Python counts
	EndRune   int `json:"end"`
}

// after returns a span with its characters counted, from where an earlier one starts.
func (s Span) after(earlier Span, text string) Span {
	s.StartRune = earlier.StartRune + utf8.RuneCountInString(text[earlier.Start:s.Start])
	s.EndRune = s.StartRune + utf8.RuneCountInString(text[s.Start:s.End])
	return s
}

// allWindows returns those of each encoding in turn.
func allWindows(encodings []tokenizer.Encoding) (all []tokenizer.Encoding) {
	for _, e := range encodings {
		all = append(all, windows(e)...)
	}
	return all
}
