package device

import (
	"runtime"
	"sync"

	"github.com/tinyrepl/tinyrepl/accel"
)

// Recording costs more than launching, so it waits until a plan has shown that it comes again.
const (
	runsBeforeRecording = 2
	minRecorded         = 2
)

// A Recording starts some of a plan's launches as one. It is freed when it becomes unreachable.
type Recording struct {
	mu   sync.Mutex
	runs int
	made accel.Recording
}

// Records reports whether d can start many launches as one.
func (d *Device) Records() bool {
	_, ok := d.Device.(accel.Recorder)
	return ok
}

// NewRecording returns an empty recording, or nil if the device makes none.
func (d *Device) NewRecording() *Recording {
	if d.Records() {
		return new(Recording)
	}
	return nil
}

// Start starts launches. r may be nil, and must otherwise be given the same kernels each time.
func (d *Device) Start(launches []accel.Launch, r *Recording) error {
	if r == nil || len(launches) < minRecorded {
		return d.Run(launches)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.runs++; r.runs <= runsBeforeRecording {
		return d.Run(launches)
	}
	if r.made == nil {
		made, err := d.Device.(accel.Recorder).Record(launches)
		if err != nil {
			return err
		}
		r.made = made
		runtime.AddCleanup(r, func(made accel.Recording) { go made.Free() }, made) // which waits, and must not hold up other cleanups
	}
	return r.made.Run(launches)
}
