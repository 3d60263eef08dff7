package datasets

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tinyrepl/tinyrepl/state"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// made is a data set of a function's samples.
type made struct {
	length int
	item   func(i int, random *rand.Rand) (Record, error)
}

func (m made) Len() int                                      { return m.length }
func (m made) Item(i int, random *rand.Rand) (Record, error) { return m.item(i, random) }

func counted(n int) Dataset {
	return made{n, func(i int, _ *rand.Rand) (Record, error) { return Record{"n": i}, nil }}
}

func listed(samples ...Record) Dataset {
	return made{len(samples), func(i int, _ *rand.Rand) (Record, error) { return samples[i], nil }}
}

var withNoise = Transform(func(r Record, random *rand.Rand) (Record, error) {
	return Record{"n": r["n"], "noise": random.IntN(1 << 30)}, nil
})

type noisy struct{ n, noise int }

// drain returns the samples of at most so many batches.
func drain(batches iter.Seq2[Record, error], limit int) (samples []noisy, err error) {
	for b, err := range batches {
		if err != nil {
			return samples, err
		}
		noise := b.Tensor("noise").Ints()
		for i, n := range b.Tensor("n").Ints() {
			samples = append(samples, noisy{n, noise[i]})
		}
		if limit--; limit == 0 {
			break
		}
	}
	return samples, nil
}

func numbersOf(samples []noisy) (numbers []int) {
	for _, s := range samples {
		numbers = append(numbers, s.n)
	}
	return numbers
}

type batcher func(size int, opts ...BatchOption) iter.Seq2[Record, error]

func linesOf(from, to int) (text []byte) {
	for n := from; n < to; n++ {
		text = fmt.Appendf(text, "{\"n\": %d}\n", n)
	}
	return text
}

// eachKind runs a test on all kinds of data, each with the samples 0 to 19.
func eachKind(t *testing.T, test func(t *testing.T, batches batcher, shuffle BatchOption)) {
	lines := must(OpenStream(folderOf(t, map[string][]byte{"0.jsonl": linesOf(0, 3), "1.jsonl": nil, "2.jsonl.gz": gzipOf(linesOf(3, 14)), "3.jsonl": linesOf(14, 20)})))
	t.Run("Dataset", func(t *testing.T) {
		test(t, func(size int, opts ...BatchOption) iter.Seq2[Record, error] {
			return Batches(counted(20), size, opts...)
		}, Shuffle())
	})
	for _, buffer := range []int{1, 5, 19, 20, 1 << 60} {
		t.Run(fmt.Sprint("JSON ", buffer), func(t *testing.T) { test(t, lines.Batches, ShuffleBuffer(buffer)) })
		t.Run(fmt.Sprint("Parquet ", buffer), func(t *testing.T) { test(t, must(OpenStream(hubTrain, Select("n"))).Batches, ShuffleBuffer(buffer)) })
	}
}

func TestRecordBatchesDependOnlyOnTheSeed(t *testing.T) {
	eachKind(t, func(t *testing.T, batches batcher, shuffle BatchOption) {
		pass := func(size int, opts ...BatchOption) []noisy {
			tensor.Seed(3)
			return must(drain(batches(size, append(opts, withNoise)...), -1))
		}
		equal(t, "in order", numbersOf(pass(3)), ascending(20))
		equal(t, "DropLast", numbersOf(pass(3, DropLast())), ascending(18))
		want := pass(3, shuffle, Workers(0))
		next := must(drain(batches(3, shuffle, withNoise), -1))
		equal(t, "each once", slices.Sorted(slices.Values(numbersOf(want))), ascending(20))
		if slices.IsSorted(numbersOf(want)) || want[0].noise == want[1].noise || slices.Contains(next, want[0]) {
			t.Errorf("two passes are not random: %v and %v", want, next)
		}
		equal(t, "one worker", pass(3, shuffle, Workers(1)), want)
		equal(t, "seven workers", pass(2, shuffle, Workers(7)), want)
		for rank := range 4 { // the last batch has two samples
			var own []noisy
			for batch := range slices.Chunk(want, 6) {
				own = append(own, share(batch, rank, 4)...)
			}
			equal(t, "a rank's share", pass(6, shuffle, asRank(rank, 4)), own)
		}
	})
}

