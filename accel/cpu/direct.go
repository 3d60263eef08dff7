package cpu

import (
	"unsafe"

	"github.com/tinyrepl/tinyrepl/accel"
)

// RunOn runs code that the CPU d has compiled on the caller's own memory, and allocates nothing.
func RunOn(d accel.Device, compiled accel.Code, memory ...[]byte) {
	c := calls.Get().(*call)
	c.code, c.args, c.pointers = compiled.(*code), append(c.args[:0], memory...), c.pointers[:0]
	for _, arg := range c.args {
		c.pointers = append(c.pointers, uintptr(unsafe.Pointer(unsafe.SliceData(arg))))
	}
	d.(*device).crew.run(c)
	clear(c.args)
	c.code = nil
	calls.Put(c)
}
