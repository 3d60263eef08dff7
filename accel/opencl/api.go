package opencl

import (
	"fmt"
	"strings"
	"sync"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/accel/internal/gpu"
)

var search = gpu.Search{
	What: "the OpenCL library", Hint: "install your GPU's OpenCL driver", Variable: "TINY_OPENCL_LIBRARY", Driver: true,
	Places: map[string][]string{
		"linux":   {"libOpenCL.so.1", "libOpenCL.so"},
		"android": {"libOpenCL.so", "/vendor/lib64/libOpenCL.so"},
		"darwin":  {"/System/Library/Frameworks/OpenCL.framework/OpenCL"},
		"windows": {"OpenCL.dll"},
	},
}

// A handle is any of OpenCL's objects.
type handle uintptr

// cl holds the functions of OpenCL 1.2 that are used, once load has succeeded. A parameter that is always null is a uintptr.
var cl struct {
	GetPlatformIDs  func(capacity uint32, platforms *handle, count *uint32) status
	GetPlatformInfo func(platform handle, key uint32, size uintptr, value unsafe.Pointer, needed *uintptr) status
	GetDeviceIDs    func(platform handle, kinds uint64, capacity uint32, devices *handle, count *uint32) status
	GetDeviceInfo   func(device handle, key uint32, size uintptr, value unsafe.Pointer, needed *uintptr) status

	CreateContext      func(properties *handle, count uint32, devices *handle, notify, data uintptr, s *status) handle
	CreateCommandQueue func(context, device handle, properties uint64, s *status) handle
	Flush, Finish      func(queue handle) status

	CreateBuffer       func(context handle, flags uint64, size uintptr, from *byte, s *status) handle
	ReleaseMemObject   func(buffer handle) status
	EnqueueReadBuffer  func(queue, buffer handle, blocking uint32, offset, size uintptr, to *byte, waits uint32, waitFor uintptr, event *handle) status
	EnqueueWriteBuffer func(queue, buffer handle, blocking uint32, offset, size uintptr, from *byte, waits uint32, waitFor uintptr, event *handle) status
	EnqueueCopyBuffer  func(queue, src, dst handle, srcOffset, dstOffset, size uintptr, waits uint32, waitFor uintptr, event *handle) status

	CreateImage              func(context handle, flags uint64, format *imageFormat, shape *imageDesc, from uintptr, s *status) handle
	EnqueueCopyBufferToImage func(queue, src, dst handle, srcOffset uintptr, origin, region *uintptr, waits uint32, waitFor uintptr, event *handle) status

	CreateProgramWithSource func(context handle, count uint32, sources **byte, sizes *uintptr, s *status) handle
	CreateProgramWithBinary func(context handle, count uint32, devices *handle, sizes *uintptr, binaries **byte, each, s *status) handle
	BuildProgram            func(program handle, count uint32, devices *handle, options string, notify, data uintptr) status
	GetProgramInfo          func(program handle, key uint32, size uintptr, value unsafe.Pointer, needed *uintptr) status
	GetProgramBuildInfo     func(program, device handle, key uint32, size uintptr, value unsafe.Pointer, needed *uintptr) status
	ReleaseProgram          func(program handle) status

	CreateKernel           func(program handle, name string, s *status) handle
	GetKernelWorkGroupInfo func(kernel, device handle, key uint32, size uintptr, value unsafe.Pointer, needed *uintptr) status
	SetKernelArg           func(kernel handle, index uint32, size uintptr, value unsafe.Pointer) status
	EnqueueNDRangeKernel   func(queue, kernel handle, axes uint32, offset, global, local *uintptr, waits uint32, waitFor uintptr, event *handle) status
	ReleaseKernel          func(kernel handle) status

	WaitForEvents         func(count uint32, events *handle) status
	GetEventProfilingInfo func(event handle, key uint32, size uintptr, value unsafe.Pointer, needed *uintptr) status
	ReleaseEvent          func(event handle) status
}

