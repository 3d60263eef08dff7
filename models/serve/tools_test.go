package serve

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/models/lm"
)

const (
	lamps = `"tools": [
		{"type": "function", "function": {"name": "lamp", "parameters": {"properties": {"on": {"$ref": "#/$defs/b"}}, "required": ["on"], "$defs": {"b": {"type": "boolean"}}}}},
		{"type": "function", "function": {"name": "lamps", "description": "Counts them."}}]`
	history = `"messages": [{"role": "user", "content": "Hi"},
		{"role": "assistant", "content": null, "tool_calls": [{"id": "call_of_another_server", "type": "function", "function": {"name": "lamp", "arguments": "{\"on\": true}"}}]},
		{"role": "tool", "tool_call_id": "call_of_another_server", "content": "done"}]`
)

// withCalls returns a template that knows tools, and writes each call c so.
func withCalls(calls string) string {
	return `{% for t in tools or [] %}{{ t.function.description }}{% endfor %}{% for m in messages %}{{ m.role }}: {{ m.content }}{{ m.tool_call_id }}` +
		`{% for c in m.tool_calls or [] %}{% set name, arguments = c.function.name, c.function.arguments|tojson %}` + calls + `{% endfor %}<|end|>{% endfor %}assistant:`
}

var families = []struct {
	name, template string
	opener         int
	history        string // a pattern of how a call and its result are written
}{
	{"hermes", withCalls("<tool_call>\n" + `{"name": "{{ name }}", "arguments": {{ arguments }}}` + "\n</tool_call>"), hermesToken, `^Counts.*"arguments": {"on": true}}.*tool: done`},
	{"mistral", withCalls(`[TOOL_CALLS] [{"name": "{{ name }}", "arguments": {{ arguments }}, "id": "{{ c.id }}"}]`), mistralToken, `^Counts.*"id": "\w{9}".*tool: done\w{9}<`},
	{"later mistral", withCalls(`[TOOL_CALLS]{{ name }}[ARGS]{{ arguments }}`), mistralToken, `^Counts.*lamp\[ARGS\]{"on": true}`},
	{"llama", withCalls(`{"name": "{{ name }}", "parameters": {{ arguments }}}`), llamaToken, `^Counts.*"parameters": {"on": true}}`},
	{"none", plainTemplate, hermesToken, `^system: You can call.*Counts them.*assistant: <tool_call>.{"name": "lamp", "arguments": {"on": true}}.*user: <tool_response>.done`},
}

// describeCalls checks that each call fits its tool, and returns the content, the number of calls and the finish.
func describeCalls(t *testing.T, c choice) string {
	t.Helper()
	for _, call := range c.Message.Calls {
		arguments := strings.Join(strings.Fields(call.Function.Arguments), "")
		if !regexp.MustCompile(`^(lamp{"on":(true|false)}|lamps{})$`).MatchString(call.Function.Name+arguments) || len(call.ID) != idLength {
			t.Errorf("got the call %+v", call)
		}
	}
	return fmt.Sprintf("%q %d %s", c.Message.Content, len(c.Message.Calls), c.Finish)
}

