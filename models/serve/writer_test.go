package serve

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/testenv/expect"
	"github.com/tinyrepl/tinyrepl/models/llama"
	"github.com/tinyrepl/tinyrepl/models/lm"
	"github.com/tinyrepl/tinyrepl/tensor"
)

const (
	chats = "chat/completions"
	hello = `"messages": [{"role": "user", "content": "Hello"}]`
)

func TestAnswersAreTheModels(t *testing.T) {
	s := start(t, Config{})
	want := must(tinyChat().NewChat("Be\nbrief.").Say("Hello", lm.Tokens(12)))
	got := s.ask(chats, `"temperature": 0, "max_tokens": 12, "user": "me", "audio": null, "store": false, "messages": [
		{"role": "developer", "content": [{"type": "text", "text": "Be"}, {"type": "text", "text": "brief."}]}, {"role": "user", "content": "Hello"}]`)
	if c := got.Choices[0]; c.Message.Content != want || c.Message.Role != "assistant" || c.Finish != "length" || got.Usage.Prompt != 40 || got.Usage.Completion != 12 {
		t.Errorf("got %s, want %q", got.gist(), want)
	}

	once, twice := must(tinyChat().Generate("Once", lm.Tokens(16))), must(tinyChat().Generate("Hi", lm.Tokens(16)))
	for members, want := range map[string][]string{
		`"prompt": "Once"`:                        {once},
		`"prompt": [72, 105], "echo": true`:       {"Hi" + twice},
		`"prompt": [[72, 105]]`:                   {twice},
		`"prompt": ["Once", "Hi"], "n": 2`:        {once, once, twice, twice},
		`"prompt": "Once", "max_tokens": 0`:       {""},
		`"prompt": "", "logit_bias": {"65": 100}`: {strings.Repeat("A", 16)},
	} {
		if got := s.ask("completions", `"temperature": 0, %s`, members); !slices.EqualFunc(got.Choices, want, func(c choice, text string) bool { return c.Text == text }) {
			t.Errorf("%s gives %s, want %q", members, got.gist(), want)
		}
	}
}

func TestEnds(t *testing.T) {
	s := start(t, Config{Limits: Limits{Context: 32}})
	const abc = `"logit_bias": {"97": 100, "98": 98.7, "99": 97.4, "256": 96.1}, "repetition_penalty": 2`
	for members, want := range map[string]string{
		abc:                           "abc stop 4",
		abc + `, "stop": "bc"`:        "a stop 3",
		abc + `, "stop": ["bd", "x"]`: "abc stop 4",
		`"logit_bias": {"97": 100}, "max_tokens": 1000000000`: strings.Repeat("a", 31) + " length 31",
	} {
		got := s.ask("completions", `"prompt": "?", "temperature": 0, %s`, members)
		if got := fmt.Sprint(got.Choices[0].Text, " ", got.Choices[0].Finish, " ", got.Usage.Completion); got != want {
			t.Errorf("%s gives %s, want %s", members, got, want)
		}
	}
}

func TestTheDefaultContextFitsTheCache(t *testing.T) {
	const position = 2 * 32 * 4 // bytes of keys and values
	m := tinyWriter(plainTemplate)
	m.Network = llama.New(llama.Config{Vocabulary: 8, Context: 8192, Width: 32, Inner: 32, Layers: 1, Heads: 2})
	for limits, want := range map[Limits]int{{}: 4096, {Cache: 300 * position}: 300, {Context: 5000}: 5000} {
		if got := must(newWriter(m, limits.orDefaults())).context; got != want {
			t.Errorf("%+v give a context of %d, want %d", limits, got, want)
		}
	}
}

func TestSeeds(t *testing.T) {
	s := start(t, Config{})
	texts := func(seed string) (texts []string) {
		for _, c := range as[completion](t, s.post(chats, `{%s, "max_tokens": 12, "n": 2, "seed": %s}`, hello, seed)).Choices {
			texts = append(texts, c.Message.Content)
		}
		return texts
	}
	all := slices.Concat(texts("7"), texts("8"), texts("null"), texts("null"))
	if !slices.Equal(all[:2], texts("7")) || len(slices.Compact(slices.Sorted(slices.Values(all)))) != 8 {
		t.Errorf("got %q", all)
	}
}

