// Package cuhip drives a GPU through CUDA's driver API or HIP's module API, which differ in little but names.
package cuhip

import (
	"bytes"
	"cmp"
	"fmt"
	"sync"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu"
)

// A Status is what a call returns: 0, or the number of an error.
type Status int32

// NoDevice is either driver's status when it starts and finds no GPU, or all are hidden from it.
const NoDevice Status = 100

// NotReady is either driver's status for an event that is still to come.
const NotReady Status = 600

// A Handle is one of the driver's objects.
type Handle uintptr

// Flags, which both vendors number alike.
const (
	StreamNonBlocking  = 1
	EventDisableTiming = 2
)

// API holds the functions that both drivers have, to be bound with the prefix "cu" or "hip".
// CUDA still exports the unversioned names, but with the sizes of 32-bit days.
type API struct {
	Init             func(flags uint32) Status
	DriverGetVersion func(version *int32) Status
	DeviceGetCount   func(count *int32) Status `hip:"hipGetDeviceCount"`
	DeviceGet        func(device *int32, index int32) Status
	DeviceGetName    func(name *byte, size, device int32) Status
	DeviceTotalMem   func(bytes *int, device int32) Status `cu:"cuDeviceTotalMem_v2"`

	MemAlloc        func(address *uint64, bytes int) Status                      `cu:"cuMemAlloc_v2" hip:"hipMalloc"`
	MemFree         func(address uint64) Status                                  `cu:"cuMemFree_v2" hip:"hipFree"`
	MemHostAlloc    func(address **byte, bytes int, flags uint32) Status         `hip:"hipHostMalloc"`
	MemcpyHtoDAsync func(dst uint64, src *byte, bytes int, stream Handle) Status `cu:"cuMemcpyHtoDAsync_v2"`
	MemcpyDtoHAsync func(dst *byte, src uint64, bytes int, stream Handle) Status `cu:"cuMemcpyDtoHAsync_v2"`
	MemcpyDtoDAsync func(dst, src uint64, bytes int, stream Handle) Status       `cu:"cuMemcpyDtoDAsync_v2"`

	StreamCreate      func(stream *Handle, flags uint32) Status `hip:"hipStreamCreateWithFlags"`
	StreamSynchronize func(stream Handle) Status
	StreamWaitEvent   func(stream, event Handle, flags uint32) Status
	EventCreate       func(event *Handle, flags uint32) Status `hip:"hipEventCreateWithFlags"`
	EventRecord       func(event, stream Handle) Status
	EventQuery        func(event Handle) Status
	EventSynchronize  func(event Handle) Status
	EventElapsedTime  func(milliseconds *float32, start, end Handle) Status

	ModuleLoadData    func(module *Handle, image *byte) Status
	ModuleUnload      func(module Handle) Status
	ModuleGetFunction func(function *Handle, module Handle, name string) Status
	LaunchKernel      func(function Handle, gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes uint32, stream Handle, params **uint64, extra uintptr) Status `hip:"hipModuleLaunchKernel"`

	GraphCreate               func(graph *Handle, flags uint32) Status
	GraphAddKernelNode        func(node *Handle, graph Handle, after *Handle, count int, params unsafe.Pointer) Status `cu:"cuGraphAddKernelNode_v2"`
	GraphInstantiateWithFlags func(executable *Handle, graph Handle, flags uint64) Status
	GraphLaunch               func(executable, stream Handle) Status
	GraphExecDestroy          func(executable Handle) Status
	GraphDestroy              func(graph Handle) Status
}

// A Driver is a vendor's library.
type Driver struct {
	API
	Explain func(Status) string
	// Node returns the vendor's struct for a launch in a graph.
	Node func(function Handle, grid, block [3]uint32, sharedBytes uint32, params **uint64) unsafe.Pointer
	// AllowShared, if the vendor needs it, lets a function be launched with so much dynamic shared memory.
	AllowShared func(function Handle, bytes int32) Status
	// Update changes a node for the runs that are not yet started. If it is nil, a graph serves only the memory that it was recorded with.
	Update func(executable, node Handle, params unsafe.Pointer) Status
	// HasSides says that a device can have a [Side].
	HasSides bool
	// UpdatesLeak says that each Update takes memory which is kept for as long as the graph.
	UpdatesLeak bool
	// Compiler returns a device's compiler, without opening the device.
	Compiler func(index int32) (*Compiler, error)
	// Context returns a function that makes a device the current one of the calling thread.
	Context func(index int32) (enter func() Status, err error)

	Version int32
	Release string // tells it from others of that Version, if the system says
	devices []accel.Info
}

// Check returns an error that says what could not be done, unless the status is 0.
func (d *Driver) Check(action string, status Status) error {
	if status == 0 {
		return nil
	}
	return fmt.Errorf("the driver failed to %s: %s (error %d)", action, d.Explain(status), status)
}

// Start starts the driver, and asks it for its version and devices.
func (d *Driver) Start() error {
	defer gpu.KeepSignals()()
	status := d.Init(0)
	err := d.Check("start", status)
	if err == nil {
		err = d.survey()
	}
	if err != nil && status != NoDevice {
		return gpu.DriverFault(err)
	}
	return err
}

func (d *Driver) survey() error {
	var count int32
	if err := d.Check("describe itself", cmp.Or(d.DriverGetVersion(&d.Version), d.DeviceGetCount(&count))); err != nil {
		return err
	}
	for i := range count {
		var device int32
		var name [256]byte
		var memory int
		status := cmp.Or(d.DeviceGet(&device, i), d.DeviceGetName(&name[0], int32(len(name)), device), d.DeviceTotalMem(&memory, device))
		if err := d.Check("describe a device", status); err != nil {
			return err
		}
		info := accel.Info{Model: text(name[:]), Memory: int64(memory), Driver: fmt.Sprintln(d.Version, d.Release)}
		if compiler, err := d.Compiler(i); err == nil { // opening the device reports the error
			info.Driver += compiler.Identity
		}
		d.devices = append(d.devices, info)
	}
	return nil
}

// BackEnd returns a back end that loads and starts its driver when it is first needed.
func BackEnd(name string, likely func() bool, load func() (*Driver, error)) accel.BackEnd {
	load = sync.OnceValues(load)
	return accel.BackEnd{
		Name: name, Likely: likely,
		List: func() ([]accel.Info, error) {
			d, err := load()
			if err != nil {
				return nil, err
			}
			return d.devices, nil
		},
		Open: func(index int) (accel.Device, error) {
			d, err := load()
			if err != nil {
				return nil, err
			}
			return d.open(int32(index))
		},
	}
}

// text returns the C string at the start of a buffer.
func text(buffer []byte) string {
	text, _, _ := bytes.Cut(buffer, []byte{0})
	return string(text)
}
