package datasets

import (
	"cmp"
	"iter"
	"math/rand/v2"
	"runtime"

	"github.com/tinyrepl/tinyrepl/distributed"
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

	recordOption    string // the name of an option that sets one of the following
	workers, buffer int
	transforms      []func(Record, *rand.Rand) (Record, error)
	collate         func([]Record) (Record, error)
	pads            map[string]any
}

func batchingOf(size int, opts []BatchOption) batching {
	if size <= 0 {
		panic(tensor.Errorf("Batches", "the size %d is not positive", size))
	}
	b := batching{ranks: 1, workers: runtime.GOMAXPROCS(0)}
	for _, o := range opts {
		if o.apply == nil {
			panic(tensor.Errorf("Batches", "an option is empty"))
		}
		o.apply(&b)
	}
	return b
}

// begin returns the place where a pass starts, with its key.
func (b batching) begin(at place, size int, random bool) place {
	if at.sample == 0 && random {
		at.key = uint64(tensor.DrawKey())
	}
	if b.world != nil && b.ranks > 1 {
		at.key = b.agreedKey(at, size)
	}
	return at
}

// order returns the numbers of the samples of a pass.
func (b batching) order(total int, key uint64) []int {
	if b.shuffle {
		return permutation(total, key)
	}
	return ascending(total)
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
	p := pass{total: s.check("Batches"), batching: batchingOf(size, opts), size: size}
	if p.recordOption != "" {
		panic(tensor.Errorf("Batches", "%s does not apply to a Split, but to a Dataset or a Stream", p.recordOption))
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
	at := p.begin(p.position.load(p.total), p.size, p.shuffle || p.hasRandomEdit())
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
		order := p.order(p.total, from.key)
		for start := from.sample; start < p.total; {
			count := min(p.size, p.total-start)
			if count < p.size && p.dropLast {
				return
			}
			b := p.read(share(order[start:start+count], p.rank, p.ranks), from.key)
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
