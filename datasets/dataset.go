package datasets

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Dataset is samples that your own code makes, one at a time. [Batches] goes through one.
type Dataset interface {
	Len() int

	// Item returns sample i. It is called on several goroutines at once.
	//
	// Draw anything random from random, which follows tensor.Seed and differs for each sample and pass, whatever the number of
	// workers or ranks and the size of a batch. tensor.Rand here would depend on which goroutine comes first.
	Item(i int, random *rand.Rand) (Record, error)
}

// Batches yields the samples of a data set, size at a time, joined by [DefaultCollate]; the last batch may be smaller.
// Each loop over the result is one pass. Workers make the next batches while the loop works on one, and have stopped when it ends.
// It takes the options Shuffle, DropLast, At, Among, Workers, Transform, Pad and Collate.
//
// If a sample fails or panics, the pass yields the batches before it, and then ends with an error that names the sample.
// A [Position] stays before the batch that failed.
func Batches(data Dataset, size int, opts ...BatchOption) iter.Seq2[Record, error] {
	if data == nil {
		panic(tensor.Errorf("Batches", "the data set is nil"))
	}
	l := newLoader(size, opts)
	if l.buffer != 0 {
		panic(tensor.Errorf("Batches", "ShuffleBuffer applies only to a Stream; use Shuffle"))
	}
	return func(yield func(Record, error) bool) {
		total := data.Len()
		if total < 0 {
			panic(tensor.Errorf("Batches", "the data set has the length %d", total))
		}
		at := l.begin(l.position.load(total), size, true)
		l.run(at, yield, func(yield func(pending, error) bool) {
			order := l.order(total, at.key)
			for _, i := range order[at.sample:] {
				item := func(random *rand.Rand) (Record, error) { return data.Item(i, random) }
				if !yield(pending{number: i, make: item, name: func() string { return nameOf(data, i) }}, nil) {
					return
				}
			}
		})
	}
}

func nameOf(data Dataset, i int) string {
	switch data := data.(type) {
	case *Records:
		return fmt.Sprintf("sample %d, %v", i, data.places[i])
	case subset:
		return nameOf(data.whole, data.indices[i])
	}
	return fmt.Sprint("sample ", i)
}

// Subset returns some samples of a data set, such as those to validate on. It panics if an index is out of range.
func Subset(data Dataset, indices []int) Dataset {
	total := data.Len()
	if i := slices.IndexFunc(indices, func(i int) bool { return i < 0 || i >= total }); i >= 0 {
		panic(tensor.Errorf("Subset", "the index %d is not among the %d samples", indices[i], total))
	}
	return subset{data, slices.Clone(indices)}
}

type subset struct {
	whole   Dataset
	indices []int
}

func (s subset) Len() int { return len(s.indices) }

func (s subset) Item(i int, random *rand.Rand) (Record, error) {
	return s.whole.Item(s.indices[i], random)
}
