package generation

import (
	"slices"

	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/nn"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// Span is how many positions of a cache are moved at a time. A capacity is a multiple of it.
const Span = 16

// Rows keeps each beam of a search in a row of a network's caches.
type Rows struct {
	held    [][]int // the ids of each
	reorder func(parents []int, from, to int)
}

// Hold notes that each of so many rows has the same ids.
func (r *Rows) Hold(rows int, ids []int) { r.held = slices.Repeat([][]int{slices.Clone(ids)}, rows) }

// In names the caches that the rows are in from now on.
func (r *Rows) In(caches []*nn.KVCache) { r.reorder = reorderer(caches, caches[0].Keys.Device()) }

// Shape returns how many rows there are, and how many ids each has.
func (r *Rows) Shape() (rows, length int) { return len(r.held), len(r.held[0]) }

// Follow gives each row a beam, which is that of its parent's row and one more token. It returns those tokens, which the
// network is yet to read. Beams share most of their past, so only the positions from where they part are moved.
func (r *Rows) Follow(beams []Beam) (tokens []int) {
	rows, length := r.Shape()
	parents, parting := make([]int, rows), length
	for i, held := range r.held {
		next := beams[min(i, len(beams)-1)] // a spare row repeats the last
		r.held[i], parents[i], tokens = next.IDs, next.Parent, append(tokens, next.IDs[length])
		shared := 0
		for shared < parting && held[shared] == next.IDs[shared] {
			shared++
		}
		parting = shared
	}
	if parting < length {
		r.reorder(parents, parting, length)
	}
	return tokens
}

// reorderer returns a function that gives each row of the caches what its parent's has in the spans from one position to another.
// A jitted call writes in place only if it reads nothing before, so each writes the span that the last has read, and reads the next.
func reorderer(caches []*nn.KVCache, device string) func(parents []int, from, to int) {
	var all, blanks []*tensor.Tensor
	for _, c := range caches {
		all = append(all, c.Keys, c.Values)
	}
	for _, t := range all {
		blanks = append(blanks, tensor.ZerosLike(t.Narrow(2, 0, Span)))
	}
	tensor.Realize(blanks...)
	exchange := jit.New(func(spans []*tensor.Tensor, at, length, parents, next *tensor.Tensor) (read []*tensor.Tensor) {
		for i, t := range all {
			t.Assign(t.PutAt(2, at, spans[i], tensor.Length(length)))
			read = append(read, t.NarrowAt(2, next, Span).IndexSelect(0, parents))
		}
		return read
	}, jit.Frozen())
	return func(parents []int, from, to int) {
		on := func(data any) *tensor.Tensor { return tensor.New(data).To(device) }
		first, last := from/Span*Span, (to-1)/Span*Span
		spans := exchange(blanks, on(first), on(0), on(parents), on(first))
		for at := first; at <= last; at += Span {
			spans = exchange(spans, on(at), on(Span), on(parents), on(min(at+Span, last)))
		}
	}
}
