package plan

import (
	"math/bits"
	"sync"
	"time"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/compiler"
	"github.com/tinyrepl/tinyrepl/compiler/graph"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
	"github.com/tinyrepl/tinyrepl/compiler/size"
	"github.com/tinyrepl/tinyrepl/internal/engine/device"
)

// A peak is a device and a kind of work: arithmetic, or else moving so many bytes, which tells the level of cache that they fit.
type peak struct {
	device *device.Device
	bytes  int
}

// peaks has the flops or bytes a nanosecond of those that have been measured.
var peaks = struct {
	sync.Mutex
	of map[peak]float64
}{of: map[peak]float64{}}

// floor returns the least time that some work can take on a device.
func floor(d *device.Device, flops, bytes float64) time.Duration {
	size := min(max(1<<bits.Len(uint(bytes))/2, 16<<10), 256<<20)
	return time.Duration(max(flops/peak{d, 0}.rate(), bytes/peak{d, size}.rate()))
}

func (p peak) rate() float64 {
	peaks.Lock()
	defer peaks.Unlock()
	switch {
	case peaks.of[p] > 0:
	case p.bytes > 0:
		double := stream(p.device, p.bytes/2, func(x *graph.Node) *graph.Node { return x.Add(x) })
		sum := stream(p.device, p.bytes, func(x *graph.Node) *graph.Node { return x.Reduce(graph.Add, []int{1}) })
		peaks.of[p] = float64(p.bytes) / float64(min(double, sum))
	default:
		// A device of any size is filled by enough tasks.
		for tasks, took := 1, time.Duration(0); took < time.Millisecond && tasks <= 1<<15; tasks *= 8 {
			kernel, flops := multiplyAdds(p.device.Target(), tasks)
			took = fastest(p.device, &compiler.Program{
				Buffers: []compiler.Buffer{{Bytes: size.Of(4 * kernel.Params[0].Size)}}, Steps: []compiler.Step{{Kernel: kernel, Args: []int{0}}},
			})
			peaks.of[p] = max(peaks.of[p], flops/float64(took))
		}
	}
	return peaks.of[p]
}

// stream times a function of rows of integers, whose speed does not depend on their values.
func stream(d *device.Device, bytes int, fn func(*graph.Node) *graph.Node) time.Duration {
	x := &graph.Node{Op: graph.Input, DType: graph.Int32, Shape: []int{bytes / 4 / 1024, 1024}, Device: d.Name}
	return fastest(d, compiler.Compile(compiler.Job{Inputs: []*graph.Node{x}, Outputs: []*graph.Node{fn(x)}, Target: device.TargetOf}))
}

// multiplyAdds returns a kernel that does nothing else, in many chains that stay in registers.
func multiplyAdds(target ir.Target, tasks int) (kernel *ir.Kernel, flops float64) {
	const steps, chains = 1024, 12
	threads, lanes := min(target.Threads, 256), target.VectorBytes/4
	if threads > 0 {
		lanes = 1
	}
	b, each := ir.NewBuilder("peak", target), max(threads, 1)*lanes
	results := b.Declare(ir.Buffer{Elem: ir.F32, Size: tasks * each, Written: true})
	b.Tasks(tasks, threads, func(task *ir.Instr) {
		at := b.Do(ir.Mul, task, b.Int(task.Kind, each))
		if threads > 0 {
			at = b.Do(ir.Add, at, b.Convert(b.Thread(), task.Kind))
		}
		place := ir.Address{Buffer: results, Index: at, Lanes: lanes, Stride: 1}
		sum := b.Load(place)
		var running [chains]*ir.Instr
		for i := range running {
			running[i] = b.Var(b.Do(ir.Add, sum, b.Float(ir.F32, float64(i))))
		}
		b.Loop(b.Int(ir.I32, 0), b.Int(ir.I32, steps), func(*ir.Instr) {
			for _, x := range running {
				b.Set(x, b.Do(ir.MulAdd, b.Get(x), b.Float(ir.F32, 0.5), b.Float(ir.F32, 1)))
			}
		})
		for _, x := range running {
			sum = b.Do(ir.Add, sum, b.Get(x))
		}
		b.Store(place, sum)
	})
	return b.Finish(tasks * steps * chains), float64(2 * tasks * each * steps * chains)
}

// fastest returns the least time of many runs of a program, on buffers of zeros.
func fastest(d *device.Device, program *compiler.Program) (least time.Duration) {
	var spans []accel.Span
	for _, b := range program.Buffers {
		span := d.Take(b.Bytes.Fixed())
		defer d.GiveBack(span)
		device.Check(d.Write(span, func(data []byte) error {
			clear(data) // a page that was never written would be read from no memory
			return nil
		}))
		spans = append(spans, span)
	}
	var launches []accel.Launch
	for _, s := range program.Steps {
		launches = append(launches, launchOf(d.Kernels([]*ir.Kernel{s.Kernel}, nil)[0].Code, s.Args, spans))
	}
	for runs, start := 0, time.Now(); runs < 3 || time.Since(start) < 10*time.Millisecond; runs++ {
		total := time.Nanosecond
		for _, launch := range launches {
			took, err := d.Time(launch)
			device.Check(err)
			total += took
		}
		if runs == 0 || total < least {
			least = total
		}
	}
	return least
}
