package serve

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"math"
	"mime/multipart"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/tinyrepl/tinyrepl/internal/testenv" // which keeps tests on the CPU
	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
	"github.com/tinyrepl/tinyrepl/models/llama"
	"github.com/tinyrepl/tinyrepl/models/lm"
	"github.com/tinyrepl/tinyrepl/models/speech"
	"github.com/tinyrepl/tinyrepl/models/text"
	"github.com/tinyrepl/tinyrepl/models/tokenizer"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// The tiny language model has a token for each byte, and then these.
var added = []string{"<|end|>", "[TOOL_CALLS]", "<tool_call>", "Sure. ", `{"name": "lamp"`}

const (
	endToken = 256 + iota
	mistralToken
	hermesToken
	sureToken
	llamaToken
)

const plainTemplate = `{% for m in messages %}{{ m.role }}: {{ m.content }}<|end|>{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}`

func tinyTokenizer(template string) *tokenizer.Tokenizer {
	vocabulary, shifted := object{}, rune(256)
	for b := range rune(256) {
		letter := b
		if b <= ' ' || 127 <= b && b <= 160 || b == 173 {
			letter, shifted = shifted, shifted+1
		}
		vocabulary[string(letter)] = b
	}
	var more []object
	for i, token := range added {
		more = append(more, object{"id": endToken + i, "content": token, "special": endToken+i < hermesToken})
	}
	bytewise := object{"type": "ByteLevel", "add_prefix_space": false}
	folder := must(os.MkdirTemp("", "serve"))
	defer os.RemoveAll(folder)
	for name, content := range map[string]object{
		"config.json":           {},
		"tokenizer_config.json": {"eos_token": added[0], "chat_template": template},
		"tokenizer.json":        {"added_tokens": more, "pre_tokenizer": bytewise, "decoder": bytewise, "model": object{"type": "BPE", "vocab": vocabulary, "merges": []string{}}},
	} {
		check(os.WriteFile(filepath.Join(folder, name), must(json.Marshal(content)), 0o600))
	}
	return must(tokenizer.Load(folder))
}

// tinyNetwork has layers that are strong enough for an answer to depend on all of its prompt, and logits within about 1.
var tinyNetwork = sync.OnceValue(func() lm.Network {
	tensor.Seed(1)
	network := llama.New(llama.Config{Vocabulary: endToken + len(added), Context: 1024, Width: 32, Inner: 32, Layers: 1, Heads: 2})
	for name, weight := range nn.NamedParameters(network) {
		if strings.Contains(name, "_proj") {
			weight.Assign(weight.Detach().Mul(15))
		}
	}
	nn.Freeze(network)
	nn.Eval(network)
	for _, weight := range state.Of(network) {
		weight.Realize()
	}
	return network
})

func tinyWriter(template string) *lm.Model {
	return &lm.Model{Network: tinyNetwork(), Tokenizer: tinyTokenizer(template), Ends: []int{endToken}}
}

var (
	tinyChat     = sync.OnceValue(func() *lm.Model { return tinyWriter(plainTemplate) })
	tinyEmbedder = sync.OnceValue(func() *text.Model { return must(text.Load("../text/testdata/modules")) })
	tinyReranker = sync.OnceValue(func() *text.Model { return must(text.Load("../text/testdata/reranker")) })
)

func tinyWhisper(t *testing.T) *speech.Model {
	return must(speech.Load(oracle.With(t, "../whisper/testdata/multilingual", `{"generation_config.json": {"alignment_heads": [[0, 1], [1, 0]]}}`)))
}

// warble returns a WAV file that the tiny models take for speech.
func warble(count int) []byte {
	samples := make([]int16, count)
	for i := range samples {
		t := float64(i) / 16000
		samples[i] = int16(16000 * math.Sin(9000*t+1500*math.Sin(5*t)) * math.Sin(t*t))
	}
	file := must(binary.Append([]byte("RIFF"), binary.LittleEndian, uint32(36+2*count)))
	file = must(binary.Append(append(file, "WAVEfmt "...), binary.LittleEndian, []uint32{16, 1 | 1<<16, 16000, 32000, 2 | 16<<16}))
	file = must(binary.Append(append(file, "data"...), binary.LittleEndian, uint32(2*count)))
	return must(binary.Append(file, binary.LittleEndian, samples))
}

// A running server is stopped by its test, or at the end of that.
type running struct {
	*Server
	t       *testing.T
	address string
	client  *http.Client
	stop    func() error
}

