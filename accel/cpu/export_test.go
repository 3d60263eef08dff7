package cpu

import (
	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/internal/native"
)

// HostISA returns the best instruction set that the processor has, or nil.
func HostISA() native.ISA { return hostProcessor().isa }

// OpenISA returns the native back end for an instruction set.
func OpenISA(isa native.ISA) accel.Device {
	return &device{crew: newCrew(1), compile: processor{isa: isa}.encode}
}

// Entry returns the address of native code.
func Entry(c accel.Code) uintptr { return c.(*code).routine.(*encoded).address() }
