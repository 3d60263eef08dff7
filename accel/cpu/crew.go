package cpu

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	minShare = 4096             // the fewest instructions that are worth handing to another core
	minChunk = 64 << 10         // the fewest that are worth cutting from a core's share
	maxTaken = 1 << 20          // the most that a thread takes at once, unless one chunk has more
	patience = time.Millisecond // how long a worker spins for more work, since waking one takes longer than many a kernel
)

// A crew is the workers that help a goroutine with a launch. It helps one at a time; any other
// goroutine runs its launch alone meanwhile, as there is no idle core to gain.
type crew struct {
	size     atomic.Int32 // with the goroutine that it helps; it never grows
	busy     atomic.Bool
	caller   turn // of the goroutine that keeps it busy
	job      atomic.Pointer[job]
	sleeping atomic.Int32
	resting  atomic.Int32 // calls of Rest that are in force
	wake     chan struct{}
	hire     sync.Once
}

// A job is a call cut into chunks of tasks. Each thread has a run of chunks that it starts on, so that
// it tends to find its part of the last kernel's results in its own cache. Then it helps the others.
type job struct {
	*call  // which is reused once no chunk is left, so only a thread that holds one may read it
	chunks int
	most   int // chunks to take at once
	runs   []run
	left   atomic.Int32 // chunks not yet finished
}

type run struct {
	taken atomic.Int32
	_     [60]byte // a cache line each
}

var sharedCrew = sync.OnceValues(func() (*crew, error) {
	size := runtime.GOMAXPROCS(0)
	if text := os.Getenv("TINY_THREADS"); text != "" {
		var err error
		if size, err = strconv.Atoi(text); err != nil || size < 1 || size > 4096 {
			return nil, fmt.Errorf("TINY_THREADS is %q, which is not a number from 1 to 4096", text)
		}
	}
	return newCrew(size), nil
})

func newCrew(size int) *crew {
	w := &crew{wake: make(chan struct{}, size)}
	w.size.Store(int32(size))
	return w
}

// Share keeps kernels to at most so many threads, unless TINY_THREADS says how many, and returns their number.
func Share(threads int) (int, error) {
	w, err := sharedCrew()
	if err != nil {
		return 0, err
	}
	if os.Getenv("TINY_THREADS") == "" {
		w.size.Store(min(w.size.Load(), int32(threads)))
	}
	return int(w.size.Load()), nil
}

func (w *crew) run(c *call) {
	size := int(w.size.Load())
	chunks := min(c.tasks, c.work/minShare, max(c.work/minChunk, size), 16*size)
	if chunks < 2 || size == 1 || !w.busy.CompareAndSwap(false, true) {
		c.run(c, 0, c.tasks)
		return
	}
	defer w.busy.Store(false)
	w.hire.Do(func() {
		for number := 1; number < size; number++ {
			go w.work(number)
		}
	})
	j := &job{call: c, chunks: chunks, most: max(maxTaken/(c.work/chunks), 1), runs: make([]run, min(size, chunks))}
	j.left.Store(int32(chunks))
	w.job.Store(j)
	for range w.sleeping.Swap(0) {
		w.wake <- struct{}{}
	}
	j.help(0)
	for spins := 1; j.left.Load() > 0; spins++ {
		if spins%(1<<14) == 0 {
			w.caller.yield() // a worker may be waiting for this core
		}
	}
}

// help runs chunks until none is left to take.
func (j *job) help(thread int) {
	done := 0
	for i := range j.runs {
		r := (thread + i) % len(j.runs)
		first, end := r*j.chunks/len(j.runs), (r+1)*j.chunks/len(j.runs)
		for {
			from, count := j.runs[r].take(end-first, j.most)
			if count == 0 {
				break
			}
			j.run(j.call, (first+from)*j.tasks/j.chunks, (first+from+count)*j.tasks/j.chunks)
			done += count
		}
	}
	if done > 0 {
		j.left.Add(int32(-done))
	}
}

// take takes half of what is left of a run of so many chunks, or the most that it may. Each taking stalls a
// thread's loads and may fetch a line from another core, so takings are few, and small only toward the end.
func (r *run) take(chunks, most int) (from, count int) {
	for {
		taken := r.taken.Load()
		count = min((chunks-int(taken)+1)/2, most)
		if count == 0 || r.taken.CompareAndSwap(taken, taken+int32(count)) {
			return int(taken), count
		}
	}
}

// Rest has idle workers sleep instead of spinning until done is called, which leaves their cores to the threads of a garbage collection.
func Rest() (done func()) {
	w, err := sharedCrew()
	if err != nil {
		return func() {}
	}
	w.resting.Add(1)
	return func() { w.resting.Add(-1) }
}

func (w *crew) work(number int) {
	var done *job
	var t turn
	for number < int(w.size.Load()) {
		done = w.await(done, &t)
		done.help(number)
	}
}

// await returns the next job after the given one. It may miss a job that comes just as it falls asleep,
// which costs only time, since the goroutine that posted the job does whatever the workers do not.
func (w *crew) await(done *job, t *turn) *job {
	for start := time.Now(); ; t.yield() {
		for range 1 << 14 {
			if j := w.job.Load(); j != done {
				return j
			}
		}
		if w.busy.Load() { // another thread is still at the last job, and the next is likely to follow
			start = time.Now()
		} else if time.Since(start) > patience || w.resting.Load() > 0 {
			w.sleeping.Add(1)
			<-w.wake
			start = time.Now()
		}
	}
}
