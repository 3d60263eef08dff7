// Package cuda runs kernels on NVIDIA's GPUs, through the driver API and NVRTC.
//
// It takes the newest NVRTC that is no newer than the driver, and version 12 for a GPU before sm_75. It looks under CUDA_HOME,
// CUDA_PATH and CONDA_PREFIX, on the library path (PATH on Windows), in /usr/local/cuda*, and among the pip packages of an
// active environment or a Python on the PATH. For a GPU that is newer than NVRTC, the driver compiles the PTX.
//
// All work goes on one stream. Copies from the host go through pinned memory on another, so they run beside earlier work. From its
// third run a plan is launched as a CUDA graph, which a jitted function does not have to change between calls.
//
// From sm_80 on, half-precision products use mma.sync, and so do float32 convolutions, whose factors are rounded to
// TF32 as in PyTorch. TINY_TF32=1 extends that to all float32 products, and TINY_TF32=0 turns it off. A device first
// tests those instructions against plain arithmetic, and warns and does without them if they differ.
//
// It has not run on a GPU. The bindings are checked against the headers of CUDA 12.9, and the stand-in's mma.sync only repeats
// our reading of the manual.
package cuda

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/internal/cuhip"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu"
)

func init() { accel.RegisterGPU(BackEnd("")) }

var driverSearch = gpu.Search{
	What: "NVIDIA's driver", Hint: "install it", Variable: "TINY_CUDA_LIBRARY", Driver: true,
	Places: map[string][]string{"linux": {"libcuda.so.1", "/usr/lib/wsl/lib/libcuda.so.1"}, "windows": {"nvcuda.dll"}},
}

// driverAPI holds the functions that HIP has no match for, or none of use.
type driverAPI struct {
	GetErrorString               func(status cuhip.Status, text **byte) cuhip.Status
	DeviceGetAttribute           func(value *int32, attribute, device int32) cuhip.Status
	DevicePrimaryCtxRetain       func(context *cuhip.Handle, device int32) cuhip.Status
	FuncSetAttribute             func(function cuhip.Handle, attribute, value int32) cuhip.Status
	CtxSetCurrent                func(context cuhip.Handle) cuhip.Status
	GraphExecKernelNodeSetParams func(executable, node cuhip.Handle, params unsafe.Pointer) cuhip.Status `c:"cuGraphExecKernelNodeSetParams_v2"`
}

const (
	attributeMajor = 75
	attributeMinor = 76

	attributeSharedBytes = 8 // of a function
)

// kernelNode is CUDA_KERNEL_NODE_PARAMS_v2.
type kernelNode struct {
	function               cuhip.Handle
	grid, block            [3]uint32
	sharedBytes            uint32
	params                 **uint64
	extra, kernel, context uintptr
}

type driver struct {
	cuhip.Driver
	own  driverAPI
	path string
}

// BackEnd returns the back end on the system's libraries or, given a path, on one library that is both driver and compiler.
func BackEnd(path string) accel.BackEnd {
	likely := func() bool {
		return runtime.GOOS == "windows" || os.Getenv(driverSearch.Variable) != "" || gpu.Exists("/dev/nvidiactl", "/dev/dxg", "/dev/nvmap")
	}
	return cuhip.BackEnd("cuda", likely, func() (*cuhip.Driver, error) { return load(path) })
}

func load(path string) (*cuhip.Driver, error) {
	library, err := driverSearch.OpenOr(path)
	if err != nil {
		return nil, err
	}
	d := &driver{path: path}
	if err := cmp.Or(library.Bind(&d.API, "cu"), library.Bind(&d.own, "cu")); err != nil {
		return nil, gpu.DriverFault(fmt.Errorf("it must be for CUDA 12 or later: %w", err))
	}
	release, _ := os.ReadFile("/proc/driver/nvidia/version") // only Linux has it
	d.Release = string(release)
	d.Explain, d.Compiler, d.Context, d.Update = d.explain, d.compiler, d.context, d.own.GraphExecKernelNodeSetParams
	d.HasSides = true
	d.AllowShared = func(function cuhip.Handle, bytes int32) cuhip.Status {
		return d.own.FuncSetAttribute(function, attributeSharedBytes, bytes)
	}
	d.Node = func(function cuhip.Handle, grid, block [3]uint32, sharedBytes uint32, params **uint64) unsafe.Pointer {
		return unsafe.Pointer(&kernelNode{function: function, grid: grid, block: block, sharedBytes: sharedBytes, params: params})
	}
	return &d.Driver, d.Start()
}

func (d *driver) explain(status cuhip.Status) string {
	var text *byte
	if d.own.GetErrorString(status, &text) != 0 {
		return "unknown error"
	}
	length := 0
	for *(*byte)(unsafe.Add(unsafe.Pointer(text), length)) != 0 {
		length++
	}
	return unsafe.String(text, length) // the driver's text is constant
}

func (d *driver) compiler(index int32) (*cuhip.Compiler, error) {
	var device, major, minor int32
	if err := d.Check("describe the device", cmp.Or(d.DeviceGet(&device, index),
		d.own.DeviceGetAttribute(&major, attributeMajor, device), d.own.DeviceGetAttribute(&minor, attributeMinor, device))); err != nil {
		return nil, err
	}
	return NewCompiler(d.path, int(d.Version/1000), int(10*major+minor))
}

// context uses the primary context, as other libraries in the process do.
func (d *driver) context(index int32) (func() cuhip.Status, error) {
	var device int32
	var context cuhip.Handle
	err := d.Check("open the device", cmp.Or(d.DeviceGet(&device, index), d.own.DevicePrimaryCtxRetain(&context, device)))
	return func() cuhip.Status { return d.own.CtxSetCurrent(context) }, err
}
