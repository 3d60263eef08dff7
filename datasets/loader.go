package datasets

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/tensor"
)

const maxWorkers = 1024

// Workers sets how many goroutines make the samples of a [Dataset] or a [Stream]; by default there is one for each core.
// With 1, no two samples are made at once. With 0 the loop makes them itself, and none ahead. The batches are the same.
func Workers(n int) BatchOption {
	if n < 0 || n > maxWorkers {
		panic(tensor.Errorf("Workers", "%d is not from 0 to %d", n, maxWorkers))
	}
	return ofRecords("Workers", func(b *batching) { b.workers = n })
}

// Transform has the workers replace each sample of a [Dataset] or a [Stream], as to decode, tokenise or augment it. Several apply in order.
// fn may set and delete the keys of a sample from a file, but should not write into its lists and structs. See [Dataset] for random.
func Transform(fn func(sample Record, random *rand.Rand) (Record, error)) BatchOption {
	if fn == nil {
		panic(tensor.Errorf("Transform", "the function is nil"))
	}
	return ofRecords("Transform", func(b *batching) { b.transforms = append(b.transforms, fn) })
}

// ofRecords returns an option that a Split does not take.
func ofRecords(name string, apply func(*batching)) BatchOption {
	return BatchOption{func(b *batching) {
		b.recordOption = name
		apply(b)
	}}
}

// A loader turns samples into batches of records.
type loader struct {
	batching
	size int
}

func newLoader(size int, opts []BatchOption) loader {
	l := loader{batchingOf(size, opts), size}
	switch {
	case l.edits != nil || l.mean != nil:
		panic(tensor.Errorf("Batches", "crops, flips and Normalize apply only to a Split, such as that of Records.Images; use Transform"))
	case l.collate != nil && l.pads != nil:
		panic(tensor.Errorf("Batches", "Pad does not apply with Collate, which makes the whole batch"))
	}
	return l
}

// A pending sample is yet to be made.
type pending struct {
	number int // decides its random numbers
	make   func(*rand.Rand) (Record, error)
	name   func() string
}

// A job is this rank's share of a batch, on its way from samples to a record.
type job struct {
	samples []pending
	standIn bool // the share is empty, and its one sample only gives the keys and shapes
	end     int  // how many samples of the pass it completes

	records []Record
	errs    []error
	batch   Record
	err     error
}

// run yields the rest of a pass, which has the given samples for all ranks together.
func (l loader) run(at place, yield func(Record, error) bool, samples iter.Seq2[pending, error]) {
	for j := range l.finished(l.jobs(samples, at.sample), tensor.Key(at.key)) {
		if j.err != nil {
			yield(nil, j.err)
			return
		}
		at.sample = j.end
		if l.position.store(at); !yield(j.batch, nil) {
			return
		}
	}
	l.position.store(place{epoch: at.epoch + 1})
}

func (l loader) jobs(samples iter.Seq2[pending, error], done int) iter.Seq[*job] {
	return func(yield func(*job) bool) {
		var batch []pending
		flush := func() bool {
			done += len(batch)
			j := &job{samples: share(batch, l.rank, l.ranks), end: done}
			if len(j.samples) == 0 && l.collate == nil {
				j.samples, j.standIn = batch[:1], true
			}
			j.records, j.errs, batch = make([]Record, len(j.samples)), make([]error, len(j.samples)), nil
			return yield(j)
		}
		for s, err := range samples {
			if err != nil {
				yield(&job{err: err})
				return
			}
			if batch = append(batch, s); len(batch) == l.size && !flush() {
				return
			}
		}
		if batch != nil && !l.dropLast {
			flush()
		}
	}
}

// finished yields the jobs in order, when they are done.
func (l loader) finished(jobs iter.Seq[*job], key tensor.Key) iter.Seq[*job] {
	if l.workers == 0 {
		return func(yield func(*job) bool) {
			for j := range jobs {
				for i := range j.samples {
					l.makeSample(j, i, key)
				}
				if l.join(j); !yield(j) {
					return
				}
			}
		}
	}
	return func(yield func(*job) bool) {
		var running sync.WaitGroup
		queue, stop := make(chan chan *job, 1+l.workers*l.ranks/l.size), make(chan struct{})
		defer running.Wait()
		defer close(stop)
		running.Go(func() { l.dispatch(jobs, key, queue, stop) })
		for done := range queue {
			if !yield(<-done) {
				return
			}
		}
	}
}

