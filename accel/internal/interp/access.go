package interp

import (
	"fmt"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// access prepares a load or a store.
func (m *machine) access(in *ir.Instr) func() {
	switch in.Elem() {
	case ir.I8:
		return access[int8, int32](m, in)
	case ir.U8:
		return access[uint8, uint32](m, in)
	case ir.I16:
		return access[int16, int32](m, in)
	case ir.U16:
		return access[uint16, uint32](m, in)
	case ir.I32, ir.U32, ir.F32:
		return access[uint32, uint32](m, in)
	}
	return access[uint64, uint64](m, in)
}

// access prepares one between elements of type E and lanes of type T.
func access[E, T integer](m *machine, in *ir.Instr) func() {
	register, operands, stores := lanes[T](m, in), in.Args, in.Op == ir.Store
	if stores {
		register, operands = lanes[T](m, in.Args[0]), in.Args[1:]
	}
	mask := []int32{1}
	if len(operands) > 1 {
		mask = lanes[int32](m, operands[1])
	}
	index, size, span := operands[0], int64(in.Buffer.Elem.Size()), int64(in.Span())
	narrow, wide := lanes[int32](m, index), lanes[int64](m, index)
	buffers := either(in.Buffer.Local, m.locals, m.params)
	return func() {
		memory := buffers[in.Buffer.Index]
		for i := range register {
			if mask[min(i, len(mask)-1)] == 0 {
				if !stores {
					register[i] = 0
				}
				continue
			}
			at := int64(i * in.Stride)
			if j := min(i, index.Lanes-1); index.Kind == ir.I32 {
				at += int64(narrow[j])
			} else {
				at += wide[j]
			}
			if at < 0 || at+span > min(int64(in.Buffer.Size), int64(len(memory))/size) || in.Aligned && i == 0 && at%int64(in.Lanes) != 0 {
				panic(fmt.Sprintf("interp: v%d strays to element %d of %v in %v", in.ID, at, in.Buffer, m.kernel))
			}
			if element := (*E)(unsafe.Pointer(&memory[at*size])); stores {
				put(element, E(register[i]))
			} else {
				register[i] = T(*element)
			}
		}
	}
}

// put is hidden from the race detector, since tasks that overlap at an edge store the same values there.
//
//go:norace
func put[E integer](element *E, value E) { *element = value }
