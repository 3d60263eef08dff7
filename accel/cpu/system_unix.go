//go:build unix

package cpu

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// mapAnonymous returns pages that can be read and written, with any further protection and flags.
func mapAnonymous(bytes, protection, flags int) ([]byte, error) {
	start, err := unix.MmapPtr(-1, 0, nil, uintptr(bytes), unix.PROT_READ|unix.PROT_WRITE|protection, unix.MAP_PRIVATE|unix.MAP_ANON|flags)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(start), bytes), nil
}

// mapReadOnly returns a copy of code in pages that were made executable only when they could no longer be written.
func mapReadOnly(code []byte) ([]byte, error) {
	pages, err := mapAnonymous(len(code), 0, 0)
	if err != nil {
		return nil, err
	}
	copy(pages, code)
	if err := unix.Mprotect(pages, unix.PROT_READ|unix.PROT_EXEC); err != nil {
		unmapMemory(pages)
		return nil, err
	}
	return pages, nil
}

// shielded keeps Ctrl-C at the terminal from a child process, so that interrupting a cell does not fail a build.
func shielded() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
