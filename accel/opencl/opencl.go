// Package opencl runs kernels on any device that has a driver for OpenCL 1.2 or later.
//
// Float64 needs cl_khr_fp64. Half types are computed in float32. The last bits differ from the CPU's on a device that has no
// fused multiply-add, or does not round division and square roots correctly. POCL_WORK_GROUP_METHOD is set to "loops" unless it
// is set already, since PoCL's own choice aborts on some kernels. Mesa 22's llvmpipe is not listed, since it gives wrong
// results.
package opencl

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

func init() {
	accel.RegisterGPU(accel.BackEnd{
		Name: "opencl", List: List,
		Open:   func(index int) (accel.Device, error) { return Open(index, Limits{}) },
		Likely: func() bool { return runtime.GOOS == "windows" || gpu.Exists("/dev/dri", "/dev/dxg", "/dev/mali0") },
	})
}

// An adapter is a device that has been found.
type adapter struct {
	accel.Info
	platform, id handle
	limits       Limits
	imageLimits  imageLimits
	floats       int // says in its bits how well the device follows IEEE 754
	miscompiles  bool
}

// Limits are what a device is held to, besides what its driver reports. A zero sets none.
type Limits struct {
	Threads, Groups, Registers     int
	SharedBytes, BlockBytes        int
	NoFloat64, NoSubnormals, NoFMA bool
	Images                         bool // contractions read what they can through images
}

func (l Limits) and(other Limits) Limits {
	least := func(a, b int) int { return min(cmp.Or(a, b), cmp.Or(b, a)) }
	return Limits{
		least(l.Threads, other.Threads), least(l.Groups, other.Groups), least(l.Registers, other.Registers),
		least(l.SharedBytes, other.SharedBytes), least(l.BlockBytes, other.BlockBytes),
		l.NoFloat64 || other.NoFloat64, l.NoSubnormals || other.NoSubnormals, l.NoFMA || other.NoFMA, l.Images || other.Images,
	}
}

// portable is what suits any GPU, since OpenCL tells nothing of registers, and promises no size for a kernel's groups.
var portable = Limits{Threads: 256, Groups: 1<<16 - 1, Registers: 64, SharedBytes: 48 << 10}

// List describes the devices of all the installed drivers, with the GPUs first. One faulty driver does not hide the others.
func List() ([]accel.Info, error) {
	found, err := adapters()
	return found.Infos, err
}

var adapters = sync.OnceValues(func() (found gpu.Roster[adapter], _ error) {
	if err := load(); err != nil {
		return found, err
	}
	return survey()
})

func survey() (found gpu.Roster[adapter], _ error) {
	defer gpu.KeepSignals()()
	platforms, failure := enumerate("clGetPlatformIDs", cl.GetPlatformIDs)
	absence := errors.New("no OpenCL driver has a device; " + search.Hint)
	for _, platform := range platforms {
		ids, err := enumerate("clGetDeviceIDs", func(capacity uint32, ids *handle, count *uint32) status {
			return cl.GetDeviceIDs(platform, clDeviceTypeAll, capacity, ids, count)
		})
		failure = cmp.Or(failure, err)
		for _, id := range ids {
			switch a, err := describe(platform, id); {
			case err != nil:
				failure = cmp.Or(failure, err)
			case a.miscompiles:
				absence = fmt.Errorf("%s of Mesa 22 gives wrong results; use a later one", a.Model)
			default:
				found.Add(a.Info, a)
			}
		}
	}
	if len(found.Infos) > 0 || failure != nil {
		return found, gpu.DriverFault(failure)
	}
	return found, absence
}

func enumerate(call string, get func(capacity uint32, into *handle, count *uint32) status) ([]handle, error) {
	var found [64]handle
	var count uint32
	s := get(uint32(len(found)), &found[0], &count)
	if s == clDeviceNotFound || s == clPlatformNotFoundKHR {
		return nil, nil
	}
	return found[:min(int(count), len(found))], s.of(call)
}

func describe(platform, id handle) (adapter, error) {
	p, d := about(platform, "clGetPlatformInfo", cl.GetPlatformInfo), about(id, "clGetDeviceInfo", cl.GetDeviceInfo)
	name, version := d.text(clDeviceName), d.text(clDeviceVersion)
	if gpu.Miscompiles(name, d.text(clDriverVersion)) {
		return adapter{Info: accel.Info{Model: name}, miscompiles: true}, nil
	}
	if d.err == nil && version < "OpenCL 1.2" {
		return adapter{}, fmt.Errorf("%s has only %s, and 1.2 is needed", name, version)
	}
	a := adapter{platform: platform, id: id, floats: d.number(clDeviceSingleFPConfig)}
	a.Model, a.Memory = name+", "+p.text(clPlatformName), int64(d.number(clDeviceGlobalMemSize))
	a.Emulated = d.number(clDeviceType)&clDeviceTypeCPU != 0 || gpu.IsEmulator(name)
	a.Driver = fmt.Sprintln(a.Model, version, d.text(clDriverVersion))
	a.imageLimits = imageLimitsOf(d)
	a.limits = portable.and(Limits{
		Threads: d.number(clDeviceMaxWorkGroupSize), SharedBytes: d.number(clDeviceLocalMemSize), BlockBytes: d.number(clDeviceMaxMemAllocSize),
		NoFloat64: !slices.Contains(strings.Fields(d.text(clDeviceExtensions)), "cl_khr_fp64"),
	})
	return a, cmp.Or(p.err, d.err)
}

type device struct {
	adapter
	context handle

	mu        sync.Mutex // guards what follows, and the arguments of kernels
	queue     handle     // does all the work, in order
	images    []block    // the first, second and so on of whichever kernel is running
	allocated int64
	failure   error // of a call that had no way to report it
}

// Open opens the device at an index of List.
func Open(index int, limits Limits) (accel.Device, error) {
	found, err := adapters()
	if index >= len(found.Adapters) {
		return nil, cmp.Or(err, fmt.Errorf("there is no OpenCL device %d", index))
	}
	defer gpu.KeepSignals()()
	d := &device{adapter: found.Adapters[index]}
	d.limits = d.limits.and(limits)
	// PoCL 3 has a way of its own with groups of two threads, which aborts the process at a barrier in a loop.
	if strings.Contains(d.Model, "Portable Computing Language") && os.Getenv("POCL_WORK_GROUP_METHOD") == "" {
		if err := os.Setenv("POCL_WORK_GROUP_METHOD", "loops"); err != nil {
			return nil, err
		}
	}
	var s status
	properties := []handle{clContextPlatform, d.platform, 0}
	if d.context = cl.CreateContext(&properties[0], 1, &d.id, 0, 0, &s); s != 0 {
		return nil, s.of("clCreateContext")
	}
	if d.queue = cl.CreateCommandQueue(d.context, d.id, clQueueProfilingEnable, &s); s != 0 {
		return nil, s.of("clCreateCommandQueue")
	}
	return d, nil
}

func (d *device) Target() ir.Target {
	l := d.limits
	return ir.Target{VectorBytes: 16, Registers: l.Registers, NoFloat64: l.NoFloat64, Threads: 1 << (bits.Len(uint(l.Threads)) - 1), SharedBytes: l.SharedBytes}
}

func (d *device) Wait() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return cmp.Or(d.failure, cl.Finish(d.queue).of("clFinish"))
}