// dispatch hands the samples to workers, of which the one that ends a job's last also joins them. For each job it
// queues a channel that gets the job then. It returns when the workers have.
func (l loader) dispatch(jobs iter.Seq[*job], key tensor.Key, queue chan<- chan *job, stop <-chan struct{}) {
	var workers sync.WaitGroup
	tasks := make(chan func())
	defer workers.Wait()
	defer close(tasks)
	defer close(queue)
	var work func()
	work = func() {
		returned := false
		defer func() {
			if !returned { // runtime.Goexit has ended it
				workers.Go(work)
			}
		}()
		for task := range tasks {
			task()
		}
		returned = true
	}
	for range l.workers {
		workers.Go(work)
	}
	for j := range jobs {
		done, count, left := make(chan *job, 1), len(j.samples), new(atomic.Int64)
		left.Store(int64(count))
		finish := func() {
			if left.Add(-1) <= 0 {
				defer func() { done <- j }()
				l.join(j)
			}
		}
		if !send(queue, done, stop) || count == 0 && !send(tasks, finish, stop) {
			return
		}
		for i := range count {
			if !send(tasks, func() { defer finish(); l.makeSample(j, i, key) }, stop) {
				return
			}
		}
	}
}

func send[T any](to chan<- T, value T, stop <-chan struct{}) bool {
	select {
	case to <- value:
		return true
	case <-stop:
		return false
	}
}

func (l loader) makeSample(j *job, i int, key tensor.Key) {
	s := j.samples[i]
	random := rand.New(rand.NewPCG(uint64(key.FoldIn(s.number)), uint64(key)))
	guard(&j.errs[i], s.name, func() error {
		r, err := s.make(random)
		for _, transform := range l.transforms {
			if err == nil && r != nil {
				r, err = transform(r, random)
			}
		}
		if err != nil || r == nil {
			return cmp.Or(err, errors.New("its record is nil"))
		}
		for _, v := range r {
			if t, _ := v.(*tensor.Tensor); t != nil {
				t.Realize() // here, so that the work is shared and a failure names the sample
			}
		}
		j.records[i] = r
		return nil
	})
}

func (l loader) join(j *job) {
	if j.err = cmp.Or(j.err, cmp.Or(j.errs...)); j.err != nil {
		return
	}
	name := func() string {
		if len(j.samples) == 0 {
			return "collating this rank's share of a batch, which is empty"
		}
		return "collating the batch that starts with " + j.samples[0].name()
	}
	guard(&j.err, name, func() (err error) {
		if l.collate != nil {
			j.batch, err = l.collate(j.records)
			return err
		}
		j.batch, err = collation{pads: l.pads, empty: j.standIn, name: func(i int) string { return j.samples[i].name() }}.batch(j.records)
		if err != nil {
			return located{err}
		}
		return nil
	})
	j.samples, j.records = nil, nil
}

// A located error names its sample already.
type located struct{ error }

// guard calls the user's code, and sets failure to its error or its panic, under a name.
func guard(failure *error, name func() string, fn func() error) {
	err := errors.New("its goroutine was ended by runtime.Goexit")
	defer func() {
		switch r := recover().(type) {
		case nil:
		case *tensor.Error:
			err = r
		case error:
			err = fmt.Errorf("panic%s: %w", panicSite(), r)
		default:
			err = fmt.Errorf("panic%s: %v", panicSite(), r)
		}
		if known, ok := errors.AsType[located](err); ok {
			*failure = known.error
		} else if err != nil {
			*failure = fmt.Errorf("%s: %w", name(), err)
		}
	}()
	err = fn()
}

// panicSite returns the source line of the panic that its caller has recovered, unless that is in the REPL's interpreter.
func panicSite() string {
	callers := make([]uintptr, 16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	for frame, more := frames.Next(); more; frame, more = frames.Next() {
		if strings.Contains(frame.Function, "/internal/repl") || strings.Contains(frame.Function, "/yaegi/") || strings.HasPrefix(frame.Function, "reflect.") {
			break
		} else if !strings.HasPrefix(frame.Function, "runtime.") && !strings.HasPrefix(frame.Function, "internal/runtime") {
			return fmt.Sprintf(" at %s:%d", frame.File, frame.Line)
		}
	}
	return ""
}
