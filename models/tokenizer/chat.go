package tokenizer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"unicode"

	"github.com/ardanlabs/jinja"

	"github.com/tinyrepl/tinyrepl/models/hub"
)

// A Message is one turn of a conversation. Its role is "system", "user" or "assistant".
type Message struct{ Role, Content string }

// Chat writes a conversation as the model's chat template does, up to where the assistant's answer
// begins. The text has all its special tokens, so it goes to [Tokenizer.EncodeBare].
func (t *Tokenizer) Chat(messages []Message) (string, error) {
	if t.template == "" {
		return "", errors.New("the model has no chat template, so it was probably not trained to chat")
	}
	turns := make([]any, len(messages))
	for i, m := range messages {
		turns[i] = map[string]any{"role": m.Role, "content": m.Content}
	}
	values := map[string]any{"messages": turns, "add_generation_prompt": true, "tools": nil, "documents": nil}
	for name, token := range t.named {
		values[name] = token
	}
	text, err := render(t.template, values)
	if err != nil {
		return "", fmt.Errorf("the chat template: %w", err)
	}
	return text, nil
}

func render(source string, values map[string]any) (string, error) {
	source, err := quoteText(source)
	if err != nil {
		return "", err
	}
	template, err := jinja.Compile(source)
	if err != nil {
		return "", err
	}
	return template.Render(values)
}

// misread matches the tags that would give other text than Jinja's: raw, and those with a plus to keep white space.
var misread = regexp.MustCompile(`^\{%-?\s*raw\b|^\{[%#]\+|\+[%#]\}$`)

// quoteText trims the text between a template's tags as Jinja does under transformers' settings, and
// makes it a string expression. Left as text, the library would trim it for tags that it does not touch.
func quoteText(template string) (string, error) {
	const inside = `(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|.)*?`
	template = strings.TrimSuffix(strings.ReplaceAll(template, "\r\n", "\n"), "\n")
	// A statement or a comment takes with it the indentation before it and the line break after it.
	tags := regexp.MustCompile(`(?ms)\{\{` + inside + `\}\}|(?:^[ \t]*)?(?:\{%` + inside + `%\}|\{#.*?#\})\n?|\z`)
	var out strings.Builder
	done, previous := 0, ""
	for _, span := range tags.FindAllStringIndex(template, -1) {
		text, tag := template[done:span[0]], strings.TrimSpace(template[span[0]:span[1]])
		if misread.MatchString(tag) {
			return "", unsupported("tag", tag)
		}
		if previous != "" && previous[len(previous)-3] == '-' {
			text = strings.TrimLeftFunc(text, unicode.IsSpace)
		}
		if tag != "" && tag[2] == '-' {
			text = strings.TrimRightFunc(text, unicode.IsSpace)
		}
		fmt.Fprintf(&out, `{{ "%s" }}%s`, strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text), tag)
		done, previous = span[1], tag
	}
	return out.String(), nil
}

// readTemplate returns the model's chat_template.jinja, or else the default one of those in its config.
func readTemplate(r *hub.Repo, configured any) (string, error) {
	path, err := r.File("chat_template.jinja")
	if err == nil {
		text, err := os.ReadFile(path)
		return string(text), err
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	several, _ := configured.([]any)
	for _, entry := range several {
		if named, _ := entry.(map[string]any); named["name"] == "default" {
			configured = named["template"]
		}
	}
	template, _ := configured.(string)
	return template, nil
}
