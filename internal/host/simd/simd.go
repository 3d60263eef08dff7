// Package simd gives the routines that run on the host their inner loops. Those are written in kernel IR,
// so that the CPU's back end makes them of whatever vector instructions the processor has.
package simd

import (
	"math"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/accel/cpu"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
)

// Float is a type that routines compute in.
type Float interface{ float32 | float64 }

// Kind returns T as kernels know it.
func Kind[T Float]() ir.Kind {
	if unsafe.Sizeof(T(0)) == 4 {
		return ir.F32
	}
	return ir.F64
}

// A Builder writes a kernel on floats of one kind. Its integers are I64.
type Builder struct {
	*ir.Builder
	Kind  ir.Kind
	Lanes int // of a whole vector
}

// NewBuilder starts a kernel.
func NewBuilder(name string, kind ir.Kind) Builder {
	target := device.TargetOf("cpu")
	return Builder{ir.NewBuilder(name, target), kind, max(target.VectorBytes/kind.Size(), 1)}
}

// Array declares the next parameter, as floats. It may overlap others, if no launch writes to one what it reads of another.
func (b Builder) Array(written bool) *ir.Buffer {
	return b.Declare(ir.Buffer{Elem: b.Kind, Size: math.MaxInt / 8, Written: written})
}

// Numbers declares the next parameter as integers, and loads them.
func (b Builder) Numbers(into ...**ir.Instr) {
	buffer := b.Declare(ir.Buffer{Elem: ir.I64, Size: len(into)})
	for i, number := range into {
		*number = b.Load(ir.Address{Buffer: buffer, Index: b.N(i), Lanes: 1})
	}
}

// N returns an integer.
func (b Builder) N(n int) *ir.Instr { return b.Int(ir.I64, n) }

// Step returns start + i*stride.
func (b Builder) Step(start, i, stride *ir.Instr) *ir.Instr {
	return b.Do(ir.Add, start, b.Do(ir.Mul, i, stride))
}

// Negate returns 0 - x.
func (b Builder) Negate(x *ir.Instr) *ir.Instr { return b.Do(ir.Sub, b.Float(b.Kind, 0), x) }

// A Kernel is compiled code.
type Kernel struct {
	device *device.Device
	code   *device.Kernel
}

// Compile ends the kernel, of which a launch takes about so many instructions. Threads share its tasks if those are many.
func (b Builder) Compile(work int) Kernel {
	d := device.Of("cpu")
	return Kernel{d, d.Kernels([]*ir.Kernel{b.Finish(work)}, nil)[0]}
}

// Run runs the kernel on the memory of its parameters.
func (k Kernel) Run(params ...[]byte) {
	cpu.RunOn(k.device.Device, k.code.Code, params...)
}

// Aligned returns so many zeros, which start where a line of the cache does.
func Aligned[T Float](count int) []T {
	const line = 64
	size := unsafe.Sizeof(T(0))
	numbers := make([]T, count+line/int(size))
	return numbers[-uintptr(unsafe.Pointer(&numbers[0]))%line/size:][:count]
}

// Bytes returns the memory of some numbers.
func Bytes[T Float | int64](numbers []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(numbers))), len(numbers)*int(unsafe.Sizeof(T(0))))
}
