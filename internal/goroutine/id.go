//go:build amd64 || arm64

package goroutine

import "unsafe"

// record returns the runtime's record of the calling goroutine.
func record() unsafe.Pointer

// ID returns a number that no other living goroutine has.
func ID() uintptr { return uintptr(record()) }