func start(t *testing.T, c Config) running {
	if c.Logger == nil {
		c.Logger = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
	s, transport := New(c), &http.Transport{MaxIdleConnsPerHost: 64}
	check(s.Add("chat", tinyChat()))
	check(s.Add("owner/embed", tinyEmbedder()))
	check(s.Add("rerank", tinyReranker()))
	listener, ended := must(s.Listen("127.0.0.1:0")), make(chan error)
	ctx, cancel := context.WithCancel(t.Context())
	go func() { ended <- s.Serve(ctx, listener) }()
	stop := sync.OnceValue(func() error {
		transport.CloseIdleConnections()
		cancel()
		return <-ended
	})
	t.Cleanup(func() {
		_ = stop() // a test that cares has asked
		s.Close()
	})
	return running{s, t, listener.Addr().String(), &http.Client{Transport: transport}, stop}
}

// request makes one for a route such as "GET /health". The headers are names and values by turns.
func (s running) request(route, body string, headers ...string) *http.Request {
	method, path, _ := strings.Cut(route, " ")
	r := must(http.NewRequest(method, "http://"+s.address+path, strings.NewReader(body)))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	r.Host = r.Header.Get("Host")
	return r
}

// A reply is a status and a body.
type reply struct {
	status int
	body   string
}

func (s running) do(route, body string, headers ...string) reply {
	response, err := s.client.Do(s.request(route, body, headers...))
	if err != nil {
		return reply{0, err.Error()}
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body) // what is cut off is a wrong answer
	return reply{response.StatusCode, string(text)}
}

func (s running) post(path, format string, args ...any) reply {
	return s.do("POST /v1/"+path, fmt.Sprintf(format, args...))
}

func (s running) upload(file []byte, fields ...string) reply {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for i := 0; i < len(fields); i += 2 {
		check(form.WriteField(fields[i], fields[i+1]))
	}
	if file != nil {
		must(must(form.CreateFormFile("file", "sound")).Write(file))
	}
	check(form.Close())
	return s.do("POST /v1/audio/transcriptions", body.String(), "Content-Type", form.FormDataContentType())
}

// as decodes an answer.
func as[T any](t *testing.T, r reply) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.body), &value); err != nil || r.status != http.StatusOK {
		t.Fatalf("got %v (%v)", r, err)
	}
	return value
}

// refuses checks the status of an error, and its param, or its code if it has none.
func (r reply) refuses(t *testing.T, status int, name string) {
	t.Helper()
	var body struct {
		Error struct{ Message, Type, Param, Code string }
	}
	err := json.Unmarshal([]byte(r.body), &body)
	if e := body.Error; err != nil || r.status != status || e.Message == "" || e.Type == "" || e.Param != name && (e.Param != "" || e.Code != name) {
		t.Errorf("got %.300v, want %d for %s", r, status, name)
	}
}

type (
	scored struct {
		Token   string
		LogProb float64
		Bytes   []byte
		Top     []scored `json:"top_logprobs"`
	}
	said struct {
		Role, Content string
		Calls         []struct {
			Index    int
			ID       string
			Function struct{ Name, Arguments string }
		} `json:"tool_calls"`
	}
	choice struct {
		Index          int
		Text           string
		Message, Delta said
		Finish         string `json:"finish_reason"`
		LogProbs       struct {
			Content []scored
			Tokens  []string
			Top     []map[string]float64 `json:"top_logprobs"`
			Values  []float64            `json:"token_logprobs"`
			Offsets []int                `json:"text_offset"`
		}
	}
	completion struct {
		Choices []choice
		Usage   struct {
			Prompt     int `json:"prompt_tokens"`
			Completion int `json:"completion_tokens"`
		}
	}
)

// joined returns what a stream adds up to, but for the ids of calls. One that does not end well gives nothing.
func joined(r reply) (whole completion) {
	events, ended := strings.CutSuffix(r.body, "data: [DONE]\n\n")
	for event := range strings.SplitSeq(strings.TrimSpace(events), "\n\n") {
		var chunk completion
		if !ended || json.Unmarshal([]byte(strings.TrimPrefix(event, "data: ")), &chunk) != nil {
			return completion{}
		}
		whole.Usage = chunk.Usage
		for _, part := range chunk.Choices {
			for len(whole.Choices) <= part.Index {
				whole.Choices = append(whole.Choices, choice{Index: len(whole.Choices)})
			}
			c := &whole.Choices[part.Index]
			c.Text, c.Finish, c.Message.Role, c.Message.Content = c.Text+part.Text, c.Finish+part.Finish, c.Message.Role+part.Delta.Role, c.Message.Content+part.Delta.Content
			l, more := &c.LogProbs, part.LogProbs
			l.Content, l.Values, l.Offsets = append(l.Content, more.Content...), append(l.Values, more.Values...), append(l.Offsets, more.Offsets...)
			l.Tokens = append(l.Tokens, more.Tokens...)
			for _, call := range part.Delta.Calls {
				if call.ID != "" {
					c.Message.Calls = append(c.Message.Calls, call)
				} else {
					c.Message.Calls[call.Index].Function.Arguments += call.Function.Arguments
				}
			}
		}
	}
	return whole
}

// gist is all of a completion that the same request must give again.
func (c completion) gist() string {
	text := fmt.Sprint(c.Usage)
	for _, c := range c.Choices {
		text += fmt.Sprintf("\n%d %q %s %q %s %d %v", c.Index, c.Text, c.Message.Role, c.Message.Content, c.Finish, len(c.LogProbs.Content), c.LogProbs.Offsets)
		for _, call := range c.Message.Calls {
			text += fmt.Sprint(call.Function)
		}
	}
	return text
}

// ask returns the answer to some members of a request, which must be the same when it is streamed.
func (s running) ask(path, format string, args ...any) completion {
	s.t.Helper()
	members := fmt.Sprintf(format, args...)
	whole := as[completion](s.t, s.post(path, "{%s}", members))
	if stream := s.post(path, `{%s, "stream": true, "stream_options": {"include_usage": true}}`, members); joined(stream).gist() != whole.gist() {
		s.t.Errorf("%s gives %s\nbut streamed %s", members, whole.gist(), stream.body)
	}
	return whole
}

// eventually waits for a condition.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(time.Millisecond) {
		if time.Since(began) > time.Minute {
			t.Fatal("it never happened that", what)
		}
	}
}
