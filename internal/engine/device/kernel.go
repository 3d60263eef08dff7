package device

import (
	"fmt"
	"io"
	"runtime"
	"weak"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/engine/stats"
)

// A Kernel is compiled code that plans share. It is forgotten with the last of them, so that its device can unload it.
type Kernel struct{ accel.Code }

// Kernels returns the kernel for each source. It compiles those that no plan has yet, and prints their code to log unless that is nil.
func (d *Device) Kernels(sources []*ir.Kernel, log io.Writer) []*Kernel {
	var absent []*ir.Kernel
	var absentKeys []ir.Hash
	kernels, byKey := make([]*Kernel, len(sources)), map[ir.Hash]*Kernel{}
	for i, source := range sources {
		key := source.Hash()
		if known, ok := d.codes.Load(key); ok && byKey[key] == nil {
			byKey[key] = known.(weak.Pointer[Kernel]).Value()
		}
		if byKey[key] == nil {
			byKey[key], absent, absentKeys = new(Kernel), append(absent, source), append(absentKeys, key)
		}
		kernels[i] = byKey[key]
	}
	if len(absent) == 0 {
		return kernels
	}
	codes, err := d.Compile(absent)
	Check(err)
	stats.Kernels.Add(int64(len(codes)))
	for i, key := range absentKeys {
		k := byKey[key]
		if k.Code = codes[i]; log != nil {
			fmt.Fprintln(log, k)
		}
		entry := weak.Make(k)
		d.codes.Store(key, entry)
		runtime.AddCleanup(k, func(key ir.Hash) { d.codes.CompareAndDelete(key, entry) }, key)
	}
	return kernels
}
