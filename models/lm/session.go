package lm

import (
	"context"
	"errors"
	"slices"

	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Session runs a network on one sequence of ids as that grows. It caches the keys and values of
// what it has seen, and starts afresh if the network's weights or modes have changed between two calls. It serves one goroutine at a time.
//
// The cache has the type in which the model computes. It starts with room for the prompt and up to 1,024 new tokens, and grows when it must.
//
// While the network has hooks, each call starts afresh and is not jitted. They see the whole prompt, and then each new token.
type Session struct {
	*runner
	seen     []int
	capacity int
	device   string
	caches   []*nn.KVCache
}

const (
	cacheUnit              = 256 // of capacities
	smallChunk, largeChunk = 16, 128
)

// NewSession returns a session that has seen nothing.
func NewSession(network Network) *Session { return &Session{runner: &runner{network: network}} }

// Sample returns ids that follow those of a prompt, as many as [Tokens] says. If the network's context
// fills up before that, it returns those so far and an error. A session knows nothing of a model's generation_config.json.
func (s *Session) Sample(prompt []int, opts ...Option) (ids []int, err error) {
	how := configure(advice{}, opts)
	if how.stream != nil || how.stopAt != nil || how.constrain != nil {
		panic(tensor.Errorf("Sample", "the options Stream, Stop and Constrain do not apply to ids"))
	}
	q, err := newSequence(prompt, how, func(t Token) Finish {
		ids = append(ids, t.ID)
		return 0
	})
	if err == nil {
		err = s.complete(context.Background(), q)
	}
	return ids, err
}

// complete adds to a sequence until it is finished.
func (s *Session) complete(ctx context.Context, q *sequence) error {
	const foreseen = 1024 // tokens, beyond which the cache grows only when it must
	if err := tensor.Try(s.forgetIfStale); err != nil {
		return err
	}
	if q.how.search.Beams > 1 {
		return s.search(ctx, q)
	}
	for q.finish == 0 {
		logits, err := s.logits(ctx, q.ids, q.prompt+min(q.how.tokens, foreseen))
		if err == nil {
			err = q.advance(logits)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Logits returns the scores of the token that follows ids. Only the ids from where they part from
// those of the last call are computed.
func (s *Session) Logits(ids []int) ([]float32, error) {
	if err := tensor.Try(s.forgetIfStale); err != nil {
		return nil, err
	}
	return s.logits(context.Background(), ids, 0)
}

// forgetIfStale empties the session if its network has changed.
func (s *Session) forgetIfStale() {
	if now := s.current(); now != s.runner {
		*s = Session{runner: now}
	}
}

// logits first makes room for the ids, and for no fewer than so many positions.
func (s *Session) logits(ctx context.Context, ids []int, positions int) (logits []float32, err error) {
	if len(ids) == 0 {
		return nil, errors.New("the prompt is empty")
	}
	if most := s.network.Context(); len(ids) > most {
		return nil, tooLong{len(ids), most}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	err = tensor.Try(func() {
		s.keep(ids)
		s.reserve(len(ids), positions)
		var last *tensor.Tensor
		for isPrompt := len(ids)-len(s.seen) > 1; len(s.seen) < len(ids); {
			if ctx.Err() != nil {
				return
			}
			last = s.feed(ids[len(s.seen):], isPrompt)
		}
		logits = last.Float32s()
	})
	if err != nil {
		*s = Session{runner: s.runner} // the caches may be half written
	} else if logits == nil {
		err = ctx.Err()
	}
	return logits, err
}

// shared returns how many of ids the session has seen, but never all: the last gives the logits.
func (s *Session) shared(ids []int) (count int) {
	for count < min(len(s.seen), len(ids)-1) && s.seen[count] == ids[count] {
		count++
	}
	return count
}

// keep forgets all but the shared ids.
func (s *Session) keep(ids []int) { s.seen = s.seen[:s.shared(ids)] }

// feed gives the network a chunk from the front of ids, and returns the logits after it. Chunks have
// one of three sizes, so that no more is compiled whatever a prompt's length. The padding of a chunk
// lies after the sequence, where nothing attends to it and later ids take its place.
//
// Even the last id of a prompt gets a chunk. A single row has other kernels, which may round
// otherwise, so that a text would depend on how much of its prompt was cached.
func (s *Session) feed(ids []int, isPrompt bool) *tensor.Tensor {
	start, size := len(s.seen), 1
	switch room := s.capacity - start; {
	case s.hooked: // hooks are shown no padding
		size = len(ids)
	case len(ids) > largeChunk/2 && room >= largeChunk:
		size = largeChunk
	case isPrompt && room >= smallChunk:
		size = smallChunk
	}
	chunk := make([]int, size)
	n := copy(chunk, ids)
	s.seen = append(s.seen, ids[:n]...)
	return s.run(chunk, []int{start}, n-1, s.caches)
}

// run is the runner's step, for a row of ids from each start on.
func (s *Session) run(ids, starts []int, last int, caches []*nn.KVCache) *tensor.Tensor {
	start := tensor.New(starts[0])
	if len(starts) > 1 {
		start = tensor.New(starts)
	}
	return s.step(tensor.New(ids, len(starts), len(ids)/len(starts)).To(s.device), start.To(s.device), tensor.New(last).To(s.device), caches)
}

// reserve makes room for a sequence, and if it may for so many positions. Other caches start empty, and are filled again.
func (s *Session) reserve(length, positions int) {
	positions, most := max(length, positions), s.longest(length)
	if min(positions, most) > s.capacity || s.capacity > most {
		s.copyFrom(s, 0, min(max((positions+cacheUnit-1)/cacheUnit*cacheUnit, 2*s.capacity), most))
	}
}

// suits reports whether what the session has computed holds for caches of some capacity.
func (s *Session) suits(capacity int) bool { return s.capacity <= s.short == (capacity <= s.short) }

// resize moves what the session has seen to other caches, if it suits them.
func (s *Session) resize(capacity int) {
	if !s.suits(capacity) {
		s.seen = nil
	}
	s.copyFrom(s, len(s.seen), capacity)
}

// copyFrom gives the session new caches, with the first positions of another's and zeros after them.
func (s *Session) copyFrom(other *Session, length, capacity int) {
	caches := s.network.NewCaches(capacity)
	device := caches[0].Keys.Device()
	jit.New(func() { // a jitted call overwrites only what another has written, and would copy anything else first
		kept := tensor.Arange(capacity).To(device).Lt(tensor.New(length).To(device)).Unsqueeze(1)
		front := func(t *tensor.Tensor) *tensor.Tensor {
			return tensor.Where(kept, t.Pad([]int{0, 0, 0, capacity - t.Dim(2)}), 0)
		}
		for i, c := range caches {
			keys, values := tensor.ZerosLike(c.Keys), tensor.ZerosLike(c.Values)
			if length > 0 {
				keys, values = front(other.caches[i].Keys), front(other.caches[i].Values)
			}
			c.Keys.Assign(keys)
			c.Values.Assign(values)
		}
	})()
	s.seen, s.capacity, s.device, s.caches = slices.Clone(other.seen[:length]), capacity, device, caches
}
