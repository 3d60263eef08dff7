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

// RunTasks has the threads of the CPU d call do for runs of so many tasks, which take about so many instructions in all. do may not panic.
// A kernel that it launches stays on its thread, unless the tasks were not worth sharing.
func RunTasks(d accel.Device, tasks, work int, do func(first, end int)) {
	d.(*device).crew.run(&call{code: &code{goCode(do), tasks, work}})
}

type goCode func(first, end int)

func (goCode) String() string { return "Go code" }

func (do goCode) run(_ *call, first, end int) { do(first, end) }
