package crosscheck

import (
	"fmt"
	"slices"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/engine/stats"
	"github.com/tinyrepl/tinyrepl/tensor"
)

// The engine knows the device that is tested by an alias. Which plan a call gets may depend on the sizes that the engine has seen,
// so after a mismatch it gets a new alias, and the next attempt takes the same course.
var (
	opened  = map[string]accel.Device{}
	attempt int
)

func alias(name string) string {
	if opened[name] == nil {
		d, err := accel.Open(name)
		if err != nil {
			panic(err)
		}
		if opened[name] = d; *paths {
			opened[name] = watched{d}
		}
		accel.Register("tested-"+name, func(int) (accel.Device, error) { return opened[name], nil })
	}
	return fmt.Sprintf("tested-%s:%d", name, attempt+1)
}

func forgetPlans() {
	for name := range opened {
		accel.Trim(alias(name))
	}
	attempt++
}

// watchCall makes one call of a program with a device as the default, and tells the census what it launched and compiled.
func watchCall(device string, call func()) {
	use := func(name string) {
		if err := tensor.SetDefaultDevice(name); err != nil {
			panic(err)
		}
	}
	use(device)
	defer use("cpu")
	before := stats.Read().Plans
	launched = nil
	call()
	reached.addCall(launched, int(stats.Read().Plans-before))
}

// A watched device notes its kernels in launched.
type watched struct{ accel.Device }

var launched []*ir.Kernel

type watchedCode struct {
	accel.Code
	kernel *ir.Kernel
}

func (w watched) Compile(kernels []*ir.Kernel) ([]accel.Code, error) {
	codes, err := w.Device.Compile(kernels)
	for i, code := range codes {
		codes[i] = watchedCode{code, kernels[i]}
	}
	return codes, err
}

func (w watched) Run(launches []accel.Launch) error {
	launches = slices.Clone(launches)
	for i, launch := range launches {
		code := launch.Code.(watchedCode)
		launched, launches[i].Code = append(launched, code.kernel), code.Code
	}
	return w.Device.Run(launches)
}
