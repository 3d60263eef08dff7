package opencl

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"
	"unsafe"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/internal/cfamily"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A code is this back end's accel.Code.
type code struct {
	source, name  string
	kernel        handle
	global, local uintptr      // the threads in all, and in a group
	images        []*ir.Buffer // the parameters that it takes as images
}

func (c *code) String() string { return c.source }

// isOclgrind knows the debugger, which cannot build two programs at once, nor run all that its optimiser makes.
func (d *device) isOclgrind() bool { return strings.Contains(d.Model, "Oclgrind") }

func (d *device) options() string {
	options := "-cl-std=CL1.2 -w"
	if d.floats&clFPCorrectlyRoundedDivideSqrt != 0 {
		options += " -cl-fp32-correctly-rounded-divide-sqrt"
	}
	if d.limits.NoSubnormals {
		options += " -cl-denorms-are-zero"
	}
	if d.isOclgrind() {
		options += " -cl-opt-disable"
	}
	return options
}

func (d *device) Compile(kernels []*ir.Kernel) ([]accel.Code, error) {
	defer gpu.KeepSignals()()
	return gpu.CompileAll(kernels, d.compile)
}

func (d *device) compile(k *ir.Kernel) (accel.Code, error) {
	if d.isOclgrind() {
		d.mu.Lock()
		defer d.mu.Unlock()
	}
	shared := 0
	for _, b := range k.Locals {
		shared += b.Size * b.Elem.Size()
	}
	if k.Threads > d.limits.Threads || shared > d.limits.SharedBytes {
		return nil, fmt.Errorf("%d threads that share %d bytes are more than the device allows", k.Threads, shared)
	}
	c := &code{name: fmt.Sprintf("k_%.40s", k.Name), local: uintptr(k.Threads), global: uintptr(k.Threads * min(k.Tasks, d.limits.Groups))}
	c.images = d.asImages(k)
	c.source = cfamily.File([]string{c.name}, []cfamily.Source{d.print(k, c.images)})
	return c, gpu.Cache(d.Driver+d.options()).Load(c.source, func() ([]byte, error) { return d.fromSource(c) }, func(binary []byte) error {
		if c.kernel != 0 {
			return nil // it has just been built
		}
		return d.fromBinary(c, binary)
	})
}

func (d *device) print(k *ir.Kernel, images []*ir.Buffer) cfamily.Source {
	dialect := cfamily.OpenCL()
	dialect.Images = cfamily.OpenCLImages(images, rowPixels)
	if d.floats&clFPFMA == 0 || d.limits.NoFMA { // then fma is a long routine
		k = gpu.Compensate(k)
		dialect.Functions = map[cfamily.Operation]string{{Op: ir.MulAdd, Type: ir.Type{Kind: ir.F32, Lanes: 1}}: "r = a * b + c;"}
	}
	return cfamily.Print(k, dialect)
}

// fromSource gives c its kernel, and returns the binary, which is empty if the driver keeps none.
func (d *device) fromSource(c *code) (binary []byte, err error) {
	var pins runtime.Pinner
	defer pins.Unpin()
	source := &append([]byte(c.source), 0)[0]
	pins.Pin(source)
	var s status
	program := cl.CreateProgramWithSource(d.context, 1, &source, nil, &s)
	if s != 0 {
		return nil, s.of("clCreateProgramWithSource")
	}
	defer release(program, &err)
	if err := d.build(c, program); err != nil {
		return nil, err
	}
	q := about(program, "clGetProgramInfo", cl.GetProgramInfo)
	if binary = make([]byte, q.number(clProgramBinarySizes)); len(binary) > 0 {
		into := &binary[0]
		pins.Pin(into)
		q.read(clProgramBinaries, unsafe.Sizeof(into), unsafe.Pointer(&into), nil)
	}
	return binary, q.err
}

// fromBinary gives c its kernel.
func (d *device) fromBinary(c *code, binary []byte) (err error) {
	var pins runtime.Pinner
	defer pins.Unpin()
	start, size := &binary[0], uintptr(len(binary))
	pins.Pin(start)
	var s status
	program := cl.CreateProgramWithBinary(d.context, 1, &d.id, &size, &start, nil, &s)
	if s != 0 {
		return s.of("clCreateProgramWithBinary")
	}
	defer release(program, &err)
	return d.build(c, program)
}

