package datasets

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/tinyrepl/tinyrepl/internal/engine/stats"
	"github.com/tinyrepl/tinyrepl/jit"
	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// numbered returns n images of 1×3×3 that count up from 1, labelled by their number.
func numbered(n int) Split {
	return Split{X: tensor.Arange(1, 9*n+1).Reshape(n, 1, 3, 3), Y: tensor.Arange(n)}
}

func labelsOf(s Split, size int, opts ...BatchOption) (batches [][]int) {
	for _, y := range s.Batches(size, opts...) {
		batches = append(batches, y.Ints())
	}
	return batches
}

// asRank is Among without the other processes.
func asRank(rank, ranks int) BatchOption {
	return BatchOption{func(b *batching) { b.rank, b.ranks = rank, ranks }}
}

func TestBatches(t *testing.T) {
	s := numbered(7)
	equal(t, "in order", labelsOf(s, 3), "[[0 1 2] [3 4 5] [6]]")
	equal(t, "DropLast", labelsOf(s, 3, DropLast()), "[[0 1 2] [3 4 5]]")
	equal(t, "one batch", labelsOf(s, math.MaxInt), "[[0 1 2 3 4 5 6]]")
	equal(t, "rank 0", labelsOf(s, 3, asRank(0, 2)), "[[0 1] [3 4] [6]]")
	equal(t, "rank 1", labelsOf(s, 3, asRank(1, 2)), "[[2] [5] []]")
	equal(t, "rank 0 of many", labelsOf(s, 3, asRank(0, 8)), "[[0] [3] [6]]")
	equal(t, "no samples", labelsOf(s.Slice(2, 2), 3), "[]")
	equal(t, "slice of a slice", labelsOf(s.Slice(2, 7).Slice(1, 4), 2), "[[3 4] [5]]")
	equal(t, "a slice's X", s.Slice(6, 7).X.Ints(), "[55 56 57 58 59 60 61 62 63]")
	equal(t, "String", Split{X: s.X}, "{X: int64 (7, 1, 3, 3), Y: nil}")
	for x, y := range (Split{X: s.X}).Batches(7) {
		equal(t, "without Y", []any{x.Shape(), y == nil}, "[[7 1 3 3] true]")
	}
}

func TestBatchesFollowChangedTensors(t *testing.T) {
	s := numbered(4).Slice(0, 3)
	s.Y = s.Y.Add(10)
	equal(t, "replaced", labelsOf(s, 2), "[[10 11] [12]]")
	s = s.Slice(0, 2)
	s.Y.Assign(s.Y.Mul(2))
	equal(t, "assigned", labelsOf(s, 2), "[[20 22]]")
}

func TestShuffle(t *testing.T) {
	s := numbered(50)
	tensor.Seed(1)
	first, second := labelsOf(s, 8, Shuffle()), labelsOf(s, 8, Shuffle())
	tensor.Seed(1)
	equal(t, "after the same seed", labelsOf(s, 8, Shuffle()), first)
	equal(t, "each sample once", slices.Sorted(slices.Values(slices.Concat(first...))), ascending(50))
	if fmt.Sprint(first) == fmt.Sprint(second) {
		t.Error("two passes have the same order")
	}
	for x, y := range s.Batches(8, Shuffle()) {
		for i, label := range y.Ints() {
			equal(t, "the image of a label", x.Ints()[9*i], 9*label+1)
		}
	}
}

func TestBatchesShareOnePlan(t *testing.T) {
	for _, opts := range [][]BatchOption{{Shuffle(), At(NewPosition())}, {RandomCrop(3, 1), Normalize([]float64{1}, []float64{2})}} {
		var after []stats.Counts
		for x, y := range numbered(40).Batches(4, opts...) {
			x.Sum().Add(y.Sum()).Item()
			after = append(after, stats.Read())
		}
		equal(t, "plans and kernels after the second batch", []int64{after[9].Plans - after[1].Plans, after[9].Kernels - after[1].Kernels}, "[0 0]")
	}
	s := FashionSample().Test
	before := stats.Read()
	for x, y := range s.Batches(100, Shuffle()) {
		tensor.Realize(x, y)
	}
	equal(t, "the work of making batches", stats.Read(), before)
}

func TestHoldout(t *testing.T) {
	rest, held := numbered(20).Holdout(0.25, 7)
	equal(t, "sizes", []int{rest.Len(), held.Len()}, "[15 5]")
	equal(t, "each sample once", slices.Sorted(slices.Values(append(rest.Y.Ints(), held.Y.Ints()...))), ascending(20))
	tensor.Seed(99)
	_, again := numbered(20).Holdout(0.25, 7)
	equal(t, "under another tensor.Seed", again.Y.Ints(), held.Y.Ints())
}

