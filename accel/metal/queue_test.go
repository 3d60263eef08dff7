package metal

import (
	"cmp"
	"testing"

	"github.com/tinyrepl/tinyrepl/accel"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu"
	"github.com/tinyrepl/tinyrepl/accel/internal/gpu/gputest"
	"github.com/tinyrepl/tinyrepl/compiler/ir"
)

// adder returns a kernel with a group for each of some words, which adds one to it so many times.
func adder(target ir.Target, words, times int) *ir.Kernel {
	b := ir.NewBuilder("add", target)
	x := b.Declare(ir.Buffer{Elem: ir.U32, Size: words, Written: true})
	b.Tasks(words, 1, func(task *ir.Instr) {
		b.Loop(b.Int(ir.I32, 0), b.Int(ir.I32, times), func(*ir.Instr) {
			at := ir.Address{Buffer: x, Index: task}
			b.Store(at, b.Do(ir.Add, b.Load(at), b.Int(ir.U32, 1)))
		})
	})
	return b.Finish(0)
}

func TestLongWorkIsSpreadOverCommandBuffers(t *testing.T) {
	const words, times = 1000, 20
	d, watch := open(t, 1)
	light, heavy := adder(d.Target(), words, 2), adder(d.Target(), words, times)
	codes, compiling := d.Compile([]*ir.Kernel{light, heavy})
	block, allocating := d.Alloc(4 * words)
	gputest.Must(t, cmp.Or(compiling, allocating))
	defer d.Free(block)
	x := accel.Span{Block: block, Size: 4 * words}
	for name, c := range map[string]struct {
		code, launches int
		budget         float64
		buffers        int32
	}{
		"a short plan":   {1, 10, gpu.MaxCost, 1},
		"many launches":  {0, 2*gpu.MaxLaunches + 1, gpu.MaxCost, 3},
		"heavy launches": {1, 6, 2.5 * gpu.Cost(heavy), 3},
		"one long one":   {1, 1, 0.3 * gpu.Cost(heavy), 4},
	} {
		var launches []accel.Launch
		for range c.launches {
			launches = append(launches, accel.Launch{Code: codes[c.code], Args: []accel.Span{x}})
		}
		d.(*device).queue.budget = c.budget
		before := watch.Calls("commit")
		err := cmp.Or(gputest.Put(d, x, 0), d.Run(launches), gputest.Expect(d, x, c.launches*[]int{2, times}[c.code]))
		if buffers := watch.Calls("commit") - before; err != nil || buffers != c.buffers {
			t.Errorf("%s: %d command buffers, and the error %v", name, buffers, err)
		}
	}
	if ratio := gpu.Cost(heavy) / gpu.Cost(light); ratio < 5 || ratio > 10 {
		t.Errorf("ten times the turns cost %v times as much", ratio)
	}
}
