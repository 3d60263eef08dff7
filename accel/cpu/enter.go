//go:build !static

package cpu

import (
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

// enter runs some tasks by calling a C function, so Go's collector and scheduler do not wait for it. It lends
// that scratch memory from a pool, for the local buffers that may be too large for a thread's stack.
func (c *call) enter(function uintptr, first, end int, scratches *sync.Pool, bytes int) {
	scratch := lend(scratches, bytes)
	purego.SyscallN(function, uintptr(unsafe.Pointer(&c.pointers[0])), uintptr(first), uintptr(end), uintptr(unsafe.Pointer(unsafe.SliceData(*scratch))))
	scratches.Put(scratch)
}

// runLong runs tasks of machine code that would keep the collector waiting.
func (k *encoded) runLong(c *call, first, end int) {
	c.enter(k.address(), first, end, &nativeScratches, k.Scratch)
}