// A run that stops at any point, and resumes from a checkpoint, does what an unbroken one does.
func TestResume(t *testing.T) {
	s := numbered(7)
	run := func(at *Position, steps int) (log []string) {
		for at.Epoch() < 2 && len(log) != steps {
			for x := range s.Batches(3, Shuffle(), RandomCrop(3, 1), RandomFlip(), At(at)) {
				if log = append(log, fmt.Sprint(x.Ints(), tensor.Rand().Item())); len(log) == steps {
					return log
				}
			}
			log = append(log, "end of epoch")
		}
		return log
	}
	tensor.Seed(3)
	want, path := run(NewPosition(), -1), filepath.Join(t.TempDir(), "run.safetensors")
	for stop := range want {
		tensor.Seed(3)
		at, restored := NewPosition(), NewPosition()
		got := run(at, stop)
		must(0, (&state.Checkpoint{Data: at}).Save(path))
		tensor.Seed(99)
		must(0, (&state.Checkpoint{Data: restored}).Restore(path))
		equal(t, fmt.Sprint("stopped after ", stop), append(got, run(restored, -1)...), want)
	}

	at := NewPosition()
	run(at, 1)
	equal(t, "place", []int{at.Epoch(), at.Sample()}, "[0 3]")
	wantPanic(t, "sample 3 of 7, but this split has 8", func() { labelsOf(numbered(8), 3, At(at)) })
}

// outcomes returns the different images that the options make of one, sorted.
func outcomes(x *tensor.Tensor, opts ...BatchOption) (seen []string) {
	tensor.Seed(1)
	for x := range (Split{X: x}).pick(make([]int, 200)).Batches(1, opts...) {
		seen = append(seen, fmt.Sprint(x.Ints()))
	}
	slices.Sort(seen)
	return slices.Compact(seen)
}

func TestCropAndFlip(t *testing.T) {
	wide := tensor.New([]int{1, 2, 3, 4, 5, 6}, 1, 1, 2, 3)
	equal(t, "flip", outcomes(wide, RandomFlip()), "[[1 2 3 4 5 6] [3 2 1 6 5 4]]")
	equal(t, "flip of bytes", outcomes(wide.Cast(tensor.Uint8), RandomFlip()), "[[1 2 3 4 5 6] [3 2 1 6 5 4]]")
	equal(t, "crop", outcomes(wide, RandomCrop(2, 0)), "[[1 2 4 5] [2 3 5 6]]")
	equal(t, "both", outcomes(wide, RandomCrop(2, 0), RandomFlip()), "[[1 2 4 5] [2 1 5 4] [2 3 5 6] [3 2 6 5]]")
	equal(t, "centre", outcomes(numbered(1).X, CenterCrop(1)), "[[5]]")
	dot := tensor.New([]int{1, 2}, 1, 2, 1, 1)
	equal(t, "padding", outcomes(dot, RandomCrop(2, 1)), "[[0 0 0 1 0 0 0 2] [0 0 1 0 0 0 2 0] [0 1 0 0 0 2 0 0] [1 0 0 0 2 0 0 0]]")
	equal(t, "wide padding", outcomes(dot, RandomCrop(1, 3)), "[[0 0] [1 2]]")
}

func TestEditsDoNotDependOnRanks(t *testing.T) {
	images := func(opts ...BatchOption) (all []int) {
		tensor.Seed(5)
		for x := range numbered(10).Batches(10, append(opts, Shuffle(), RandomCrop(3, 2))...) {
			all = append(all, x.Ints()...)
		}
		return all
	}
	equal(t, "two ranks", append(images(asRank(0, 2)), images(asRank(1, 2))...), images())
}

func TestNormalize(t *testing.T) {
	option := Normalize([]float64{0.5, 1}, []float64{0.5, 2})
	for x := range (Split{X: tensor.New([]uint8{0, 255, 0, 255}, 1, 2, 1, 2)}).Batches(1, option) {
		equal(t, "images", x.Float32s(), "[-1 1 -0.5 0]")
	}
	for x := range (Split{X: tensor.New([][]int{{1, 2}, {3, 4}})}).Batches(2, option) {
		equal(t, "columns", x.Float32s(), "[1 0.5 5 1.5]")
	}
}

func TestMisuse(t *testing.T) {
	s := numbered(4)
	wantPanic(t, "not positive", func() { s.Batches(0) })
	wantPanic(t, "no X", func() { Split{}.Batches(1) })
	wantPanic(t, "equally many rows", func() { Split{X: s.X, Y: tensor.Zeros(3)}.Batches(1) })
	wantPanic(t, "does not fit", func() { s.Batches(1, RandomCrop(6, 1)) })
	wantPanic(t, "N×C×H×W", func() { Split{X: s.Y}.Batches(1, RandomFlip()) })
	wantPanic(t, "axis 1", func() { s.Batches(1, Normalize([]float64{0, 0}, []float64{1, 1})) })
	wantPanic(t, "not a range", func() { s.Slice(2, 5) })
	wantPanic(t, "Gray does not apply", func() { _, _ = MNIST(Dir(t.TempDir()), Gray()) })
	wantPanic(t, "jitted", jit.New(func() { labelsOf(s, 1) }))
}

func BenchmarkBatches(b *testing.B) {
	s := FashionSample().Train
	for name, opts := range map[string][]BatchOption{"shuffled": {Shuffle()}, "edited": {Shuffle(), RandomCrop(28, 2), RandomFlip()}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				for x, y := range s.Batches(125, opts...) {
					tensor.Realize(x, y)
				}
			}
			b.ReportMetric(b.Elapsed().Seconds()*1e6/float64(40*b.N), "µs/batch")
		})
	}
}
