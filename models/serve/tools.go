package serve

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"regexp"
	"slices"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/schema"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
)

const maxTools = 128

var toolName = regexp.MustCompile(`^[\w.-]{1,128}$`)

// A tool is a function that the model may call.
type tool struct {
	name       string
	definition *params
	text       json.RawMessage // of its parameters
	strict     bool            // they must be obeyed
	parameters *schema.Schema  // once they are compiled
}

// compile gives the tool its parameters, which may take a while.
func (t *tool) compile(share *schemaShare) (err error) {
	if t.parameters, err = schema.Compile(t.text); err == nil {
		share.keep(t.definition, "parameters", t.parameters)
	} else {
		t.definition.check(!t.strict, "parameters", "%v", err)
		t.parameters = schema.Object() // nothing was promised of the arguments, but that they are JSON
	}
	return t.definition.err()
}

// A toolbox is what a request says of tools.
type toolbox struct {
	offered            []json.RawMessage // for the template
	allowed            []tool
	required, parallel bool
}

func readTools(p *params) (box toolbox) {
	var only []string
	if p.begins("tool_choice") != '{' {
		mode := p.oneOf("tool_choice", "auto", "none", "required")
		if box.required, box.parallel = mode == "required", true; mode == "none" {
			only = []string{}
		}
	} else if choice := p.object("tool_choice"); choice.oneOf("type", "function", "allowed_tools") == "function" {
		box.required, only = true, []string{readToolName(choice)}
	} else {
		some := choice.object("allowed_tools")
		box.required, box.parallel, only = some.oneOf("mode", "auto", "required") == "required", true, []string{}
		for _, item := range some.objects("tools", maxTools) {
			item.oneOf("type", "function")
			only = append(only, readToolName(item))
		}
		some.end()
		choice.end()
	}
	box.parallel = take(p, "parallel_tool_calls", true) && box.parallel

	var names []string
	definitions := p.members["tools"]
	for _, item := range p.objects("tools", maxTools) {
		item.oneOf("type", "function")
		f := item.object("function")
		f.require("name")
		name, strict := take(f, "name", ""), take(f, "strict", false)
		f.check(toolName.MatchString(name), "name", "it may have up to 128 letters, digits, dots, dashes and underscores")
		f.check(!slices.Contains(names, name), "name", "two tools have it")
		f.check(!f.has("parameters") || f.begins("parameters") == '{', "parameters", "it must be an object")
		parameters := take(f, "parameters", json.RawMessage(`{"type": "object", "properties": {}, "additionalProperties": false}`))
		if names = append(names, name); p.err() == nil && (only == nil || slices.Contains(only, name)) {
			box.allowed = append(box.allowed, tool{name: name, definition: f, text: asObject(parameters), strict: strict || box.required})
		}
		take(f, "description", "")
		f.end()
		item.end()
	}
	if names != nil {
		_ = json.Unmarshal(definitions, &box.offered) // it has been read as an array
	}
	for _, name := range only {
		p.check(slices.Contains(names, name), "tool_choice", "%.128q is not one of the tools", name)
	}
	p.check(!box.required || box.allowed != nil, "tool_choice", "it requires a call, and there are no tools")
	return box
}

// asObject returns a schema of parameters with the type that it often leaves out.
func asObject(parameters json.RawMessage) json.RawMessage {
	var members map[string]json.RawMessage
	if json.Unmarshal(parameters, &members) != nil || members["type"] != nil || members["$ref"] != nil {
		return parameters
	} else if len(members) == 0 {
		return anyObject
	}
	return append([]byte(`{"type": "object", `), parameters[1:]...)
}

func readToolName(p *params) string {
	f := p.object("function")
	f.require("name")
	name := take(f, "name", "")
	f.end()
	p.end()
	return name
}

// A callFormat is how a family of models writes calls. The arguments, in JSON, come after first and after each again.
type callFormat struct {
	marker       string // begins the calls, anywhere in an answer; without one, a call is the whole answer
	first, again string // with %s for the name; a model without again makes one call at a time
	last         string // follows the last call
	shortIDs     bool   // whether the template insists on ids of nine characters
	taught       bool   // whether the template knows no tools, so that the messages must tell of them
}

const idLength = 9

