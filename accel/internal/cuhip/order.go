package cuhip

import (
	"sync"

	"github.com/tinyrepl/tinyrepl/accel"
)

// A device has one stream for its work, and another for copies from the host. Such a copy waits only for the last work that has used
// its block, so the next batch arrives while a step runs. All later work waits for the copy.
//
// The work is divided into epochs, each of which starts with an event and a list of launches. A block knows the last in which it was used.

// keptMarks is how many of those events are kept. A copy to a block that has been idle for longer waits for the oldest.
const keptMarks = 16

// An order is the state of those streams.
type order struct {
	ordering        sync.Mutex // is held to put work on either
	stream, uploads Handle
	epoch           int
	marks           [keptMarks]Handle
	joined          int  // the last epoch in which a [Side] may have used any block
	replaying       bool // the latest launch was a graph's
}

func (d *device) makeStreams() (status Status) {
	d.epoch = 1
	for _, stream := range []*Handle{&d.stream, &d.uploads} {
		if status == 0 {
			status = d.StreamCreate(stream, StreamNonBlocking)
		}
	}
	for i := 0; i < keptMarks && status == 0; i++ {
		status = d.EventCreate(&d.marks[i], EventDisableTiming)
	}
	return status
}

// enqueue is do for calls that put work on the streams, and do not wait.
func (d *device) enqueue(action string, calls func() Status) error {
	return d.do(action, func() Status { return d.inOrder(calls) })
}

func (d *device) inOrder(calls func() Status) Status {
	d.ordering.Lock()
	defer d.ordering.Unlock()
	return calls()
}

// beginEpoch comes before a list of launches.
func (d *device) beginEpoch(replaying bool) Status {
	status := d.EventRecord(d.marks[(d.epoch+1)%keptMarks], d.stream)
	if d.replaying = replaying; status == 0 {
		d.epoch++
	}
	return status
}

// use returns the address of a span for work on the device's own stream.
func (d *device) use(s accel.Span) uint64 {
	s.Block.(*block).used = d.epoch
	return addressOf(s)
}

// upload copies the start of a stage to a span, and records the stage's event after that.
func (d *device) upload(dst accel.Span, s stage) Status {
	stream, status := d.uploads, Status(0)
	switch used := max(dst.Block.(*block).used, d.joined); {
	case used == d.epoch: // so there is nothing that it could run beside
		stream = d.stream
		d.use(dst)
	case used > 0:
		status = d.StreamWaitEvent(stream, d.marks[max(used+1, d.epoch+1-keptMarks)%keptMarks], 0)
	}
	if status == 0 {
		status = d.MemcpyHtoDAsync(addressOf(dst), &s.data[0], dst.Size, stream)
	}
	if status == 0 {
		status = d.EventRecord(s.copied, stream)
	}
	if status == 0 && stream != d.stream {
		status = d.StreamWaitEvent(d.stream, s.copied, 0)
	}
	if status != 0 {
		d.StreamSynchronize(stream) // since nothing else may know of the copy
	}
	return status
}
