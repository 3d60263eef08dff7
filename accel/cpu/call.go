package cpu

import (
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/tinyrepl/tinyrepl/accel"
)

// A call is one launch of a kernel.
type call struct {
	*code
	args     [][]byte
	pointers []uintptr // to the args, which are on the heap or mapped, so they do not move
}

var calls = sync.Pool{New: func() any { return new(call) }}

func (c *call) bind(launch accel.Launch) {
	c.code, c.args, c.pointers = launch.Code.(*code), c.args[:0], c.pointers[:0]
	for _, span := range launch.Args {
		arg := bytesOf(span)
		c.args, c.pointers = append(c.args, arg), append(c.pointers, uintptr(unsafe.Pointer(unsafe.SliceData(arg))))
	}
}

// enter runs some tasks by calling a C function, so Go's collector and scheduler do not wait for it. It lends
// that scratch memory from a pool, for the local buffers that may be too large for a thread's stack.
func (c *call) enter(function uintptr, first, end int, scratches *sync.Pool, bytes int) {
	scratch := lend(scratches, bytes)
	purego.SyscallN(function, uintptr(unsafe.Pointer(&c.pointers[0])), uintptr(first), uintptr(end), uintptr(unsafe.Pointer(unsafe.SliceData(*scratch))))
	scratches.Put(scratch)
}

func lend(scratches *sync.Pool, bytes int) *[]byte {
	if scratch, _ := scratches.Get().(*[]byte); scratch != nil && len(*scratch) >= bytes {
		return scratch
	}
	return new(alignedBytes(bytes))
}
