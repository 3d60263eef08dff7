package webgpu

import (
	"fmt"
	"sync"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/accel/internal/gpu"
)

// wgpuVersion is the major version whose structs these are. They differ from one to the next.
const wgpuVersion = 27

var search = gpu.Search{
	What: "wgpu-native", Hint: fmt.Sprint("install its version ", wgpuVersion), Variable: "TINY_WEBGPU_LIBRARY",
	Places: map[string][]string{
		"linux":   {"libwgpu_native.so", "$CONDA_PREFIX/lib/libwgpu_native.so"},
		"darwin":  {"$CONDA_PREFIX/lib/libwgpu_native.dylib", "/opt/homebrew/lib/libwgpu_native.dylib", "/usr/local/lib/libwgpu_native.dylib"},
		"windows": {"wgpu_native.dll", "$PATH/wgpu_native.dll", `$CONDA_PREFIX\Library\bin\wgpu_native.dll`},
	},
}

// A handle is any of WebGPU's objects.
type handle uintptr

// wgpu holds the functions that are used, once load has succeeded. A parameter that is always null is a uintptr.
var wgpu struct {
	GetVersion                func() uint32
	CreateInstance            func(*instanceDescriptor) handle
	InstanceEnumerateAdapters func(instance handle, options uintptr, adapters *handle) uintptr
	AdapterGetInfo            func(adapter handle, info *adapterInfo) uint32
	AdapterGetLimits          func(adapter handle, limits *limits) uint32
	AdapterHasFeature         func(adapter handle, feature uint32) uint32
	AdapterRequestDevice      func(adapter handle, descriptor *deviceDescriptor, done callbackInfo) uint64
	DeviceGetQueue            func(device handle) handle
	DevicePoll                func(device handle, wait uint32, submission uintptr) uint32

	DeviceCreateBuffer        func(device handle, descriptor *bufferDescriptor) handle
	QueueWriteBuffer          func(queue, buffer handle, offset int, data *byte, size int)
	BufferMapAsync            func(buffer handle, mode uint64, offset, size int, done callbackInfo) uint64
	BufferGetConstMappedRange func(buffer handle, offset, size int) *byte

	DeviceCreateShaderModule    func(device handle, descriptor *shaderModuleDescriptor) handle
	DeviceCreateBindGroupLayout func(device handle, descriptor *bindGroupLayoutDescriptor) handle
	DeviceCreatePipelineLayout  func(device handle, descriptor *pipelineLayoutDescriptor) handle
	DeviceCreateComputePipeline func(device handle, descriptor *computePipelineDescriptor) handle
	DeviceCreateBindGroup       func(device handle, descriptor *bindGroupDescriptor) handle

	DeviceCreateCommandEncoder           func(device handle, descriptor uintptr) handle
	CommandEncoderCopyBufferToBuffer     func(encoder, src handle, srcOffset int, dst handle, dstOffset, size int)
	CommandEncoderBeginComputePass       func(encoder handle, descriptor *computePassDescriptor) handle
	ComputePassEncoderSetPipeline        func(pass, pipeline handle)
	ComputePassEncoderSetBindGroup       func(pass handle, index uint32, group handle, offsetCount, offsets uintptr)
	ComputePassEncoderDispatchWorkgroups func(pass handle, x, y, z uint32)
	ComputePassEncoderEnd                func(pass handle)
	CommandEncoderFinish                 func(encoder handle, descriptor uintptr) handle
	QueueSubmit                          func(queue handle, count int, commands *handle)

	DeviceCreateQuerySet          func(device handle, descriptor *querySetDescriptor) handle
	CommandEncoderResolveQuerySet func(encoder, set handle, first, count uint32, dst handle, offset int)

	QuerySetRelease, BufferUnmap, BufferRelease, ShaderModuleRelease, PipelineLayoutRelease, BindGroupRelease,
	BindGroupLayoutRelease, ComputePipelineRelease, ComputePassEncoderRelease, CommandEncoderRelease, CommandBufferRelease func(handle)
}

var load = sync.OnceValue(func() error {
	library, err := search.Open()
	if err == nil {
		err = library.Bind(&wgpu, "wgpu")
	}
	if err != nil {
		return err
	}
	// A library that was built without its version, as conda-forge's is, says 0.
	if major := wgpu.GetVersion() >> 24; major != wgpuVersion && major != 0 {
		return fmt.Errorf("%s is of version %d; %s", library.Path, major, search.Hint)
	}
	return nil
})

