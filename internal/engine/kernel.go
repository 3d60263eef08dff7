package engine

import (
	"fmt"
	"os"
	"runtime"
	"weak"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A kernel is compiled code that plans share. It is forgotten with the last of them, so that its device can unload it.
type kernel struct{ accel.Code }

// load gives each step its code, compiling each device's new kernels together.
func (p *plan) load(steps []compiler.Step) {
	byDevice := map[*device][]*ir.Kernel{}
	for i, s := range steps {
		if d := p.steps[i].device; s.Kernel != nil {
			byDevice[d] = append(byDevice[d], s.Kernel)
		}
	}
	compiled := map[*device][]*kernel{}
	for d, sources := range byDevice {
		compiled[d] = d.kernels(sources)
	}
	for i, s := range steps {
		if step, d := &p.steps[i], p.steps[i].device; s.Kernel != nil {
			step.name, step.recording = s.Kernel.Name, d.newRecording()
			step.code, compiled[d] = compiled[d][0], compiled[d][1:]
		}
	}
}

// kernels returns the kernel for each source, and compiles those that no plan has yet.
func (d *device) kernels(sources []*ir.Kernel) []*kernel {
	var absent []*ir.Kernel
	var absentKeys []ir.Hash
	kernels, byKey := make([]*kernel, len(sources)), map[ir.Hash]*kernel{}
	for i, source := range sources {
		key := source.Hash()
		if known, ok := d.codes.Load(key); ok && byKey[key] == nil {
			byKey[key] = known.(weak.Pointer[kernel]).Value()
		}
		if byKey[key] == nil {
			byKey[key], absent, absentKeys = new(kernel), append(absent, source), append(absentKeys, key)
		}
		kernels[i] = byKey[key]
	}
	if len(absent) == 0 {
		return kernels
	}
	codes, err := d.Compile(absent)
	check(err)
	stats.kernels.Add(int64(len(codes)))
	for i, key := range absentKeys {
		k := byKey[key]
		if k.Code = codes[i]; debugLevel() >= debugCode {
			fmt.Fprintln(os.Stderr, k)
		}
		entry := weak.Make(k)
		d.codes.Store(key, entry)
		runtime.AddCleanup(k, func(key ir.Hash) { d.codes.CompareAndDelete(key, entry) }, key)
	}
	return kernels
}
