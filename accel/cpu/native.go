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

func (k *encoded) run(c *call, first, end int) {
	c.enter(k.address(), first, end, &nativeScratches, k.Scratch)
	runtime.KeepAlive(k)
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
	if shared.code, err = mapCode(code); err != nil {
		return nil, fmt.Errorf("the system refuses memory for machine code: %w", err)
	}
	runtime.AddCleanup(shared, unmapMemory, shared.code)
	return routines, nil
}
