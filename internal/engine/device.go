package engine

import (
	"errors"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/accel"
	_ "github.com/tinyrepl/tinyrepl/accel/amd" // each back end registers itself
	_ "github.com/tinyrepl/tinyrepl/accel/cpu"
	_ "github.com/tinyrepl/tinyrepl/accel/cuda"
	_ "github.com/tinyrepl/tinyrepl/accel/metal"
	_ "github.com/tinyrepl/tinyrepl/accel/opencl"
	_ "github.com/tinyrepl/tinyrepl/accel/qcom"
	_ "github.com/tinyrepl/tinyrepl/accel/webgpu"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/engine/trial"
	"github.com/tinyrepl/tinyrepl/internal/launch"
	"github.com/tinyrepl/tinyrepl/internal/pool"
)

// A device is an open accel.Device and its pool.
type device struct {
	accel.Device
	name  string
	pool  *pool.Pool // nil for a group
	codes sync.Map   // a weak pointer to the kernel of each ir.Hash
}

var (
	openMu        sync.Mutex
	devices       sync.Map // by name
	defaultDevice atomic.Pointer[device]
)

func open(name string) (*device, error) {
	name = strings.TrimSuffix(name, ":0")
	if d, ok := devices.Load(name); ok {
		return d.(*device), nil
	}
	if graph.IsGroup(name) {
		return openGroup(name)
	}
	openMu.Lock()
	defer openMu.Unlock()
	if d, ok := devices.Load(name); ok {
		return d.(*device), nil
	}
	opened, err := accel.Open(name)
	if err != nil {
		return nil, err
	}
	d := &device{Device: opened, name: name, pool: newPool(name, opened)}
	devices.Store(name, d)
	return d, nil
}

// deviceOf returns the device that a node names, which is open already.
func deviceOf(name string) *device {
	d, err := open(name)
	check(err)
	return d
}

// TargetOf returns what the compiler knows of a device that is open.
func TargetOf(name string) ir.Target { return deviceOf(name).Target() }

// SelfTest returns what was wrong with the matrix units of a device that is open, which does without them then.
func SelfTest(name string) (err error) {
	for _, member := range graph.Devices(deviceOf(name).name) {
		if tester, ok := deviceOf(member).Device.(accel.SelfTester); ok {
			err = errors.Join(err, tester.SelfTest())
		}
	}
	return err
}

// MustOpenDevice is OpenDevice for an op, which panics in place of an error.
func MustOpenDevice(op, name string) string {
	name, err := OpenDevice(name)
	if err != nil {
		panic(graph.Errorf(op, "%w", err))
	}
	return name
}

// OpenDevice opens a device, and returns its usual name: "cpu" for "cpu:0".
func OpenDevice(name string) (string, error) {
	d, err := open(name)
	if err != nil {
		return "", err
	}
	return d.name, nil
}

// SetDefaultDevice says where new tensors go.
func SetDefaultDevice(name string) error {
	d, err := open(name)
	if err == nil {
		defaultDevice.Store(d)
	}
	return err
}

// DefaultDevice returns where new tensors go.
func DefaultDevice() string {
	if defaultDevice.Load() == nil {
		asked := os.Getenv("TINY_DEVICE")
		if asked == "" {
			defaultDevice.CompareAndSwap(nil, deviceOf(Choice().Name))
			return defaultDevice.Load().name
		}
		d, err := open(ownDevice(asked))
		if err != nil {
			panic(graph.Errorf("TINY_DEVICE", "%w", err))
		}
		defaultDevice.CompareAndSwap(nil, d)
	}
	return defaultDevice.Load().name
}

// Choice returns the device that is the default unless another is asked for, and why.
func Choice() trial.Choice { return choice() }

var choice = sync.OnceValue(func() trial.Choice {
	c := trial.Choose(launch.Here().Local, func(name string) error {
		_, err := open(name)
		return err
	})
	for _, f := range c.Findings {
		if f.Fault {
			Warn("passing over %s: %s", f.Name, f.Reason)
		}
	}
	return c
})
