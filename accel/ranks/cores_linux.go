package ranks

import (
	"math/big"
	"unsafe"

	"golang.org/x/sys/unix"
)

// coresOf returns the cores that a process is bound to.
func coresOf(pid int) *big.Int {
	var set unix.CPUSet
	if unix.SchedGetaffinity(pid, &set) != nil {
		return everyCore()
	}
	cores := new(big.Int)
	for core := range 8 * int(unsafe.Sizeof(set)) {
		if set.IsSet(core) {
			cores.SetBit(cores, core, 1)
		}
	}
	return cores
}