// release leaves a program to its kernel, if it has one.
func release(program handle, err *error) {
	*err = cmp.Or(*err, cl.ReleaseProgram(program).of("clReleaseProgram"))
}

func (d *device) build(c *code, program handle) error {
	if err := cl.BuildProgram(program, 1, &d.id, d.options(), 0, 0).of("clBuildProgram"); err != nil {
		return fmt.Errorf("%w\n%.2000s", err, d.about(program, "clGetProgramBuildInfo", cl.GetProgramBuildInfo).text(clProgramBuildLog))
	}
	var s status
	kernel := cl.CreateKernel(program, c.name, &s)
	if s != 0 {
		return s.of("clCreateKernel")
	}
	c.kernel = kernel
	runtime.AddCleanup(c, func(kernel handle) { go d.unload(kernel) }, kernel) // which waits for the lock, and must not hold up other cleanups
	return nil
}

// unload relies on the driver to keep a kernel, and its program, until its launches are done.
func (d *device) unload(kernel handle) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failure = cmp.Or(d.failure, cl.ReleaseKernel(kernel).of("clReleaseKernel"))
}

// about returns a query for the properties that an object has on this device.
func (d *device) about(object handle, call string, get func(_, _ handle, _ uint32, _ uintptr, _ unsafe.Pointer, _ *uintptr) status) *query {
	return &query{call: call, get: func(key uint32, size uintptr, value unsafe.Pointer, needed *uintptr) status {
		return get(object, d.id, key, size, value, needed)
	}}
}

func (d *device) Run(launches []accel.Launch) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, launch := range launches {
		if err := d.enqueue(launch, nil); err != nil {
			return err
		}
	}
	return cmp.Or(d.failure, cl.Flush(d.queue).of("clFlush"))
}

func (d *device) enqueue(launch accel.Launch, event *handle) error {
	c := launch.Code.(*code)
	words := make([]uint64, 0, 2*len(launch.Args))
	for i, arg := range launch.Args {
		number := slices.IndexFunc(c.images, func(b *ir.Buffer) bool { return b.Index == i })
		if number < 0 {
			words = append(words, uint64(bufferOf(arg)), uint64(arg.Offset))
			continue
		}
		image, err := d.imageOf(number, c.images[number], arg)
		if err != nil {
			return fmt.Errorf("for %s: %w", c.name, err)
		}
		words = append(words, uint64(image))
	}
	for i := range words {
		if s := cl.SetKernelArg(c.kernel, uint32(i), unsafe.Sizeof(words[i]), unsafe.Pointer(&words[i])); s != 0 {
			return s.of("clSetKernelArg for " + c.name)
		}
	}
	if s := cl.EnqueueNDRangeKernel(d.queue, c.kernel, 1, nil, &c.global, &c.local, 0, 0, event); s != 0 {
		return d.whyRefused(c, s.of("clEnqueueNDRangeKernel for "+c.name))
	}
	return nil
}

// whyRefused adds a kernel's own limit to the failure of its launch. It is no reason to refuse the
// kernel beforehand, since Mesa reports far less than it can run.
func (d *device) whyRefused(c *code, err error) error {
	q := d.about(c.kernel, "clGetKernelWorkGroupInfo", cl.GetKernelWorkGroupInfo)
	if most := q.number(clKernelWorkGroupSize); q.err == nil && most < int(c.local) {
		return fmt.Errorf("%w; the device has room for %d of the kernel's %d threads in a group", err, most, c.local)
	}
	return err
}

func (d *device) Time(launch accel.Launch) (time.Duration, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var event handle
	if err := d.enqueue(launch, &event); err != nil {
		return 0, err
	}
	q := about(event, "clGetEventProfilingInfo", cl.GetEventProfilingInfo)
	q.err = cl.WaitForEvents(1, &event).of("clWaitForEvents")
	took := time.Duration(q.number(clProfilingCommandEnd) - q.number(clProfilingCommandStart))
	return took, cmp.Or(q.err, cl.ReleaseEvent(event).of("clReleaseEvent"))
}
