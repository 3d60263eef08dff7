package serve

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tinyrepl/tinyrepl/models/internal/oracle"
)

func TestGuards(t *testing.T) {
	const models = "GET /v1/models"
	open, locked := start(t, Config{}), start(t, Config{Key: "secret\r\n"}) // as a file has it
	open.do(models, "", "Host", "rebound.example").refuses(t, 403, "host_not_allowed")
	open.do(models, "", "Host", "localhost.example:80").refuses(t, 403, "host_not_allowed")
	for _, headers := range [][]string{{"Origin", "https://page.example"}, {"Origin", "null"}, {"Origin", "http://localhost:1"}, {"Sec-Fetch-Site", "same-site"}} {
		for _, route := range []string{models, "POST /v1/completions", "OPTIONS /v1/completions"} {
			open.do(route, "", headers...).refuses(t, 403, "cross_origin")
		}
	}
	for _, key := range []string{"", "Bearer ", "Bearer secre", "Basic secret"} {
		for _, route := range []string{models, "GET /metrics", "GET /other"} {
			locked.do(route, "", "Authorization", key).refuses(t, 401, "invalid_api_key")
		}
	}
	open.do("GET /v1/completions", "").refuses(t, 405, "method_not_allowed")
	open.do("POST /completions", "").refuses(t, 404, "unknown_url")
	for i, got := range []reply{
		open.do(models, "", "Host", "localhost:1"), open.do(models, "", "Host", "[::1]:1"), open.do(models, "", "Origin", "http://"+open.address),
		open.do(models+"/owner/embed", ""), locked.do("GET /health", ""), locked.do(models, "", "Authorization", "Bearer secret", "Host", "api.example"),
		start(t, Config{Unguarded: true}).do(models, "", "Host", "api.example"),
	} {
		if got.status != 200 {
			t.Errorf("request %d got %v", i, got)
		}
	}

	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		if _, err := open.Listen(address); err == nil || !strings.Contains(err.Error(), "needs a key") {
			t.Errorf("%s: got %v", address, err)
		}
	}
	// As if a program had put the handler on an address that others can reach.
	public, w := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)}), httptest.NewRecorder()
	open.ServeHTTP(w, httptest.NewRequestWithContext(public, "GET", "http://localhost/v1/models", nil))
	reply{w.Code, w.Body.String()}.refuses(t, 403, "host_not_allowed")
}

func TestLoadFindsTheTask(t *testing.T) {
	s := New(Config{})
	writes := oracle.With(t, "../lm/testdata/llama", `{"tokenizer.json": {"model": {"type": "BPE", "vocab": {"a": 0}, "merges": []}}}`)
	for name, want := range map[string]string{"../text/testdata/bert": "embedder", "../text/testdata/scorer": "reranker", writes: "writer", "../whisper/testdata/english": "transcriber"} {
		check(s.Load(name))
		if got := fmt.Sprintf("%T", must(s.named(name)).task); got != "*serve."+want {
			t.Errorf("%s is a %s", name, got)
		}
	}
	for _, err := range []error{s.Load("../vision/testdata/basic"), s.Load(writes), s.Add("", tinyChat()), s.Add("text", "text")} {
		if err == nil {
			t.Error("a model was taken")
		}
	}
}

// begin sends the head of a request, and some of its body.
func (s running) begin(path string, length int, body string) net.Conn {
	c := must(net.Dial("tcp", s.address))
	must(fmt.Fprintf(c, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", path, length, body))
	return c
}

func answerOn(c net.Conn) reply {
	defer c.Close()
	response, err := http.ReadResponse(bufio.NewReader(c), nil)
	if err != nil {
		return reply{0, err.Error()}
	}
	body, _ := io.ReadAll(response.Body) // what is cut off is a wrong answer
	return reply{response.StatusCode, string(body)}
}

// hold adds the route /hold, which answers once it is let go.
func (s running) hold() (entered, release chan bool) {
	entered, release = make(chan bool), make(chan bool)
	s.Handle("POST /hold", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		entered <- true
		select {
		case <-release:
			must(io.Copy(w, r.Body))
		case <-r.Context().Done():
		}
	}))
	return entered, release
}

