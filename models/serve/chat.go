package serve

import (
	"encoding/json"
	"math"
	"net/http"
	"strings"

	"github.com/tinyrepl/tinyrepl/models/lm"
)

// readVariables reads those for the chat template, such as Qwen's enable_thinking.
func readVariables(p *params) object {
	variables := object{}
	for name, value := range take[map[string]json.RawMessage](p, "chat_template_kwargs", nil) {
		p.check(name != "messages" && name != "tools", "chat_template_kwargs", "it may not set %s", name)
		variables[name] = value
	}
	return variables
}

func (s *Server) chat(w *response, p *params) (handler, error) {
	m, err := choose[*writer](s, w, p, "chat")
	if err != nil {
		return nil, err
	}
	how, messages, variables, tools := m.readSampling(p, w.model.room), readMessages(p), readVariables(p), readTools(p)
	how.tokens = within(p, "max_completion_tokens", within(p, "max_tokens", m.context, 1, math.MaxInt), 1, math.MaxInt)
	t := turn{tools: tools, format: readFormat(p, &w.schemas), text: []lm.Option{lm.Stop(how.stops...)}}
	scored, top := take(p, "logprobs", false), within(p, "top_logprobs", 0, 0, maxTop)
	p.check(scored || top == 0, "top_logprobs", `it needs "logprobs": true`)
	if scored {
		m.checkScores(p, "top_logprobs", how, 1, top)
		t.text = append(t.text, lm.LogProbs(top))
	}
	p.ignore("metadata", "safety_identifier", "prompt_cache_key", "prediction") // the last is only for speed
	p.idle("store", "false")
	p.idle("modalities", `["text"]`)
	p.idle("service_tier", `"auto"`, `"default"`)
	p.idle("verbosity", `"medium"`)
	if err := p.done(); err != nil {
		return nil, err
	}
	if t.prompt, err = m.calls.render(m.Tokenizer, messages, tools.offered, variables); err != nil {
		return nil, invalid("messages", "%v", err)
	}
	if t.ids, err = m.encode("messages", t.prompt, m.Tokenizer.EncodeBare); err != nil {
		return nil, err
	}

	choice := func(parts []delta, whole bool) object {
		last := parts[len(parts)-1]
		said, tokens := assemble(parts, whole)
		choice := object{"index": last.index, "logprobs": nil, "finish_reason": orNull(last.finish)}
		if whole {
			choice["message"] = said
		} else {
			choice["delta"] = said
		}
		if scored && (whole || tokens != nil) {
			choice["logprobs"] = object{"content": m.rows(tokens, true), "refusal": nil}
		}
		return choice
	}
	as := style{"chatcmpl-", "chat.completion", "chat.completion.chunk", choice, object{"role": "assistant", "content": ""}}
	answer := m.answering(w, how, 1, as, func(d *draft, _ int) (string, error) { return t.answer(d) })
	return func(w *response, r *http.Request) error {
		for i := range tools.allowed { // one at a time, so that other requests get a turn
			if err := s.onCore(r.Context(), func() error { return tools.allowed[i].compile(&w.schemas) }); err != nil {
				return err
			}
		}
		return answer(w, r)
	}, nil
}

// assemble returns the message that some parts make, or the delta of a stream, and the tokens of its content.
func assemble(parts []delta, whole bool) (said object, tokens []lm.Token) {
	var text, arguments strings.Builder
	var calls []object
	for _, part := range parts {
		text.WriteString(part.text)
		if tokens = append(tokens, part.tokens...); part.call == 0 {
			continue
		}
		if part.name != "" {
			arguments.Reset()
			calls = append(calls, object{"id": newID(idLength), "type": "function", "function": object{"name": part.name}})
		} else if calls == nil {
			calls = []object{{"function": object{}}}
		}
		arguments.WriteString(part.arguments)
		last := calls[len(calls)-1]
		if last["function"].(object)["arguments"] = arguments.String(); !whole {
			last["index"] = part.call - 1
		}
	}
	said = object{}
	if whole {
		said["role"], said["content"], said["refusal"] = "assistant", nil, nil
	}
	if calls != nil {
		said["tool_calls"] = calls
	}
	if text.Len() > 0 || whole && calls == nil {
		said["content"] = text.String()
	}
	return said, tokens
}

// rows returns log probabilities as chats have them.
func (m *writer) rows(tokens []lm.Token, chosen bool) []object {
	rows := make([]object, len(tokens))
	for i, t := range tokens {
		text, numbers := m.spell(t.ID), []int{}
		for _, b := range []byte(text) {
			numbers = append(numbers, int(b))
		}
		if rows[i] = (object{"token": legible(text), "logprob": logProb(t), "bytes": numbers}); chosen {
			rows[i]["top_logprobs"] = m.rows(t.Top, false)
		}
	}
	return rows
}
