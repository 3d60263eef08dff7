package gpu

import (
	"regexp"
	"slices"

	"github.com/tinyrepl/tinyrepl/accel"
)

var emulators = regexp.MustCompile(`(?i)llvmpipe|softpipe|swiftshader|basic render driver`)

// IsEmulator reports whether a device's name is that of a driver that poses as a GPU, and runs on the CPU.
func IsEmulator(name string) bool { return emulators.MatchString(name) }

var oldMesa = regexp.MustCompile(`^(Mesa )?22\.`)

// Miscompiles reports whether a device and its driver's version are those of Mesa 22's emulator,
// which gets the lesser of two 64-bit integers wrong, and a division by a constant zero.
func Miscompiles(name, version string) bool { return IsEmulator(name) && oldMesa.MatchString(version) }

// A Roster is the devices that a back end has found, in the order of their numbers: the emulated ones come last.
type Roster[A any] struct {
	Infos    []accel.Info
	Adapters []A // what the back end knows of each
}

// Add puts a device after the others of its kind.
func (r *Roster[A]) Add(info accel.Info, adapter A) {
	at := len(r.Infos)
	for !info.Emulated && at > 0 && r.Infos[at-1].Emulated {
		at--
	}
	r.Infos, r.Adapters = slices.Insert(r.Infos, at, info), slices.Insert(r.Adapters, at, adapter)
}
