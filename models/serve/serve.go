// Package serve answers the clients of OpenAI's API with pretrained models.
//
//	server := serve.New(serve.Config{})
//	err := server.Load("HuggingFaceTB/SmolLM2-135M-Instruct")
//	listener, err := server.Listen("127.0.0.1:8080")
//	err = server.Serve(ctx, listener)
//
// A [Server] is also an [http.Handler], for a program that has an [http.Server] of its own. It has these routes:
//
//	POST /v1/chat/completions, /v1/completions   a language model
//	POST /v1/embeddings, /v1/rerank              a model of package text
//	POST /v1/audio/transcriptions                a model of package speech
//	GET  /v1/models, /v1/models/NAME, /health, /metrics
//
// Each parameter of a request is obeyed, known to have no effect on the answer, or refused by name.
// The server reads no file and no URL that a request names, and logs nothing of what a request or an answer says.
package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// A Config says who may call a server, and what it may spend on them. Its zero value serves this machine alone.
type Config struct {
	// Key is what clients must send as a bearer token, to all routes but /health. White space around it does not count.
	// Without one the server answers only at a loopback address, and only to the name localhost or such an address.
	Key string
	// Unguarded leaves the checks of the key, the address, the name and the origin to the program that wraps the handler.
	Unguarded bool

	Logger *slog.Logger // gets a line for each request; nil is [slog.Default]
	Limits
}

// Limits bound a server's memory, and how long a client can hold some. A field that is not positive has its default.
// A request that is too large gets 400 or 413, and one that finds no room gets 503.
type Limits struct {
	Requests int // under way at once, and also the answers that one language model is writing or has yet to: 128
	Batch    int // answers that a language model writes at once: 8
	Context  int // tokens of a prompt and its answer, unless the model takes fewer: 4096, or as many as fit in Cache
	Texts    int // of a request to embed or rerank: 2048. Four times as many may wait for one model.

	Body    int64         // bytes of JSON in a request: 4 MiB
	Upload  int64         // bytes of any other body, such as a sound file: 25 MiB
	Bodies  int64         // bytes of all requests together: 256 MiB
	Schemas int64         // bytes of the compiled JSON schemas of all requests together: 256 MiB
	Cache   int64         // bytes of one language model's keys and values: 2 GiB
	Sound   time.Duration // of a sound file: 30 minutes

	Patience time.Duration // for a client to send its request, and to take an answer or an event of a stream: 30 seconds
	Grace    time.Duration // for running requests to finish at a shutdown: 5 minutes
}

func (l Limits) orDefaults() Limits {
	return Limits{
		Requests: or(l.Requests, 128), Batch: or(l.Batch, 8), Context: max(l.Context, 0), Texts: or(l.Texts, 2048),
		Body: or(l.Body, 4<<20), Upload: or(l.Upload, 25<<20), Bodies: max(or(l.Bodies, 256<<20), l.Body, l.Upload),
		Schemas: or(l.Schemas, 256<<20), Cache: or(l.Cache, 2<<30), Sound: or(l.Sound, 30*time.Minute),
		Patience: or(l.Patience, 30*time.Second), Grace: or(l.Grace, 5*time.Minute),
	}
}

func or[N ~int | ~int64](n, otherwise N) N { return cmp.Or(max(n, 0), otherwise) }

const (
	maxConnections = 4096
	maxHeader      = 32 << 10
)

// A Server has models, and routes to them. Its methods may be called from several goroutines, also while it serves.
type Server struct {
	config  Config
	routes  *http.ServeMux
	metrics metrics

	requests, bodies, schemas *semaphore.Weighted
	cores                     *semaphore.Weighted // for parsing and tokenizing, which take many times the size of a body

	mu     sync.Mutex
	models []*model
}

// New returns a server that has no models yet.
func New(c Config) *Server {
	c.Key, c.Limits, c.Logger = strings.TrimSpace(c.Key), c.orDefaults(), cmp.Or(c.Logger, slog.Default())
	s := &Server{
		config: c, routes: http.NewServeMux(),
		requests: semaphore.NewWeighted(int64(c.Requests)), bodies: semaphore.NewWeighted(c.Bodies), schemas: semaphore.NewWeighted(c.Schemas),
		cores: semaphore.NewWeighted(int64(runtime.GOMAXPROCS(0))),
	}
	s.route("POST /v1/chat/completions", s.takingJSON(s.chat))
	s.route("POST /v1/completions", s.takingJSON(s.complete))
	s.route("POST /v1/embeddings", s.takingJSON(s.embed))
	s.route("POST /v1/rerank", s.takingJSON(s.rerank))
	s.route("POST /v1/audio/transcriptions", s.taking(c.Upload, s.transcribe))
	s.route("GET /v1/models", s.listModels)
	s.route("GET /v1/models/{name...}", s.showModel)
	s.route("GET /metrics", s.showMetrics)
	s.route(health, func(w *response, _ *http.Request) error { return w.json(object{"status": "ok"}) })
	return s
}

// Handle adds a route of the program's own, with a pattern of [http.ServeMux]. It has the guards, limits, log and metrics of the others.
// The handler is called once the whole body has come, so a slow client does not hold it up. Handle panics if two patterns conflict.
func (s *Server) Handle(pattern string, h http.Handler) {
	s.route(pattern, s.taking(s.config.Upload, func(w *response, r *http.Request, _ []byte) error {
		h.ServeHTTP(w, r)
		return nil
	}))
}

// Listen opens a TCP address for [Server.Serve]. A server without a key refuses any but a loopback address.
func (s *Server) Listen(address string) (net.Listener, error) {
	at, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if !at.IP.IsLoopback() && s.config.Key == "" && !s.config.Unguarded {
		return nil, fmt.Errorf("other machines can reach %s, so the server needs a key; without one, use 127.0.0.1:%d", address, at.Port)
	}
	return net.Listen("tcp", at.String())
}

// Serve answers requests until ctx is done. It then takes no more, and returns nil once those that are running have finished.
// Any that outlast [Limits.Grace] are cut off, which is an error. It keeps up to 4096 connections, with 32 KiB of headers each.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	var open atomic.Int64
	server := &http.Server{
		Handler: s, MaxHeaderBytes: maxHeader, ReadHeaderTimeout: s.config.Patience, IdleTimeout: 4 * s.config.Patience,
		ErrorLog: slog.NewLogLogger(s.config.Logger.Handler(), slog.LevelWarn),
		ConnState: func(c net.Conn, state http.ConnState) {
			if state == http.StateNew && open.Add(1) > maxConnections {
				c.Close()
			} else if state == http.StateClosed || state == http.StateHijacked {
				open.Add(-1)
			}
		},
	}
	defer server.Close()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.config.Grace)
	defer cancel()
	err := server.Shutdown(grace)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("requests that were still running %v after the shutdown began were cut off", s.config.Grace)
	}
	return err
}
