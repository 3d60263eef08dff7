// Package device opens devices and holds what lies on them: buffers, the pool that those come from, and compiled kernels.
// A group of devices goes under one name, and a buffer on it has a part on each. The package also chooses the default device.
package device

import (
	"errors"
	"sync"

	"github.com/tinyrepl/tinyrepl/accel"
	_ "github.com/tinyrepl/tinyrepl/accel/cpu" // each back end registers itself
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/internal/pool"
)

// A Device is an open accel.Device, with its pool and its kernels.
type Device struct {
	accel.Device
	Name  string     // the usual one: "cpu" for "cpu:0"
	pool  *pool.Pool // nil for a group
	codes sync.Map   // a weak pointer to the kernel of each ir.Hash

	asynchronous func() bool
	verdicts     verdicts
}

var (
	openMu sync.Mutex
	byName sync.Map
)

// Open returns the device with a name. It opens it the first time, and again if its link is lost.
func Open(name string) (*Device, error) {
	name = accel.UsualName(name)
	if d, ok := byName.Load(name); ok && !d.(*Device).isCutOff() {
		return d.(*Device), nil
	}
	if graph.IsGroup(name) {
		return openGroup(name)
	}
	openMu.Lock()
	defer openMu.Unlock()
	before, wasOpen := byName.Load(name)
	if wasOpen && !before.(*Device).isCutOff() {
		return before.(*Device), nil
	}
	opened, err := accel.Open(name)
	if err != nil {
		return nil, err
	}
	if wasOpen {
		pool.Replace(name)
		defer epoch.Add(1)
	}
	d := &Device{Device: opened, Name: name, pool: newPool(name, opened)}
	d.asynchronous = sync.OnceValue(func() bool { return d.Records() || opened.Target().Threads > 0 }) // a GPU tests itself before it gives its target
	byName.Store(name, d)
	return d, nil
}

// Of returns the device that a node names, which is open already. It never connects again.
func Of(name string) *Device {
	if d, ok := byName.Load(name); ok {
		return d.(*Device)
	}
	d, err := Open(name)
	Check(err)
	return d
}

// Asynchronous reports whether d works while the host goes on, so that a wait for it is worth avoiding.
func (d *Device) Asynchronous() bool { return d.asynchronous() }

// TargetOf returns what the compiler knows of a device that is open.
func TargetOf(name string) ir.Target { return Of(name).Target() }

// SelfTest returns what was wrong with the matrix units of a device that is open, which does without them then.
func SelfTest(name string) (err error) {
	for _, member := range graph.Devices(Of(name).Name) {
		if tester, ok := Of(member).Device.(accel.SelfTester); ok {
			err = errors.Join(err, tester.SelfTest())
		}
	}
	return err
}

// MustOpen is Open for an op, which panics in place of an error. It returns the device's usual name.
func MustOpen(op, name string) string {
	d, err := Open(name)
	if err != nil {
		panic(graph.Errorf(op, "%w", err))
	}
	return d.Name
}

// Check panics if a device, or a file behind a tensor, has failed.
func Check(err error) {
	if err != nil {
		panic(graph.Errorf("Realize", "%w", err))
	}
}
