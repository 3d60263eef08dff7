// Package lm generates text with a language model.
//
//	model, err := lm.Load("openai-community/gpt2")
//	text, err := model.Generate("Once upon a time", lm.Tokens(40), lm.Temperature(0.8))
//
// Weights keep the size that they have in their file, and all else is computed in Float32.
// On a GPU, a model of Float16 or BFloat16 computes in that type, as in transformers, but a GGUF file does not.
// nn.Quantize(model, bits) right after Load packs them as they are read.
package lm

import (
	"context"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Network predicts each next token, as the models of packages gpt2, llama, gemma and neox do.
type Network interface {
	// Forward maps ids (batch, time) to logits (batch, time, vocabulary).
	Forward(ids *tensor.Tensor) *tensor.Tensor
	// Hidden returns the states of ids at the positions from start on. The caches hold the positions before.
	Hidden(ids, start *tensor.Tensor, caches []*nn.KVCache) *tensor.Tensor
	// Head maps states to logits.
	Head(hidden *tensor.Tensor) *tensor.Tensor
	// NewCaches returns what Hidden needs for one sequence.
	NewCaches(capacity int) []*nn.KVCache
	// Context returns the most positions that the network takes.
	Context() int
}

// A Model is a network and its tokenizer. Several goroutines may generate with one at once.
type Model struct {
	Network   `state:""`
	Tokenizer *tokenizer.Tokenizer `state:"-"`
	Ends      []int                // the ids that end a text

	advice       advice
	source       *hub.Repo `state:"-"`
	architecture string
	interleaved  bool // the rows of its queries and keys are in GGUF's order
}

// Load returns a pretrained model, frozen and in evaluation mode. It is named as for [hub.Open].
// The error for an architecture that is not supported lists those that are.
func Load(name string) (*Model, error) {
	r, err := hub.Open(name)
	if err != nil {
		return nil, err
	}
	m := &Model{source: r}
	if m.Network, m.architecture, err = readNetwork(r); err != nil {
		return nil, err
	}
	m.interleaved = r.IsGGUF() && m.architecture == "llama"
	if m.Tokenizer, err = tokenizer.Read(r); err != nil {
		return nil, err
	}
	if m.advice, err = readAdvice(r); err != nil {
		return nil, err
	}
	for _, id := range slices.Concat(m.advice.Ends, m.Tokenizer.EndTokens()) {
		if !slices.Contains(m.Ends, id) {
			m.Ends = append(m.Ends, id)
		}
	}
	return m, nil
}

// Generate returns what the model adds to a prompt, up to the end of its text or the limit of [Tokens].
// If the model's context fills up before that, it returns the text so far and an error.
// The text ends at any of the tokenizer's end tokens. An end that is ordinary text, such as a full stop, is included.
// A model with an encoder reads the prompt with that, and returns what its decoder writes.
func (m *Model) Generate(prompt string, opts ...Option) (string, error) {
	return m.GenerateContext(context.Background(), prompt, opts...)
}

// GenerateContext is [Model.Generate] that stops within a step once ctx is done, and returns the text so far and ctx's error.
// A step is one new token, up to 128 of the prompt, or an encoder's reading of it.
func (m *Model) GenerateContext(ctx context.Context, prompt string, opts ...Option) (string, error) {
	if err := ctx.Err(); err != nil {
		return "", err
	}
	return m.generate(ctx, NewSession(m.Network), Prompt{Text: prompt}, opts)
}

func (m *Model) generate(ctx context.Context, session *Session, prompt Prompt, opts []Option) (string, error) {
	j, err := m.newJob(prompt, opts)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	j.send = func(p Piece) {
		if text.WriteString(p.Text); p.Text != "" && j.how.stream != nil {
			j.how.stream(p.Text)
		}
	}
	err = j.run(ctx, session)
	j.flush()
	return text.String(), err
}

// run does a job in a session, or if the model has an encoder in one of its decoder.
func (j *job) run(ctx context.Context, session *Session) error {
	if s, ok := j.model.Network.(*Seq2Seq); ok {
		decoder, err := s.Given(j.source)
		if err != nil {
			return err
		}
		session = NewSession(decoder)
	}
	return session.complete(ctx, j.sequence)
}
