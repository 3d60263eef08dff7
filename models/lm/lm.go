// Package lm generates text with a language model.
//
//	model, err := lm.Load("openai-community/gpt2")
//	text, err := model.Generate("Once upon a time", lm.Tokens(40), lm.Temperature(0.8))
//
// Weights keep the size that they have in their file, and all else is computed in Float32.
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
	if s, ok := m.Network.(*Seq2Seq); ok {
		return m.respond(ctx, s, prompt, opts)
	}
	ids := m.Tokenizer.Encode(prompt)
	if len(ids) == 0 && m.advice.Begin != nil {
		ids = []int{*m.advice.Begin}
	} else if len(ids) == 0 && len(m.Ends) > 0 {
		ids = m.Ends[:1] // a text begins where another has ended
	}
	stream := m.Tokenizer.NewStream()
	for _, id := range ids {
		stream.Next(id) // so that a first word keeps the space before it
	}
	return m.write(ctx, NewSession(m.Network), ids, stream, opts)
}

func (m *Model) write(ctx context.Context, session *Session, prompt []int, stream *tokenizer.Stream, opts []Option) (string, error) {
	s := configure(m.advice, opts)
	if m.advice.refusal != nil {
		return "", m.advice.refusal
	}
	s.ends = m.Ends
	stopped := m.stopper(prompt)
	var text strings.Builder
	emit := func(part string) {
		if text.WriteString(part); part != "" && s.stream != nil {
			s.stream(part)
		}
	}
	err := session.sample(ctx, prompt, s, func(id int) bool {
		// If the files make ordinary text an end, such as a full stop, transformers writes it.
		ended := slices.Contains(m.Ends, id)
		if ended && (!slices.Contains(m.advice.Ends, id) || slices.Contains(m.Tokenizer.EndTokens(), id)) {
			return false
		}
		part := stream.Next(id)
		emit(part)
		return !ended && !stopped(id, part)
	})
	emit(stream.Flush())
	return text.String(), err
}

// stopper returns a function that is given each new token with its text, and reports whether that completes one of the stop strings.
func (m *Model) stopper(prompt []int) func(id int, part string) bool {
	if len(m.advice.Stops) == 0 {
		return func(int, string) bool { return false }
	}
	text := []byte(m.Tokenizer.Decode(prompt))
	return func(id int, part string) bool {
		text = append(text, part...)
		return slices.ContainsFunc(m.advice.Stops, func(stop string) bool {
			recent := text[max(len(text)-len(part)-max(len(stop)-1, 0), 0):]
			return stop == m.Tokenizer.Token(id) || stop != "" && strings.Contains(string(recent), stop) // a special token has no text
		})
	}
}
