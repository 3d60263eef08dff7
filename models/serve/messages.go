package serve

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

const maxMessages = 2048

// A message is one of a conversation, as chat templates take it.
type message struct {
	Role      string `json:"role"`
	Content   string `json:"content"`
	Name      string `json:"name,omitempty"`
	Reasoning string `json:"reasoning_content,omitempty"`
	Calls     []call `json:"tool_calls,omitempty"`
	CallID    string `json:"tool_call_id,omitempty"`
}

// A call is one that the model made in an earlier turn.
type call struct {
	ID       string     `json:"id"`
	Type     string     `json:"type"`
	Function invocation `json:"function"`
}

type invocation struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"` // an object, where the API has a string
}

func readMessages(p *params) (messages []message) {
	p.require("messages")
	for _, item := range p.objects("messages", maxMessages) {
		item.require("role")
		m := message{Role: item.oneOf("role", "user", "assistant", "system", "developer", "tool"), Name: take(item, "name", "")}
		switch m.Role {
		case "assistant": // which a client sends back as it came
			m.Calls, m.Reasoning = readCalls(item), take(item, "reasoning_content", "")
			if m.Content = take(item, "refusal", ""); m.Content == "" && m.Calls == nil {
				item.require("content")
			}
			item.ignore("annotations", "parsed")
		case "tool":
			item.require("content", "tool_call_id")
			m.CallID = take(item, "tool_call_id", "")
		case "developer":
			m.Role = "system"
			fallthrough
		default:
			item.require("content")
		}
		m.Content = readContent(item) + m.Content
		item.end()
		messages = append(messages, m)
	}
	p.check(len(messages) > 0, "messages", "it may not be empty")
	return messages
}

// readContent reads a string, or parts that are all text.
func readContent(p *params) string {
	if p.begins("content") != '[' {
		return take(p, "content", "")
	}
	var texts []string
	for _, part := range p.objects("content", maxMessages) {
		part.require("type")
		kind := part.oneOf("type", "text", "refusal")
		part.require(kind)
		texts = append(texts, take(part, kind, ""))
		part.ignore("cache_control", "prompt_cache_breakpoint")
		part.end()
	}
	return strings.Join(texts, "\n")
}

func readCalls(p *params) (calls []call) {
	for _, item := range p.objects("tool_calls", maxMessages) {
		c, f := call{ID: take(item, "id", ""), Type: item.oneOf("type", "function")}, item.object("function")
		f.require("name", "arguments")
		if c.Function = (invocation{take(f, "name", ""), f.members["arguments"]}); f.begins("arguments") != '{' {
			if text := []byte(cmp.Or(take(f, "arguments", ""), "{}")); json.Valid(text) { // or else it was cut off, and stays a string
				c.Function.Arguments = text
			}
		}
		f.ignore("arguments", "parsed_arguments")
		f.end()
		item.ignore("index")
		item.end()
		calls = append(calls, c)
	}
	return calls
}

func usesTools(messages []message) bool {
	return slices.ContainsFunc(messages, func(m message) bool { return m.Calls != nil || m.Role == "tool" })
}