func TestRecordBatchesResumeAnywhere(t *testing.T) {
	eachKind(t, func(t *testing.T, batches batcher, shuffle BatchOption) {
		for _, order := range []BatchOption{shuffle, Workers(2)} {
			tensor.Seed(3)
			want := must(drain(batches(1, order, withNoise), -1))
			for stop := 1; stop <= 20; stop++ {
				tensor.Seed(3)
				at, restored := NewPosition(), NewPosition()
				before := must(drain(batches(1, order, withNoise, At(at)), stop))
				must(0, state.Apply(restored, state.Of(at)))
				after := must(drain(batches(3, order, withNoise, At(restored)), -1))
				equal(t, fmt.Sprint("stopped at ", stop), append(before, after...), want)
				equal(t, "the position", []int{at.Sample(), restored.Epoch(), restored.Sample()}, []int{stop, 1, 0})
			}
		}
	})
}

func TestStreamRefusesAnotherPosition(t *testing.T) {
	s, at := must(OpenStream(hubTrain)), NewPosition()
	equal(t, "rows and classes", fmt.Sprint(s.Len(), s.Classes["label"]), "20 [zebra ant moth]")
	must(drain(s.Batches(2, Shuffle(), withNoise, At(at)), 1))
	wantError(t, errorOf(drain(s.Batches(2, ShuffleBuffer(5), At(at)), 1)), "another Shuffle or ShuffleBuffer")
	wantError(t, errorOf(drain(must(OpenStream("testdata/hub/data/test*")).Batches(2, Shuffle(), At(at)), 1)), "other files")
	wantPanic(t, "a Stream", func() { _, _ = drain(Batches(counted(20), 2, At(at)), 1) })
}

func TestStreamReadsNoMoreThanItNeeds(t *testing.T) {
	s := must(OpenStream(fileOf(t, string(linesOf(0, 200_000)))))
	wantModestMemory(t, 1<<20, func() {
		equal(t, "samples", len(must(drain(s.Batches(4, ShuffleBuffer(100), withNoise, Workers(2)), 2))), 8)
	})

	for _, bad := range []string{`{"n": 4,}`, `{"n": 4`} {
		s = must(OpenStream(fileOf(t, string(linesOf(0, 4))+bad)))
		samples, err := drain(s.Batches(2, withNoise), -1)
		equal(t, "before the fault", numbersOf(samples), ascending(4))
		wantError(t, err, "file: line 5")
		var errs []error
		for _, err := range s.All() {
			errs = append(errs, err)
		}
		equal(t, "All", errs, []error{nil, nil, nil, nil, err})
	}
}

func TestFailuresNameTheirSample(t *testing.T) {
	for want, fail := range map[string]func() error{
		"sample 5: unexpected EOF":             func() error { return io.ErrUnexpectedEOF },
		"loader_test.go":                       func() error { panic("odd") },
		"runtime error: index out of range":    func() error { return []error{}[runtime.NumCPU()] },
		"sample 5: Reshape":                    func() error { tensor.Zeros(2).Reshape(3); return nil },
		"sample 5: its record is nil":          func() error { return nil },
		"sample 5: its goroutine was ended by": func() error { runtime.Goexit(); return nil },
	} {
		data, at := made{20, func(i int, _ *rand.Rand) (Record, error) {
			if i >= 5 {
				return nil, fail()
			}
			return Record{"n": i}, nil
		}}, NewPosition()
		_, err := drain(Batches(data, 4, withNoise, At(at), Workers(2)), -1)
		wantError(t, err, "sample 5: ", want)
		equal(t, "the position", at.Sample(), 4)
		equal(t, "wrapped", errors.Is(err, io.ErrUnexpectedEOF), strings.HasSuffix(want, "EOF"))
	}
	records := must(ReadRecords(fileOf(t, "{\"n\": 1}\n\n{\"m\": 2}")))
	wantError(t, errorOf(drain(Batches(Subset(records, []int{1, 0}), 2, withNoise), 1)), "sample 1, ", `file: line 3: "n" is missing or null`)
	wantError(t, errorOf(drain(Batches(counted(2), 2, Collate(func([]Record) (Record, error) { panic("odd") })), 1)), "batch that starts with sample 0", "odd")
	wantPanic(t, "Workers does not apply to a Split", func() { numbered(2).Batches(1, Workers(1)) })
	wantPanic(t, "apply only to a Split", func() { Batches(counted(2), 1, RandomFlip()) })
}

