package cpu

import (
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"time"
)

// turnLength is how long a goroutine that spins may keep its processor.
//
// In a Go program that is no time: others may be waiting.
// In a C library the caller is bound to its thread and often outside Go. There a yield hands
// work to another thread, which the system tends to wake on the core that is busy.
var turnLength = sync.OnceValue(func() time.Duration {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-buildmode", Value: "c-shared"}) {
		return 3 * time.Millisecond
	}
	return 0
})

// A turn is the time since a goroutine last let others run.
type turn struct{ start time.Time }

// yield lets other goroutines run, if the turn is over.
func (t *turn) yield() {
	if time.Since(t.start) >= turnLength() {
		runtime.Gosched()
		t.start = time.Now()
	}
}