type imageFormat struct{ order, kind uint32 }

type imageDesc struct {
	kind          uint32
	width, height uintptr
	_             [6]uintptr // for other kinds of image
}

var load = sync.OnceValue(func() error {
	library, err := search.Open()
	if err != nil {
		return err
	}
	return gpu.DriverFault(library.Bind(&cl, "cl"))
})

// These have the header's names in Go's spelling.
const (
	clPlatformName               = 0x0902
	clDeviceType                 = 0x1000
	clDeviceMaxWorkGroupSize     = 0x1004
	clDeviceMaxMemAllocSize      = 0x1010
	clDeviceSingleFPConfig       = 0x101B
	clDeviceGlobalMemSize        = 0x101F
	clDeviceLocalMemSize         = 0x1023
	clDeviceName                 = 0x102B
	clDriverVersion              = 0x102D
	clDeviceVersion              = 0x102F
	clDeviceExtensions           = 0x1030
	clContextPlatform            = 0x1084
	clProgramBinarySizes         = 0x1165
	clProgramBinaries            = 0x1166
	clProgramBuildLog            = 0x1183
	clKernelWorkGroupSize        = 0x11B0
	clProfilingCommandStart      = 0x1282
	clProfilingCommandEnd        = 0x1283
	clDeviceTypeCPU              = 1 << 1
	clDeviceTypeAll              = 0xFFFFFFFF
	clQueueProfilingEnable       = 1 << 1
	clMemReadWrite               = 1 << 0
	clMemCopyHostPtr             = 1 << 5
	clTrue                       = 1
	clDeviceNotFound             = -1
	clPlatformNotFoundKHR        = -1001
	clMemObjectAllocationFailure = -4
	clOutOfResources             = -5
	clOutOfHostMemory            = -6

	clFPFMA                        = 1 << 5
	clFPCorrectlyRoundedDivideSqrt = 1 << 7

	clDeviceMaxReadImageArgs = 0x100E
	clDeviceImage2DMaxWidth  = 0x1011
	clDeviceImage2DMaxHeight = 0x1012
	clDeviceImageSupport     = 0x1016
	clMemObjectImage2D       = 0x10F1
	clRGBA                   = 0x10B5
	clFloat                  = 0x10DE
	clMemReadOnly            = 1 << 2
)

// A status is what a call returns.
type status int32

// of returns the failure of the named call, if it failed.
func (s status) of(call string) error {
	switch s {
	case 0:
		return nil
	case clMemObjectAllocationFailure, clOutOfResources, clOutOfHostMemory:
		return fmt.Errorf("%s: out of memory or other resources (OpenCL error %d)", call, s)
	}
	return fmt.Errorf("%s failed with OpenCL error %d", call, s)
}

// A query reads the properties of an object, and keeps the first failure.
type query struct {
	call string
	get  func(key uint32, size uintptr, value unsafe.Pointer, needed *uintptr) status
	err  error
}

// about returns a query that uses one of the functions for objects that have properties of their own.
func about(object handle, call string, get func(handle, uint32, uintptr, unsafe.Pointer, *uintptr) status) *query {
	return &query{call: call, get: func(key uint32, size uintptr, value unsafe.Pointer, needed *uintptr) status {
		return get(object, key, size, value, needed)
	}}
}

func (q *query) read(key uint32, size uintptr, value unsafe.Pointer, needed *uintptr) {
	if q.err == nil {
		q.err = q.get(key, size, value, needed).of(q.call)
	}
}

// number reads a property of 64 bits.
func (q *query) number(key uint32) (value int) {
	q.read(key, unsafe.Sizeof(value), unsafe.Pointer(&value), nil)
	return value
}

func (q *query) text(key uint32) string {
	var size uintptr
	q.read(key, 0, nil, &size)
	text := make([]byte, size+1)
	q.read(key, size, unsafe.Pointer(&text[0]), nil)
	return strings.Trim(string(text), "\x00 \n")
}
