package handle

import (
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A Switch is a setting, such as a layer's mode, on which a capture of the JIT can depend.
type Switch struct{ on uint32 } // not an atomic.Bool, which go vet would not let a model copy

// On returns the setting.
func (s *Switch) On() bool {
	if guard := currentScope().guard; guard != nil {
		guard(s)
	}
	if t := currentTrace(); t != nil {
		return t.tracer.ReadSwitch(s)
	}
	NoteUse(s, false)
	return s.Glance()
}

// Set changes the setting.
func (s *Switch) Set(on bool) {
	if t := currentTrace(); t != nil {
		t.tracer.WriteSwitch(s, on)
		return
	}
	NoteUse(s, true)
	atomic.StoreUint32(&s.on, uint32(graph.BoolBits(on)))
}

// Glance returns the setting outside any trace.
func (s *Switch) Glance() bool { return atomic.LoadUint32(&s.on) != 0 }
