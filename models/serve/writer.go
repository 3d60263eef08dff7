package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tinyrepl/tinyrepl/models/internal/generation"
	"github.com/tinyrepl/tinyrepl/models/lm"
)

// A writer is a language model that is served.
type writer struct {
	*lm.Model
	batcher *lm.Batcher
	context int
	calls   callFormat
	spelled []string // the bytes of each token
}

func newWriter(m *lm.Model, limits Limits) (*writer, error) {
	if m == nil || m.Network == nil || m.Tokenizer == nil {
		return nil, errors.New("it needs a network and a tokenizer")
	}
	const usualContext = 4096
	wanted := lm.Limits{Batch: limits.Batch, Queue: limits.Requests, Context: limits.Context, Memory: limits.Cache}
	batcher, err := m.NewBatcher(wanted)
	if err == nil && wanted.Context == 0 && batcher.Limits().Context > usualContext {
		wanted.Context = usualContext
		batcher, err = m.NewBatcher(wanted)
	}
	if err != nil {
		return nil, err
	}
	return &writer{m, batcher, batcher.Limits().Context, formatOf(m.Tokenizer), m.Tokenizer.Bytes()}, nil
}

// encode returns the ids of a prompt, which must leave room for an answer. Of a huge one it reads only enough to refuse it.
func (m *writer) encode(param, text string, encode func(string) []int) ([]int, error) {
	for size := 16 * m.context; size < len(text); size *= 4 {
		if n := len(encode(text[:size])); n > 2*m.context {
			return nil, m.tooLong(param, fmt.Sprint("more than ", n))
		}
	}
	ids := encode(text)
	if len(ids) >= m.context {
		return nil, m.tooLong(param, len(ids))
	}
	return ids, nil
}

func (m *writer) tooLong(param string, tokens any) *failure {
	return badParam("context_length_exceeded", param, "%s: the prompt has %v tokens, and the model's maximum context length is %d, with its answer", param, tokens, m.context)
}

// sampling is the parameters that chats and completions have in common.
type sampling struct {
	options []lm.Option
	stops   []string
	seed    uint64
	n       int // answers to a prompt
	tokens  int // the most of one

	stream, streamUsage bool
}

const (
	maxStops, maxStopBytes = 16, 256
	maxTop                 = 20
)

func (m *writer) readSampling(p *params, room int64) (how sampling) {
	how.options = []lm.Option{lm.Fallback(lm.Temperature(1))}
	number := func(name string, least, most float64, option func(float64) lm.Option) {
		if given, x := p.has(name), within(p, name, most, least, most); given {
			how.options = append(how.options, option(x))
		}
	}
	number("temperature", 0, 2, lm.Temperature)
	number("top_p", 0, 1, lm.TopP)
	number("min_p", 0, 1, lm.MinP)
	number("presence_penalty", -2, 2, lm.PresencePenalty)
	number("frequency_penalty", -2, 2, lm.FrequencyPenalty)
	number("repetition_penalty", 0.01, 100, lm.RepetitionPenalty)
	if p.has("top_k") {
		how.options = append(how.options, lm.TopK(max(within(p, "top_k", 0, -1, math.MaxInt32), 0)))
	}
	biases := map[int]float64{}
	for key, bias := range take[map[string]float64](p, "logit_bias", nil) {
		id, err := strconv.Atoi(key)
		p.check(err == nil && m.Tokenizer.Token(id) != "", "logit_bias", "%.20q is not the id of one of the model's tokens", key)
		p.check(math.Abs(bias) <= 100, "logit_bias", "%v is not from -100 to 100", bias)
		if biases[id] = bias; p.err() != nil {
			break
		}
	}
	if len(biases) > 0 && p.err() == nil {
		how.options = append(how.options, lm.LogitBias(biases))
	}
	how.stops = slices.DeleteFunc(p.texts("stop", maxStops), func(stop string) bool { return stop == "" })
	p.check(!slices.ContainsFunc(how.stops, func(stop string) bool { return len(stop) > maxStopBytes }), "stop", "one may have %d bytes", maxStopBytes)
	how.seed, how.n = uint64(take(p, "seed", rand.Int64())), within(p, "n", 1, 1, int(room))

	how.stream = take(p, "stream", false)
	p.check(how.stream || !p.has("stream_options"), "stream_options", `it needs "stream": true`)
	stream := p.object("stream_options")
	how.streamUsage = take(stream, "include_usage", false)
	stream.idle("include_obfuscation", "false")
	stream.end()
	p.ignore("user")
	p.idle("cache_prompt", "true")
	return how
}