var hermes = callFormat{
	marker: "<tool_call>", first: "<tool_call>\n" + `{"name": "%s", "arguments":`,
	again: "}\n</tool_call>\n<tool_call>\n" + `{"name": "%s", "arguments":`, last: "}\n</tool_call>",
}

func mistral(first, again, last string) callFormat {
	return callFormat{marker: "[TOOL_CALLS]", first: "[TOOL_CALLS]" + first, again: again, last: last, shortIDs: true}
}

var callFormats = []callFormat{
	hermes, // and Qwen
	mistral(`[{"name": "%s", "arguments":`, `}, {"name": "%s", "arguments":`, "}]"),
	mistral(` [{"name": "%s", "arguments":`, `}, {"name": "%s", "arguments":`, "}]"),
	mistral("%s[ARGS]", "[TOOL_CALLS]%s[ARGS]", ""),
	{first: `{"name": "%s", "parameters":`}, // Llama 3
}

// formatOf finds a model's format by how its template writes a call. One that has none of them is taught that of Hermes.
func formatOf(t *tokenizer.Tokenizer) callFormat {
	const definition = `{"type": "function", "function": {"name": "probe", "description": "A probe.", "parameters": {"type": "object", "properties": {}}}}`
	text, _ := callFormat{}.render(t, []message{ // a template that fails on these knows no tools
		{Role: "user", Content: "Call it."},
		{Role: "assistant", Calls: []call{{newID(idLength), "function", invocation{"probe", []byte("{}")}}}},
	}, []json.RawMessage{[]byte(definition)}, object{"add_generation_prompt": false})
	for _, f := range callFormats {
		if strings.Contains(text, fmt.Sprintf(f.first, "probe")) && strings.Contains(text, "A probe.") {
			return f
		}
	}
	f := hermes
	f.taught = true
	return f
}

// render returns the prompt of a conversation. It may change its arguments.
func (f callFormat) render(t *tokenizer.Tokenizer, messages []message, tools []json.RawMessage, variables object) (string, error) {
	if f.taught && (tools != nil || usesTools(messages)) {
		messages = teach(messages, tools)
	} else if tools != nil {
		variables["tools"] = tools
	}
	turns := make([]any, len(messages))
	for i, m := range messages {
		if f.shortIDs {
			m.CallID = shortID(m.CallID)
			for j := range m.Calls {
				m.Calls[j].ID = shortID(m.Calls[j].ID)
			}
		}
		turns[i] = m
	}
	return t.ChatWith(turns, variables)
}

func shortID(id string) string {
	if id == "" || len(id) == idLength {
		return id
	}
	hash := fnv.New64a()
	hash.Write([]byte(id))
	return fmt.Sprintf("%016x", hash.Sum64())[:idLength]
}

// teach returns a conversation whose tools, calls and results are ordinary text.
func teach(messages []message, tools []json.RawMessage) (plain []message) {
	if tools != nil {
		lesson := []byte("You can call these functions:\n")
		for _, definition := range tools {
			line, _ := marshal(definition) // which is JSON already
			lesson = append(append(lesson, line...), '\n')
		}
		lesson = fmt.Appendf(lesson, "To call one, write:\n"+hermes.first+" {...}"+hermes.last, "NAME")
		if plain = []message{{Role: "system", Content: string(lesson)}}; messages[0].Role == "system" {
			plain[0].Content, messages = messages[0].Content+"\n\n"+plain[0].Content, messages[1:]
		}
	}
	for i := 0; i < len(messages); {
		m := messages[i]
		var lines []string
		for ; i < len(messages) && messages[i].Role == "tool"; i++ { // results are one turn of the user's
			lines = append(lines, "<tool_response>\n"+messages[i].Content+"\n</tool_response>")
		}
		if lines != nil {
			plain = append(plain, message{Role: "user", Content: strings.Join(lines, "\n")})
			continue
		}
		if i++; m.Content != "" {
			lines = []string{m.Content}
		}
		for _, c := range m.Calls {
			lines = append(lines, fmt.Sprintf(hermes.first+" %s"+hermes.last, c.Function.Name, c.Function.Arguments))
		}
		m.Content, m.Calls = strings.Join(lines, "\n"), nil
		plain = append(plain, m)
	}
	return plain
}
