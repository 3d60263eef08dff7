package lm

import (
	"context"
	"slices"

	"github.com/tinyrepl/tinyrepl/models/tokenizer"
)

// A Chat is a conversation with a model that has a chat template. Each turn computes only what is new,
// unless the model's weights have changed. Goroutines that speak at once take turns.
type Chat struct {
	Messages []tokenizer.Message // so far; they may be edited between turns

	model   *Model
	session *Session
	turn    chan struct{} // full while someone speaks
}

// NewChat starts a conversation. With a system message of "", the model has its own or none.
func (m *Model) NewChat(system string) *Chat {
	c := &Chat{model: m, session: NewSession(m.Network), turn: make(chan struct{}, 1)}
	if system != "" {
		c.Messages = []tokenizer.Message{{Role: "system", Content: system}}
	}
	return c
}

// Say returns the model's answer to a message, as [Model.Generate] does. Both join Messages, unless there is an error.
func (c *Chat) Say(message string, opts ...Option) (string, error) {
	return c.SayContext(context.Background(), message, opts...)
}

// SayContext is [Chat.Say] that stops as [Model.GenerateContext] does, also while it waits for its turn.
func (c *Chat) SayContext(ctx context.Context, message string, opts ...Option) (string, error) {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	messages := append(slices.Clone(c.Messages), tokenizer.Message{Role: "user", Content: message})
	prompt, err := c.model.Tokenizer.Chat(messages)
	if err != nil {
		return "", err
	}
	answer, err := c.model.generate(ctx, c.session, Prompt{Text: prompt, Chat: true}, opts)
	if err == nil {
		c.Messages = append(messages, tokenizer.Message{Role: "assistant", Content: answer})
	}
	return answer, err
}
