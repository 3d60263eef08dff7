package datasets

import (
	"cmp"
	"iter"

	"github.com/tinyrepl/tinyrepl/distributed"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// A BatchOption changes what Batches yields.
type BatchOption struct{ apply func(*batching) }

type batching struct {
	shuffle, dropLast bool
	rank, ranks       int
	world             *distributed.World
	position          *Position
	edits             []edit
	mean, std         []float64
}

// Shuffle visits the samples in a new random order on each pass. It follows tensor.Seed.
func Shuffle() BatchOption { return BatchOption{func(b *batching) { b.shuffle = true }} }

// DropLast leaves out a last batch that is smaller than the others.
func DropLast() BatchOption { return BatchOption{func(b *batching) { b.dropLast = true }} }

// At starts the pass where p stands, and keeps p up to date.
func At(p *Position) BatchOption { return BatchOption{func(b *batching) { b.position = p }} }

// Batches yields the samples and their labels, size at a time; the last batch may be smaller.
// Each loop over the result is one pass. The batches carry no gradient history. Files are decoded,
// and images edited, on other goroutines while the loop works on the batch before; a file that
// cannot be read panics with a *tensor.Error.
func (s Split) Batches(size int, opts ...BatchOption) iter.Seq2[*tensor.Tensor, *tensor.Tensor] {
	p := pass{batching: batching{ranks: 1}, size: size, total: s.check("Batches")}
	if size <= 0 {
		panic(tensor.Errorf("Batches", "the size %d is not positive", size))
	}
	for _, o := range opts {
		if o.apply == nil {
			panic(tensor.Errorf("Batches", "an option is empty"))
		}
		o.apply(&p.batching)
	}
	p.x, p.y = s.sources()
	p.checkEdits()
	return p.run
}

// A pass is one way through a split.
type pass struct {
	batching
	x, y        *source
	size, total int
}

// A batch is rows of a split, or the reason why they cannot be had.
type batch struct {
	x, y *block
	end  int // how many samples of the pass it completes
	err  error
}

func (p pass) run(yield func(x, y *tensor.Tensor) bool) {
	if jit.Tracing() {
		panic(tensor.Errorf("Batches", "cannot run inside a jitted function; pass each batch in"))
	}
	at := p.position.load(p.total)
	if at.sample == 0 && (p.shuffle || p.hasRandomEdit()) {
		at.key = uint64(tensor.DrawKey())
	}
	if p.world != nil && p.ranks > 1 {
		at.key = p.agreedKey(at)
	}
	batches := p.batches(at)
	if p.x.slow || p.edits != nil {
		batches = readAhead(batches)
	}
	for b := range batches {
		if b.err != nil {
			panic(tensor.Errorf("Batches", "%w", b.err))
		}
		at.sample = b.end
		p.position.store(at)
		if !yield(p.x.guarded(p.normalize(b.x.tensor())), p.y.guarded(b.y.tensor())) {
			return
		}
	}
	p.position.store(place{epoch: at.epoch + 1})
}

// batches reads the rest of a pass. All that is random in it follows from the key.
func (p pass) batches(from place) iter.Seq[batch] {
	return func(yield func(batch) bool) {
		order := ascending(p.total)
		if p.shuffle {
			order = permutation(p.total, from.key)
		}
		for start := from.sample; start < p.total; {
			count := min(p.size, p.total-start)
			if count < p.size && p.dropLast {
				return
			}
			b := p.read(p.share(order[start:start+count]), from.key)
			start += count
			if b.end = start; !yield(b) {
				return
			}
		}
	}
}

func (p pass) read(rows []int, key uint64) (b batch) {
	failure := tensor.Try(func() {
		if b.x, b.err = p.x.take(rows); b.err == nil {
			b.x = p.edit(b.x, rows, key)
			b.y, b.err = p.y.take(rows)
		}
	})
	b.err = cmp.Or(failure, b.err)
	return b
}

// readAhead runs batches on a goroutine of its own, two ahead of the loop.
func readAhead(batches iter.Seq[batch]) iter.Seq[batch] {
	return func(yield func(batch) bool) {
		ready, stop := make(chan batch, 1), make(chan struct{})
		defer close(stop)
		go func() {
			defer close(ready)
			for b := range batches {
				select {
				case ready <- b:
				case <-stop:
					return
				}
			}
		}()
		for b := range ready {
			if !yield(b) {
				return
			}
		}
	}
}
