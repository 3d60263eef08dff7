// Package native turns kernels into machine code. It holds all that instruction sets have in common:
//
//   - translate rewrites a kernel as values that fit a register, and ops that the processor has. It
//     hoists the parts of addresses that a loop does not change, and steps the others as pointers.
//   - select has the instruction set choose instructions for each value, on any number of registers.
//   - allocate fits those into the real registers and a stack frame.
//   - assemble has the instruction set encode them.
//
// An op that works lane by lane needs nothing here: only a case in each ISA's Has and Select, or else one in expand.
//
// The only branches are those of loops: an access that a scalar mask turns off goes to a spare place in the scratch memory. A
// kernel is called as a C function on the thread's own stack, so Go's collector and scheduler do not wait for it. Its local
// buffers are on Go's heap, since they can take megabytes. A plan's new kernels share pages, which are never writable and
// executable at once, and are freed with the last plan that uses them.
package native

import (
	"fmt"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// An ISA is an instruction set and a calling convention.
type ISA interface {
	Machine() Machine
	// Has reports whether Select can do an operation. It is asked about those that compute, and about vector accesses.
	Has(Operation) bool
	// Select emits the instructions for a value, and returns the register that holds it.
	Select(*Selector, *Value) Reg
	Encoder(*Assembly) Encoder
}

// A Machine is the facts of an ISA that the shared passes need.
type Machine struct {
	VectorBytes int
	Registers   [classes]uint32 // a bit for each that may be used. Without any for masks, those go in vectors
	Arguments   [arguments]int  // the general registers in which they come
	Indexed     bool            // an address may have a scaled index as well as an offset
	MaxOffset   int64           // in an address, either way
	MaxBytes    int             // of code that a branch or the address of a constant can span
}

// A kernel is a C function with these arguments.
const (
	pointersArgument = iota // an array of the parameters' addresses
	firstArgument           // task
	endArgument
	scratchArgument
	arguments
)

// Alignment is what code and scratch memory must be aligned to.
const Alignment = 64

// An access that a mask turns off is sent to the start of the scratch memory, which takes no branch.
const (
	zerosOffset  = 0 // for loads
	dumpOffset   = Alignment
	localsOffset = 2 * Alignment
)

// A Function is a kernel as code that can be put at any address. It takes a pointer to the addresses of the parameters,
// the first task, the end of the tasks, and scratch memory. The first Alignment bytes of that must be zero, and stay so.
type Function struct {
	Code    []byte // constants, then instructions
	Entry   int
	Scratch int // bytes

	// These are kept for a listing. Unlike the kernel, they give the collector no pointers to follow.
	isa   ISA
	insts []Inst
	frame int
}

// StackBytes is the most that the function needs of a stack.
func (f *Function) StackBytes() int {
	const saved = 512 // registers, and room to align the frame
	return f.frame + saved
}

// Compile returns the code of a kernel.
func Compile(k *ir.Kernel, isa ISA) (*Function, error) {
	values := arenas.Get().(*arena)
	defer arenas.Put(values)
	values.count = 0
	body, scratch := translate(k, isa, values)
	s := selectAll(body, values.count, isa)
	f := &Function{Code: s.pool, Entry: roundUp(len(s.pool), Alignment), Scratch: scratch, isa: isa}
	f.insts, f.frame = allocate(s)
	if f.Code = f.assemble(false).Code; len(f.Code) > s.machine.MaxBytes {
		return nil, fmt.Errorf("kernel %s has %d bytes of machine code, and %d is the most", k.Name, len(f.Code), s.machine.MaxBytes)
	}
	return f, nil
}

func roundUp(x, unit int) int { return (x + unit - 1) / unit * unit }
