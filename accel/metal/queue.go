package metal

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu"
)

// A queue holds all of a device's work. Metal runs its command buffers as if in order,
// and each retains the buffers and pipelines that it uses.
type queue struct {
	sync.Mutex
	handle  id
	budget  float64     // the most that the launches of a command buffer may cost
	pending []submitted // the command buffers that have not been seen to end, the oldest first
	ended   int         // how many came before those
	untold  error       // a failure that no call has returned yet
}

// A submitted is a command buffer, and what it does to memory.
type submitted struct {
	commands id
	effects  []effect
}

// committed is how many command buffers there have been.
func (q *queue) committed() int { return q.ended + len(q.pending) }

// enter starts a scope for work on the queue, and returns what ends it.
func (d *device) enter() (leave func()) {
	d.queue.Lock()
	drain := d.pool()
	return func() {
		drain()
		d.queue.Unlock()
	}
}

// retire waits until the given number of command buffers have ended, and forgets all that have.
func (d *device) retire(count int) {
	q := &d.queue
	for ; len(q.pending) > 0; q.pending, q.ended = q.pending[1:], q.ended+1 {
		oldest := q.pending[0]
		if q.ended < count {
			d.Await(oldest.commands)
		}
		var failure error
		switch d.Status(oldest.commands) {
		case statusCompleted:
		case statusError:
			failure = fmt.Errorf("the GPU failed: %s; what it was computing is lost, and so is all that was computed from that", d.explain(d.Failure(oldest.commands)))
		default:
			return
		}
		for _, e := range oldest.effects {
			e.apply(failure)
		}
		q.untold = cmp.Or(q.untold, failure)
		d.Release(oldest.commands)
	}
}

// finish waits for all the work, and returns any failure that has not been told.
func (d *device) finish() (failure error) {
	d.retire(d.queue.committed())
	failure, d.queue.untold = d.queue.untold, nil
	return failure
}

// commit starts a command buffer with one encoder, and returns it.
func (d *device) commit(newEncoder func(commands id) id, encode func(encoder id) []effect) (id, error) {
	d.retire(0)
	commands := d.Commands(d.queue.handle)
	encoder := newEncoder(commands) // a message to nil gives nil
	if encoder == 0 {
		return 0, errors.New("the GPU takes no commands")
	}
	effects := encode(encoder)
	d.queue.pending = append(d.queue.pending, submitted{d.Retain(commands), effects})
	d.EndEncoding(encoder)
	d.Commit(commands)
	return commands, nil
}

// use returns a span's buffer, for the commands that are being encoded.
func (d *device) use(s accel.Span) id {
	b := s.Block.(*block)
	b.idleAfter = d.queue.committed() + 1
	return b.buffer
}

// launch starts launches, and returns their command buffers.
func (d *device) launch(launches []accel.Launch) (all []id, _ error) {
	defer runtime.KeepAlive(launches)
	for _, batch := range gpu.Batches(dispatches(launches, d.queue.budget), d.queue.budget, dispatch.cost) {
		commands, err := d.commit(d.ComputeEncoder, func(encoder id) []effect { return d.encode(encoder, batch) })
		if err != nil {
			return nil, err
		}
		all = append(all, commands)
	}
	return all, nil
}

// encode gives dispatches to an encoder, which is a serial one, so that each follows the one before.
func (d *device) encode(encoder id, batch []dispatch) (effects []effect) {
	var buffers [maxBuffers]id
	var offsets [maxBuffers]int
	for i, p := range batch {
		k, regions := p.Code.(*kernel), make([]region, len(p.Args))
		for j, s := range p.Args {
			buffers[j], offsets[j], regions[j] = d.use(s), s.Offset, regionOf(s)
		}
		if first := uint32(p.first); i == 0 || p.first != batch[i-1].first {
			d.SetBytes(encoder, &first, 4, maxBuffers)
		}
		d.SetPipeline(encoder, k.pipeline)
		d.SetBuffers(encoder, &buffers[0], &offsets[0], extent{0, len(p.Args)})
		d.Dispatch(encoder, size{p.groups, 1, 1}, size{k.Threads, 1, 1})
		effects = append(effects, effect{regions, k.params})
	}
	return effects
}

func (d *device) Run(launches []accel.Launch) error {
	defer d.enter()()
	_, err := d.launch(launches)
	return err
}

func (d *device) Wait() error {
	defer d.enter()()
	return d.finish()
}

func (d *device) Time(l accel.Launch) (took time.Duration, _ error) {
	defer d.enter()()
	all, err := d.launch([]accel.Launch{l})
	err = cmp.Or(err, d.finish())
	for _, commands := range all { // the pool still holds them
		took += time.Duration((d.EndTime(commands) - d.StartTime(commands)) * float64(time.Second))
	}
	return took, err
}
