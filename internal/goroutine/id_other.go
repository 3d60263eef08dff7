//go:build !amd64 && !arm64

package goroutine

import (
	"fmt"
	"runtime"
	"unsafe"
)

// record returns nil: the runtime's record of a goroutine is out of reach on this processor.
func record() unsafe.Pointer { return nil }

// ID returns a number that no other living goroutine has: the one that heads its stack trace.
func ID() (id uintptr) {
	var head [32]byte
	if _, err := fmt.Sscanf(string(head[:runtime.Stack(head[:], false)]), "goroutine %d", &id); err != nil {
		panic(err)
	}
	return id
}