func TestWorkersRunTogetherAndEndWithTheLoop(t *testing.T) {
	var all sync.WaitGroup
	var running, calls atomic.Int64
	all.Add(6)
	data := made{1000, func(i int, _ *rand.Rand) (Record, error) {
		running.Add(1)
		defer running.Add(-1)
		if calls.Add(1); i < 6 {
			all.Done()
			all.Wait()
		}
		return Record{"n": i}, nil
	}}
	must(drain(Batches(data, 1, Workers(6), withNoise), 2))
	if running.Load() != 0 || calls.Load() > 20 {
		t.Errorf("%d samples were made for two batches, and %d still are", calls.Load(), running.Load())
	}
}

func TestCollation(t *testing.T) {
	collated := func(samples []Record, opts ...BatchOption) (Record, error) {
		next, stop := iter.Pull2(Batches(listed(samples...), len(samples), opts...))
		defer stop()
		b, err, _ := next()
		return b, err
	}
	describe := func(x *tensor.Tensor) string { return fmt.Sprint(x.DType(), x.Shape(), x.Float64s()) }
	samples := []Record{
		{"n": 1, "ok": true, "text": "a", "file": []byte("x"), "t": tensor.Arange(2), "ids": []any{}, "in": map[string]any{"m": [][]int{{1}, {2}}}},
		{"n": 2.5, "ok": false, "text": "b", "file": []byte("yz"), "t": tensor.Arange(2).Add(5), "ids": []int{7, 8}, "in": Record{"m": [][]float64{{3, 0.5}}}},
	}
	b := must(collated(samples, Pad("ids", -100), Pad("in.m", 9)))
	for key, want := range map[string]string{"n": "float32 [2] [1 2.5]", "ok": "bool [2] [1 0]", "t": "int64 [2 2] [0 1 5 6]", "ids": "int64 [2 2] [-100 -100 7 8]", "ids_lengths": "int64 [2] [0 2]"} {
		equal(t, key, describe(b.Tensor(key)), want)
	}
	equal(t, "two axes", describe(b.Record("in").Tensor("m")), "float32 [2 2 2] [1 9 2 9 3 0.5 9 9]")
	equal(t, "the rest", fmt.Sprint(b.Texts("text"), b["file"]), "[a b] [[120] [121 122]]")
	equal(t, "a fraction as padding", describe(must(collated(samples, Pad("ids", 0.5), Pad("in.m", 9))).Tensor("ids")), "float32 [2 2] [0.5 0.5 7 8]")
	wantError(t, errorOf(collated(samples[1:], Pad("t", 0.5))), `"t" is int64, which cannot be padded with 0.5`)
	none := must(collated(samples[1:], Pad("ids", 0), asRank(1, 2)))
	equal(t, "an empty share", fmt.Sprint(none.Tensor("ids").Shape(), none.Tensor("ids_lengths").Shape(), none.Texts("text")), "[0 2] [0] []")
	equal(t, "the user's empty share", must(collated(samples[1:], asRank(1, 2), Collate(func(s []Record) (Record, error) { return Record{"count": len(s)}, nil }))), "map[count:0]")
	equal(t, "the user's", must(collated(samples, Collate(func(s []Record) (Record, error) { return Record{"count": len(s)}, nil }))), "map[count:2]")

	wantError(t, errorOf(collated(samples)), `"ids" has the shape (0,), but (2,) in sample 1`, "Pad")
	wantError(t, errorOf(collated(samples[:1], Pad("idz", 0))), `no numbers to pad under ["idz"]`)
	for want, pair := range map[string][2]any{
		`sample 1 of the batch: "x" makes no tensor`: {1, "one"},
		`"x" is int64, but float32`:                  {tensor.Ones(1), tensor.Arange(1)},
		"requires gradients":                         {tensor.Ones(1).SetRequiresGrad(true), tensor.Ones(1)},
		"missing or null":                            {"text", nil},
	} {
		wantError(t, errorOf(DefaultCollate([]Record{{"x": pair[0]}, {"x": pair[1]}})), want)
	}
}