func TestLimits(t *testing.T) {
	s := start(t, Config{Limits: Limits{Requests: 2, Body: 100, Upload: 100, Bodies: 150}})
	entered, release := s.hold()
	const small = `{"input": "a"}`
	answerOn(s.begin("/v1/embeddings", 1<<30, "")).refuses(t, 413, "request_too_large")
	unknown := s.request("POST /v1/embeddings", strings.Repeat(" ", 101))
	unknown.ContentLength = -1
	if response := must(s.client.Do(unknown)); response.Body.Close() != nil || response.StatusCode != 413 {
		t.Errorf("got %s", response.Status)
	}

	for range 3 { // which hold nothing that they have not sent
		defer s.begin("/hold", 100, "").Close()
	}
	first := s.begin("/hold", 100, strings.Repeat("a", 100))
	<-entered
	s.post("embeddings", "%60s", small).refuses(t, 503, "server_busy")
	as[object](t, s.post("embeddings", small))
	second := s.begin("/hold", 1, "b")
	<-entered
	s.post("embeddings", small).refuses(t, 503, "server_busy")
	as[object](t, s.do("GET /health", ""))
	close(release)
	if a, b := answerOn(first), answerOn(second); len(a.body) != 100 || b.body != "b" {
		t.Errorf("got %v and %v", a, b)
	}
	as[object](t, s.post("embeddings", "%100s", small))

	must(s.named("chat")).queued.Add(1)
	s.post("completions", `{"prompt": "a", "n": 2}`).refuses(t, 503, "server_busy")
	as[object](t, s.post("completions", `{"prompt": "a"}`))
}

func TestSlowClients(t *testing.T) {
	const patience = 200 * time.Millisecond
	s, failed := start(t, Config{Limits: Limits{Patience: patience}}), make(chan error)
	entered, release := s.hold()
	patient := s.begin("/hold", 1, "a")
	<-entered
	s.Handle("POST /endless", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		var err error
		for block := make([]byte, 1<<20); err == nil; {
			_, err = w.Write(block)
		}
		failed <- err
	}))
	defer s.begin("/endless", 0, "").Close()
	answerOn(s.begin("/v1/embeddings", 10, "{")).refuses(t, 408, "request_timeout")
	if err := <-failed; !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a client that does not read gives %v", err)
	}
	close(release)
	if got := answerOn(patient); got.body != "a" { // since it was the server that took long
		t.Errorf("got %v", got)
	}
}

func TestHangingUpStopsTheModel(t *testing.T) {
	for _, stream := range []bool{false, true} {
		s := start(t, Config{Limits: Limits{Batch: 2}})
		m, body := must(s.named("chat")), fmt.Sprintf(`{"prompt": "a", "n": 100, "max_tokens": 1000, "logit_bias": {"97": 100}, "stream": %v}`, stream)
		c, batcher := s.begin("/v1/completions", len(body), body), m.task.(*writer).batcher
		eventually(t, "it runs", func() bool { return batcher.Stats().Running > 0 })
		c.Close()
		eventually(t, "it ends", func() bool { return strings.Contains(s.do("GET /metrics", "").body, `status="499"} 1`) })
		if stats := batcher.Stats(); stats.NewTokens > 50_000 || stats.Running+stats.Waiting > 0 || m.queued.Load() > 0 {
			t.Errorf("got %+v", stats)
		}
	}
}

func TestShutdown(t *testing.T) {
	s, stopped := start(t, Config{}), make(chan error)
	entered, release := s.hold()
	c := s.begin("/hold", 1, "a")
	<-entered
	go func() { stopped <- s.stop() }()
	eventually(t, "it takes no more", func() bool { return s.do("GET /health", "").status == 0 })
	close(release)
	if got, err := answerOn(c), <-stopped; got.body != "a" || err != nil {
		t.Errorf("got %v and %v", got, err)
	}

	s = start(t, Config{Limits: Limits{Grace: time.Millisecond}})
	entered, _ = s.hold()
	defer s.begin("/hold", 0, "").Close()
	<-entered
	if err := s.stop(); err == nil || !strings.Contains(err.Error(), "cut off") {
		t.Errorf("got %v", err)
	}
}

func TestTheLogAndTheMetricsHaveNoText(t *testing.T) {
	var log strings.Builder
	s := start(t, Config{Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))})
	s.Handle("POST /faulty", http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic("a fault") }))
	s.do("POST /faulty", "private").refuses(t, 500, "internal_error")
	s.post("completions?private", `{"prompt": "private", "max_tokens": 3, "logit_bias": {"97": 100}}`)
	s.post("completions", `{"prompt": "a", "model": "private"}`)
	s.post("completions", `{"prompt": "a", "private": 1}`)
	s.post("private", "")
	metrics := s.do("GET /metrics", "").body
	check(s.stop())
	all := metrics + log.String()
	for _, want := range []string{
		`tinyrepl_requests_total{route="POST /v1/completions",status="200"} 1`, `tinyrepl_requests_total{route="other",status="404"} 1`,
		`tinyrepl_request_duration_seconds_bucket{route="POST /v1/completions",le="+Inf"} 3`, `tinyrepl_completion_tokens_total{model="chat"} 3`,
		"model=chat prompt_tokens=7 completion_tokens=3 status=200", "a fault",
	} {
		if !strings.Contains(all, want) || strings.Contains(all, "private") || strings.Contains(all, "aaa") {
			t.Fatalf("want %s and no text in\n%s", want, all)
		}
	}
}
