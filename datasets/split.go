// Package datasets loads data, well-known or your own, and cuts it into batches.
//
// A loader returns a [Split], which is samples and their labels, or a struct that holds some.
// [Split.Batches] goes through one, shuffled and augmented on request:
//
//	for x, y := range data.Train.Batches(128, datasets.Shuffle()) {
//		loss := step(x, y)
//	}
//
// For samples that your own code makes, write a [Dataset] and range over its [Batches]. [ReadRecords] makes one of JSON Lines
// or Parquet files, and [OpenStream] reads those without holding them in memory.
//
// A fault in a file is an error. A misuse, such as an option that does not apply, panics with a *tensor.Error.
package datasets

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/tinyrepl/tinyrepl/tensor"
)

// A Split is samples X and their labels Y, one a row. Images are Uint8 N×C×H×W, with Int64 labels.
// Any tensors with equally many rows will do, and Y may be nil.
type Split struct {
	X, Y *tensor.Tensor

	x, y *view // how to get some rows of X and Y without making all of them
}

// Images is a data set of labelled pictures. A label is an index into Classes.
type Images struct {
	Train, Test Split
	Classes     []string
}

// Len returns the number of samples.
func (s Split) Len() int { return s.check("Len") }

// String gives the types and shapes of X and Y, and reads neither.
func (s Split) String() string {
	describe := func(t *tensor.Tensor) string {
		if t == nil {
			return "nil"
		}
		return fmt.Sprint(t.DType(), " ", tensor.Shape(t.Shape()))
	}
	return fmt.Sprintf("{X: %s, Y: %s}", describe(s.X), describe(s.Y))
}

// Slice returns the samples from start up to end.
func (s Split) Slice(start, end int) Split {
	n := s.check("Slice")
	if start < 0 || start > end || end > n {
		panic(tensor.Errorf("Slice", "%d to %d is not a range of the %d samples", start, end, n))
	}
	return s.pick(ascending(end)[start:])
}

// Holdout sets a random fraction of the samples apart, for validation. The choice depends on seed
// alone, not on tensor.Seed, so that a later run does not train on what this one held out.
func (s Split) Holdout(fraction float64, seed uint64) (rest, held Split) {
	n := s.check("Holdout")
	if !(fraction >= 0 && fraction <= 1) {
		panic(tensor.Errorf("Holdout", "the fraction %v is not between 0 and 1", fraction))
	}
	order, count := permutation(n, seed), int(math.Round(fraction*float64(n)))
	slices.Sort(order[:count])
	slices.Sort(order[count:])
	return s.pick(order[count:]), s.pick(order[:count])
}

// check returns the number of samples.
func (s Split) check(op string) int {
	if s.X == nil {
		panic(tensor.Errorf(op, "the split has no X"))
	}
	x := s.X.Shape()
	if len(x) == 0 {
		panic(tensor.Errorf(op, "X is a single number, and has no rows"))
	}
	if s.Y != nil {
		if y := s.Y.Shape(); len(y) == 0 || y[0] != x[0] {
			panic(tensor.Errorf(op, "X of shape %s and Y of shape %s do not have equally many rows", tensor.Shape(x), tensor.Shape(y)))
		}
	}
	return x[0]
}

func (s Split) pick(indices []int) Split {
	x, y := s.sources()
	return splitOf(x.pick(indices), y.pick(indices))
}

// sources returns the rows of X, and of Y or nil, as they are now.
func (s Split) sources() (x, y *source) { return sourceOf(s.X, s.x), sourceOf(s.Y, s.y) }

func splitOf(x, y *source) (s Split) {
	s.X, s.x = x.lazy()
	s.Y, s.y = y.lazy()
	return s
}

func ascending(n int) []int {
	indices := make([]int, n)
	for i := range indices {
		indices[i] = i
	}
	return indices
}

func permutation(n int, key uint64) []int { return rand.New(rand.NewPCG(key, 0)).Perm(n) }
