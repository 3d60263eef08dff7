package gpu

import (
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An action is room for the kernel's struct sigaction.
type action [4]uint64

var signals struct {
	sync.Mutex
	keepers int
	actions [32]action
}

// KeepSignals returns a function that puts the handlers of signals back as they are now. A driver that
// has LLVM in it installs its own, under which Ctrl-C or a nil pointer would kill the process.
func KeepSignals() (restore func()) {
	signals.Lock()
	defer signals.Unlock()
	if signals.keepers++; signals.keepers == 1 {
		for number := range signals.actions {
			sigaction(number, nil, &signals.actions[number])
		}
	}
	return func() {
		signals.Lock()
		defer signals.Unlock()
		signals.keepers--
		for number := range signals.actions {
			sigaction(number, &signals.actions[number], nil)
		}
	}
}

// sigaction fails only for the signals that can have no handler.
func sigaction(number int, set, get *action) {
	const maskBytes = 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(number), uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(get)), maskBytes, 0, 0)
}
