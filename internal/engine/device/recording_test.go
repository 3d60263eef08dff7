package device

import (
	"runtime"
	"testing"
	"time"

	"github.com/tinyrepl/tinyrepl/accel"
)

// A busy device cannot free a recording until its work is done.
type busy struct {
	accel.Device
	freeing, done chan struct{}
}

type busyRecording struct{ busy }

func (b busy) Record([]accel.Launch) (accel.Recording, error) { return busyRecording{b}, nil }
func (busy) Run([]accel.Launch) error                         { return nil }

func (r busyRecording) Free() {
	r.freeing <- struct{}{}
	<-r.done
}

// Buffers return to the pool by cleanups too, and the runtime has few goroutines for them all.
func TestFreeingRecordingsHoldsUpNoCleanup(t *testing.T) {
	count := runtime.GOMAXPROCS(0) + 1
	b := busy{freeing: make(chan struct{}, count), done: make(chan struct{})}
	defer close(b.done)
	d := &Device{Device: b}
	for range count {
		r := d.NewRecording()
		for range runsBeforeRecording + 1 {
			Check(d.Start(make([]accel.Launch, minRecorded), r))
		}
	}
	for tries := 0; len(b.freeing) < count; tries++ {
		if runtime.GC(); tries == 300 {
			t.Fatalf("only %d of %d cleanups have started", len(b.freeing), count)
		}
		time.Sleep(10 * time.Millisecond)
	}
}
