package serve

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tinyrepl/tinyrepl/models/hub"
	"github.com/tinyrepl/tinyrepl/models/lm"
	"github.com/tinyrepl/tinyrepl/models/sentence"
	"github.com/tinyrepl/tinyrepl/models/speech"
	"github.com/tinyrepl/tinyrepl/models/text"
)

// A model is one that is served.
type model struct {
	name    string
	created int64
	task    any // a *writer, an *embedder, a *reranker or a *transcriber

	room                       int64 // for answers, texts or sounds, in its queue
	queued                     atomic.Int64
	prompt, cached, completion atomic.Int64
}

func (m *model) count(u usage) {
	m.prompt.Add(int64(u.prompt))
	m.cached.Add(int64(u.cached))
	m.completion.Add(int64(u.completion))
}

// queueing returns a handler that holds n places in the model's queue until it has answered.
func (m *model) queueing(n int, h handler) handler {
	return func(w *response, r *http.Request) error {
		defer m.queued.Add(-int64(n))
		if m.queued.Add(int64(n)) > m.room {
			return errBusy
		}
		return h(w, r)
	}
}

// Load adds a pretrained model, under the name by which [hub.Open] finds it. Its architecture says which package loads it.
func (s *Server) Load(name string) error {
	r, err := hub.Open(name)
	if err == nil && !r.IsGGUF() {
		r, err = sentence.Transformer(r)
	}
	if err != nil {
		return err
	}
	var loaded any
	if _, other := r.Architecture("wav2vec2", "whisper"); other == nil {
		loaded, err = speech.Read(r)
	} else if kind, other := r.Architecture(text.Architectures()...); other == nil && kind != "bart" { // which mostly writes
		loaded, err = text.Load(name)
	} else {
		loaded, err = lm.Load(name)
	}
	if err != nil {
		return err
	}
	return s.Add(name, loaded)
}

// Add serves a *[lm.Model], a *[text.Model] or a *[speech.Model] under a name. Its weights must not change from then on.
// A model of package text reranks if it is a cross-encoder or gives one score for a sequence, and otherwise embeds.
func (s *Server) Add(name string, loaded any) (err error) {
	m := &model{name: name, created: time.Now().Unix()}
	switch loaded := loaded.(type) {
	case *lm.Model:
		m.room = int64(s.config.Requests)
		m.task, err = newWriter(loaded, s.config.Limits)
	case *text.Model:
		m.task, m.room = newEncoder(loaded), 4*int64(s.config.Texts)
	case *speech.Model:
		m.task, m.room = &transcriber{loaded, make(chan struct{}, 1)}, int64(s.config.Requests)
	default:
		err = fmt.Errorf("a %T is no model of package lm, text or speech", loaded)
	}
	if err != nil {
		return fmt.Errorf("%s cannot be served: %w", name, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if name == "" {
		return errors.New("a model needs a name to be served")
	} else if slices.ContainsFunc(s.models, func(m *model) bool { return m.name == name }) {
		return fmt.Errorf("a model is served as %s already", name)
	}
	s.models = append(s.models, m)
	return nil
}

func (s *Server) served() []*model {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.models
}

func (s *Server) named(name string) (*model, error) {
	var names []string
	for _, m := range s.served() {
		if names = append(names, m.name); m.name == name {
			return m, nil
		}
	}
	return nil, &failure{http.StatusNotFound, "model_not_found", "model", fmt.Sprintf("the model %.200q is not served here; these are: %s", name, strings.Join(names, ", "))}
}

// choose returns the model that a request names, which must be able to do something. A request need not name the only one that is.
func choose[T any](s *Server, w *response, p *params, do string) (task T, err error) {
	able := slices.DeleteFunc(slices.Clone(s.served()), func(m *model) bool { _, ok := m.task.(T); return !ok })
	var only string
	if len(able) == 1 {
		only = able[0].name
	} else {
		p.require("model")
	}
	name := take(p, "model", only)
	if err := p.err(); err != nil {
		return task, err
	}
	if w.model, err = s.named(name); err != nil {
		return task, err
	}
	if !slices.Contains(able, w.model) {
		return task, badParam("unsupported_value", "model", "the model %s cannot %s", name, do)
	}
	return w.model.task.(T), nil
}

func (m *model) card() object {
	return object{"id": m.name, "object": "model", "created": m.created, "owned_by": "tinyrepl"}
}

func (s *Server) listModels(w *response, _ *http.Request) error {
	cards := []object{}
	for _, m := range s.served() {
		cards = append(cards, m.card())
	}
	return w.json(object{"object": "list", "data": cards})
}

func (s *Server) showModel(w *response, r *http.Request) error {
	m, err := s.named(r.PathValue("name"))
	if err != nil {
		return err
	}
	return w.json(m.card())
}

// Close ends what the language models are writing, and frees their caches. Their requests get 503 from then on.
func (s *Server) Close() {
	for _, m := range s.served() {
		if w, writes := m.task.(*writer); writes {
			w.batcher.Close()
		}
	}
}
