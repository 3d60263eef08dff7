package lm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/tinyrepl/tinyrepl/nn"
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
	Memory  int64 // the bytes of all caches of keys and values, which are taken as they are needed; 2 GiB. One that grows has its old copy too for a moment
}

// Stats are what a [Batcher] is doing, and the sums of the results that it has given.
type Stats struct {
	Running, Waiting                      int
	Memory                                int64 // the bytes of its caches
	PromptTokens, CachedTokens, NewTokens int64
}

// A Batcher generates for many goroutines at once. Their requests join and leave a running batch, which reads the weights once for
// a token of each. A long prompt is read in pieces between those steps, and a prefix that another request has had, now or lately,
// is not computed again. Each text is what it would be alone, but for ties within rounding. With quantised weights
// that a CPU multiplies in integers, the logits have the same bits too.
//
// A beam search, and any request to a model with an encoder, runs beside the batch, one at a time, with caches that [Limits] do not count.
// A network with hooks or with a user's own blocks takes a step for each request in turn.
type Batcher struct {
	model      *Model
	limits     Limits
	vocabulary int   // or 0 if it is not known
	bytes      int64 // of the caches, for each position
	scheduler  scheduler
	turn       chan struct{} // full while a request runs alone
	busy       sync.WaitGroup

	mu       sync.Mutex
	requests map[*request]bool // all that have not ended
	arrivals []*request        // which the scheduler has not seen
	awake    bool              // a goroutine runs the scheduler
	closed   bool
	stats    Stats // without those that run alone or wait
}

// A request is a job in a Batcher.
type request struct {
	*job
	ctx              context.Context
	cancel           context.CancelCauseFunc
	reply            *Reply
	session          *Session // while it is in the batch
	computed, cached int      // of its prompt
	err              error
}

// NewBatcher returns a batcher that is idle, and as such has no goroutine. The model must not be changed while it has requests.
func (m *Model) NewBatcher(limits Limits) (*Batcher, error) {
	if min(limits.Batch, limits.Queue, limits.Context) < 0 || limits.Memory < 0 {
		return nil, fmt.Errorf("the limits %+v are not all 0 or more", limits)
	}
	b := &Batcher{model: m, requests: map[*request]bool{}, turn: make(chan struct{}, 1)}
	if err := tensor.Try(b.measure); err != nil {
		return nil, err
	}
	limits.Batch, limits.Queue, limits.Memory = cmp.Or(limits.Batch, 8), cmp.Or(limits.Queue, 64), cmp.Or(limits.Memory, 2<<30)
	room := int(min(limits.Memory/b.bytes, math.MaxInt32))
	if limits.Context = min(cmp.Or(limits.Context, max(room, 1)), m.Context()); limits.Context > room {
		return nil, fmt.Errorf("a context of %d tokens needs %d bytes of caches, and the limit is %d", limits.Context, int64(limits.Context)*b.bytes, limits.Memory)
	}
	b.limits, b.scheduler = limits, scheduler{limits: limits, room: room, runner: &runner{network: m.Network}, end: b.end}
	return b, nil
}

// measure finds sizes by the shapes of tensors that are never computed.
func (b *Batcher) measure() {
	caches := b.model.NewCaches(1)
	for _, c := range caches {
		b.bytes += int64(c.Keys.Size()*c.Keys.DType().Size() + c.Values.Size()*c.Values.DType().Size())
	}
	if _, encodes := b.model.Network.(*Seq2Seq); !encodes && !nn.HasHooks(b.model) {
		tensor.NoGrad(func() { b.vocabulary = b.model.Forward(tensor.New([][]int{{0}}).To(caches[0].Keys.Device())).Dim(-1) })
	}
}

// Limits returns those in force.
func (b *Batcher) Limits() Limits { return b.limits }

// Stats returns those of this moment.
func (b *Batcher) Stats() Stats {
	b.mu.Lock()
	defer b.mu.Unlock()
	stats := b.stats
	stats.Running = min(stats.Running+len(b.turn), len(b.requests))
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
	if j.source != nil || j.how.search.Beams > 1 {
		go b.runAlone(r)
	} else if b.arrivals = append(b.arrivals, r); !b.awake {
		b.awake = true
		b.busy.Go(b.runBatch)
	}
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
	}
	for _, id := range slices.AppendSeq(slices.Clone(ids), maps.Keys(j.how.biases)) {
		if id < 0 || id >= cmp.Or(b.vocabulary, math.MaxInt) {
			return fmt.Errorf("the model has no token %d", id)
		}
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
	b.mu.Lock()
	defer b.mu.Unlock()
	b.scheduler.idle, b.stats.Memory = nil, 0
}

// runBatch runs the scheduler until it has nothing to do.
func (b *Batcher) runBatch() {
	s := &b.scheduler
	for {
		b.mu.Lock()
		fresh := len(s.waiting)+len(s.running) == 0
		s.waiting, b.arrivals = append(s.waiting, b.arrivals...), nil
		b.stats.Running, b.stats.Memory = len(s.running), int64(capacityOf(s.sessions()))*b.bytes
		awake := len(s.waiting)+len(s.running) > 0
		b.awake = awake
		b.mu.Unlock()
		if !awake {
			return
		}
		if fresh {
			if err := guarded(s.refresh); err != nil {
				for _, r := range s.waiting {
					r.err = err
				}
			}
		}
		s.round()
	}
}

// runAlone serves a request in a session of its own, when it has its turn.
func (b *Batcher) runAlone(r *request) {
	var err error
	select {
	case b.turn <- struct{}{}:
		if failure := guarded(func() { err = r.run(r.ctx, NewSession(b.model.Network)) }); failure != nil {
			err = failure
		}
		<-b.turn
	case <-r.ctx.Done():
		err = r.ctx.Err()
	}
	b.end(r, err)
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
