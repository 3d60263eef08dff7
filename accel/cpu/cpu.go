// Package cpu runs kernels on the processor, on all its cores: as machine code of its own making, or else as C,
// or else in the interpreter. Devices "cpu:1", "cpu:2" and so on are the same processor under other names.
package cpu

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/internal/interp"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/fault"
)

func init() {
	accel.Register("cpu", func(int) (accel.Device, error) { return Open(os.Getenv("TINY_CODEGEN")) })
}

// A routine runs some of a kernel's tasks.
type routine interface {
	fmt.Stringer
	run(c *call, first, end int)
}

// A code is the CPU's accel.Code.
type code struct {
	routine
	tasks, work int
}

type device struct {
	memory
	target  ir.Target
	crew    *crew
	compile compiler
}

type compiler func([]*ir.Kernel) ([]routine, error)

// Open returns the processor with a back end: "native", "c", "interp", or "" for the first of those that works.
func Open(backEnd string) (accel.Device, error) {
	crew, err := sharedCrew()
	if err != nil {
		return nil, err
	}
	processor := hostProcessor()
	processor.target.Cores = int(crew.size.Load())
	d := &device{target: processor.target, crew: crew, compile: interpret}
	c := processor.throughC()
	switch backEnd {
	case "interp":
	case "c":
		d.compile = c
	case "native":
		if d.compile = processor.encode; processor.isa == nil {
			return nil, errors.New("TINY_CODEGEN is native, which needs arm64, or amd64 with AVX2, FMA, F16C and BMI2")
		}
	case "":
		if d.compile = orElse(c, interpret, "running kernels in the interpreter, which is hundreds of times slower"); processor.isa != nil {
			d.compile = orElse(processor.encode, d.compile, "compiling kernels as C, which takes far longer")
		}
	default:
		return nil, fmt.Errorf("TINY_CODEGEN is %q, but this build has only native, c and interp", backEnd)
	}
	return d, nil
}

// orElse falls back on a second compiler if the first fails, saying once what that means and why.
func orElse(first, second compiler, meaning string) compiler {
	var once sync.Once
	return func(kernels []*ir.Kernel) ([]routine, error) {
		routines, err := first(kernels)
		if err == nil {
			return routines, nil
		}
		once.Do(func() { fault.Warn("%s: %v", meaning, err) })
		return second(kernels)
	}
}

type interpreted struct{ *interp.Kernel }

func (k interpreted) run(c *call, first, end int) { k.Run(c.args, first, end) }

func interpret(kernels []*ir.Kernel) ([]routine, error) {
	routines := make([]routine, len(kernels))
	for i, k := range kernels {
		routines[i] = interpreted{interp.New(k)}
	}
	return routines, nil
}

func (d *device) Target() ir.Target { return d.target }

func (d *device) Compile(kernels []*ir.Kernel) ([]accel.Code, error) {
	routines, err := d.compile(kernels)
	codes := make([]accel.Code, len(routines))
	for i, r := range routines {
		codes[i] = &code{r, kernels[i].Tasks, kernels[i].Work}
	}
	return codes, err
}

func (d *device) Run(launches []accel.Launch) error {
	c := calls.Get().(*call)
	for _, launch := range launches {
		c.bind(launch)
		d.crew.run(c)
	}
	clear(c.args[:cap(c.args)])
	c.code = nil // or the crew's last job would keep it loaded
	calls.Put(c)
	runtime.KeepAlive(launches)
	return nil
}

// Wait has nothing to do, since Run returns when the work is done.
func (d *device) Wait() error { return nil }
