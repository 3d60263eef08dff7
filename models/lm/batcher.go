package lm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// The errors of a request that is refused, for [errors.Is].
var (
	ErrBusy    = errors.New("too many requests are waiting")
	ErrTooLong = errors.New("the prompt is too long")
	ErrClosed  = errors.New("the batcher is closed")
)

// Limits bound what a [Batcher] takes on. A field that is 0 has its default.
type Limits struct {
	Batch   int   // the requests that run at once; 8
	Queue   int   // those that may wait besides; 64
	Context int   // the tokens of one, with its prompt; the model's, or as many as fit in Memory
	Memory  int64 // the bytes of all caches of keys and values, which are taken as they are needed; 2 GiB
}

// Stats are what a [Batcher] is doing, and the sums of the results that it has given.
type Stats struct {
	Running, Waiting                      int
	Memory                                int64 // the bytes of its caches
	PromptTokens, CachedTokens, NewTokens int64
}

// A Batcher generates for many goroutines at once.
type Batcher struct {
	model  *Model
	limits Limits

	mu       sync.Mutex
	requests map[*request]bool // all that have not ended
	closed   bool
	stats    Stats
	busy     sync.WaitGroup

	turn chan struct{} // full while a request runs alone
}

// A request is a job in a Batcher.
type request struct {
	*job
	ctx    context.Context
	cancel context.CancelCauseFunc
	reply  *Reply
	cached int
}

// NewBatcher returns a batcher that is idle. The model must not be changed while it has requests.
func (m *Model) NewBatcher(limits Limits) (*Batcher, error) {
	if min(limits.Batch, limits.Queue, limits.Context) < 0 || limits.Memory < 0 {
		return nil, fmt.Errorf("the limits %+v are not all 0 or more", limits)
	}
	limits.Batch, limits.Queue, limits.Memory = cmp.Or(limits.Batch, 8), cmp.Or(limits.Queue, 64), cmp.Or(limits.Memory, 2<<30)
	limits.Context = min(cmp.Or(limits.Context, m.Context()), m.Context())
	return &Batcher{model: m, limits: limits, requests: map[*request]bool{}, turn: make(chan struct{}, 1)}, nil
}

// Limits returns those in force.
func (b *Batcher) Limits() Limits { return b.limits }

// Stats returns those of this moment.
func (b *Batcher) Stats() Stats {
	b.mu.Lock()
	defer b.mu.Unlock()
	stats := b.stats
	stats.Waiting = len(b.requests) - stats.Running
	return stats
}

// Submit starts to generate as [Model.GenerateContext] does, and returns at once. A text that fills the context is [Cut], without an error.
// An error here is [ErrBusy], [ErrClosed], that of ctx, or else a fault of the request, such as [ErrTooLong]. The option [Stream] is one.
func (b *Batcher) Submit(ctx context.Context, prompt Prompt, opts ...Option) (*Reply, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	j, err := b.model.newJob(prompt, opts)
	if err == nil {
		err = b.check(j)
	}
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil, ErrClosed
	}
	if len(b.requests)-b.limits.Batch >= b.limits.Queue {
		return nil, ErrBusy
	}
	r := &request{job: j, reply: newReply()}
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	j.send, b.requests[r] = r.reply.add, true
	b.busy.Add(1)
	go b.runAlone(r)
	return r.reply, nil
}

// check returns what is wrong with a job, and otherwise holds it to the context.
func (b *Batcher) check(j *job) error {
	ids := j.ids
	if _, encodes := b.model.Network.(*Seq2Seq); encodes {
		ids = j.source
	}
	switch {
	case j.how.stream != nil:
		return errors.New("the option Stream does not apply to a batcher; read the reply's Pieces")
	case len(ids) == 0:
		return errors.New("the prompt is empty")
	case len(ids) > b.limits.Context:
		return tooLong{len(ids), b.limits.Context}
	case slices.Min(ids) < 0:
		return fmt.Errorf("the prompt has the id %d", slices.Min(ids))
	}
	j.how.tokens = min(j.how.tokens, b.limits.Context-j.prompt+1)
	return nil
}

// Close ends all requests with [ErrClosed] within a step, and lets go of the caches.
func (b *Batcher) Close() {
	b.mu.Lock()
	b.closed = true
	for r := range b.requests {
		r.cancel(ErrClosed)
	}
	b.mu.Unlock()
	b.busy.Wait()
}

// runAlone serves a request in a session of its own, when it has its turn.
func (b *Batcher) runAlone(r *request) {
	var err error
	select {
	case b.turn <- struct{}{}:
		b.count(1)
		if failure := tensor.Try(func() { err = r.run(r.ctx, NewSession(b.model.Network)) }); failure != nil {
			err = failure
		}
		b.count(-1)
		<-b.turn
	case <-r.ctx.Done():
		err = r.ctx.Err()
	}
	b.end(r, err)
}

// count adds to the requests that are running.
func (b *Batcher) count(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stats.Running += n
}

// end gives a request its result.
func (b *Batcher) end(r *request, err error) {
	if err != nil {
		if r.finish = 0; errors.Is(context.Cause(r.ctx), ErrClosed) {
			err = ErrClosed
		}
	}
	r.flush()
	r.cancel(nil)
	result := Result{Finish: r.finish, PromptTokens: cmp.Or(len(r.source), r.prompt), CachedTokens: r.cached, NewTokens: len(r.ids) - r.prompt}
	b.mu.Lock()
	delete(b.requests, r)
	b.stats.PromptTokens += int64(result.PromptTokens)
	b.stats.CachedTokens += int64(result.CachedTokens)
	b.stats.NewTokens += int64(result.NewTokens)
	b.mu.Unlock()
	r.reply.end(result, err)
	b.busy.Done()
}

// tooLong is an [ErrTooLong].
type tooLong struct{ tokens, context int }

func (e tooLong) Error() string {
	return fmt.Sprintf("%d tokens do not fit the model's context of %d", e.tokens, e.context)
}

func (tooLong) Unwrap() error { return ErrTooLong }
