package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"strings"
	"sync"

	"github.com/tinyrepl/tinyrepl/internal/vfs"
	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/tokenizer/internal/jinja"
)

// A Message is one turn of a conversation. Its role is "system", "user" or "assistant".
type Message struct{ Role, Content string }

// Chat writes a conversation as the model's chat template does, up to where the assistant's answer
// begins. The text has all its special tokens, so it goes to [Tokenizer.EncodeBare].
// It is the text that transformers' apply_chat_template gives, or else an error says what the template needs.
//
// A special token that a message spells out becomes that token, or is an error if the model sets sanitize_control_tokens.
//
// A template may not use include, import, extends, block or autoescape, nor rare features such as groupby or integers beyond 64
// bits. It may be 1 MiB long and nested 200 deep. It may write 4 MiB plus 16 times the conversation, in about a million steps
// plus 128 for each byte of the conversation, up to 33 million.
func (t *Tokenizer) Chat(messages []Message) (string, error) {
	type turn struct {
		Role    string `json:"role"`
		Content string `json:"content"`
	}
	turns := make([]any, len(messages))
	for i, m := range messages {
		turns[i] = turn(m)
	}
	return t.ChatWith(turns, nil)
}

// ChatWith is [Tokenizer.Chat] for messages of any form, such as those with tool_calls, and with more variables
// for the template, such as "tools". The template sees them as Python would see their JSON.
func (t *Tokenizer) ChatWith(messages []any, variables map[string]any) (string, error) {
	template, err := t.template()
	if err != nil {
		return "", err
	}
	if len(messages) == 0 {
		return "", errors.New("a conversation needs at least one message")
	}
	for i, m := range messages {
		if token := t.spelled(m); token != "" {
			return "", fmt.Errorf("message %d spells out the token %s, which the model's sanitize_control_tokens forbids", i+1, token)
		}
	}
	values := map[string]any{"messages": messages, "add_generation_prompt": true, "tools": nil, "documents": nil}
	for role, token := range t.named {
		values[role] = token
	}
	maps.Copy(values, variables)
	text, err := template.Render(values)
	if err != nil {
		return "", fmt.Errorf("the chat template: %w", err)
	}
	return text, nil
}

// spelled returns a token that a message may not spell out and does, or "".
func (t *Tokenizer) spelled(message any) string {
	if len(t.control) == 0 {
		return ""
	}
	text, _ := json.Marshal(message) // Render gives the same error
	parts := json.NewDecoder(bytes.NewReader(text))
	for next, err := parts.Token(); err == nil; next, err = parts.Token() {
		for _, token := range t.control {
			if part, _ := next.(string); strings.Contains(part, token) {
				return token
			}
		}
	}
	return ""
}

// parseOnce puts off parsing a template, so that a model whose template is refused can still encode and decode.
func parseOnce(source string) func() (*jinja.Template, error) {
	return sync.OnceValues(func() (*jinja.Template, error) {
		if source == "" {
			return nil, errors.New("the model has no chat template, or none named default, so it was probably not trained to chat")
		}
		template, err := jinja.Parse(source)
		if err != nil {
			return nil, fmt.Errorf("the chat template: %w", err)
		}
		return template, nil
	})
}

// readTemplate returns the model's chat_template.jinja, or else the default one of those in its config.
// chat_template.json is a processor's, and the templates that have other names are for tools and documents.
func readTemplate(r *hub.Repo, c *config) (string, error) {
	const key = "chat_template"
	path, err := r.File(key + ".jinja")
	switch {
	case err == nil:
		text, err := vfs.ReadFile(path)
		return strings.TrimPrefix(string(text), "\ufeff"), err
	case !errors.Is(err, fs.ErrNotExist):
		return "", err
	case c.begins(key, '{'):
		return setting[map[string]string](c, key, nil)["default"], nil
	case !c.begins(key, '['):
		return setting(c, key, ""), nil
	}
	template := ""
	for _, one := range setting[[]struct{ Name, Template string }](c, key, nil) {
		if one.Name == "default" {
			template = one.Template
		}
	}
	return template, nil
}