// checkScores refuses more log probabilities than so many contexts of tokens, since a request holds them all until it is answered.
func (m *writer) checkScores(p *params, name string, how sampling, prompts, top int) {
	const contexts = 256
	scores := prompts * how.n * min(how.tokens, m.context) * (top + 1)
	p.check(scores <= contexts*m.context, name, "the answers could have %d log probabilities, and may have %d; lower it, n or max_tokens", scores, contexts*m.context)
}

// A delta is the next part of one of a request's answers.
type delta struct {
	index  int
	text   string
	tokens []lm.Token // of the text

	call            int    // which of the answer's calls goes on, from 1, or 0
	name, arguments string // the name comes once, first

	finish string // in the last
}

// A draft is one answer while it is written. That may take several of the batcher's requests, if it calls tools.
type draft struct {
	*writer
	ctx    context.Context
	how    sampling
	left   int // tokens
	usage  usage
	random *rand.Rand // of seeds
	emit   func(delta)
}

// cachedUnit rounds the cached tokens that are told. By an exact count, a client could guess another's prompt one token at a time.
const cachedUnit = 16

// generate continues a prompt, for as long as read wants more. The finish is 0 if it did not.
func (d *draft) generate(prompt lm.Prompt, read func(lm.Piece) bool, opts ...lm.Option) (lm.Finish, error) {
	if len(prompt.IDs) >= d.context {
		return lm.Cut, nil
	}
	ctx, cancel := context.WithCancel(d.ctx)
	defer cancel()
	tokens := min(d.left, d.context-len(prompt.IDs))
	if _, encodes := d.Network.(*lm.Seq2Seq); encodes {
		tokens = d.left
	}
	reply, err := d.batcher.Submit(ctx, prompt, slices.Concat(d.how.options, opts, []lm.Option{lm.Tokens(tokens), lm.Seed(d.random.Uint64())})...)
	switch {
	case errors.Is(err, lm.ErrBusy), errors.Is(err, lm.ErrClosed):
		return 0, errBusy
	case err != nil && ctx.Err() == nil:
		return 0, invalid("", "%v", err)
	case err != nil:
		return 0, err
	}
	seen, left := 0, false
	for piece := range reply.Pieces() {
		if seen += len(piece.Tokens); !read(piece) {
			left = true
			cancel()
			break
		}
	}
	result, err := reply.Wait()
	if left { // however far the model had run ahead
		result.Finish, result.NewTokens, err = 0, seen, d.ctx.Err()
	}
	if d.usage.prompt == 0 {
		d.usage.prompt, d.usage.cached = result.PromptTokens, result.CachedTokens/cachedUnit*cachedUnit
	}
	d.usage.completion, d.left = d.usage.completion+result.NewTokens, d.left-result.NewTokens
	if errors.Is(err, lm.ErrClosed) {
		err = errBusy
	} else if errors.Is(err, generation.ErrNoToken) {
		err = invalid("", "%v", err)
	}
	return result.Finish, err
}

// say writes text up to its end, and returns the finish_reason.
func (d *draft) say(prompt lm.Prompt, opts ...lm.Option) (string, error) {
	finish, err := d.generate(prompt, func(p lm.Piece) bool {
		d.emit(delta{text: p.Text, tokens: p.Tokens})
		return true
	}, opts...)
	return reason(finish), err
}