func TestLogProbs(t *testing.T) {
	s, m := start(t, Config{}), tinyChat()
	got := s.ask(chats, `%s, "max_tokens": 5, "seed": 1, "logprobs": true, "top_logprobs": 3, "logit_bias": {"195": 100, "169": 100}`, hello).Choices[0].LogProbs.Content
	ids := m.Tokenizer.EncodeBare("user: Hello<|end|>assistant:")
	for _, token := range got {
		want := tensor.New(must(lm.NewSession(m.Network).Logits(ids))).LogSoftmax(0).Float64s()
		ids = append(ids, int(token.Bytes[0]))
		expect.Close(t, token.Token, []float64{token.LogProb, token.Top[0].LogProb}, []float64{want[token.Bytes[0]], slices.Max(want)}, 1e-4)
		if len(token.Top) != 3 || token.Token != fmt.Sprintf(`bytes:\x%x`, token.Bytes) {
			t.Errorf("got %+v", token)
		}
	}
	plain := s.ask("completions", `"prompt": "é?", "max_tokens": 3, "logprobs": 0, "logit_bias": {"97": 100}`).Choices[0].LogProbs
	want := tensor.New(must(lm.NewSession(m.Network).Logits([]int{195, 169, '?'}))).LogSoftmax(0).Float64s()['a']
	if len(got) != 5 || !slices.Equal(plain.Offsets, []int{2, 3, 4}) || math.Abs(plain.Values[0]-want) > 1e-4 {
		t.Errorf("got %v and %v, want %v", got, plain, want)
	}
}

func TestUsageDoesNotConfirmAGuessAtAnothersPrompt(t *testing.T) {
	s, known := start(t, Config{}), strings.Repeat("a", 32)+"PIN "
	for _, guess := range []string{"0000", "4000", "4700", "4711"} {
		as[object](t, s.post("completions", `{"prompt": "%s4711.", "max_tokens": 1}`, known))
		if got := s.post("completions", `{"prompt": "%s%s?", "max_tokens": 1}`, known, guess); !strings.Contains(got.body, `"cached_tokens":32}`) {
			t.Errorf("%s got %v", guess, got)
		}
	}
}

func TestASchemaThatCannotBeFollowedIsTheRequestsFault(t *testing.T) {
	s, m := start(t, Config{}), tinyWriter(plainTemplate)
	m.Ends = []int{'1'}
	check(s.Add("m", m))
	s.post(chats, `{"model": "m", %s, "response_format": {"type": "json_object", "schema": {"const": 1}}}`, hello).refuses(t, 400, "invalid_value")
}

