package device

import (
	"os"
	"sync"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/internal/engine/trial"
	"github.com/tinyrepl/tinyrepl/internal/fault"
	"github.com/tinyrepl/tinyrepl/internal/launch"
)

var defaultDevice atomic.Pointer[Device]

// SetDefault says where new tensors go.
func SetDefault(name string) error {
	d, err := Open(name)
	if err == nil {
		defaultDevice.Store(d)
	}
	return err
}

// Default returns where new tensors go.
func Default() string {
	if defaultDevice.Load() == nil {
		asked := os.Getenv("TINY_DEVICE")
		if asked == "" {
			defaultDevice.CompareAndSwap(nil, Of(Choice().Name))
			return defaultDevice.Load().Name
		}
		d, err := Open(ownDevice(asked))
		if err != nil {
			panic(graph.Errorf("TINY_DEVICE", "%w", err))
		}
		defaultDevice.CompareAndSwap(nil, d)
	}
	return defaultDevice.Load().Name
}

// Choice returns the device that is the default unless another is asked for, and why.
func Choice() trial.Choice { return choice() }

var choice = sync.OnceValue(func() trial.Choice {
	c := trial.Choose(launch.Here().Local, func(name string) error {
		_, err := Open(name)
		return err
	})
	for _, f := range c.Findings {
		if f.Fault {
			fault.Warn("passing over %s: %s", f.Name, f.Reason)
		}
	}
	return c
})

// ownDevice turns the bare name of a GPU back end into that of this process's GPU. The processes
// that a launcher has started on one machine take the GPUs in turn.
func ownDevice(name string) string {
	local := launch.Here().Local
	for _, b := range accel.GPUs() {
		if b.Name != name || local == 0 {
			continue
		}
		if names := b.RealDevices(); len(names) > 0 {
			return names[local%len(names)]
		}
	}
	return name
}
