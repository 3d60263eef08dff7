package cuhip

import (
	"cmp"
	"fmt"

	"github.com/tinyrepl/tinyrepl/accel/internal/cfamily"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// RTC holds the functions that both compilers have, to be bound with the prefix "nvrtc" or "hiprtc".
type RTC struct {
	GetErrorString    func(Status) string
	CreateProgram     func(program *Handle, source, name string, headers int32, texts, names uintptr) Status
	CompileProgram    func(program Handle, count int32, options **byte) Status
	GetProgramLogSize func(program Handle, size *int) Status
	GetProgramLog     func(program Handle, log *byte) Status
	DestroyProgram    func(program *Handle) Status
}

// Check returns an error that says what could not be done, unless the status is 0.
func (r *RTC) Check(action string, status Status) error {
	if status == 0 {
		return nil
	}
	return fmt.Errorf("the compiler failed to %s: %s (error %d)", action, r.GetErrorString(status), status)
}

// A Compiler makes code for one architecture. It needs no device.
type Compiler struct {
	*RTC
	Identity string // tells it from other releases
	Target   ir.Target
	Dialect  cfamily.Dialect
	Options  []string
	CodeSize func(program Handle, size *int) Status
	Code     func(program Handle, code *byte) Status
}

// Target returns what every GPU of either vendor has.
func Target(warp, sharedBytes int, units []*ir.MatrixUnit) ir.Target {
	return ir.Target{
		VectorBytes: 16, Registers: 128, Threads: 256, Warp: warp, SharedBytes: sharedBytes, MatrixUnits: units,
		Widens: true, Narrows: [2]bool{ir.Float16: true}, Exp2: true,
	}
}

// Build returns the binary of some kernels.
func (c *Compiler) Build(kernels []*ir.Kernel) ([]byte, error) {
	return c.build(gpu.NewModule(kernels, c.Dialect).Source)
}

func (c *Compiler) build(source string) (binary []byte, err error) {
	defer gpu.KeepSignals()()
	var program Handle
	if err := c.Check("read a kernel", c.CreateProgram(&program, source, "kernels.cu", 0, 0, 0)); err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, c.Check("clean up", c.DestroyProgram(&program))) }()
	fetch := func(size func(Handle, *int) Status, get func(Handle, *byte) Status) ([]byte, error) {
		var bytes int
		if err := c.Check("size its output", size(program, &bytes)); err != nil {
			return nil, err
		}
		data := make([]byte, bytes+1)
		return data[:bytes], c.Check("give its output", get(program, &data[0]))
	}
	options := make([]*byte, len(c.Options))
	for i, option := range c.Options {
		options[i] = &append([]byte(option), 0)[0]
	}
	if err := c.Check("compile", c.CompileProgram(program, int32(len(options)), &options[0])); err != nil {
		log, _ := fetch(c.GetProgramLogSize, c.GetProgramLog) // the first error is the one to tell
		return nil, fmt.Errorf("%w\n%.2000s", err, text(log))
	}
	return fetch(c.CodeSize, c.Code)
}