func reason(f lm.Finish) string {
	if f == lm.Cut {
		return "length"
	}
	return "stop"
}

// A style is how an endpoint puts its answers.
type style struct {
	id, whole, chunk string                                 // how an id begins, and the names of its objects
	choice           func(parts []delta, whole bool) object // has parts of one answer, which follow any that it had before
	opening          object                                 // a delta with which each answer of a stream begins, in order, as clients expect
}

// answering returns the handler that writes n answers to each of some prompts, all at once.
func (m *writer) answering(w *response, how sampling, prompts int, as style, write func(d *draft, prompt int) (finish string, err error)) handler {
	count := prompts * how.n
	return w.model.queueing(count, func(w *response, r *http.Request) error {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		group, ctx := errgroup.WithContext(ctx)
		deltas, drafts := make(chan delta), make([]draft, count)
		for i := range drafts {
			d := &drafts[i]
			*d = draft{writer: m, ctx: ctx, how: how, left: how.tokens, random: rand.New(rand.NewPCG(how.seed, uint64(i%how.n)))}
			d.emit = func(part delta) {
				part.index = i
				select {
				case deltas <- part:
				case <-ctx.Done():
				}
			}
			group.Go(func() (err error) {
				defer catch(&err)
				finish, err := write(d, i/how.n)
				if err == nil {
					d.emit(delta{finish: finish})
					err = ctx.Err()
				}
				return err
			})
		}
		go func() {
			_ = group.Wait() // which is asked again
			close(deltas)
		}()

		body := object{"id": as.id + newID(24), "object": as.chunk, "created": time.Now().Unix(), "model": w.model.name}
		if how.streamUsage {
			body["usage"] = nil
		}
		parts := make([][]delta, count)
		var unsent error
		send := func(choice object) {
			if body["choices"] = []object{choice}; unsent == nil {
				if unsent = w.event(body); unsent != nil {
					cancel()
				}
			}
		}
		for part := range deltas {
			if !how.stream {
				parts[part.index] = append(parts[part.index], part)
				continue
			}
			if !w.streaming && as.opening != nil {
				for i := range count {
					send(object{"index": i, "delta": as.opening, "logprobs": nil, "finish_reason": nil})
				}
			}
			send(as.choice([]delta{part}, false))
		}
		for i, d := range drafts {
			if w.usage.completion += d.usage.completion; i%how.n == 0 {
				w.usage.prompt, w.usage.cached = w.usage.prompt+d.usage.prompt, w.usage.cached+d.usage.cached
			}
		}
		if err := errors.Join(unsent, group.Wait()); err != nil {
			return err
		}

		u, choices := w.usage, []object{}
		body["choices"], body["usage"] = choices, object{
			"prompt_tokens": u.prompt, "completion_tokens": u.completion, "total_tokens": u.prompt + u.completion,
			"prompt_tokens_details": object{"cached_tokens": u.cached},
		}
		if how.streamUsage {
			if err := w.event(body); err != nil {
				return err
			}
		}
		if how.stream {
			return w.data([]byte("[DONE]"))
		}
		for _, answer := range parts {
			choices = append(choices, as.choice(answer, true))
		}
		body["object"], body["choices"] = as.whole, choices
		return w.json(body)
	})
}

func newID(length int) string {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	id := make([]byte, length)
	for i := range id {
		id[i] = letters[rand.IntN(len(letters))]
	}
	return string(id)
}

// spell returns the bytes of a token, which may be part of a character, or else a special token's name.
func (m *writer) spell(id int) string {
	return cmp.Or(m.bytes(id), m.Tokenizer.Token(id))
}

func (m *writer) bytes(id int) string {
	if id >= len(m.spelled) { // a network may have more logits than there are tokens
		return ""
	}
	return m.spelled[id]
}

// logProb keeps to what JSON can hold, as OpenAI does.
func logProb(t lm.Token) float64 { return max(t.LogProb, -9999) }
