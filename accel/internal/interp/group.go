package interp

import (
	"fmt"
	"iter"
	"slices"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A group is the threads of a task and the memory that they share.
type group struct {
	kernel         *ir.Kernel
	threads        []*machine
	params, locals [][]byte
	first, end     int64
	steps          int64
	waits          bool // the kernel has instructions that all threads must reach together
}

func newGroup(k *ir.Kernel) *group {
	g := &group{kernel: k, params: make([][]byte, len(k.Params))}
	for _, b := range k.Locals {
		words := make([]uint64, b.Size)
		g.locals = append(g.locals, unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), b.Size*b.Elem.Size()))
	}
	for number := range max(k.Threads, 1) {
		m := &machine{group: g, number: number, registers: make([]unsafe.Pointer, k.NumVals)}
		m.body, g.threads = m.prepare(k.Body), append(g.threads, m)
	}
	return g
}

// run runs each thread in turn as far as it can go alone, and turns the order round each time.
// So a thread that reads what another writes, with no barrier between, is likely to show it.
func (g *group) run() {
	for _, m := range g.threads {
		m.transfers = nil
	}
	if !g.waits {
		for _, m := range g.threads {
			run(m.body)
		}
		return
	}
	resume := make([]func() (*ir.Instr, bool), len(g.threads))
	for i, m := range g.threads {
		resume[i], _ = iter.Pull(func(pause func(*ir.Instr) bool) { // each is run to its end
			m.pause = pause
			run(m.body)
		})
	}
	for running := true; running; slices.Reverse(resume) {
		var place *ir.Instr
		place, running = resume[0]()
		for _, next := range resume[1:] {
			if other, _ := next(); other != place {
				panic(fmt.Sprintf("interp: threads wait at different places in %v", g.kernel))
			}
		}
		if running && place.Op == ir.MatrixMulAdd {
			for warp := range slices.Chunk(g.threads, 1<<len(place.Unit.C.Thread)) {
				matrixMulAdd(place, warp)
			}
		}
		if running && place.Op == ir.LoadMatrices {
			for warp := range slices.Chunk(g.threads, 32) {
				loadMatrices(place, warp)
			}
		}
		if running && place.Op == ir.Shuffle {
			for _, m := range g.threads {
				lanes[uint64](m, place)[0] = lanes[uint64](g.threads[m.number^int(place.Bits)], place.Args[0])[0]
			}
		}
	}
}

// cooperation prepares an instruction that concerns the other threads.
func (m *machine) cooperation(in *ir.Instr) func() {
	if in.Op == ir.Thread {
		lanes[int32](m, in)[0] = int32(m.number)
		return func() {}
	}
	m.waits = true
	return func() { m.pause(in) }
}
