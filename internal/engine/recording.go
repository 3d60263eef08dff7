package engine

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

// A recording starts some of a plan's launches as one. It is freed with the plan.
type recording struct {
	mu   sync.Mutex
	runs int
	made accel.Recording
}

func (d *device) newRecording() *recording {
	if _, ok := d.Device.(accel.Recorder); ok {
		return new(recording)
	}
	return nil
}

// start starts the consecutive launches that end with the step's own.
func (s step) start(launches []accel.Launch) error {
	r := s.recording
	if r == nil || len(launches) < minRecorded {
		return s.device.Run(launches)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.runs++; r.runs <= runsBeforeRecording {
		return s.device.Run(launches)
	}
	if r.made == nil {
		made, err := s.device.Device.(accel.Recorder).Record(launches)
		if err != nil {
			return err
		}
		r.made = made
		runtime.AddCleanup(r, func(made accel.Recording) { go made.Free() }, made) // which waits, and must not hold up other cleanups
	}
	return r.made.Run(launches)
}
