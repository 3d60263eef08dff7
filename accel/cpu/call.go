package cpu

import (
	"sync"
	"unsafe"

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

func lend(scratches *sync.Pool, bytes int) *[]byte {
	if scratch, _ := scratches.Get().(*[]byte); scratch != nil && len(*scratch) >= bytes {
		return scratch
	}
	return new(alignedBytes(bytes))
}
