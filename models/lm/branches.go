package lm

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// branches runs a network on several sequences that grow from a session's, a token at a time, each in a row of the caches.
type branches struct {
	session *Session
	rows    [][]int // the ids that each row holds
	caches  []*nn.KVCache
	step    func(ids, start *tensor.Tensor) (logProbabilities *tensor.Tensor)
	reorder func(parents []int, from, to int)
}

// span is how many positions reorder moves at a time. A capacity is a multiple of it.
const span = 16

// branch returns so many copies of what the session has seen, with room for some of the tokens to come.
func (s *Session) branch(rows, tokens int) *branches {
	b := &branches{session: s, rows: slices.Repeat([][]int{slices.Clone(s.seen)}, rows), caches: s.caches}
	b.reserve(len(s.seen) + min(tokens, 256))
	return b
}

// reserve moves the rows to caches with room for so many positions.
func (b *branches) reserve(positions int) {
	const unit = 4 * span
	capacity, length := (positions+unit-1)/unit*unit, len(b.rows[0])
	if short := b.session.short; length <= short && short < capacity {
		if capacity = short / span * span; capacity <= length {
			panic(tensor.Errorf("Beams", "a search cannot pass %d tokens, where this model's positions change; ask for one beam", capacity))
		}
	}
	network, caches := b.session.network, make([]*nn.KVCache, len(b.caches))
	grown := func(t *tensor.Tensor) *tensor.Tensor {
		return t.Narrow(2, 0, length).Pad([]int{0, 0, 0, capacity - length}).Expand(len(b.rows), t.Dim(1), capacity, t.Dim(3))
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
	b.reorder = reorderer(caches, b.session.device)
}

// reorderer returns a function that gives each row of the caches what its parent's has in the spans from one position to another.
// A jitted call writes in place only if it reads nothing before, so each writes the span that the last has read, and reads the next.
func reorderer(caches []*nn.KVCache, device string) func(parents []int, from, to int) {
	var all, blanks []*tensor.Tensor
	for _, c := range caches {
		all = append(all, c.Keys, c.Values)
	}
	for _, t := range all {
		blanks = append(blanks, tensor.ZerosLike(t.Narrow(2, 0, span)))
	}
	tensor.Realize(blanks...)
	exchange := jit.New(func(spans []*tensor.Tensor, at, length, parents, next *tensor.Tensor) (read []*tensor.Tensor) {
		for i, t := range all {
			t.Assign(t.PutAt(2, at, spans[i], tensor.Length(length)))
			read = append(read, t.NarrowAt(2, next, span).IndexSelect(0, parents))
		}
		return read
	}, jit.Frozen())
	return func(parents []int, from, to int) {
		on := func(data any) *tensor.Tensor { return tensor.New(data).To(device) }
		first, last := from/span*span, (to-1)/span*span
		spans := exchange(blanks, on(first), on(0), on(parents), on(first))
		for at := first; at <= last; at += span {
			spans = exchange(spans, on(at), on(span), on(parents), on(min(at+span, last)))
		}
	}
}

// advance gives each row a beam, which is that of its parent's row and one more token, and returns the log probabilities
// of the next, row after row. Beams share most of their past, so only the positions from where they part are moved.
func (b *branches) advance(beams []beam) []float32 {
	length, device := len(b.rows[0]), b.session.device
	if length == b.caches[0].Keys.Dim(2) {
		b.reserve(2 * length)
	}
	parents, tokens, parting := make([]int, len(b.rows)), make([]int, len(b.rows)), length
	for i, held := range b.rows {
		next := beams[min(i, len(beams)-1)] // a spare row repeats the last
		b.rows[i], parents[i], tokens[i] = next.ids, next.parent, next.ids[length]
		shared := 0
		for shared < parting && held[shared] == next.ids[shared] {
			shared++
		}
		parting = shared
	}
	if parting < length {
		b.reorder(parents, parting, length)
	}
	return b.step(tensor.New(tokens, len(tokens), 1).To(device), tensor.New(length).To(device)).Float32s()
}
