//go:build unix

package mpi

import (
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// doze sleeps for about d. Go's own timers would make that a millisecond at least.
func doze(d time.Duration) {
	timeout := unix.NsecToTimeval(d.Nanoseconds())
	_, _ = unix.Select(0, nil, nil, nil, &timeout) // a signal may cut it short
}

// launcherSocket returns a copy of the connection to a launcher that speaks PMI, or nil.
func launcherSocket() *os.File {
	fd, err := strconv.Atoi(os.Getenv("PMI_FD"))
	if err == nil {
		fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	}
	if err != nil {
		return nil
	}
	return os.NewFile(uintptr(fd), "PMI")
}