func TestToolCalls(t *testing.T) {
	for _, family := range families {
		t.Run(family.name, func(t *testing.T) {
			s, m := start(t, Config{}), tinyWriter(family.template)
			check(s.Add("m", m))
			p := readParams([]byte("{" + history + "," + lamps + "}"))
			if got := must(formatOf(m.Tokenizer).render(m.Tokenizer, readMessages(p), readTools(p).offered, object{})); !regexp.MustCompile("(?s)" + family.history).MatchString(got) {
				t.Errorf("the prompt is %q", got)
			}

			opens, after, again := fmt.Sprintf(`"logit_bias": {"%d": 100}`, family.opener), `"Sure." 1 tool_calls`, "2"
			if family.opener == llamaToken {
				after, again = `"Sure. {\"name\": \"lamp\"" 0 length`, "1"
			}
			const single = `, "parallel_tool_calls": false`
			for members, want := range map[string]string{
				`"tool_choice": "required"` + single:                                `"" 1 tool_calls`,
				`"tool_choice": {"type": "function", "function": {"name": "lamp"}}`: `"" 1 tool_calls`,
				opens + single: `"" 1 tool_calls`,
				opens + single + `, "response_format": {"type": "json_object"}`:                                                  `"" 1 tool_calls`,
				`"logit_bias": {"49": 100}, "max_tokens": 9, "response_format": {"type": "json_object", "schema": {"const": 1}}`: `"1" 0 stop`,
				`"logit_bias": {"60": 100}, "max_tokens": 2`:                                                                     `"<<" 0 length`,
				`"logit_bias": {"97": 100}, "max_tokens": 2, "tool_choice": "none"`:                                              `"aa" 0 length`,
			} {
				if got := describeCalls(t, s.ask(chats, `"model": "m", "seed": 1, %s, %s, %s`, history, lamps, members).Choices[0]); got != want {
					t.Errorf("%s gives %s, want %s", members, got, want)
				}
			}

			tokens := map[bool]int{true: 2, false: 200}[family.opener == llamaToken]
			c := s.ask(chats, `"model": "m", %s, %s, "temperature": 0, "max_tokens": %d, "frequency_penalty": 2, "presence_penalty": 2, "logit_bias": {"%d": 100, "%d": 98}`+single,
				hello, lamps, tokens, sureToken, family.opener).Choices[0]
			if got := describeCalls(t, c); got != after {
				t.Errorf("a call after text gives %s, want %s", got, after)
			}

			most := 0
			for _, c := range s.ask(chats, `"model": "m", "seed": 1, "n": 4, "max_tokens": 100, "tool_choice": "required", "logit_bias": {"32": -5, "10": -0.5}, %s, %s`, hello, lamps).Choices {
				if most = max(most, len(c.Message.Calls)); c.Finish == "tool_calls" {
					describeCalls(t, c)
				}
			}
			if fmt.Sprint(min(most, 2)) != again {
				t.Errorf("an answer has %d calls at most", most)
			}
		})
	}
}

func TestACallThatRunsOutOfTokensSaysSo(t *testing.T) {
	c := start(t, Config{}).ask(chats, `%s, %s, "seed": 1, "max_tokens": 3, "tool_choice": {"type": "function", "function": {"name": "lamp"}}`, hello, lamps).Choices[0]
	if c.Finish != "length" || json.Valid([]byte(c.Message.Calls[0].Function.Arguments)) {
		t.Errorf("got %+v", c)
	}
}

func TestSchemasAreCompiledOnlyWhileTheyAreWanted(t *testing.T) {
	const tools = `"tools": [{"type": "function", "function": {"name": "f", "strict": %v, "parameters": {"not": {}}}}]`
	s := start(t, Config{})
	c := s.ask(chats, `%s, "max_tokens": 3, "logit_bias": {"%d": 100, "123": 90, "125": 90}, `+tools, hello, hermesToken, false).Choices[0]
	if len(c.Message.Calls) != 1 || c.Message.Calls[0].Function.Arguments != "{}" {
		t.Errorf("a schema that need not be obeyed gave %+v", c)
	}

	left, leave := context.WithCancel(t.Context())
	answer := must(s.chat(&response{}, readParams(fmt.Appendf(nil, "{%s, "+tools+"}", hello, true))))
	leave()
	if err := answer(&response{}, httptest.NewRequestWithContext(left, "POST", "/", nil)); !errors.Is(err, context.Canceled) {
		t.Errorf("after the client has left came %v", err)
	}
}

func TestAWatcherTakesPiecesOfAnySize(t *testing.T) {
	for _, c := range []struct {
		format        callFormat
		text, content string
		calls         bool
	}{
		{hermes, "a <tool <b> é\n<tool_call>\n{", "a <tool <b> é", true},
		{hermes, " a <tool_ca", " a <tool_ca", false},
		{callFormats[4], ` {"type": "function", "name": "lamp", "pa`, "", true},
		{callFormats[4], `{"name": "lampoon"} `, `{"name": "lampoon"} `, false},
	} {
		for size := 1; size <= len(c.text); size++ {
			content := ""
			w := watcher{format: c.format, tools: []tool{{name: "lamp"}}, emit: func(d delta) { content += d.text }}
			for rest := c.text; rest != "" && w.read(lm.Piece{Text: rest[:min(size, len(rest))]}); {
				rest = rest[min(size, len(rest)):]
			}
			if w.called == nil {
				w.release(len(w.held.text))
			}
			if content != c.content || (w.called != nil) != c.calls {
				t.Errorf("%q in pieces of %d gives %q and %v", c.text, size, content, w.called)
			}
		}
	}
}
