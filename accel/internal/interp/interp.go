// Package interp runs kernels without compiling them. It follows the definition of each instruction
// and checks every access, so it is the oracle for the other back ends.
package interp

import (
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A Kernel is ready to run, on many goroutines at once.
type Kernel struct {
	kernel *ir.Kernel
	groups sync.Pool
}

// New prepares a kernel.
func New(k *ir.Kernel) *Kernel { return &Kernel{kernel: k} }

func (k *Kernel) String() string { return k.kernel.String() }

var steps atomic.Int64

// Steps returns how many instructions have been run inside loops in all: a measure of work that does not depend on the clock.
func Steps() int64 { return steps.Load() }

// Run runs the tasks from first up to end.
func (k *Kernel) Run(args [][]byte, first, end int) {
	g, ok := k.groups.Get().(*group)
	if !ok {
		g = newGroup(k.kernel)
	}
	copy(g.params, args)
	g.first, g.end, g.steps = int64(first), int64(end), 0
	g.run()
	steps.Add(g.steps)
	clear(g.params)
	k.groups.Put(g)
}

// A machine is one thread: the kernel as closures over registers of their own.
type machine struct {
	*group
	number    int
	body      []func()
	registers []unsafe.Pointer // by ID
	pause     func(*ir.Instr) bool
	transfers []transfer // that are not yet awaited
	batches   int        // of those that have been committed
}

func run(body []func()) {
	for _, step := range body {
		step()
	}
}

// lanes returns the register of a value. A Bool lane is an int32 that is 0 or 1.
func lanes[T any](m *machine, in *ir.Instr) []T {
	return unsafe.Slice((*T)(m.registers[in.ID]), in.Lanes)
}

func (m *machine) prepare(body []*ir.Instr) []func() {
	steps := make([]func(), len(body))
	for i, in := range body {
		m.registers[in.ID] = unsafe.Pointer(&make([]uint64, in.Lanes)[0])
		switch in.Op {
		case ir.Loop, ir.Tasks:
			steps[i] = either(in.Kind == ir.I32, loop[int32], loop[int64])(m, in)
		case ir.Thread, ir.Shuffle, ir.Barrier, ir.MatrixMulAdd, ir.LoadMatrices:
			steps[i] = m.cooperation(in)
		case ir.CopyAsync, ir.CommitCopies, ir.AwaitCopies:
			steps[i] = m.copying(in)
		case ir.Prefetch, ir.KeepOrder:
			steps[i] = func() {}
		case ir.Load, ir.Store:
			steps[i] = m.access(in)
		default:
			steps[i] = m.operation(in)
		}
		if steps[i] == nil {
			panic(fmt.Sprintf("interp: no %v of %v", in.Op, in.Type))
		}
	}
	return steps
}

func loop[T int32 | int64](m *machine, in *ir.Instr) func() {
	i, body := &lanes[T](m, in)[0], m.prepare(in.Body)
	return func() {
		start, end := T(m.first), T(m.end)
		if in.Op == ir.Loop {
			start, end = lanes[T](m, in.Args[0])[0], lanes[T](m, in.Args[1])[0]
		}
		for *i = start; *i < end; *i++ {
			m.steps += int64(len(body))
			run(body)
		}
	}
}