// These have the headers' names in Go's spelling.
const (
	statusSuccess                = 1
	mapAsyncStatusSuccess        = 1
	requestDeviceStatusSuccess   = 1
	adapterTypeCPU               = 3
	callbackModeAllowSpontaneous = 3
	sTypeShaderSourceWGSL        = 2
	sTypeInstanceExtras          = 0x30006
	nativeFeatureShaderInt64     = 0x30026
	instanceBackendPrimary       = 0b101101
	bufferUsageMapRead           = 1
	bufferUsageCopySrc           = 4
	bufferUsageCopyDst           = 8
	bufferUsageStorage           = 0x80
	bufferBindingTypeStorage     = 3
	bufferUsageQueryResolve      = 0x200
	featureNameTimestampQuery    = 3
	queryTypeTimestamp           = 2
	mapModeRead                  = 1
	shaderStageCompute           = 4
)

// The structs have the headers' names too. A blank stands for fields that stay zero.
type (
	stringView struct {
		data   *byte
		length int
	}
	chainedStruct struct {
		_     uintptr
		sType uint32
	}
	callbackInfo struct {
		_        uintptr
		mode     uint32
		_        uint32
		callback uintptr
		_, _     uintptr
	}
	uncapturedErrorCallbackInfo struct {
		_        uintptr
		callback uintptr
		_        [2]uintptr
	}
	instanceDescriptor struct {
		nextInChain *instanceExtras
		_           [3]uintptr
	}
	instanceExtras struct {
		chain    chainedStruct
		backends uint64
		_        [8]uintptr
	}
	adapterInfo struct {
		_           [5]uintptr
		device      stringView
		description stringView
		_           uint32
		adapterType uint32
		_           [2]uint32
	}
	limits struct {
		_                                 uintptr
		_                                 [11]uint32
		maxStorageBuffersPerShaderStage   uint32
		_                                 [2]uint64
		maxStorageBufferBindingSize       int
		_                                 [3]uint32
		maxBufferSize                     int
		_                                 [5]uint32
		maxComputeWorkgroupStorageSize    uint32
		maxComputeInvocationsPerWorkgroup uint32
		maxComputeWorkgroupSizeX          uint32
		_                                 [2]uint32
		maxComputeWorkgroupsPerDimension  uint32
	}
	deviceDescriptor struct {
		_                           [3]uintptr
		requiredFeatureCount        int
		requiredFeatures            *uint32
		requiredLimits              *limits
		_                           [3]uintptr
		deviceLostCallbackInfo      callbackInfo
		uncapturedErrorCallbackInfo uncapturedErrorCallbackInfo
	}
	bufferDescriptor struct {
		_     [3]uintptr
		usage uint64
		size  int
		_     uint32
	}
	shaderModuleDescriptor struct {
		nextInChain *shaderSourceWGSL
		_           stringView
	}
	shaderSourceWGSL struct {
		chain chainedStruct
		code  stringView
	}
	bindGroupLayoutDescriptor struct {
		_          [3]uintptr
		entryCount int
		entries    *bindGroupLayoutEntry
	}
	bindGroupLayoutEntry struct {
		_          uintptr
		binding    uint32
		visibility uint64
		buffer     bufferBindingLayout
		_          [8]uintptr
	}
	bufferBindingLayout struct {
		_     uintptr
		type_ uint32
		_     uint64
	}
	pipelineLayoutDescriptor struct {
		_                    [3]uintptr
		bindGroupLayoutCount int
		bindGroupLayouts     *handle
	}
	computePipelineDescriptor struct {
		_       [3]uintptr
		layout  handle
		compute programmableStageDescriptor
	}
	programmableStageDescriptor struct {
		_          uintptr
		module     handle
		entryPoint stringView
		_          [2]uintptr
	}
	bindGroupDescriptor struct {
		_          [3]uintptr
		layout     handle
		entryCount int
		entries    *bindGroupEntry
	}
	querySetDescriptor struct {
		_     [3]uintptr
		type_ uint32
		count uint32
	}
	computePassDescriptor struct {
		_               [3]uintptr
		timestampWrites *computePassTimestampWrites
	}
	computePassTimestampWrites struct {
		querySet                                       handle
		beginningOfPassWriteIndex, endOfPassWriteIndex uint32
	}
	bindGroupEntry struct {
		_            uintptr
		binding      uint32
		buffer       handle
		offset, size int
		_            [2]uintptr
	}
)

func view(text string) stringView { return stringView{unsafe.StringData(text), len(text)} }

func (v stringView) String() string {
	if v.data == nil {
		return ""
	}
	return string(unsafe.Slice(v.data, v.length))
}
