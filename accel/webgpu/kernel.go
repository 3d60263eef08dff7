package webgpu

import (
	"cmp"
	"fmt"
	"runtime"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu"
	"github.com/tinyrepl/tinyrepl/accel/internal/wgsl"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A code is this back end's accel.Code.
type code struct {
	source   string
	pipeline pipeline
	groups   uint32
	cost     float64
}

// A pipeline is the library's objects for a kernel.
type pipeline struct{ id, layout handle }

// unload relies on the library to keep a pipeline until the work with it is done.
func (p pipeline) unload() {
	turn.Lock()
	defer turn.Unlock()
	wgpu.ComputePipelineRelease(p.id)
	wgpu.BindGroupLayoutRelease(p.layout)
}

func (c *code) String() string { return c.source }

// Compile keeps nothing on disk, since the library gives out no binaries. The driver under it has a cache of its own.
func (d *device) Compile(kernels []*ir.Kernel) (codes []accel.Code, err error) {
	failure := call(func() { codes, err = gpu.CompileAll(kernels, d.compile) })
	return codes, cmp.Or(err, failure)
}

func (d *device) compile(k *ir.Kernel) (accel.Code, error) {
	if most := int(d.limits.maxStorageBuffersPerShaderStage); len(k.Params) > most {
		return nil, fmt.Errorf("it has %d buffers, and the device allows %d; realize part of the expression first", len(k.Params), most)
	}
	c := &code{source: wgsl.Print(gpu.Compensate(k)), cost: gpu.Cost(k), groups: uint32(min(k.Tasks, int(d.limits.maxComputeWorkgroupsPerDimension)))}
	// All may be written, because parts of one buffer cannot be bound in different ways.
	entries := make([]bindGroupLayoutEntry, len(k.Params))
	for i := range k.Params {
		entries[i] = bindGroupLayoutEntry{binding: uint32(i), visibility: shaderStageCompute, buffer: bufferBindingLayout{type_: bufferBindingTypeStorage}}
	}
	c.pipeline.layout = wgpu.DeviceCreateBindGroupLayout(d.id, &bindGroupLayoutDescriptor{entryCount: len(entries), entries: &entries[0]})
	layout := wgpu.DeviceCreatePipelineLayout(d.id, &pipelineLayoutDescriptor{bindGroupLayoutCount: 1, bindGroupLayouts: &c.pipeline.layout})
	defer wgpu.PipelineLayoutRelease(layout)
	source := &shaderSourceWGSL{chainedStruct{sType: sTypeShaderSourceWGSL}, view(c.source)}
	module := wgpu.DeviceCreateShaderModule(d.id, &shaderModuleDescriptor{nextInChain: source})
	defer wgpu.ShaderModuleRelease(module)
	stage := programmableStageDescriptor{module: module, entryPoint: view("main")}
	c.pipeline.id = wgpu.DeviceCreateComputePipeline(d.id, &computePipelineDescriptor{layout: layout, compute: stage})
	runtime.AddCleanup(c, func(p pipeline) { go p.unload() }, c.pipeline) // which waits for its turn, and must not hold up other cleanups
	return c, nil
}

func (d *device) Run(launches []accel.Launch) error {
	for _, launch := range launches {
		for _, arg := range launch.Args {
			if _, length := wgsl.Bound(arg.Offset, arg.Size); length > d.limits.maxStorageBufferBindingSize {
				return fmt.Errorf("a kernel has a buffer of %d MiB, and the device allows %d", arg.Size>>20, d.limits.maxStorageBufferBindingSize>>20)
			}
		}
	}
	return call(func() {
		for _, batch := range gpu.Batches(launches, gpu.MaxCost, func(l accel.Launch) float64 { return l.Code.(*code).cost }) {
			d.pass(nil, batch)
		}
	})
}

// pass submits launches.
func (d *device) pass(stamps *computePassTimestampWrites, launches []accel.Launch) {
	d.submit(func(encoder handle) {
		pass := wgpu.CommandEncoderBeginComputePass(encoder, &computePassDescriptor{timestampWrites: stamps})
		defer wgpu.ComputePassEncoderRelease(pass)
		for _, launch := range launches {
			d.dispatch(pass, launch)
		}
		wgpu.ComputePassEncoderEnd(pass)
	})
}

func (d *device) dispatch(pass handle, launch accel.Launch) {
	c, entries := launch.Code.(*code), make([]bindGroupEntry, len(launch.Args))
	for i, arg := range launch.Args {
		start, length := wgsl.Bound(arg.Offset, arg.Size)
		entries[i] = bindGroupEntry{binding: uint32(i), buffer: arg.Block.(handle), offset: start, size: length}
	}
	group := wgpu.DeviceCreateBindGroup(d.id, &bindGroupDescriptor{layout: c.pipeline.layout, entryCount: len(entries), entries: &entries[0]})
	defer wgpu.BindGroupRelease(group)
	wgpu.ComputePassEncoderSetPipeline(pass, c.pipeline.id)
	wgpu.ComputePassEncoderSetBindGroup(pass, 0, group, 0, 0)
	wgpu.ComputePassEncoderDispatchWorkgroups(pass, c.groups, 1, 1)
}
