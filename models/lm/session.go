package lm

import (
	"context"
	"errors"
	"math"
	"reflect"
	"slices"

	"github.com/tinyrepl/tinyrepl/internal/walk"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/models/blocks"
	"github.com/tinyrepl/tinyrepl/models/internal/frozen"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Session runs a network on one sequence of ids as that grows. It caches the keys and values of
// what it has seen, and starts afresh if the network's weights or modes have changed between two calls. It serves one goroutine at a time.
//
// The cache is Float32. It starts with room for the prompt and up to 1,024 new tokens, and grows when it must.
//
// While the network has hooks, each call starts afresh and is not jitted. They see the whole prompt, and then each new token.
type Session struct {
	network  Network
	weights  []tensor.Version // that the caches were computed with
	modes    []bool           // likewise
	settings string           // all else that a network of the zoo held then
	hooked   bool             // the network had hooks, which may do something else each time
	seen     []int
	capacity int
	short    int // the length beyond which the network encodes all positions otherwise, as it does with a larger cache
	device   string
	caches   []*nn.KVCache
	step     func(ids, start, last *tensor.Tensor) *tensor.Tensor
}

// NewSession returns a session that has seen nothing.
func NewSession(network Network) *Session { return &Session{network: network} }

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

// forgetIfStale empties the session if a weight has been given another value, added or removed, or a mode or a setting has changed,
// or if the network has or had hooks.
func (s *Session) forgetIfStale() {
	var weights []tensor.Version
	for _, t := range walk.All[tensor.Tensor](s.network) {
		weights = append(weights, t.Version())
	}
	var modes []bool
	for _, mode := range walk.All[tensor.Switch](s.network) {
		modes = append(modes, mode.On())
	}
	_, settings, _ := walk.Split[tensor.Tensor]([]reflect.Value{reflect.ValueOf(new(ofZoo(s.network))).Elem()})
	if hooked := nn.HasHooks(s.network); hooked || s.hooked || !slices.Equal(weights, s.weights) || !slices.Equal(modes, s.modes) || settings != s.settings {
		*s = Session{network: s.network, weights: weights, modes: modes, settings: settings, hooked: hooked, short: math.MaxInt}
		for _, a := range walk.All[blocks.Attention](s.network) {
			if a.LongRotary != nil {
				s.short = min(s.short, a.ShortContext)
			}
		}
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
		s.reserve(len(ids), positions)
		shared := 0
		for shared < min(len(s.seen), len(ids)-1) && s.seen[shared] == ids[shared] {
			shared++
		}
		s.seen = s.seen[:shared]
		var last *tensor.Tensor
		for len(s.seen) < len(ids) {
			if ctx.Err() != nil {
				return
			}
			last = s.feed(ids[len(s.seen):])
		}
		logits = last.Float32s()
	})
	if err != nil {
		*s = Session{network: s.network} // the caches may be half written
	} else if logits == nil {
		err = ctx.Err()
	}
	return logits, err
}

// feed gives the network a chunk from the front of ids, and returns the logits after it. Chunks have
// one of three sizes, so that no more is compiled whatever a prompt's length. The padding of a chunk
// lies after the sequence, where nothing attends to it and later ids take its place.
func (s *Session) feed(ids []int) *tensor.Tensor {
	start, size := len(s.seen), 1
	switch room := s.capacity - start; {
	case s.hooked: // hooks are shown no padding
		size = len(ids)
	case len(ids) > 64 && room >= 128:
		size = 128
	case len(ids) > 1 && room >= 16:
		size = 16
	}
	chunk := make([]int, size)
	n := copy(chunk, ids)
	s.seen = append(s.seen, ids[:n]...)
	return s.step(tensor.New(chunk, 1, size).To(s.device), tensor.New(start).To(s.device), tensor.New(n-1).To(s.device))
}

// reserve makes room for a sequence, and if it may for so many positions. Other caches start empty, and are filled again.
func (s *Session) reserve(length, positions int) {
	positions, most := max(length, positions), s.network.Context()
	if length <= s.short {
		most = min(most, s.short)
	}
	if min(positions, most) <= s.capacity && s.capacity <= most {
		return
	}
	const unit = 256
	capacity := max((positions+unit-1)/unit*unit, 2*s.capacity)
	s.seen, s.capacity = nil, min(capacity, most)
	network, caches := s.network, s.network.NewCaches(s.capacity)
	s.caches, s.device = caches, caches[0].Keys.Device()
	jit.New(func() { // a jitted call overwrites only what another has written, and would copy anything else first
		for _, c := range caches {
			c.Keys.Assign(tensor.ZerosLike(c.Keys))
			c.Values.Assign(tensor.ZerosLike(c.Values))
		}
	})()
	s.step = func(ids, start, last *tensor.Tensor) (logits *tensor.Tensor) {
		tensor.NoGrad(func() { logits = network.Head(network.Hidden(ids, start, caches).NarrowAt(1, last, 1)) })
		return logits
	}
	s.step = jitted(s, s.step)
}

// jitted returns a function of a session's network, as fast as it may be made.
func jitted[F any](s *Session, fn F) F {
	switch {
	case s.hooked:
		return fn
	case ofZoo(s.network) != nil && frozen.Safe(ofZoo(s.network)): // which depends on nothing that forgetIfStale does not see
		return jit.New(fn, jit.Frozen())
	}
	return jit.New(fn)
}

// ofZoo returns the zoo's own network that a Network is or holds, or nil.
func ofZoo(network Network) Network {
	if m, ok := network.(*Model); ok {
		return ofZoo(m.Network)
	}
	if frozen.IsOurs(network) {
		return network
	}
	return nil
}
