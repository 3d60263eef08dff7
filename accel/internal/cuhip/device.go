package cuhip

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// A device puts all its work on one stream, which gives it the order of the calls. Only copies from the host go beside that.
type device struct {
	*Driver
	gpu.SoundTarget
	order
	index    int32
	compiler *Compiler
	enter    func() Status
	untold   atomic.Pointer[error] // from a method that cannot return one
	staging  staging
	slabs    slabs

	clock      sync.Mutex
	start, end Handle // events
}

func (driver *Driver) open(index int32) (accel.Device, error) {
	compiler, err := driver.Compiler(index)
	if err != nil {
		return nil, err
	}
	enter, err := driver.Context(index)
	if err != nil {
		return nil, err
	}
	d := &device{Driver: driver, index: index, compiler: compiler, enter: enter}
	d.staging.idle, d.slabs.idle = map[int][]stage{}, map[int][]*block{}
	d.SoundTarget = gpu.NewSoundTarget(d, compiler.Target)
	if err := d.do("make a stream", func() Status {
		return cmp.Or(d.makeStreams(), d.EventCreate(&d.start, 0), d.EventCreate(&d.end, 0))
	}); err != nil {
		return nil, err
	}
	return d, nil
}

// do makes calls with the device current, which is a property of the thread.
func (d *device) do(action string, calls func() Status) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if status := d.enter(); status != 0 {
		return d.Check("select the device", status)
	}
	return d.Check(action, calls())
}

// dispose makes calls that free something, once no work can be using it. If they fail, the next Wait does.
func (d *device) dispose(action string, calls func() Status) {
	if err := d.do(action, func() Status {
		if status := d.StreamSynchronize(d.stream); status != 0 {
			return status
		}
		return calls()
	}); err != nil {
		d.untold.Store(&err)
	}
}

func (d *device) Compile(kernels []*ir.Kernel) ([]accel.Code, error) {
	cache := gpu.Cache(fmt.Sprint(d.compiler.Identity, d.compiler.Options))
	return gpu.CompileModules(kernels, d.compiler.Dialect, func(m gpu.Module, codes []accel.Code) error {
		return cache.Load(m.Source, func() ([]byte, error) { return d.compiler.build(m.Source) }, func(binary []byte) error { return d.load(binary, m.Kernels, codes) })
	})
}

// A kernel is the accel.Code of both vendors.
type kernel struct {
	gpu.Kernel
	function Handle
	module   *module
}

// A module is unloaded when no kernel refers to it.
type module struct {
	device *device
	handle Handle
}

func (m module) unload() {
	m.device.dispose("unload kernels", func() Status { return m.device.ModuleUnload(m.handle) })
}

// load loads a module, and finds the kernels in it.
func (d *device) load(binary []byte, kernels []gpu.Kernel, codes []accel.Code) error {
	return d.do("load kernels", func() Status {
		m := &module{device: d}
		status := d.ModuleLoadData(&m.handle, &append(binary, 0)[0])
		if status == 0 {
			runtime.AddCleanup(m, func(m module) { go m.unload() }, *m) // which waits, and must not hold up other cleanups
		}
		for i := 0; i < len(kernels) && status == 0; i++ {
			k := &kernel{Kernel: kernels[i], module: m}
			codes[i], status = k, d.ModuleGetFunction(&k.function, m.handle, k.Symbol)
			if status == 0 && d.AllowShared != nil {
				status = d.AllowShared(k.function, int32(k.SharedBytes))
			}
		}
		return status
	})
}

// arguments holds a launch's addresses as a driver takes them: by a pointer to each. It copies them during the call.
type arguments struct {
	addresses []uint64
	pointers  []*uint64
}

func (a *arguments) set(spans []accel.Span) **uint64 {
	a.addresses, a.pointers = slices.Grow(a.addresses[:0], len(spans))[:len(spans)], a.pointers[:0]
	for i, span := range spans {
		a.addresses[i], a.pointers = addressOf(span), append(a.pointers, &a.addresses[i])
	}
	return &a.pointers[0]
}

func (d *device) Run(launches []accel.Launch) error {
	return d.enqueue("launch a kernel", func() Status {
		if status := d.beginEpoch(false); status != 0 {
			return status
		}
		return d.launch(launches...)
	})
}

func (d *device) launch(launches ...accel.Launch) Status {
	defer runtime.KeepAlive(launches)
	var args arguments
	for _, l := range launches {
		k := l.Code.(*kernel)
		for _, span := range l.Args {
			d.use(span)
		}
		if status := d.LaunchKernel(k.function, uint32(k.Groups), 1, 1, uint32(k.Threads), 1, 1, uint32(k.SharedBytes), d.stream, args.set(l.Args), 0); status != 0 {
			return status
		}
	}
	return 0
}

func (d *device) Wait() error {
	if err := d.untold.Swap(nil); err != nil {
		return *err
	}
	return d.do("finish its work", func() Status { return d.StreamSynchronize(d.stream) })
}

func (d *device) Time(l accel.Launch) (time.Duration, error) {
	d.clock.Lock()
	defer d.clock.Unlock()
	var milliseconds float32
	err := d.do("time a kernel", func() Status {
		return cmp.Or(d.EventRecord(d.start, d.stream), d.inOrder(func() Status { return d.launch(l) }), d.EventRecord(d.end, d.stream),
			d.EventSynchronize(d.end), d.EventElapsedTime(&milliseconds, d.start, d.end))
	})
	return time.Duration(float64(milliseconds) * float64(time.Millisecond)), err
}
