package engine

import (
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/compiler/graph"
)

// A Switch is a setting, such as a layer's mode, on which a capture of the JIT can depend.
type Switch struct{ on uint32 } // not an atomic.Bool, which go vet would not let a model copy

// On returns the setting.
func (s *Switch) On() bool {
	if t := currentTrace(); t != nil {
		return t.readSwitch(s)
	}
	noteUse(s, false)
	return s.current()
}

// Set changes the setting.
func (s *Switch) Set(on bool) {
	if t := currentTrace(); t != nil {
		t.setSwitch(s, on)
		return
	}
	noteUse(s, true)
	atomic.StoreUint32(&s.on, uint32(graph.BoolBits(on)))
}

func (s *Switch) current() bool { return atomic.LoadUint32(&s.on) != 0 }
