package cpu

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/accel/internal/native"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// An encoded is a kernel as machine code.
type encoded struct {
	*native.Function
	name  string
	pages *pages
	start int // in those
}

// pages hold the code of the kernels that were compiled together, for as long as one of them is reachable.
type pages struct{ code []byte }

func (k *encoded) String() string { return fmt.Sprintf("%s:\n%v", k.name, k.Function) }

func (k *encoded) address() uintptr { return uintptr(unsafe.Pointer(&k.pages.code[k.start+k.Entry])) }

// nativeScratches serves machine code alone, which needs the first bytes to stay zero.
var nativeScratches sync.Pool

// A task of up to maxUnannounced instructions takes a millisecond or two, which Go's collector can wait for.
const maxUnannounced = 8 << 20

// run jumps straight to short tasks, a few at a time. Go takes a call of a C function for a blocked one, and
// hands its processor to another thread. With every core busy, that leaves two of a crew on one core for a fifth of the time.
func (k *encoded) run(c *call, first, end int) {
	if each := (c.work + c.tasks - 1) / max(c.tasks, 1); each == 0 || each > maxUnannounced {
		k.runLong(c, first, end)
	} else {
		k.runDirectly(c, first, end, max(maxTaken/each, 1))
	}
	runtime.KeepAlive(k)
}

// runDirectly jumps to so many tasks at a time.
func (k *encoded) runDirectly(c *call, first, end, count int) {
	top := (k.Scratch+k.StackBytes())&-native.Alignment + native.Alignment
	scratch := lend(&nativeScratches, top+1)
	for ; first < end; first += count {
		k.runBriefly(c, first, min(first+count, end), *scratch, top)
	}
	nativeScratches.Put(scratch)
}

// runBriefly is a function of its own since Go can stop a goroutine on the way into one.
//
//go:noinline
func (k *encoded) runBriefly(c *call, first, end int, scratch []byte, top int) {
	jump(k.address(), &c.pointers[0], first, end, &scratch[0], &scratch[top])
}

// encode compiles kernels to machine code, on as many cores as there is work for.
func (p processor) encode(kernels []*ir.Kernel) ([]routine, error) {
	const kernelsPerCore = 8
	functions, failures := make([]*native.Function, len(kernels)), make([]error, len(kernels))
	largestFirst := make([]int, len(kernels)) // so that the cores finish together
	for i := range kernels {
		largestFirst[i] = i
	}
	slices.SortFunc(largestFirst, func(i, j int) int { return kernels[j].NumVals - kernels[i].NumVals })
	var taken atomic.Int64
	work := func() {
		for next := taken.Add(1) - 1; next < int64(len(kernels)); next = taken.Add(1) - 1 {
			i := largestFirst[next]
			functions[i], failures[i] = native.Compile(kernels[i], p.isa)
		}
	}
	var helpers sync.WaitGroup
	for range min(len(kernels)/kernelsPerCore, runtime.GOMAXPROCS(0)-1) {
		helpers.Go(work)
	}
	work()
	helpers.Wait()
	if err := cmp.Or(failures...); err != nil || len(kernels) == 0 {
		return nil, err
	}

	var code []byte
	routines, shared := make([]routine, len(kernels)), new(pages)
	for i, f := range functions {
		code = append(code, make([]byte, -len(code)&(native.Alignment-1))...)
		routines[i] = &encoded{f, kernels[i].Name, shared, len(code)}
		code = append(code, f.Code...)
	}
	var err error
	if shared.code, err = MapCode(code); err != nil {
		return nil, fmt.Errorf("the system refuses memory for machine code: %w", err)
	}
	runtime.AddCleanup(shared, unmapMemory, shared.code)
	return routines, nil
}
