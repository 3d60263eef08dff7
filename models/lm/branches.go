package lm

import (
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/models/internal/generation"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// branches runs a network on several sequences that grow from a session's, a token at a time, each in a row of the caches.
type branches struct {
	session *Session
	rows    generation.Rows
	caches  []*nn.KVCache
	step    func(ids, start *tensor.Tensor) (logProbabilities *tensor.Tensor)
}

// branch returns so many copies of what the session has seen, with room for some of the tokens to come.
func (s *Session) branch(rows, tokens int) *branches {
	b := &branches{session: s, caches: s.caches}
	b.rows.Hold(rows, s.seen)
	b.reserve(len(s.seen) + min(tokens, 256))
	return b
}

// reserve moves the rows to caches with room for so many positions.
func (b *branches) reserve(positions int) {
	const span, unit = generation.Span, 4 * generation.Span
	rows, length := b.rows.Shape()
	capacity := (positions + unit - 1) / unit * unit
	if short := b.session.short; length <= short && short < capacity {
		if capacity = short / span * span; capacity <= length {
			panic(tensor.Errorf("Beams", "a search cannot pass %d tokens, where this model's positions change; ask for one beam", capacity))
		}
	}
	network, caches := b.session.network, make([]*nn.KVCache, len(b.caches))
	grown := func(t *tensor.Tensor) *tensor.Tensor {
		return t.Narrow(2, 0, length).Pad([]int{0, 0, 0, capacity - length}).Expand(rows, t.Dim(1), capacity, t.Dim(3))
	}
	for i, c := range b.caches {
		caches[i] = &nn.KVCache{Keys: tensor.ZerosLike(grown(c.Keys)), Values: tensor.ZerosLike(grown(c.Values))}
	}
	jit.New(func() { // a jitted call overwrites only what another has written
		for i, c := range b.caches {
			caches[i].Keys.Assign(grown(c.Keys))
			caches[i].Values.Assign(grown(c.Values))
		}
	})()
	b.caches = caches
	b.step = func(ids, start *tensor.Tensor) (scores *tensor.Tensor) {
		tensor.NoGrad(func() { scores = network.Head(network.Hidden(ids, start, caches)).Cast(tensor.Float32).LogSoftmax(-1) })
		return scores
	}
	b.step = jitted(b.session.runner, b.step)
	b.rows.In(caches)
}

// advance gives each row a beam, and returns the log probabilities of the next token, row after row.
func (b *branches) advance(beams []generation.Beam) []float32 {
	rows, length := b.rows.Shape()
	if length == b.caches[0].Keys.Dim(2) {
		b.reserve(2 * length)
	}
	return b.step(tensor.New(b.rows.Follow(beams), rows, 1).To(b.session.device), tensor.New(length).To(b.session.device)).Float32s()
}
