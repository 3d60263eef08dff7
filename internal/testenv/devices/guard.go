package devices

import (
	"math/bits"
	"os"
	"sync"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// Guard returns a CPU on which a kernel faults if it strays from its parameters. Each launch runs on
// copies of them, twice: once with a forbidden page just before each, and once with one just after.
func Guard(cpu accel.Device) accel.Device {
	return &guarded{Device: cpu, yards: map[yard]accel.Block{}}
}

type guarded struct {
	accel.Device
	mu    sync.Mutex
	yards map[yard]accel.Block
}

// A yard is memory for one parameter, between two forbidden pages.
type yard struct{ param, bytes int }

type guardedCode struct {
	accel.Code
	params []*ir.Buffer
}

func (g *guarded) Compile(kernels []*ir.Kernel) ([]accel.Code, error) {
	codes, err := g.Device.Compile(kernels)
	for i, code := range codes {
		codes[i] = guardedCode{code, kernels[i].Params}
	}
	return codes, err
}

func (g *guarded) Run(launches []accel.Launch) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, launch := range launches {
		for _, atEnd := range []bool{false, true} {
			if err := g.run(launch.Code.(guardedCode), launch.Args, atEnd); err != nil {
				return err
			}
		}
	}
	return nil
}

// run launches code on copies of its arguments. Only the second run's results are kept.
func (g *guarded) run(code guardedCode, args []accel.Span, atEnd bool) (err error) {
	copies := make([]accel.Span, len(args))
	for i, arg := range args {
		if copies[i], err = g.place(i, arg.Size, atEnd); err != nil {
			return err
		}
		if err := g.Copy(copies[i], arg); err != nil {
			return err
		}
	}
	err = g.Device.Run([]accel.Launch{{Code: code.Code, Args: copies}})
	for i, arg := range args {
		if err == nil && atEnd && code.params[i].Written {
			err = g.Copy(arg, copies[i])
		}
	}
	return err
}

func (g *guarded) place(param, size int, atEnd bool) (accel.Span, error) {
	const wholePages = 64 << 10 // the CPU takes a block of this size straight from the system
	page, y := os.Getpagesize(), yard{param, max(1<<bits.Len(uint(size)), wholePages)}
	if g.yards[y] == nil {
		block, err := g.Alloc(y.bytes + 2*page)
		for _, offset := range []int{0, page + y.bytes} {
			if err == nil {
				err = g.Write(accel.Span{Block: block, Offset: offset, Size: page}, forbid)
			}
		}
		if err != nil {
			return accel.Span{}, err
		}
		g.yards[y] = block
	}
	span := accel.Span{Block: g.yards[y], Offset: page, Size: size}
	if atEnd {
		span.Offset += y.bytes - size
	}
	return span, nil
}
