package cuhip

import (
	"cmp"
	"sync"

	"github.com/tinyrepl/tinyrepl/accel"
)

// A Side is a second stream of a CUDA device, on which a library works while kernels go on.
type Side struct {
	d      *device
	stream Handle

	mu   sync.Mutex
	idle []Handle // events
}

// NewSide returns a side of a device, or nil if that is not CUDA's.
func NewSide(of accel.Device) (*Side, error) {
	d, ok := of.(*device)
	if !ok || !d.HasSides {
		return nil, nil
	}
	s := &Side{d: d}
	return s, d.do("make a stream", func() Status { return d.StreamCreate(&s.stream, StreamNonBlocking) })
}

// Index returns the number of the device among those that the process sees.
func (s *Side) Index() int { return int(s.d.index) }

// Address returns where a span is on its device.
func (s *Side) Address(span accel.Span) uint64 { return addressOf(span) }

// Do waits for the side's work, and then calls fn with the device current.
func (s *Side) Do(fn func() error) (err error) {
	failure := s.d.do("finish its work", func() Status {
		status := s.d.StreamSynchronize(s.stream)
		if status == 0 {
			err = fn()
		}
		return status
	})
	return cmp.Or(failure, err)
}

// A Detour is work that leaves the device's own stream for the side, and comes back.
type Detour struct {
	*Side
	event Handle
}

// Fork starts a detour after the work that the device has been given so far.
func (s *Side) Fork() (*Detour, error) {
	t := &Detour{Side: s}
	s.mu.Lock()
	if last := len(s.idle) - 1; last >= 0 {
		t.event, s.idle = s.idle[last], s.idle[:last]
	}
	s.mu.Unlock()
	return t, s.d.do("mark its stream", func() Status {
		if t.event == 0 {
			if status := s.d.EventCreate(&t.event, EventDisableTiming); status != 0 {
				return status
			}
		}
		return s.d.EventRecord(t.event, s.d.stream)
	})
}

// Run has enqueue put the detour's work on the side's stream, with the device current.
func (t *Detour) Run(enqueue func(stream uintptr) error) (err error) {
	failure := t.d.do("order its streams", func() Status {
		if status := t.d.StreamWaitEvent(t.stream, t.event, 0); status != 0 {
			return status
		}
		err = enqueue(uintptr(t.stream))
		return t.d.EventRecord(t.event, t.stream)
	})
	return cmp.Or(err, failure)
}

// Join ends the detour: the device's further work follows it. The host does not wait.
func (t *Detour) Join() error {
	err := t.d.enqueue("order its streams", func() Status {
		t.d.joined = t.d.epoch
		return t.d.StreamWaitEvent(t.d.stream, t.event, 0)
	})
	t.mu.Lock()
	defer t.mu.Unlock()
	t.idle = append(t.idle, t.event)
	return err
}