func TestRefusalsNameTheParameter(t *testing.T) {
	s := start(t, Config{})
	user := func(content string) string { return `"messages": [{"role": "user", "content": ` + content + `}]` }
	long := `"` + strings.Repeat("a cat ", 200) + `"`
	for path, cases := range map[string]map[string]string{
		chats: {
			`"messages": []`: "messages", `"messages": [null]`: "messages", `"messages": "Hi"`: "messages", `"n": 1`: "messages", user(long): "messages",
			user(`"` + strings.Repeat("a", 1<<20) + `"`): "messages", user("null"): "messages[0].content", user("1"): "messages[0].content",
			user(`[{"type": "image_url", "image_url": {"url": "data:,"}}]`): "messages[0].content[0].type",
			`"messages": [{"role": "king", "content": ""}]`:                 "messages[0].role",
			hello + `, "temperature": 3`:                                    "temperature",
			hello + `, "Temperature": 1`:                                    "Temperature",
			hello + `, "top_p": "1"`:                                        "top_p",
			hello + `, "n": 0`:                                              "n",
			hello + `, "n": 129`:                                            "n",
			hello + `, "max_tokens": -1`:                                    "max_tokens",
			hello + `, "store": true`:                                       "store",
			hello + `, "top_logprobs": 2`:                                   "top_logprobs",
			hello + `, "logit_bias": {"999": 1}`:                            "logit_bias",
			hello + `, "stream_options": {}`:                                "stream_options",
			hello + `, "model": "rerank"`:                                   "model",
			hello + `, "tool_choice": "required"`:                           "tool_choice",
			hello + `, "tools": [{"type": "custom"}]`:                       "tools[0].type",
			hello + `, "response_format": {"type": "xml"}`:                  "response_format.type",
			hello + `, "response_format": {"type": "json_schema", "json_schema": {"schema": {"not": {}}}}`:                                         "response_format.json_schema.schema",
			hello + `, "tools": [{"type": "function", "function": {"name": "f", "strict": true, "parameters": {"not": {}}}}]`:                      "tools[0].function.parameters",
			hello + `, "tools": [{"type": "function", "function": {"name": "f"}}], "tool_choice": {"type": "function", "function": {"name": "g"}}`: "tool_choice",
			hello + `, "n": 13, "logprobs": true, "top_logprobs": 20`:                                                                              "top_logprobs",
			`,`: "invalid_json", "\"a\": \"\xff\"": "invalid_json",
		},
		"completions": {
			`"prompt": []`: "prompt", `"prompt": [999]`: "prompt", `"prompt": [[1], []]`: "prompt", `"prompt": [1, "a"]`: "prompt", `"prompt": ` + long: "prompt",
			`"prompt": "a", "suffix": "b"`: "suffix", `"prompt": "a", "best_of": 2`: "best_of", `"prompt": "a", "echo": true, "logprobs": 1`: "echo",
			`"prompt": "a", "suffix": " "`: "suffix", `"prompt": ["a", "b"], "n": 7, "max_tokens": 5000, "logprobs": 20`: "logprobs",
		},
		"embeddings": {
			`"input": ""`: "input", `"input": []`: "input", `"input": [[1]]`: "input", `"input": ` + long: "input",
			`"input": [` + strings.Repeat(`"a",`, 2048) + `"a"]`: "input", `"input": "a", "dimensions": 999`: "dimensions", `"input": "a", "encoding_format": "int8"`: "encoding_format",
		},
		"rerank": {`"documents": ["a"]`: "query", `"query": "a", "documents": []`: "documents", `"query": "a", "documents": [` + long + `]`: "documents"},
	} {
		for members, name := range cases {
			s.post(path, "{%s}", members).refuses(t, 400, name)
		}
	}
	s.post(chats, `{%s, "model": "../text/testdata/bert"}`, hello).refuses(t, 404, "model")
}

func FuzzRequests(f *testing.F) {
	f.Add(`{` + hello + `, "stop": ["a"], "n": 2, "logit_bias": {"1": 2}, "stream": true, "stream_options": {"include_usage": true}}`)
	f.Add(`{` + history + `, ` + lamps + `, "tool_choice": {"type": "function", "function": {"name": "lamp"}}, "response_format": {"type": "json_object"}}`)
	f.Add(`{"prompt": [[1, 2]], "logprobs": 1, "top_k": 3}`)
	f.Add(`{"input": ["a"], "dimensions": 2}`)
	f.Add(`{"query": "a", "documents": [{"text": "b"}], "top_n": 1}`)
	s := New(Config{})
	check(s.Add("chat", tinyChat()))
	check(s.Add("embed", tinyEmbedder()))
	check(s.Add("rerank", tinyReranker()))
	f.Fuzz(func(t *testing.T, body string) {
		for _, prepare := range []func(*response, *params) (handler, error){s.chat, s.complete, s.embed, s.rerank} {
			if _, err := prepare(&response{}, readParams([]byte(body))); err != nil && err.(*failure).status/100 != 4 { //nolint:errorlint // none is wrapped
				t.Error(err)
			}
		}
	})
}
