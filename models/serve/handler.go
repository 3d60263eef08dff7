package serve

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"runtime/debug"
	"strings"
	"time"
)

const health = "GET /health"

// A handler returns what went wrong, for the client to be told.
type handler func(w *response, r *http.Request) error

func (s *Server) route(pattern string, h handler) {
	s.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		response := w.(*response)
		response.err = h(response, r)
	})
}

// ServeHTTP answers one request. It sets the connection's deadlines for reading and writing, by [Limits.Patience].
func (s *Server) ServeHTTP(to http.ResponseWriter, r *http.Request) {
	w, began := &response{ResponseWriter: to, patience: s.config.Patience}, time.Now()
	_ = http.NewResponseController(w).SetReadDeadline(began.Add(w.patience))
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, route := s.routes.Handler(r)
	s.metrics.running.Add(1)
	defer func() {
		s.metrics.running.Add(-1)
		if cause := recover(); cause == http.ErrAbortHandler { //nolint:errorlint // as net/http compares it
			panic(cause)
		} else if cause != nil {
			w.err = fmt.Errorf("%v\n%s", cause, debug.Stack())
		}
		s.finish(w, r, cmp.Or(route, "other"), began)
	}()
	if w.err = s.admit(r, route); w.err != nil {
		return
	}
	if route == "" {
		w.err = s.unrouted(w, r)
		return
	}
	s.routes.ServeHTTP(w, r)
}

// catch, when deferred, makes an error of a panic, which outside a handler's own goroutine would end the program.
func catch(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%v\n%s", cause, debug.Stack())
	}
}

// admit returns an error unless the request may be answered.
func (s *Server) admit(r *http.Request, route string) error {
	if s.config.Unguarded {
		return nil
	}
	if err := new(http.CrossOriginProtection).Check(&http.Request{Method: http.MethodPost, Host: r.Host, Header: r.Header}); err != nil { // a GET too
		return refusal(http.StatusForbidden, "cross_origin", "a web page of another origin may not call this server")
	}
	if s.config.Key != "" { // which a page that has rebound its name lacks
		scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		got, want := sha256.Sum256([]byte(strings.TrimSpace(key))), sha256.Sum256([]byte(s.config.Key))
		if route != health && (!strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare(got[:], want[:]) == 0) {
			return refusal(http.StatusUnauthorized, "invalid_api_key", "the API key is missing or wrong; send it as Authorization: Bearer KEY")
		}
		return nil
	}
	host := (&url.URL{Host: r.Host}).Hostname()
	local, isTCP := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if isTCP && !local.IP.IsLoopback() || !strings.EqualFold(host, "localhost") && !net.ParseIP(host).IsLoopback() {
		return refusal(http.StatusForbidden, "host_not_allowed", "this server has no key, so it answers only as localhost or at a loopback address")
	}
	return nil
}

func (s *Server) unrouted(w *response, r *http.Request) error {
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		if _, route := s.routes.Handler(&http.Request{Method: method, Host: r.Host, URL: r.URL}); route != "" {
			w.Header().Set("Allow", method)
			return refusal(http.StatusMethodNotAllowed, "method_not_allowed", "%.100s takes %s", r.URL.Path, method)
		}
	}
	return refusal(http.StatusNotFound, "unknown_url", "there is no route %.100s; those of OpenAI's API begin with /v1", r.URL.Path)
}

// hungUp is nginx's status for a client that left before its answer.
const hungUp = 499

// finish tells the client of any error, and logs and counts the request. Of a refusal it logs only the code, since the message may quote the request.
func (s *Server) finish(w *response, r *http.Request, route string, began time.Time) {
	status, level, attributes := cmp.Or(w.status, http.StatusOK), slog.LevelInfo, []any{"route", route}
	f, refused := errors.AsType[*failure](w.err)
	switch {
	case w.err == nil:
	case refused:
		status, attributes = f.status, append(attributes, "code", f.code)
		w.fail(f)
	case w.broken || r.Context().Err() != nil:
		status = hungUp
		w.fail(refusal(http.StatusServiceUnavailable, "cancelled", "the request was cancelled")) // in case it was the program that did so
	default:
		status, level, attributes = http.StatusInternalServerError, slog.LevelError, append(attributes, "error", w.err)
		w.fail(refusal(status, "internal_error", "the server failed; its log says why"))
	}
	if w.hurry(); w.model != nil { // for what net/http has yet to send
		attributes = append(attributes, "model", w.model.name, "prompt_tokens", w.usage.prompt, "completion_tokens", w.usage.completion)
		w.model.count(w.usage)
	} else if status == http.StatusOK && (route == health || route == "GET /metrics") {
		level = slog.LevelDebug
	}
	took := time.Since(began)
	s.metrics.record(route, status, took)
	s.config.Logger.Log(r.Context(), level, "request", append(attributes, "status", status, "took", took)...)
}

// taking makes a handler of one that needs the whole body. A request counts as under way only once that has come.
func (s *Server) taking(limit int64, h func(w *response, r *http.Request, body []byte) error) handler {
	return func(w *response, r *http.Request) error {
		tooLarge := refusal(http.StatusRequestEntityTooLarge, "request_too_large", "the body of this request may have %d bytes", limit)
		if r.ContentLength > limit {
			return tooLarge
		}
		counted := &countedBody{Reader: http.MaxBytesReader(w.ResponseWriter, r.Body, limit), server: s}
		defer func() { s.bodies.Release(counted.held) }()
		body, err := io.ReadAll(counted)
		switch {
		case errors.Is(err, errBusy):
			return errBusy
		case errors.As(err, new(*http.MaxBytesError)):
			return tooLarge
		case errors.Is(err, os.ErrDeadlineExceeded):
			return refusal(http.StatusRequestTimeout, "request_timeout", "the body did not come within %v", w.patience)
		case err != nil:
			return invalid("", "the body cannot be read: %v", err)
		}
		_ = http.NewResponseController(w).SetReadDeadline(time.Time{}) // or the deadline would cancel the request
		if !s.requests.TryAcquire(1) {
			return errBusy
		}
		defer s.requests.Release(1)
		r.Body = io.NopCloser(bytes.NewReader(body))
		return h(w, r, body)
	}
}

// A countedBody takes its share of [Limits.Bodies] as its bytes come, so a client cannot claim what it does not send.
type countedBody struct {
	io.Reader
	server *Server
	held   int64
}

func (b *countedBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if !b.server.bodies.TryAcquire(int64(n)) {
		return 0, errBusy
	}
	b.held += int64(n)
	return n, err
}

// takingJSON makes a handler of a function that reads a request's parameters, on one of the cores, and returns what is left to do.
func (s *Server) takingJSON(prepare func(w *response, p *params) (handler, error)) handler {
	return s.taking(s.config.Body, func(w *response, r *http.Request, body []byte) error {
		w.schemas = schemaShare{all: s.schemas, limit: s.config.Schemas}
		defer w.schemas.release()
		var answer handler
		err := s.onCore(r.Context(), func() (err error) {
			answer, err = prepare(w, readParams(body))
			return err
		})
		if err != nil {
			return err
		}
		return answer(w, r)
	})
}

// onCore does some work once a core is free, unless the client has left by then.
func (s *Server) onCore(ctx context.Context, work func() error) error {
	if err := s.cores.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.cores.Release(1)
	return work()
}
