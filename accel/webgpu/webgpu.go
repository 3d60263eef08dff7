// Package webgpu runs kernels through wgpu-native, on Vulkan, Metal or Direct3D 12.
//
// It looks for version 27 on the library path and under CONDA_PREFIX. WGSL does not promise infinities, NaN, subnormal numbers
// or exact division, so kernels hide their arithmetic from the driver's optimiser, and "tinyrepl devices --check" tests the
// first two. A tensor must fit in one binding, and a kernel can use only as many buffers as the device can bind. Only the
// driver caches kernels, since the library's C interface cannot give out a compiled one.
package webgpu

import (
	"errors"
	"math/bits"
	"sync"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// It is never the default, since WebGPU promises the least about arithmetic.
func init() { accel.RegisterGPU(accel.BackEnd{Name: "webgpu", List: List, Open: open}) }

// An adapter is a device that has been found.
type adapter struct {
	id     handle
	limits limits
}

// List describes the devices that have 64-bit integers, with the GPUs first.
func List() ([]accel.Info, error) {
	found, err := adapters()
	return found.Infos, err
}

var adapters = sync.OnceValues(func() (found gpu.Roster[adapter], _ error) {
	if err := load(); err != nil {
		return found, err
	}
	defer gpu.KeepSignals()()
	extras := &instanceExtras{chain: chainedStruct{sType: sTypeInstanceExtras}, backends: instanceBackendPrimary}
	instance := wgpu.CreateInstance(&instanceDescriptor{nextInChain: extras})
	if instance == 0 {
		return found, errors.New("wgpu-native cannot start")
	}
	ids := make([]handle, wgpu.InstanceEnumerateAdapters(instance, 0, nil))
	if len(ids) == 0 {
		return found, errors.New("wgpu-native finds no device; install your GPU's Vulkan driver")
	}
	for _, id := range ids[:wgpu.InstanceEnumerateAdapters(instance, 0, &ids[0])] {
		a, info := adapter{id: id}, adapterInfo{}
		if wgpu.AdapterGetInfo(id, &info) != statusSuccess || wgpu.AdapterGetLimits(id, &a.limits) != statusSuccess ||
			wgpu.AdapterHasFeature(id, nativeFeatureShaderInt64) == 0 || gpu.Miscompiles(info.device.String(), info.description.String()) {
			continue
		}
		model := info.device.String()
		found.Add(accel.Info{Model: model, Emulated: info.adapterType == adapterTypeCPU || gpu.IsEmulator(model)}, a)
	}
	if len(found.Infos) == 0 {
		return found, errors.New("no device of wgpu-native has 64-bit integers that work")
	}
	return found, nil
})

type device struct {
	id, queue handle
	limits    limits
	hasStamps bool
	tick      func() (nanoseconds float64, err error)
}

func open(index int) (accel.Device, error) {
	found, err := adapters()
	if err != nil {
		return nil, err
	}
	a := found.Adapters[index]
	d := &device{limits: a.limits}
	d.tick = sync.OnceValues(d.measureTick)
	return d, call(func() {
		features := []uint32{nativeFeatureShaderInt64}
		if d.hasStamps = wgpu.AdapterHasFeature(a.id, featureNameTimestampQuery) != 0; d.hasStamps {
			features = append(features, featureNameTimestampQuery)
		}
		wgpu.AdapterRequestDevice(a.id, &deviceDescriptor{
			requiredFeatureCount: len(features), requiredFeatures: &features[0], requiredLimits: &d.limits,
			deviceLostCallbackInfo: calling(onFailure()), uncapturedErrorCallbackInfo: uncapturedErrorCallbackInfo{callback: onFailure()},
		}, calling(onDevice())) // which calls back before it returns
		if !failing() {
			d.id, d.queue = reported.device, wgpu.DeviceGetQueue(reported.device)
		}
	})
}

func (d *device) Target() ir.Target {
	threads := min(256, d.limits.maxComputeInvocationsPerWorkgroup, d.limits.maxComputeWorkgroupSizeX)
	return ir.Target{
		VectorBytes: 16, Registers: 64, NoFloat64: true,
		Threads: 1 << (bits.Len32(threads) - 1), SharedBytes: min(48<<10, int(d.limits.maxComputeWorkgroupStorageSize)),
	}
}

// submit has the queue do the commands that are given to an encoder.
func (d *device) submit(encode func(encoder handle)) {
	encoder := wgpu.DeviceCreateCommandEncoder(d.id, 0)
	defer wgpu.CommandEncoderRelease(encoder)
	encode(encoder)
	commands := wgpu.CommandEncoderFinish(encoder, 0)
	defer wgpu.CommandBufferRelease(commands)
	if !failing() {
		wgpu.QueueSubmit(d.queue, 1, &commands)
	}
}

func (d *device) Wait() error { return call(func() { wgpu.DevicePoll(d.id, 1, 0) }) }
