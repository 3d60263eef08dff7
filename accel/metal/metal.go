// Package metal runs kernels on a Mac's GPU.
//
// Buffers are shared with the host. macOS stops a command buffer that runs for long, so each holds at most 64 launches and
// about 2³⁴ instructions, and a longer launch is split. If one fails anyway, the next wait is an error, and so is reading
// anything that depends on it. Other tensors keep their values.
//
// From the M1 on, products use simdgroup_float8x8. Apple does not specify which thread holds which element, so a device tests
// that first, and warns and does without them if the test fails.
//
// It has not run on a Mac. Its messages and constants are checked against Apple's metal-cpp.
package metal

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/internal/cfamily"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

func init() { accel.RegisterGPU(BackEnd("")) }

// BackEnd returns the back end on the system's libraries or, given a path, on one library that stands for them.
func BackEnd(path string) accel.BackEnd {
	find := sync.OnceValues(func() ([]*device, error) { return findDevices(path) })
	return accel.BackEnd{
		Name: "metal", Likely: func() bool { return runtime.GOOS == "darwin" },
		List: func() (infos []accel.Info, _ error) {
			devices, err := find()
			for _, d := range devices {
				infos = append(infos, d.info)
			}
			return infos, err
		},
		Open: func(index int) (accel.Device, error) {
			devices, err := find()
			if err != nil {
				return nil, err
			}
			return devices[index], nil
		},
	}
}

type device struct {
	*system
	gpu.SoundTarget
	handle    id
	info      accel.Info
	target    ir.Target // before its matrix unit is tried
	maxBuffer int
	allocated atomic.Int64
	queue     queue
}

func findDevices(path string) (devices []*device, _ error) {
	if path == "" && runtime.GOOS != "darwin" {
		return nil, errors.New("only macOS has Metal")
	}
	s, err := load(path)
	if err != nil {
		return nil, gpu.DriverFault(fmt.Errorf("cannot load Metal: %w", err))
	}
	defer s.pool()()
	release, _ := os.ReadFile("/System/Library/CoreServices/SystemVersion.plist") // Metal is part of the system
	all := s.metal.MTLCopyAllDevices()                                            // it is never released, and so keeps the devices
	for i := range s.Count(all) {
		handle := s.At(all, i)
		d := &device{
			system: s, handle: handle, maxBuffer: s.MaxBuffer(handle),
			info:   accel.Info{Model: s.Text(s.Name(handle)), Memory: int64(s.WorkingSet(handle)), Driver: string(release)},
			target: ir.Target{VectorBytes: 16, Registers: 64, Threads: 256, SharedBytes: 32 << 10, NoFloat64: true, Widens: true, Narrows: [2]bool{ir.Float16: true}, Exp2: true},
		}
		if s.SupportsFamily(handle, familyApple7) { // other GPUs have no matrices, and the width of their SIMD groups may vary
			d.target.Warp, d.target.MatrixUnits = 32, []*ir.MatrixUnit{simdgroupMatrices()}
		}
		d.SoundTarget, d.queue.budget = gpu.NewSoundTarget(d, d.target), gpu.MaxCost
		if d.queue.handle = s.NewQueue(handle); d.queue.handle == 0 {
			return nil, gpu.DriverFault(fmt.Errorf("%s gives no command queue", d.info.Model))
		}
		devices = append(devices, d)
	}
	if devices == nil {
		return nil, errors.New("this Mac has no GPU that Metal can use")
	}
	return devices, nil
}

// simdgroupMatrices describes simdgroup_float8x8, in which a thread holds two neighbours in a row.
// Apple leaves that layout unspecified, so only the check on first use vouches for it.
func simdgroupMatrices() *ir.MatrixUnit {
	layout := ir.Layout{Thread: [][2]int{{0, 2}, {1, 0}, {2, 0}, {0, 4}, {4, 0}}, Value: [][2]int{{0, 1}}}
	transposed := ir.Layout{Thread: [][2]int{{2, 0}, {0, 1}, {0, 2}, {4, 0}, {0, 4}}, Value: [][2]int{{1, 0}}}
	return &ir.MatrixUnit{Name: "simdgroup_f32", Input: ir.Float32, Rows: 8, Columns: 8, Words: 8, A: layout, B: transposed, C: layout}
}

// A kernel is Metal's accel.Code.
type kernel struct {
	gpu.Kernel
	pipeline id
	params   []*ir.Buffer
	cost     float64 // of one group
}

// maxBuffers is what Metal's table of 31 leaves for a kernel's parameters. The last entry holds a dispatch's first group.
const maxBuffers = 30

// Compile leaves caching on disk to Metal, which does that for all that it compiles.
func (d *device) Compile(kernels []*ir.Kernel) ([]accel.Code, error) {
	for _, k := range kernels {
		if len(k.Params) > maxBuffers {
			return nil, fmt.Errorf("kernel %s has %d buffers, and Metal allows %d", k.Name, len(k.Params), maxBuffers)
		}
	}
	return gpu.CompileModules(kernels, cfamily.Metal(), func(m gpu.Module, codes []accel.Code) (err error) {
		defer d.pool()()
		options := d.Init(d.messages.Alloc(d.objc.Class("MTLCompileOptions")))
		defer d.Release(options)
		d.SetFastMath(options, false)
		d.SetLanguage(options, language24)
		var failure id
		library := d.NewLibrary(d.handle, d.nsString(m.Source), options, &failure)
		if library == 0 {
			return fmt.Errorf("the source is refused: %.2000s", d.explain(failure))
		}
		defer d.Release(library)
		for i, k := range m.Kernels {
			if codes[i], err = d.prepare(library, k, m.Of[i]); err != nil {
				return fmt.Errorf("kernel %s: %w", k.Symbol, err)
			}
		}
		return nil
	})
}

func (d *device) prepare(library id, printed gpu.Kernel, source *ir.Kernel) (accel.Code, error) {
	function := d.NewFunction(library, d.nsString(printed.Symbol))
	if function == 0 {
		return nil, errors.New("the library that Metal made lacks it")
	}
	defer d.Release(function)
	var failure id
	k := &kernel{printed, d.NewPipeline(d.handle, function, &failure), source.Params, gpu.Cost(source) / float64(printed.Groups)}
	if k.pipeline == 0 {
		return nil, fmt.Errorf("cannot make its pipeline: %s", d.explain(failure))
	}
	runtime.AddCleanup(k, d.release, k.pipeline)
	if most, warp := d.MaxThreads(k.pipeline), d.WarpOf(k.pipeline); most < k.Threads || d.target.Warp != 0 && warp != d.target.Warp {
		return nil, fmt.Errorf("it needs %d threads in a group, but the GPU gives it %d, in SIMD groups of %d", k.Threads, most, warp)
	}
	return k, nil
}
