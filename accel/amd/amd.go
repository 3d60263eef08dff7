// Package amd runs kernels on AMD's GPUs, through HIP's module API and hiprtc.
//
// It looks for them under ROCM_PATH and CONDA_PREFIX, on the library path and in /opt/rocm*, or under HIP_PATH on Windows.
// Half-precision products use MFMA on gfx94x and gfx95x and WMMA on gfx11, after the same test as CUDA's. Changing a graph's
// addresses costs HIP memory, so a graph is rebuilt after 32 changes a kernel. Before ROCm 6.2, a plan whose memory has moved
// is launched kernel by kernel.
//
// It has not run on a GPU. The bindings are checked against the headers of HIP 5.2, and their names against the library of 6.3.
package amd

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/internal/cuhip"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu"
)

func init() { accel.RegisterGPU(BackEnd("")) }

var (
	driverSearch   = search("HIP's runtime", "TINY_HIP_LIBRARY", "libamdhip64.so", "amdhip64*.dll", true)
	compilerSearch = search("hiprtc, HIP's compiler library,", "TINY_HIPRTC_LIBRARY", "libhiprtc.so", "hiprtc0*.dll", false)
)

// search looks for one of ROCm's libraries, which on Windows has another name.
func search(what, variable, file, windowsFile string, driver bool) gpu.Search {
	return gpu.Search{What: what, Hint: "install ROCm 6 or 7", Variable: variable, Driver: driver, Places: map[string][]string{
		"linux":   {"$ROCM_PATH/lib/" + file + ".[6-9]*", "$CONDA_PREFIX/lib/" + file + ".[6-9]*", file + ".7", file + ".6", "/opt/rocm*/lib/" + file + ".[6-9]*"},
		"windows": {"$HIP_PATH/bin/" + windowsFile},
	}}
}

// driverAPI holds the functions that CUDA has no match for.
type driverAPI struct {
	GetErrorString      func(cuhip.Status) string
	GetDeviceProperties func(properties unsafe.Pointer, index int32) cuhip.Status
	SetDevice           func(index int32) cuhip.Status

	GraphExecKernelNodeSetParams func(executable, node cuhip.Handle, params unsafe.Pointer) cuhip.Status
}

// kernelNode is hipKernelNodeParams.
type kernelNode struct {
	block       [3]uint32
	extra       uintptr
	function    cuhip.Handle
	grid        [3]uint32
	params      **uint64
	sharedBytes uint32
}

type driver struct {
	cuhip.Driver
	own  driverAPI
	path string
}

// BackEnd returns the back end on the system's libraries or, given a path, on one library that is both driver and compiler.
func BackEnd(path string) accel.BackEnd {
	return cuhip.BackEnd("amd", func() bool { return gpu.Exists("/dev/kfd") }, func() (*cuhip.Driver, error) { return load(path) })
}

func load(path string) (*cuhip.Driver, error) {
	library, err := driverSearch.OpenOr(path)
	if err != nil {
		return nil, err
	}
	d := &driver{path: path}
	if err := cmp.Or(library.Bind(&d.API, "hip"), library.Bind(&d.own, "hip")); err != nil {
		return nil, gpu.DriverFault(err)
	}
	d.Explain, d.Compiler = d.own.GetErrorString, d.compiler
	d.Context = func(index int32) (func() cuhip.Status, error) {
		return func() cuhip.Status { return d.own.SetDevice(index) }, nil
	}
	d.Node = func(function cuhip.Handle, grid, block [3]uint32, sharedBytes uint32, params **uint64) unsafe.Pointer {
		return unsafe.Pointer(&kernelNode{function: function, grid: grid, block: block, sharedBytes: sharedBytes, params: params})
	}
	err = d.Start()
	if d.Version >= heedsUpdates {
		d.Update, d.UpdatesLeak = d.own.GraphExecKernelNodeSetParams, true
	}
	return &d.Driver, err
}

// heedsUpdates is release 6.2. Some before it accept a change to a graph's node, and launch the node as it was.
const heedsUpdates = 60200000

var architecture = regexp.MustCompile(`gfx[0-9a-f]{3,4}\b`)

// properties is room for any release's hipDeviceProp_t. Those differ, but all start with the model's
// name and have the architecture's further on, so that is found by its look.
type properties struct {
	model [256]byte
	rest  [8192]byte
}

func (d *driver) compiler(index int32) (*cuhip.Compiler, error) {
	p := new(properties)
	if err := d.Check("describe the device", d.own.GetDeviceProperties(unsafe.Pointer(p), index)); err != nil {
		return nil, err
	}
	arch := architecture.Find(p.rest[:])
	if arch == nil {
		return nil, errors.New("the driver does not name the device's architecture")
	}
	compiler, err := NewCompiler(d.path, string(arch))
	if err != nil {
		return nil, err
	}
	compiler.Identity += fmt.Sprint(" ", d.Version) // hiprtc's own version stays the same from release to release
	return compiler, nil
}
